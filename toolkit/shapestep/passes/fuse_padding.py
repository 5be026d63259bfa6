"""Let a convolution do the padding that comes before it."""

from dataclasses import replace

from shapestep.ir import Patch
from shapestep.ops.layout import Pad
from shapestep.ops.layout.pad import zero_point
from shapestep.ops.spatial import Conv
from shapestep.passes.shared.proofs import require_plain_copies
from shapestep.passes.shared.reshaping import numbers_in
from shapestep.rewriting import CannotRewrite, Declined, Facts, Pass, rewrite


@rewrite(on=Conv)
def pad_inside_convolution(op: Conv, facts: Facts) -> Patch | Declined:
    """Fold a Pad of zeros on the spatial axes into the padding of the convolution after it."""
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
    edited = op.with_padding(facts.at(op), facts.shape(source)[spatial], before, after)
    edited = replace(edited, inputs=(source, *node.inputs[1:]))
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


PASS = Pass(
    "fuse_padding", "Let a convolution do the padding that comes before it.", (pad_inside_convolution,)
)
