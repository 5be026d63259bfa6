"""Dims that look dynamic and are not: those that a node pins, and sizes that an export baked in."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shapestep.dims import Cond, Expr, SizeSet, complexity, eq, sizes_where, symbols_of
from shapestep.infer.inputs import Inputs
from shapestep.infer.naming import declared_shapes
from shapestep.infer.trace import Diagnostic, Inferred, Requirement, Trace
from shapestep.ir import Node
from shapestep.ops import Basis, Precondition, operand_name
from shapestep.ops.indexing import Lookup
from shapestep.ops.layout import Slice

_ORDINARY_SIZE = 7
"""A size that is special to no rule, for the symbols that are not in question."""
_MOST_PINNED_SIZES = 256
_LONGEST_CONSTANT = 8
_MOST_NAMED = 4
_INVENTED_NAME = re.compile(r"_dim_\d+$|^unk|^[su]\d+$|^(\?|None|-1)?$")
"""What exporters call a dim that they could not work out. It does not say that the dim varies."""
_CLAMPED = re.compile(r"\b(min|max)\(", re.IGNORECASE)
"""An exporter that writes `min(length, 4)` knows that the size may stay at 4."""
_ABOUT_AXES = ("axes", "axis", "perm", "steps", "exponent")


def freezing(trace: Trace, name: str) -> Iterator[Requirement]:
    """Each node that pins a symbol to one size, or to the few that a stride cannot tell apart.

    A constant Reshape target with a -1 only demands divisibility, yet it may leave a later node just one
    size. So a node that excludes any size of the first pinned range is blamed too.
    """
    needs = _needs_on(trace, name)
    conditions = dict.fromkeys(need.condition for need, _ in needs)
    allowed = {condition: _allowed([condition], name, {}) for condition in conditions}
    pinned = {condition: _pinned_range(sizes) for condition, sizes in allowed.items()}
    if sample := next(filter(None, pinned.values()), None):
        blamed = {
            need.node: need
            for need, is_new in reversed(needs)
            if pinned[need.condition] or (is_new and any(n not in allowed[need.condition] for n in sample))
        }
        yield from reversed(blamed.values())


def pinned_inputs(trace: Trace, inputs: Inputs, conditions: Sequence[Cond]) -> Iterator[Diagnostic]:
    """A warning for each dim that the file calls dynamic, and that has one size whatever the others are."""
    freed = inputs.freed_symbols
    for name in inputs.free_symbols:
        own = [condition for condition in conditions if name in symbols_of(condition)]
        if (
            not own
            or name in freed
            or len(_allowed(own, name, {}).first(_MOST_PINNED_SIZES)) == _MOST_PINNED_SIZES
        ):
            continue
        flags = inputs.value_symbols.values()
        settings = [dict.fromkeys(flags, 1), dict.fromkeys(inputs.symbols, 11) | dict.fromkeys(flags, 0)]
        pins = (
            need
            for need, _ in _needs_on(trace, name)
            if len(
                ranges := {tuple(_pinned_range(_allowed([need.condition], name, each))) for each in settings}
            )
            == 1
            and ranges != {()}
        )
        if need := min(pins, key=lambda need: complexity(need.condition), default=None):
            yield Diagnostic(
                "warning", need.node, f"The file calls {name} dynamic, but the model needs {need!r}."
            )


def constant_outputs(trace: Trace, inputs: Inputs) -> Iterator[Diagnostic]:
    """A warning for each name that the file gives to an output's axis although its size never changes."""
    if (
        inputs.bindings
        or inputs.values
        or inputs.assumptions
        or inputs.patterns != declared_shapes(inputs.module)
    ):
        return
    seen = set(inputs.symbols)  # For those, `pinned_inputs` speaks.
    for value in trace.graph.outputs:
        fact, declared = trace.fact(value), value.declared.shape or ()
        if fact.basis is Basis.UNVERIFIED or fact.shape is None or len(declared) != len(fact.shape):
            continue
        for axis, (name, size) in enumerate(zip(declared, fact.shape)):
            if (
                isinstance(name, str)
                and isinstance(size, int)
                and name not in seen
                and not _INVENTED_NAME.search(name)
                and not _CLAMPED.search(name)
            ):
                seen.add(name)
                yield Diagnostic(
                    "warning",
                    trace.graph.producers.get(value),
                    f"The file calls axis {axis} of the output {value.name!r} dynamic ({name}), "
                    f"but it is always {size}. If it should follow the input, the export baked a size in.",
                )


