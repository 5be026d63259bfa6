"""Common subexpression elimination, and the same for weights."""

from collections.abc import Hashable, Iterator
from contextlib import suppress

from shapestep.errors import LoadError
from shapestep.ir import Patch, Value, Weights
from shapestep.ops import Op
from shapestep.rewriting import Declined, Emitter, Facts, Pass, analysis, rewrite

_LARGEST_LITERAL = 64
"""Constants of up to this many elements are compared by content where they are read, and never merged."""
_PREFIX = 32

_NO_TWIN = Declined("no earlier node does the same to the same inputs")
_NO_COPY = Declined("none of its weights equals an earlier one")


@rewrite()
def reuse_earlier_node(op: Op, facts: Facts) -> Patch | Declined:
    """Reuse the result of an earlier pure node that has the same op, attributes and inputs."""
    node = op.node
    source = next((value for value in node.inputs if value and value.constant is None), None)
    if source is not None and len(facts.editor.readers(source)) == 1:
        return _NO_TWIN
    if not op.is_pure or op.has_effects or node.subgraphs:
        return Declined("it is random, has state or holds a graph")
    earlier = facts.earliest(_expressions, _signature(op, facts), node)
    twin = facts.editor.producer(earlier) if earlier else None
    if twin is None:
        return _NO_TWIN
    pairs = dict(zip(node.results, twin.results))
    for own, other in pairs.items():
        if not own.quantized_like(other) or facts.fact(own).dtype != facts.fact(other).dtype:
            return Declined(f"{twin.label} gives another type or quantization")
    return Patch((node,), (), pairs, f"{twin.label} does the same to the same inputs")


def _expressions(facts: Facts, value: Value) -> Iterator[Hashable]:
    """Value numbering: a node's first result is filed under the expression that computes it."""
    op = facts.producer(value)
    if op is not None and value is op.node.results[0] and not op.node.subgraphs:
        yield _signature(op, facts)


def _signature(op: Op, facts: Facts) -> Hashable:
    node = op.node
    operands = tuple(
        _literal(value.constant) if value and value.constant and not value.quantization else value
        for value in node.inputs
    )
    attrs = frozenset((name, _attribute(each)) for name, each in node.attrs.items())
    absent = tuple(value is None for value in node.outputs)
    return node.dialect, node.op, Emitter(op, facts).variant(node), operands, attrs, absent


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
    """Reuse earlier weights that are equal bit for bit."""
    lookalikes = _lookalikes(facts)
    for value in op.node.inputs if lookalikes else ():
        if (
            value
            and (other := lookalikes.get(value))
            and _same_bits(value, other)
            and value.quantized_like(other)
        ):
            return Patch(substitute={value: other}, reason=f"{value.name!r} equals {other.name!r}")
    return _NO_COPY


@analysis
def _lookalikes(facts: Facts) -> dict[Value, Value]:
    """For each constant, the first with its type, shape and leading elements. No more of either is read."""
    by_type: dict[Hashable, dict[Value, Weights]] = {}
    for value in (value for node in facts.editor.nodes for value in node.inputs):
        if (
            value
            and (weights := value.constant)
            and _is_sharable(weights, facts)
            and not facts.is_output(value)
        ):
            by_type.setdefault((weights.dtype, weights.shape), {})[value] = weights
    found = {}
    for group in (group for group in by_type.values() if len(group) > 1):
        by_prefix: dict[bytes, Value] = {}
        for value, weights in group.items():
            with suppress(LoadError):
                if (
                    first := by_prefix.setdefault(weights.array.flat[:_PREFIX].tobytes(), value)
                ) is not value:
                    found[value] = first
    return found


def _is_sharable(weights: Weights, facts: Facts) -> bool:
    """Strings and packed types are not, since they would be decoded whole."""
    return (
        weights.size > _LARGEST_LITERAL and weights.dtype.kind in "biuf" and facts.storage.may_read(weights)
    )


def _same_bits(value: Value, other: Value) -> bool:
    first, second = value.constant, other.constant
    return first is second or bool(first and second and first.array.tobytes() == second.array.tobytes())


PASS = Pass(
    "merge_duplicates",
    "Eliminate common subexpressions, and store equal weights once.",
    (share_equal_weights, reuse_earlier_node),
)
