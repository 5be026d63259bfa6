"""The words for a node that fails: the place, the numbers, the cause and a way out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from shapestep.dims import Cond, Dim, Expr, Scalar, Solver, format_shape, substitute, symbol, symbols_of
from shapestep.formats import format_of
from shapestep.infer.inputs import Inputs
from shapestep.infer.naming import invented_names, renamed
from shapestep.infer.offers import Offer, OfferSearch, offers_text
from shapestep.infer.plain import PlainView, labelled
from shapestep.infer.provenance import Link, Slot, chain, slots_of
from shapestep.infer.shorthand import PlainPrinter
from shapestep.infer.trace import Diagnostic, Inferred, Requirement, Trace
from shapestep.ir import Module, Node
from shapestep.ops import Fact, Limit, Precondition


@dataclass(frozen=True)
class SymbolicView:
    """The symbolic inference beside the sizes that the user set, to explain a failure in formulas."""

    inputs: Inputs
    """With the user's sizes."""
    free: PlainView
    """Of the inference without them."""
    requirements: Sequence[Requirement]
    limits: Callable[[], Sequence[Limit]]
    """Those that hold for some data only, and that offers keep to all the same."""
    ties: Callable[[], Mapping[str, Dim]]
    is_valid_at: Callable[[Offer], bool]

    @property
    def module(self) -> Module:
        return self.inputs.module

    @property
    def trace(self) -> Trace:
        return self.free.trace

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return self.inputs.sizes

    def at_sizes(self, formula: Scalar) -> Scalar | None:
        try:
            return substitute(formula, self.sizes)
        except ZeroDivisionError:
            return None

    def is_broken(self, condition: Cond) -> bool:
        """Whether it is false at these sizes, or true only if the model's result is empty."""
        return self._not_empty.decide(substitute(condition, self.sizes)) is False

    @cached_property
    def plain(self) -> PlainView:
        """Takes a size as 1 or more only if the user made it so, or if the result would be empty without."""
        nonzero = [name for name, size in self.sizes.items() if size and name in self.free.nonzero]
        nonzero += [
            name for name in essential_symbols(self.trace, self.free.nonzero) if name not in self.sizes
        ]
        return replace(self.free, nonzero=nonzero)

    @cached_property
    def broken(self) -> list[tuple[str, Requirement]]:
        """The plain requirements that these sizes break. Those of a branch count if no branch can run."""
        cases = [case for case in self.plain.cases if not self.is_broken(case.condition)]
        found = [(label, need) for label, need in self.plain.requirements if self.is_broken(need.condition)]
        labels = {case.label for case in cases}
        labels = labels if labels <= {label for label, _ in found} else set()
        return [(label, need) for label, need in found if not label or label in labels]

    @cached_property
    def solver(self) -> Solver:
        """Assumes only the requirements that these sizes meet: a broken one would simplify the fault away."""
        conditions = [*(requirement.condition for requirement in self.requirements), *self.free.assumptions]
        return self._assuming(conditions) if any(map(self.is_broken, conditions)) else self.trace.solver

    @cached_property
    def printer(self) -> PlainPrinter:
        return PlainPrinter(self.plain)

    def simplified(self, formula: Scalar) -> Scalar:
        """The plainest form that is still right at these sizes."""
        return self._plain_solver.simplify(self.solver.simplify(formula))

    def chain(self, slot: Slot) -> list[Link]:
        return chain(self.module, self.trace, slot, self.solver)

    @cached_property
    def _plain_solver(self) -> Solver:
        needs = (need.condition for label, need in self.plain.requirements if not label)
        return self._assuming([*self.plain.premises, *needs])

    def _assuming(self, conditions: Iterable[Cond]) -> Solver:
        return _solver_of(condition for condition in conditions if not self.is_broken(condition))

    @cached_property
    def _not_empty(self) -> Solver:
        return _solver_of(symbol(name) >= 1 for name in self.plain.nonzero if name not in self.sizes)


class Failure(NamedTuple):
    """A step that cannot run, in the main graph or inside another node."""

    trace: Trace
    step: Inferred
    why: str
    within: str = ""