def baked_constants(trace: Trace, inputs: Inputs) -> Iterator[Diagnostic]:
    """A warning for each static dim that the user changed, if constants equal the size that it had."""
    as_loaded, seen = declared_shapes(inputs.module), {0, 1}
    for value in inputs.module.graph.inputs:
        for axis, (before, now) in enumerate(
            zip(as_loaded[value.name] or (), inputs.shapes[value.name] or ())
        ):
            if not isinstance(before, int) or before == now or before in seen:
                continue
            seen.add(before)
            pinning = {need.node for name in symbols_of(now) for need in freezing(trace, name)}
            nodes = [
                step.node
                for own, step in trace.all_steps()
                if step.node not in pinning and not step.failure and _reads_constant(own, step, before)
            ]
            if nodes:
                yield Diagnostic(
                    "warning", nodes[0], _baked_message(inputs.module.alias_of(value), axis, before, nodes)
                )


def _baked_message(name: str, axis: int, size: int, nodes: Sequence[Node]) -> str:
    named = ", ".join(node.label for node in nodes[:_MOST_NAMED])
    more = f" and {len(nodes) - _MOST_NAMED} more" if nodes[_MOST_NAMED:] else ""
    return (
        f"Axis {axis} of {name!r} was {size}, and so is a constant of {named}{more}. "
        f"If the export baked that size in, the results are wrong at any other. Try repair()."
    )


def _reads_constant(trace: Trace, step: Inferred, size: int) -> bool:
    """Whether a node that works on data has a short constant operand with this number in it."""
    node, facts = step.node, [None if value is None else trace.fact(value) for value in step.node.inputs]
    if all(fact is None or fact.data is not None for fact in facts):
        return False
    if isinstance(step.op, Lookup | Slice) and facts[0] is not None and facts[0].formulas is not None:
        return False  # It picks from a shape, so its constants are axes.
    for index, fact in enumerate(facts):
        if (
            fact is None
            or fact.data is None
            or fact.data.size > _LONGEST_CONSTANT
            or fact.data.dtype.kind not in "iuf"
        ):
            continue
        if operand_name(node, index) not in _ABOUT_AXES and np.any(fact.data.array == size):
            return True
    return False


def _needs_on(trace: Trace, name: str) -> list[tuple[Requirement, bool]]:
    """What each node needs of a symbol, and whether earlier nodes left that open."""
    return [
        (Requirement(_as_meant(need), need.origin or step.node, need.why), need.is_new)
        for step in trace.steps
        for need in step.needs
        if name in symbols_of(need.condition)
    ]


def _as_meant(need: Precondition) -> Cond:
    """A dim that broadcasts against a constant size may also be 1, but is meant to be that size."""
    if (
        need.sides
        and any(isinstance(side, int) for side in need.sides)
        and any(isinstance(side, Expr) for side in need.sides)
    ):
        return eq(*need.sides)
    return need.condition


def _allowed(conditions: Sequence[Cond], name: str, others: Mapping[str, int]) -> SizeSet:
    names = (other for condition in conditions for other in symbols_of(condition))
    return sizes_where(conditions, name, {other: others.get(other, _ORDINARY_SIZE) for other in names})


def _pinned_range(sizes: SizeSet) -> list[int]:
    """The first few sizes of a narrow set, whose largest is under twice its smallest. `n <= 512` is wide."""
    first = [size for size in sizes.first(3) if size > 0]
    return first if first and next(sizes.ascending(2 * first[0]), None) is None else []
