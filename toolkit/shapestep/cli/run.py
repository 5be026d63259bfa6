"""`shapestep run`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from shapestep.cli import options
from shapestep.cli.output import progress_bar, say, say_json, say_table
from shapestep.execute import RunResult, describe_datum
from shapestep.execute.inputs.npz import write_npz
from shapestep.formats.atomic import atomic_write
from shapestep.infer import Inputs
from shapestep.infer.failures import sizes_text, spelt_out
from shapestep.ops import Datum
from shapestep.ops.core.fact import dtype_name

_SLOWEST_SHOWN = 20


def run(
    source: options.ModelArgument,
    *,
    overrides: options.Overrides,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Save the outputs as .npz.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the inputs that are not given.")] = 0,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TENSOR", help="Compute just this tensor. Repeatable.")
    ] = None,
    stop_at: Annotated[
        Literal["nan", "nonfinite"] | None, typer.Option(help="Stop at the first NaN, or NaN or Inf.")
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Report time, FLOPs and bytes per node.")
    ] = False,
    fallback: Annotated[bool, typer.Option(help="Let rare ONNX ops run on onnx.reference.")] = True,
    as_json: options.JsonOption = False,
) -> None:
    """Run the model on the NumPy kernels. Inputs that are not given are generated."""
    opened = options.open_model(source, overrides)
    opened.keep_safe_from(output)
    with progress_bar() as progress:
        result = opened.model.run(
            opened.feeds,
            fallback,
            seed=seed,
            only=only or None,
            stop_at=stop_at,
            profile=profile,
            progress=progress,
        )
    if output is not None:
        with atomic_write(output) as file:
            write_npz(result.outputs, file)
    if as_json:
        say_json(_as_dict(result))
    else:
        _say(result, opened.model.inputs)
        if output is not None:
            say(f"Wrote {output}")


def _say(result: RunResult, inputs: Inputs) -> None:
    if result.sizes:
        say(f"At {spelt_out(inputs, sizes_text(result.sizes))}:")
    rows = (
        (name, describe_datum(datum), _range_text(datum)) for name, datum in result.outputs.by_alias().items()
    )
    say_table(["output", "shape", "values"], rows)
    if result.profile:
        slowest = sorted(result.profile, key=lambda cost: -cost.seconds)[:_SLOWEST_SHOWN]
        say()
        say_table(
            ["slowest nodes", "microseconds", "FLOPs", "bytes"],
            ((c.node.label, round(c.seconds * 1e6), c.flops, c.bytes) for c in slowest),
        )
    for diagnostic in result.diagnostics:
        say(diagnostic)


def _range_text(datum: Datum) -> str:
    if not isinstance(datum, np.ndarray) or not datum.size or datum.dtype.kind in "OUSc":
        return ""
    reals = datum.astype(np.float64)
    numbers = reals[~np.isnan(reals)]
    if not numbers.size:
        return "all NaN"
    nans = reals.size - numbers.size
    return f"{numbers.min():.4g} to {numbers.max():.4g}" + (f", and {nans:,} NaN" if nans else "")


def _as_dict(result: RunResult) -> dict[str, Any]:
    def entry(datum: Datum) -> Any:
        if isinstance(datum, np.ndarray):
            return {"dtype": dtype_name(datum.dtype), "shape": list(datum.shape)}
        return None if datum is None else [*map(entry, datum)]

    return {
        "sizes": result.sizes,
        "outputs": {name: entry(datum) for name, datum in result.outputs.items()},
        "diagnostics": [diagnostic.to_dict() for diagnostic in result.diagnostics],
        "profile": [
            {"node": c.node.name, "op": c.node.op, "seconds": c.seconds, "flops": c.flops, "bytes": c.bytes}
            for c in result.profile
        ],
    }
