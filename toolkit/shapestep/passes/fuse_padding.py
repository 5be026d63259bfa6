"""Let a convolution do the padding that comes before it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapestep.ir import Patch
from shapestep.ops.layout import Pad
from shapestep.ops.layout.pad import zero_point
from shapestep.ops.spatial import Conv
from shapestep.ops.spatial.window import auto_pad
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.reshaping import numbers_in
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import CannotRewrite, Declined, Pass, rewrite


@rewrite(on=Conv)
def pad_inside_convolution(op: Conv, facts: Facts) -> Patch | Declined:
    """Zeros around the spatial axes of a convolution's input are the convolution's own padding."""
    node, pad = op.node, facts.producer(op.node.input(0), Pad)
    if pad is None:
        return Declined("its input does not come from a Pad")
    _require_zeros(pad, facts)
    source, amounts = pad.node.input(0), pad.amounts(facts.at(pad))
    spatial = slice(op.first_spatial_axis, op.first_spatial_axis + len(amounts) - 2)
    before, after = (numbers_in([pair[side] for pair in amounts[spatial]]) for side in (0, 1))
    if before is None or after is None or min(*before, *after) < 0:
        return Declined(f"{pad.node.label} crops, or its amounts are not constants")
    if amounts[0] != (0, 0) or amounts[op.channel_axis] != (0, 0):
        return Declined(f"{pad.node.label} pads the batch or the channels")
    if not all(facts.proves(length >= 1) for length in facts.shape(source)[spatial]):
        return Declined(f"{facts.shape_text(source)} may have an empty axis, which a convolution may refuse")
    padding = _same(op, pad, spatial, before, facts) if node.dialect == "lite" else _added(op, before + after)
    edited = replace(node, inputs=(source, *node.inputs[1:]), attrs={**node.attrs, **padding})
    if not facts.would_give(edited, facts.shape(node.output())):
        return Declined(f"with its own padding it may not give {facts.shape_text(node.output())}")
    return Patch.replace(node, edited).because(
        f"{pad.node.label} only adds zeros: {before} before, {after} after"
    )


def _require_zeros(pad: Pad, facts: Facts) -> None:
    require_plain_copies(pad)
    fill, zero = pad.fill(facts.at(pad)), zero_point(pad)
    if pad.mode != "constant" or (fill is not None and fill != (0 if zero is None else zero)):
        raise CannotRewrite(f"{pad.node.label} adds something other than zeros")


def _added(op: Conv, amounts: Sequence[int]) -> dict[str, Any]:
    if op.node.dialect == "aten":
        return _added_to_both_sides(op, amounts)
    mode = auto_pad(op)
    if mode.startswith("SAME"):
        raise CannotRewrite("its own padding follows from the padded size")
    own = (mode == "NOTSET" and op.attr("pads", None)) or [0] * len(amounts)
    return {"auto_pad": "NOTSET", "pads": tuple(map(sum, zip(own, amounts)))}


def _added_to_both_sides(op: Conv, amounts: Sequence[int]) -> dict[str, Any]:
    count, own = len(amounts) // 2, op.attr("padding", (0,))
    if amounts[:count] != amounts[count:] or not all(isinstance(amount, int) for amount in own):
        raise CannotRewrite("its own padding is not in numbers, or the two sides of an axis would differ")
    return {"padding": tuple(map(sum, zip(own * count, amounts[:count])))}


def _same(op: Conv, pad: Pad, spatial: slice, before: Sequence[int], facts: Facts) -> dict[str, Any]:
    """TFLite has no amounts, only SAME. What comes after an axis is settled by the shape of the result."""
    lengths = facts.shape(pad.node.input(0))[spatial]
    wanted = [window.padded_same(n).pad_before for window, n in zip(op.windows(facts.at(op)), lengths)]
    if op.attr("padding", "SAME") != "VALID" or not all(map(facts.equal, wanted, before)):
        raise CannotRewrite(
            "the two together are not SAME padding at every size, and the format has no other"
        )
    return {"padding": "SAME"}


PASS = Pass(
    "fuse_padding", "Let a convolution do the padding that comes before it.", (pad_inside_convolution,)
)
