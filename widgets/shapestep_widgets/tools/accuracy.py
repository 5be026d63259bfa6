"""The Accuracy tab: which layers of a quantized or float16 model its outputs suffer from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shapestep import Model
from shapestep.compare.accuracy.result import LEGEND, Accuracy, LayerAccuracy
from shapestep.compare.ports import converted, paired_inputs
from shapestep.compare.precision import reduced_precisions
from shapestep.draw.accuracy import depth_plot, twin_picture
from shapestep.errors import UsageError, unknown_name
from shapestep.text import printable, printable_lines
from shapestep_widgets import blocks
from shapestep_widgets.blocks import Block, Cell
from shapestep_widgets.extension import Shading, Tool
from shapestep_widgets.results import ResultKey
from shapestep_widgets.view_state import ViewState

RESULT = ResultKey[Accuracy]("the accuracy analysis", depends_on=("sizes", "data", "other"))

_INTRODUCTION = (
    "Find the layers that quantization or float16 broke. Either model may be the one in float. "
    "Both run on the feeds that are set now, and else on generated inputs."
)
_HEADINGS = ("Layer", "Op", "Depth", "SQNR dB", "Alone dB", "Gain dB", "Cosine", "Why")
_CLEAN_DB = 60
"""A layer that is at least this good is not coloured."""


def describe(view_state: ViewState) -> Sequence[Block]:
    other, result = view_state.canvas.other, view_state.results.get(RESULT)
    if other is None:
        return [blocks.dialog_button("Choose the other model…", "diff"), blocks.text(_INTRODUCTION, "quiet")]
    if result is None:
        label = f"Measure against {printable(other.inference.module.name)}"
        return [blocks.button(label, measure_accuracy, primary=True), blocks.text(_INTRODUCTION, "quiet")]
    chosen = view_state.choices.get("layer")
    return view_state.memo("accuracy", (result, chosen), lambda: _blocks(result, chosen))


def _blocks(result: Accuracy, chosen: str | None) -> list[Block]:
    layer = next((each for each in result.layers if each.tensor == chosen and chosen in result.twins), None)
    actions = [blocks.action(choose_layer, tensor=each.tensor) for each in result.layers]
    row = result.layers.index(layer) if layer else None
    findings = [
        blocks.card(blocks.text(printable_lines("\n".join(result.summary)), "code"), is_bad=not result.ok),
        blocks.card(
            blocks.text(printable_lines("\n".join(result.conclusion))),
            blocks.text(printable(repr(result.advice)), "code") if result.advice else None,
        ),
        *(blocks.text(printable(note), "quiet") for note in result.notes),
        blocks.table("Layers", _HEADINGS, [*map(_cells, result.layers)], actions, row),
        blocks.text(LEGEND, "quiet"),
    ]
    plot = blocks.picture("Error against depth", depth_plot(result.layers, result.culprits, chosen))
    return [blocks.columns(findings, [plot, _twin_card(result, layer) if layer else None])]


def _twin_card(result: Accuracy, layer: LayerAccuracy) -> Block:
    svg, caption = twin_picture(*result.tensors(layer.tensor))
    ranges = "From {:.3g} to {:.3g}, and its twin from {:.3g} to {:.3g}.".format(
        *layer.range, *layer.twin_range
    )
    return blocks.card(
        blocks.text(printable(layer.tensor), "label"),
        *(blocks.text(printable(note[0].upper() + note[1:] + ".")) for note in layer.notes),
        blocks.picture("The tensor, its twin and their difference", svg) if svg else None,
        blocks.text(f"{ranges} {caption}", "quiet"),
    )


def _cells(layer: LayerAccuracy) -> list[Cell]:
    name, op, sqnr, alone, gain = layer.cells
    return [
        name,
        printable(op),
        layer.depth,
        (sqnr, layer.sqnr_db),
        (alone, layer.local_sqnr_db),
        (gain, layer.gain_db),
        (f"{layer.cosine:.4f}", layer.cosine),
        printable("; ".join(layer.notes)),
    ]


def shading(view_state: ViewState) -> Shading | None:
    if (result := view_state.results.get(RESULT)) is None:
        return None
    nodes, worst = {}, max((layer.harm_db for layer in result.culprits), default=1)
    for layer in (each for each in result.layers if each.tensor in result.twins):
        # Half of the scale is for noise that the outputs do not feel.
        strength = max((1 - max(layer.local_sqnr_db, 0) / _CLEAN_DB) / 2, layer.harm_db / worst)
        twin = result.twins[layer.tensor]
        for op in (*twin.ops, *twin.other_ops) if strength > 0.01 else ():
            nodes[op.node.id] = min(strength, 1), f"{layer.local_sqnr_db:z.0f} dB"
    return Shading("error", "SQNR of each layer alone; stronger where the outputs feel it", nodes)


def measure_accuracy(view_state: ViewState) -> None:
    if (second := view_state.canvas.other) is None:
        raise UsageError("Choose the other model first: Diff with another model, in the model's menu.")
    now = view_state.now
    opened, other = Model(now.inputs), Model(second.inference.inputs)
    feeds = now.run_options.all_feeds.data
    if reduced_precisions(opened.module) > reduced_precisions(other.module):
        pairs = paired_inputs(opened.module, other.module)
        feeds = {pairs[v]: converted(datum, v, pairs[v]) for v, datum in feeds.items() if v in pairs}
        opened, other = other, opened
    given: dict[str, Any] = {value.name: datum for value, datum in feeds.items()}
    result = opened.accuracy(other, given or None, seed=now.run_options.seed, progress=view_state.progress)
    view_state.results.keep(RESULT, result)
    view_state.canvas.mode, view_state.canvas.heat = "graph", TOOL.name
    if result.layers:
        choose_layer(view_state, result.layers[0].tensor)


def choose_layer(view_state: ViewState, tensor: str) -> None:
    if (result := view_state.results.get(RESULT)) is None:
        raise UsageError("The sizes, the feeds or the other model have changed. Measure again.")
    if tensor not in result.twins:
        raise unknown_name("tensor with a twin", tensor, result.twins)
    view_state.choices["layer"] = tensor
    twin = result.twins[tensor]
    # The picture is of the opened model, which may be either of the two.
    for op in (*twin.ops[-1:], *twin.other_ops[-1:]):
        with suppress(UsageError):
            view_state.reveal(view_state.node(op.node.id))
            return


TOOL = Tool("accuracy", "Accuracy", tab=describe, shading=shading, commands=(measure_accuracy, choose_layer))
