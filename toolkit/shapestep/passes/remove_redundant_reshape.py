"""Remove reshapes that change no shape."""

from shapestep.ir import Patch
from shapestep.ops.layout import Reshape
from shapestep.passes.shared.proofs import bypassed, require_plain_copies, shapes_differ
from shapestep.rewriting import Declined, Facts, Pass, rewrite


@rewrite(on=Reshape)
def drop_unchanged_shape(op: Reshape, facts: Facts) -> Patch | Declined:
    """A reshape to the shape that its input already has does nothing."""
    source, result = op.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return shapes_differ(source, result, facts)
    return bypassed(op, source, f"its input is already {facts.shape_text(source)} at every valid size")


@rewrite(on=Reshape)
def drop_round_trip(op: Reshape, facts: Facts) -> Patch | Declined:
    """A reshape that undoes the one before it gives that one's input back."""
    inner = facts.producer(op.node.input(0), Reshape)
    if inner is None:
        return Declined("its input does not come from a reshape")
    source, result = inner.node.input(0), op.node.output()
    if not facts.same_shape(source, result):
        return shapes_differ(source, result, facts)
    require_plain_copies(inner)
    return bypassed(op, source, f"it restores the shape {facts.shape_text(source)} of {source.name!r}")


PASS = Pass(
    "remove_redundant_reshape",
    "Remove a Reshape, Flatten, Squeeze or Unsqueeze whose result provably has a shape that it started from.",
    (drop_unchanged_shape, drop_round_trip),
)
