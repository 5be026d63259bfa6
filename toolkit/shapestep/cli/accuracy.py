"""`shapestep accuracy`."""

from pathlib import Path
from typing import Annotated

import typer

from shapestep.cli import failure_options as failure
from shapestep.cli import options
from shapestep.cli.output import FINDING, progress_bar, say, say_json
from shapestep.compare.accuracy.analysis import RERUNS, TARGET
from shapestep.compare.accuracy.input_sets import ManyFeeds, feed_sets
from shapestep.errors import UsageError


def accuracy(
    reference: Annotated[str, typer.Argument(metavar="REFERENCE", help="The model in float.")],
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The same, quantized or in float16.")],
    *,
    overrides: options.Overrides,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A file with one set of inputs, or a folder of them. Repeatable."),
    ] = None,
    target: Annotated[float, typer.Option(metavar="COSINE", help="What the outputs should reach.")] = TARGET,
    reruns: Annotated[float, typer.Option(metavar="N", help="Runs to spend on measuring gains.")] = RERUNS,
    seed: failure.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Find the layers that quantization or float16 broke.

    Ranks them by what the outputs would gain, and says which nodes to leave in float.
    Exits 1 if the outputs miss the target.
    """
    opened = options.open_model(reference, overrides)
    if data and opened.feeds:
        raise UsageError("Give input files either with --input, for one set, or with --data, for many.")
    second = failure.second_model(other, opened)
    assert second is not None
    feeds: ManyFeeds = opened.feeds or None
    if data:
        feeds = iter([each for path in data for each in feed_sets(path, 1)[0]])
    with progress_bar() as progress:
        result = opened.model.accuracy(
            second, feeds, seed=seed, target=target, reruns=reruns, progress=progress
        )
    if as_json:
        say_json(result.to_dict())
    else:
        say(result)
    raise typer.Exit(0 if result.ok else FINDING)
