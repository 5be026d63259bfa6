"""Replace shape arithmetic by its result, wherever inference knows it."""

from dataclasses import replace

from shapestep.ir import Declared, Patch, Value
from shapestep.ops import Op
from shapestep.passes.facts import Facts
from shapestep.passes.rule import Declined, Pass, rewrite

_NOTHING_KNOWN = Declined("none of its computed operands is the same at every size")


@rewrite()
def use_known_operand(op: Op, facts: Facts) -> Patch | Declined:
    """An operand that is the same at every size becomes a constant, and the chain that computed it goes."""
    node = op.node
    if all(facts.fact(value).data is not None for value in node.results) and node.results:
        # This node is itself part of a chain, which goes whole when the op at its end is reached.
        candidates = [value for value in node.results if facts.is_output(value)]
    else:
        candidates = node.reads
    known = {
        value: replace(value, declared=Declared(data.dtype, data.shape), constant=data)
        for value in candidates
        if value.constant is None and (data := facts.fact(value).data) and facts.producer(value)
    }
    if not known:
        return _NOTHING_KNOWN
    return Patch(substitute=known, reason="; ".join(map(_statement, known.values())))


def _statement(constant: Value) -> str:
    data = constant.constant
    shown = data.array.tolist() if data and data.size <= 8 else "the same"
    return f"{constant.name!r} is {shown} at every valid size"


PASS = Pass(
    "dynamic_to_static",
    "Give ops constants in place of the Shape, Gather and Concat chains that compute their operands.",
    (use_known_operand,),
)
