"""`shapestep rollout`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json
from shapestep.execute.inputs.npz import write_npz
from shapestep.formats.atomic import atomic_write
from shapestep.infer.overview import sections_text
from shapestep.rollout.carry import parse_carry


def rollout(
    source: options.ModelArgument,
    steps: Annotated[int, typer.Option(min=0, help="How many times to run the model.")],
    *,
    overrides: options.Overrides,
    carry: Annotated[
        list[str] | None,
        typer.Option(metavar="OUTPUT=INPUT", help="Feed this output back. Repeatable; takes patterns."),
    ] = None,
    chunk: Annotated[int | None, typer.Option(min=1, help="The samples of a recording at each step.")] = None,
    overlap: Annotated[int, typer.Option(min=0, help="How many of those repeat the step before.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="For the inputs that are not given.")] = 0,
    run: Annotated[bool, typer.Option(help="With --no-run, only forecast from the formulas.")] = True,
    check: Annotated[bool, typer.Option(help="Hold the steps against one pass over all tokens.")] = True,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the outputs as .npz, stacked by step.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", help="Write a report of the step that fails.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Run a decoder or a streaming model many times, feeding its outputs back."""
    opened = options.open_model(source, overrides, fits_files=False)
    opened.keep_safe_from(output, report)
    with progress_bar() as progress:
        result = opened.model.rollout(
            steps,
            None if carry is None else parse_carry(carry),
            opened.feeds,
            seed=seed,
            chunk=chunk,
            overlap=overlap,
            sample_rate=overrides.sample_rate,
            run=run,
            progress=progress,
        )
    written = []
    if output is not None:
        with atomic_write(output) as file:
            write_npz(_stacked(result.outputs), file)
        written.append(output)
    if report is not None and result.failure:
        result.report(report)
        written.append(report)
    if as_json:
        say_json(result.to_dict(check=check))
    else:
        say("\n".join([sections_text(result.sections(check=check)), *(f"Wrote {path}" for path in written)]))
    if run:
        is_finding = result.failure is not None or (check and result.check_cache().ok is False)
    else:
        is_finding = result.forecast.stop is not None and result.forecast.stop.step < steps
    raise typer.Exit(FINDING if is_finding else 0)


def _stacked(steps: list[dict[str, Any]]) -> dict[str, Any]:
    """One array for each output, or one for each step if its shape changes."""
    stacked: dict[str, Any] = {}
    for name in steps[0] if steps else ():
        each = [outputs[name] for outputs in steps]
        if all(isinstance(datum, np.ndarray) and datum.shape == each[0].shape for datum in each):
            stacked[name] = np.stack(each)
        else:
            stacked |= {f"{name}@{step}": datum for step, datum in enumerate(each)}
    return stacked