def _solver_of(conditions: Iterable[Cond]) -> Solver:
    solver = Solver()
    for condition in conditions:
        solver.assume(condition)
    return solver


def essential_symbols(trace: Trace, names: Iterable[str]) -> list[str]:
    """The sizes at whose 0 the first output is empty. A batch is one; the length of a cache is not."""
    dims = [dim for value in trace.graph.outputs[:1] for dim in trace.fact(value).shape or ()]
    return [name for name in names if any(dim != 0 and substitute(dim, {name: 0}) == 0 for dim in dims)]


def failures_in(trace: Trace, nonzero: Sequence[str]) -> Iterator[Failure]:
    """The nodes that fail, or the first that runs only if one of the `nonzero` sizes is 0."""
    return _failures(trace, _solver_of(symbol(name) >= 1 for name in nonzero) if nonzero else None)


def _failures(trace: Trace, solver: Solver | None) -> Iterator[Failure]:
    for step in trace.steps:
        before = solver.fork() if solver and step.inner else None
        if step.failure and not step.crash:
            solver = None
            yield _innermost(Failure(trace, step, step.failure), before)
        for need in step.needs:
            if solver and need.is_new:
                solver.assume(need.condition)
                if solver.contradicted:
                    yield _innermost(Failure(trace, step, need.why), before)
                    return  # The rest was inferred for empty tensors, so its failures are only side effects.


def _innermost(failure: Failure, solver: Solver | None) -> Failure:
    """The node inside a branch or a loop's body that makes the node around it fail."""
    outer = failure.step
    inside = [
        found for trace in outer.inner for found in islice(_failures(trace, solver and solver.fork()), 1)
    ]
    for found in inside:
        if len(inside) == len(outer.inner) or found.why in failure.why:
            return found._replace(within=found.within or f" in {found.trace.label} of {outer.node.label}")
    return failure


def listing(items: Iterable[object]) -> str:
    """The items as English lists them: "a, b and c"."""
    *rest, last = [str(item) for item in items] or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def spelt_out(inputs: Inputs, text: str) -> str:
    """A text about sizes, with readable names, and without those that were made up for static dims."""
    return renamed(
        text, {**inputs.screen_names, **invented_names(inputs.module, inputs.patterns, inputs.sizes)}
    )


def failure_headline(failure: Failure, inputs: Inputs) -> str:
    node = failure.step.node
    operands = [_operand_text(failure.trace.fact(value)) for value in node.inputs if value is not None]
    shown = operands if len(operands) <= 6 else [*operands[:5], f"{len(operands) - 5} more"]
    where = f" at {spelt_out(inputs, sizes_text(inputs.sizes))}" if inputs.sizes else ""
    taken = renamed(listing(shown), inputs.screen_names) or "its attributes"
    return node.with_line(f"{node.label}{failure.within} cannot take {taken}{where}: {failure.why}.")


def explained_failure(failure: Failure, whole: SymbolicView, view: SymbolicView) -> Diagnostic:
    """The advice comes from the `whole` view, and the cause from one without the file's own conditions."""
    node = failure.step.node
    advice, offers = way_out(whole)
    needs = (need for _, step in view.trace.all_steps() if step.node is node for need in step.needs)
    need = next((need for need in needs if view.is_broken(need.condition)), None)
    cause, links = _cause(view, node, need) if need and node in view.trace.step_of else ("", [])
    lines = [failure_headline(failure, view.inputs), cause, advice]
    return Diagnostic("error", node, "\n".join(filter(None, lines)), offers, [k.slot.value for k in links])


