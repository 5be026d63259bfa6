"""Where it makes no difference whether a zero is 0.0 or -0.0.

`x + 0.0` turns -0.0 into 0.0, so it is `x` only if nothing downstream tells them apart, as `1 / x` does.
"""

from collections.abc import Iterator

from shapestep.ir import Value
from shapestep.ops import Basis, Op, Unknown
from shapestep.ops.control import Nesting
from shapestep.ops.elementwise import (
    Abs,
    Add,
    BitCast,
    Cast,
    Div,
    Exp,
    FloorDiv,
    Pow,
    Reciprocal,
    Rsqrt,
    Sigmoid,
    Square,
)
from shapestep.ops.elementwise.arithmetic import Atan2
from shapestep.ops.normalization import Softmax
from shapestep.passes.shared.proofs import uniform
from shapestep.rewriting import Facts, analysis


def sign_of_zero_may_show(value: Value, facts: Facts) -> bool:
    """The model's outputs count as numbers, and as numbers the two zeros are equal."""
    return value not in _harmless_values(facts)


@analysis
def _harmless_values(facts: Facts) -> set[Value]:
    """A backward data-flow analysis: the values in which the sign of a zero reaches no result."""
    showing = set(facts.editor.outputs if facts.outer else ())
    harmless: set[Value] = set()
    for node in reversed(facts.editor.nodes):
        op = facts.op(node)
        harmless.update(value for value in node.results if value not in showing)
        try:
            is_passed_on = not showing.isdisjoint(node.results) and not _forgets(op, facts)
            showing.update(node.reads if is_passed_on else _told_apart(op, facts))
        except Unknown:
            showing.update(node.reads)
    return harmless


def _told_apart(op: Op, facts: Facts) -> Iterator[Value]:
    """The operands for which the op gives one number at 0.0 and another at -0.0."""
    node = op.node
    if isinstance(op, Reciprocal | Rsqrt | Atan2 | BitCast | Nesting) or op.basis is not Basis.PROVED:
        yield from node.reads
    elif isinstance(op, Div | FloorDiv):
        yield node.input(1)
    elif isinstance(op, Pow):
        exponent = uniform(node.input(1), facts)
        if exponent is None or exponent < 0:
            yield node.input(0)
    elif isinstance(op, Cast) and facts.dtype(node.output()).kind in "OUS":
        yield node.input(0)


def _forgets(op: Op, facts: Facts) -> bool:
    """Whether the op's result is the same for either zero, down to its sign."""
    if isinstance(op, Add):
        return any(uniform(value, facts) for value in op.node.reads)
    is_float = (facts.dtype(value).kind not in "biu" for value in op.node.results)
    is_blind = isinstance(op, Abs | Exp | Sigmoid | Softmax | Square) or not any(is_float)
    return is_blind and not any(_told_apart(op, facts))
