"""Why is this dim what it is? The chain of nodes that leads to it from the inputs.

No rule has to say where its dims come from. To find out, we apply the rule again with a probe symbol
in place of each dim that goes in, and see which probes come out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapestep.dims import Condition, Expr, RealExpr, Scalar, Solver, eq, symbol, symbols_of, to_real
from shapestep.infer.tensors import TensorFinder
from shapestep.infer.trace import Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Module, Node, Value
from shapestep.ops import Fact
from shapestep.ops.control import FunctionCall, If


class Slot(NamedTuple):
    """One number about a value: the size of an axis, or an element of a small tensor."""

    value: Value
    position: int
    is_element: bool = False

    def within(self, fact: Fact) -> Scalar | None:
        items = (
            fact.shape if not self.is_element else None if fact.elements is None else fact.elements.ravel()
        )
        found: Scalar | None = (
            items[self.position] if items is not None and self.position < len(items) else None
        )
        return found

    def __str__(self) -> str:
        return f"{'element' if self.is_element else 'axis'} {self.position} of {self.value.name!r}"


@dataclass(frozen=True)
class Link:
    """One node's part in a dim. It has no node at an input or a constant."""

    slot: Slot
    node: Node | None
    formula: Scalar | None
    sources: tuple[Slot, ...]
    changes: bool
    """Whether the node computes the formula or turns it into a size, and does not just hand it on."""
    scope: str = ""
    """The branch or body that the node is in."""


def chain(module: Module, trace: Trace, slot: Slot, solver: Solver) -> list[Link]:
    """Every link that a slot depends on, from the inputs down to itself, as `solver` simplifies them."""
    finder, links = TensorFinder(module, trace), dict[Slot, Link]()
    pending = [slot]
    while pending:
        current = pending.pop()
        if current not in links:
            own = finder.trace_of(current.value)
            link = _link(module, own, current, own.solver if solver is trace.solver else solver)
            links[current] = replace(link, scope=own.label if link.node in own.step_of else "")
            pending.extend(links[current].sources)
    order: dict[Value, int] = {}
    for own, step in trace.all_steps():
        enters = own.outer is not None and step is own.steps[0]
        for value in (*own.graph.inputs, *step.node.results) if enters else step.node.results:
            order[value] = len(order)
    return sorted(links.values(), key=lambda link: order.get(link.slot.value, -1))


def slots_of(value: Value, fact: Fact) -> Iterator[Slot]:
    yield from (Slot(value, axis) for axis in range(len(fact.shape or ())))
    if fact.formulas is not None:
        yield from (Slot(value, index, is_element=True) for index in range(fact.formulas.size))


def _link(module: Module, trace: Trace, slot: Slot, solver: Solver) -> Link:
    def formula_at(slot: Slot) -> Scalar | None:
        formula = slot.within(trace.fact(slot.value))
        return None if formula is None else solver.simplify(formula)

    node, formula = trace.graph.producers.get(slot.value), formula_at(slot)
    if formula is not None and (handed := _handed_over(trace, node, slot)):
        inner = [source.within(own.fact(source.value)) for own, source in handed]
        return Link(
            slot,
            node or trace.holder,
            formula,
            tuple(source for _, source in handed),
            changes=len(set(inner)) > 1,
        )
    if node is None or formula is None:
        return Link(
            slot,
            node or (trace.holder if slot.value in trace.graph.inputs else None),
            formula,
            (),
            changes=True,
        )
    names = symbols_of(formula)
    candidates = {source: formula_at(source) for source in _probed_sources(module, trace, node, slot)}
    related = [s for s, f in candidates.items() if f is not None and (not names or symbols_of(f) & names)]
    if same := next((source for source in related if candidates[source] == formula), None):
        return Link(slot, node, formula, (same,), changes=same.is_element and not slot.is_element)
    distinct = {candidates[source]: source for source in reversed(related)}
    return Link(slot, node, formula, tuple(reversed(distinct.values())), changes=True)


def _handed_over(trace: Trace, node: Node | None, slot: Slot) -> list[tuple[Trace, Slot]]:
    """Where a slot comes from if it only crosses the border of a branch or a function's body."""
    if node is not None:
        inner, index = trace.step_of[node].inner, node.outputs.index(slot.value)
        if not inner or not isinstance(trace.step_of[node].op, If | FunctionCall):
            return []
        sources = [(own, slot._replace(value=own.graph.outputs[index])) for own in inner]
        return [(own, source) for own, source in sources if source.within(own.fact(source.value)) is not None]
    if trace.holder is None or trace.outer is None or trace.repeats or slot.value not in trace.graph.inputs:
        return []
    given = trace.holder.inputs[trace.graph.inputs.index(slot.value) - len(trace.graph.inputs)]
    return [] if given is None else [(trace.outer, slot._replace(value=given))]


def _probed_sources(module: Module, trace: Trace, node: Node, slot: Slot) -> list[Slot]:
    """The slots that a node's rule reads to compute this one."""
    probes: dict[str, Slot] = {}
    scratch = Trace(trace.graph, Solver(), outer=trace)
    for value in dict.fromkeys(node.reads):
        scratch.facts[value] = _with_probes(value, trace.fact(value), probes)
    step = Walk(module, scratch, SymbolTable(probes)).infer_node(node)
    result = slot.within(step.outputs[node.outputs.index(slot.value)])
    if result is None:
        return list(probes.values())
    names = symbols_of(result)
    if found := [source for name, source in probes.items() if name in names]:
        return found
    # A constant came out. It may have been copied from a constant, which got no probe.
    return [
        Slot(value, index, is_element=True)
        for value in dict.fromkeys(node.reads)
        if (fact := trace.fact(value)).has_elements and (elements := fact.elements) is not None
        for index, element in enumerate(elements.ravel().tolist())
        if type(element) is int and element == result
    ]


def _with_probes(value: Value, fact: Fact, probes: dict[str, Slot]) -> Fact:
    def probe(slot: Slot) -> Expr:
        name = f"probe{len(probes)}"
        probes[name] = slot
        return symbol(name)

    def element_probe(index: int, element: Scalar | None) -> Scalar | None:
        if not isinstance(element, Expr | Condition | RealExpr):
            return element
        stand_in = probe(Slot(value, index, is_element=True))
        if isinstance(element, Condition):
            return eq(stand_in, 1)
        return to_real(stand_in) if isinstance(element, RealExpr) else stand_in

    if fact.formulas is not None:
        elements = [element_probe(*pair) for pair in enumerate(fact.formulas.ravel().tolist())]
        return replace(fact, formulas=np.array(elements, dtype=object).reshape(fact.formulas.shape))
    if fact.shape is None or _may_be_parameter(fact):
        return fact
    # A 1 stays, because broadcasting and squeezing treat it unlike any other size.
    shape = tuple(1 if dim == 1 else probe(Slot(value, axis)) for axis, dim in enumerate(fact.shape))
    return Fact(fact.dtype, shape)


def _may_be_parameter(fact: Fact) -> bool:
    """Whether a rule might read the tensor itself, as it does a list of axes, paddings or scales."""
    is_float = fact.dtype is not None and fact.dtype.kind == "f"
    is_vector = len(fact.shape or ()) <= 1
    return fact.has_elements and is_vector if is_float else fact.has_elements or (fact.is_small and is_vector)
