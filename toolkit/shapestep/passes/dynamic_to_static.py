"""Constant propagation from shapes: replace shape arithmetic by its result, where inference knows it."""

from collections.abc import Sequence
from dataclasses import replace

from shapestep.ir import Declared, Patch, Value, Weights
from shapestep.ops import Fact, Op
from shapestep.ops.creation.range import Range
from shapestep.passes.shared.proofs import unpacks_weights
from shapestep.rewriting import Declined, Facts, Pass, rewrite

_NOTHING_KNOWN = Declined("none of its computed operands is the same at every size")


@rewrite()
def use_known_operand(op: Op, facts: Facts) -> Patch | Declined:
    """Replace a computed operand that is the same at every size with a constant."""
    node = op.node
    candidates = [value for value in node.results if facts.is_output(value)]
    # A node with a known result is itself part of a chain, which goes whole when its end is reached.
    if not node.results or any(facts.fact(value).data is None for value in node.results):
        candidates += node.reads
    return _with_constants(candidates, facts)


@rewrite(on=Range)
def use_known_bounds(op: Range, facts: Facts) -> Patch | Declined:
    """Give a Range of floats its bounds as constants, where they are the same at every size."""
    # onnxruntime follows static sizes through a Cast as integers, and then refuses such a Range.
    return (
        _with_constants(op.node.reads, facts) if facts.dtype(op.node.output()).kind == "f" else _NOTHING_KNOWN
    )


def _with_constants(candidates: Sequence[Value], facts: Facts) -> Patch | Declined:
    known = {}
    for value in candidates:
        if value.constant is None and (data := _contents(value, facts)):
            known[value] = replace(value, declared=Declared(data.dtype, data.shape), constant=data)
    if not known:
        return _NOTHING_KNOWN
    return Patch(substitute=known, reason="; ".join(map(_statement, known.values())))


def _contents(value: Value, facts: Facts) -> Weights | None:
    fact = facts.fact(value)
    if fact.formulas is not None and fact.dtype is not None:
        # What later nodes require may have settled a formula.
        elements = facts.formulas(value)
        if elements and all(isinstance(element, int | float) for element in elements):
            fact = Fact.holding(fact.dtype, elements, fact.formulas.shape)
    # A large constant that is merely passed on would be stored twice.
    if fact.data is None or not fact.is_small or value.declared.kind != "tensor":
        return None
    producer = facts.producer(value)
    return None if producer is None or unpacks_weights(producer) else fact.data


def _statement(constant: Value) -> str:
    data = constant.constant
    shown = data.array.tolist() if data and data.size <= 8 else "the same"
    return f"{constant.name!r} is {shown} at every valid size"


PASS = Pass(
    "dynamic_to_static",
    "Give ops constants in place of the Shape, Gather and Concat chains that compute their operands.",
    (use_known_operand, use_known_bounds),
)
