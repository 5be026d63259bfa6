"""Compute once what is computed twice, and store once what is stored twice."""

from collections.abc import Hashable, Iterator

from shapestep.errors import LoadError
from shapestep.ir import Node, Patch, Value, Weights
from shapestep.ops import Op
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import Declined, Pass, rewrite

_LARGEST_LITERAL = 64
"""Constants of up to this many elements are compared by content where they are read, and never merged."""
_PREFIX = 32

_NO_TWIN = Declined("no earlier node does the same to the same inputs")
_NO_COPY = Declined("none of its weights equals an earlier one")


@rewrite()
def reuse_earlier_node(op: Op, facts: Facts) -> Patch | Declined:
    """A pure op gives what the same op gave earlier on the same inputs."""
    node = op.node
    source = next((value for value in node.inputs if value and value.constant is None), None)
    if source is not None and len(facts.editor.readers(source)) == 1:
        return _NO_TWIN
    if not op.is_pure or op.has_effects or node.subgraphs:
        return Declined("it is random, has state or holds a graph")
    twin = facts.memo.setdefault(_signature(node), node)
    twin = facts.editor.current(twin)
    if twin is None or twin is node:
        facts.memo[_signature(node)] = node
        return _NO_TWIN
    pairs = dict(zip(node.results, twin.results))
    for own, other in pairs.items():
        if not own.quantized_like(other) or facts.fact(own).dtype != facts.fact(other).dtype:
            return Declined(f"{twin.label} gives another type or quantization")
    return Patch((node,), (), pairs, f"{twin.label} does the same to the same inputs")


def _signature(node: Node) -> Hashable:
    operands = tuple(
        _literal(value.constant) if value and value.constant and not value.quantization else value
        for value in node.inputs
    )
    attrs = frozenset((name, _attribute(each)) for name, each in node.attrs.items())
    overload = getattr(getattr(node.native, "proto", None), "overload", "")
    return node.dialect, node.op, overload, operands, attrs, tuple(value is None for value in node.outputs)


def _attribute(attribute: object) -> Hashable:
    if isinstance(attribute, Weights):
        return _literal(attribute)
    if isinstance(attribute, tuple | list):
        return tuple(map(_attribute, attribute))
    if isinstance(attribute, float):
        return attribute.hex()  # Tells 0.0 from -0.0.
    return attribute if isinstance(attribute, Hashable) else id(attribute)


def _literal(weights: Weights) -> Hashable:
    if weights.size > _LARGEST_LITERAL or weights.dtype.kind == "O":
        return weights
    try:
        return weights.dtype, weights.shape, weights.array.tobytes()
    except LoadError:
        return weights


@rewrite()
def share_equal_weights(op: Op, facts: Facts) -> Patch | Declined:
    """Weights that equal earlier ones, bit for bit, need not be stored again."""
    for value in op.node.inputs:
        weights = value and value.constant
        if value and weights and weights.size > _LARGEST_LITERAL and not facts.is_output(value):
            for other in _lookalikes(value, weights, facts):
                if _same_bits(weights, other) and value.quantized_like(other):
                    return Patch(substitute={value: other}, reason=f"{value.name!r} equals {other.name!r}")
    return _NO_COPY


def _lookalikes(value: Value, weights: Weights, facts: Facts) -> Iterator[Value]:
    """The first constant with the same type, shape and leading elements. Nothing more of either is read."""
    # Strings and packed types would be decoded whole.
    if weights.dtype.kind not in "biuf" or not facts.storage.may_read(weights):
        return
    first = facts.memo.setdefault((weights.dtype, weights.shape), value)
    if first is not value:
        facts.memo.setdefault(_prefix(first, facts), first)
        if (other := facts.memo.setdefault(_prefix(value, facts), value)) is not value:
            yield other


def _prefix(value: Value, facts: Facts) -> Hashable:
    array = facts.constant(value)
    return None if array is None else (array.dtype, array.shape, array.flat[:_PREFIX].tobytes())


def _same_bits(weights: Weights, other: Value) -> bool:
    if other.constant is None:
        return False
    return weights is other.constant or weights.array.tobytes() == other.constant.array.tobytes()


PASS = Pass(
    "merge_duplicates",
    "Compute once what is computed twice, and store once what is stored twice.",
    (share_equal_weights, reuse_earlier_node),
)
