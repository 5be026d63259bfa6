"""What all fusions share: the checks on the tensor that disappears."""

from shapestep.ir import Value
from shapestep.ops import Op
from shapestep.ops.core.fused import activation_of
from shapestep.rewriting import CannotRewrite, Facts
from shapestep.rewriting.facts import Kind


def require_private(value: Value, facts: Facts) -> None:
    """Decline unless a value may disappear into its one reader."""
    if facts.is_output(value):
        raise CannotRewrite(f"{value.name!r} is an output of the graph")
    if not facts.has_one_reader(value):
        raise CannotRewrite(f"other nodes read {value.name!r} too")


def require_unquantized(*ops: Op) -> None:
    for op in ops:
        if op.is_quantized:
            raise CannotRewrite(f"{op.node.label} is quantized, and fusing it would change its rounding")


def require_no_activation(op: Op) -> None:
    if (activation := activation_of(op.node)) != "NONE":
        raise CannotRewrite(f"{op.node.label} applies {activation} in between")


def plain_producer(value: Value | None, kind: type[Kind], facts: Facts) -> Kind | None:
    """The op of a kind that makes a value, unless it is quantized or has a fused activation."""
    op = facts.producer(value, kind)
    return op if op is not None and not op.is_quantized and activation_of(op.node) == "NONE" else None