def way_out(view: SymbolicView) -> tuple[str, list[Offer]]:
    """The requirements that these sizes break, and the closest sizes that meet them all."""
    broken: list[tuple[str, Cond]] = [
        (label, need.condition) for label, need in view.broken if need.condition is not False
    ]
    if not broken:
        return "", []
    plain = [need.condition for _, need in view.plain.requirements]
    limits = [(limit.given, limit.condition) for limit in view.limits() if limit.condition is not None]
    search = OfferSearch(
        [
            *view.plain.premises,
            *(condition for _, condition in limits),
            *(requirement.condition for requirement in view.plain.exact),
        ],
        {name: size for name, size in view.sizes.items() if name not in view.free.flags},
        [name for name in (*view.free.nonzero, *view.free.flags) if name not in view.sizes],
        [name for name, dim in view.ties().items() if isinstance(dim, Expr) and not dim.name],
        view.is_valid_at,
    )
    first_case = next((label for label, _ in broken if label), "")
    offers = search.offers([condition for label, condition in broken if label in ("", first_case)])
    broken += [
        (given, part) for given, c in limits for part in view.plain.conditions(c) if view.is_broken(part)
    ]
    texts = [labelled(label, view.printer.show(condition)) for label, condition in broken]
    enclosed = (f"({text})" if texts[1:] and (" or " in text or ":" in text) else text for text in texts)
    advice = f"The model needs {listing(enclosed)}."
    if offers:
        advice += f" Nearest sizes that work: {offers_text(offers, [*plain, *view.free.assumptions])}."
        if _padding_helps(view, broken, offers):
            advice += "\nmodel.padded() or `shapestep repair --pad` makes the model pad its inputs itself."
    return spelt_out(view.inputs, advice), offers


def _padding_helps(view: SymbolicView, broken: list[tuple[str, Cond]], offers: list[Offer]) -> bool:
    """Whether each broken condition is on one input dim alone, and larger sizes meet them all."""
    names = [symbols_of(condition) for _, condition in broken]
    is_plain = not any(label for label, _ in broken) and all(len(each) == 1 for each in names)
    grows = any(
        offer.keys() == set().union(*names) - {*view.free.flags}
        and all(size > view.sizes[n] for n, size in offer.items())
        for offer in offers
    )
    return is_plain and grows and not view.inputs.freed_symbols and format_of(view.inputs.module).is_writable


def _operand_text(fact: Fact) -> str:
    is_list = fact.dtype is not None and fact.dtype.kind == "i" and len(fact.shape or ()) == 1
    if is_list and fact.has_elements and (elements := fact.elements) is not None and elements.size <= 8:
        return f"the values ({', '.join('?' if x is None else str(x) for x in elements.tolist())})"
    return format_shape(fact.shape) if fact.shape is not None else str(fact)


def _cause(view: SymbolicView, node: Node, need: Precondition) -> tuple[str, list[Link]]:
    """Which formulas disagree and the earlier node that made them so, with the links that lead there."""
    slots = [slot for value in node.reads for slot in slots_of(value, view.trace.fact(value))]
    formulas = {slot: slot.within(view.trace.fact(slot.value)) for slot in slots}
    if need.sides is None:
        names = symbols_of(view.simplified(need.condition)) & {
            name for _, broken in view.broken for name in symbols_of(broken.condition)
        }
        involved = [slot for slot, f in formulas.items() if f is not None and symbols_of(f) & names]
        links = [link for slot in involved[:1] for link in view.chain(slot)]
        culprit = next((link for link in reversed(links) if link.changes and link.node), None)
        return _blame(view, culprit or next(iter(links), None)), links
    sides = [_slot_holding(side, formulas) for side in need.sides]
    chains = [[] if slot is None else view.chain(slot) for slot in sides]
    first, second = (_with_value(view, side) for side in need.sides)
    blame = _blame(view, _first_divergence(*chains))
    clash = spelt_out(view.inputs, f"It is {first} on one side and {second} on the other.")
    return f"{clash} {blame}".strip(), [*chains[0], *chains[1]]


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
        return spelt_out(view.inputs, f"The size {_with_value(view, link.formula)} comes from {link.slot}.")
    sources = [slot.within(view.trace.fact(slot.value)) for slot in link.sources]
    after = _with_value(view, link.formula)
    before = listing(text for s in sources if s is not None and (text := _with_value(view, s)) != after)
    made = spelt_out(view.inputs, f"made the size {after}{f' from {before}' if before else ''}.")
    return link.node.with_line(f"{link.node.label} {made}")


def _with_value(view: SymbolicView, formula: Scalar) -> str:
    text, value = view.printer.show(view.simplified(formula)), view.at_sizes(formula)
    return text if value is None or str(value) == text or symbols_of(value) else f"{text} = {value}"
