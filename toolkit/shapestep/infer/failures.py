"""The words for a node that fails: the place, the numbers, the cause and a way out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shapestep.dims import Cond, Dim, Scalar, Solver, format_shape, sizes_where, substitute, symbols_of
from shapestep.infer.provenance import Link, Slot, chain, slots_of
from shapestep.infer.trace import Diagnostic, Inferred, Requirement, Trace
from shapestep.ir import Module, Node
from shapestep.ops import Fact, Precondition


@dataclass(frozen=True)
class SymbolicView:
    """The symbolic inference beside the sizes that the user set, to explain a failure in formulas."""

    module: Module
    trace: Trace
    requirements: Sequence[Requirement]
    assumptions: Sequence[Cond]
    sizes: Mapping[str, int]

    def at_sizes(self, formula: Scalar) -> Scalar | None:
        try:
            return substitute(formula, self.sizes)
        except ZeroDivisionError:
            return None

    def is_broken(self, condition: Cond) -> bool:
        return self.at_sizes(condition) is False

    @cached_property
    def solver(self) -> Solver:
        """Assumes only the requirements that these sizes meet: a broken one would simplify the fault away."""
        conditions = [*(requirement.condition for requirement in self.requirements), *self.assumptions]
        if not any(map(self.is_broken, conditions)):
            return self.trace.solver
        solver = Solver()
        for condition in conditions:
            if not self.is_broken(condition):
                solver.assume(condition)
        return solver

    def chain(self, slot: Slot) -> list[Link]:
        return chain(self.module, self.trace, slot, self.solver)


def listing(items: Iterable[object]) -> str:
    """The items as English lists them: "a, b and c"."""
    *rest, last = [str(item) for item in items] or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def failure_headline(trace: Trace, step: Inferred, sizes: Mapping[str, int]) -> str:
    operands = [_operand_text(trace.fact(value)) for value in step.node.inputs if value is not None]
    shown = operands if len(operands) <= 6 else [*operands[:5], f"{len(operands) - 5} more"]
    where = f" at {sizes_text(sizes)}" if sizes else ""
    return f"{step.node.label} cannot take {listing(shown) or 'its attributes'}{where}: {step.failure}."


def explained_failure(trace: Trace, step: Inferred, view: SymbolicView) -> Diagnostic:
    lines = [failure_headline(trace, step, view.sizes)]
    needs = view.trace.step_of[step.node].needs
    if need := next((need for need in needs if view.is_broken(need.condition)), None):
        lines.append(_cause(view, step.node, need))
    advice, nearest = way_out(view)
    return Diagnostic("error", step.node, "\n".join(filter(None, [*lines, advice])), nearest)


def way_out(view: SymbolicView) -> tuple[str, dict[str, list[int]]]:
    """The requirements that these sizes break, and the closest sizes that meet them all."""
    broken = [r.condition for r in view.requirements if view.is_broken(r.condition)]
    if not broken:
        return "", {}
    conditions = [*(r.condition for r in view.requirements), *view.assumptions]
    nearest: dict[str, list[int]] = {}
    for name, size in view.sizes.items():
        if any(name in symbols_of(condition) for condition in broken):
            own = [condition for condition in conditions if name in symbols_of(condition)]
            others = {other: value for other, value in view.sizes.items() if other != name}
            found = sizes_where(own, name, others).nearest(size)
            if usable := [value for value in found if value > 0] or found:
                nearest[name] = usable
    advice = f"The model needs {listing(f'({c})' if ' or ' in str(c) and broken[1:] else c for c in broken)}."
    options = [f"{name} = {' or '.join(map(str, values))}" for name, values in nearest.items()]
    return advice + (f" Nearest sizes that work: {'; '.join(options)}." if options else ""), nearest


def _operand_text(fact: Fact) -> str:
    is_list = fact.dtype is not None and fact.dtype.kind == "i" and len(fact.shape or ()) == 1
    if is_list and fact.has_elements and (elements := fact.elements) is not None and elements.size <= 8:
        return f"the values ({', '.join('?' if x is None else str(x) for x in elements.tolist())})"
    return format_shape(fact.shape) if fact.shape is not None else str(fact)


def _cause(view: SymbolicView, node: Node, need: Precondition) -> str:
    """Which formulas disagree, and the earlier node that made them so."""
    slots = [slot for value in node.reads for slot in slots_of(value, view.trace.fact(value))]
    formulas = {slot: slot.within(view.trace.fact(slot.value)) for slot in slots}
    if need.sides is None:
        names = symbols_of(need.condition)
        involved = [slot for slot, f in formulas.items() if f is not None and symbols_of(f) & names]
        links = [link for slot in involved[:1] for link in view.chain(slot)]
        culprit = next((link for link in reversed(links) if link.changes and link.node), None)
        blame = _blame(view, culprit or next(iter(links), None))
        is_said_next = any(requirement.condition == need.condition for requirement in view.requirements)
        return blame if is_said_next else f"It needs {need.condition}. {blame}".strip()
    sides = [_slot_holding(side, formulas) for side in need.sides]
    chains = [[] if slot is None else view.chain(slot) for slot in sides]
    first, second = (_with_value(view, side) for side in need.sides)
    blame = _blame(view, _first_divergence(*chains))
    return f"It is {first} on one side and {second} on the other. {blame}".strip()


def _slot_holding(dim: Dim, formulas: Mapping[Slot, Scalar | None]) -> Slot | None:
    return next((slot for slot, formula in formulas.items() if formula == dim), None)


def _first_divergence(first: Sequence[Link], second: Sequence[Link]) -> Link | None:
    """The earliest node that changes the dim on one side only."""
    shared = {link.slot for link in first} & {link.slot for link in second}
    own = [link for link in (*first, *second) if link.slot not in shared and link.changes]
    computed = [link for link in own if link.node and link.formula is not None and symbols_of(link.formula)]
    return next(iter(computed or own), None)


def _blame(view: SymbolicView, link: Link | None) -> str:
    if link is None or link.formula is None:
        return ""
    if link.node is None:
        return f"The size {_with_value(view, link.formula)} comes from {link.slot}."
    sources = [slot.within(view.trace.fact(slot.value)) for slot in link.sources]
    after = _with_value(view, link.formula)
    before = listing(text for s in sources if s is not None and (text := _with_value(view, s)) != after)
    return f"{link.node.label} made the size {after}{f' from {before}' if before else ''}."


def _with_value(view: SymbolicView, formula: Scalar) -> str:
    formula, value = view.solver.simplify(formula), view.at_sizes(formula)
    return f"{formula} = {value}" if value is not None and value != formula else str(formula)
