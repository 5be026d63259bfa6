"""The words for a node that fails: the place, the numbers, the cause and a way out."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set

from shapestep.dims import Cond, Dim, Expr, Scalar, Solver, format_shape, symbol, symbols_of
from shapestep.formats import format_of
from shapestep.infer.blame import FailingStep
from shapestep.infer.inputs import Inputs
from shapestep.infer.naming import renamed
from shapestep.infer.offers import Offer, OfferSearch, offers_text
from shapestep.infer.plain import PlainView, labelled
from shapestep.infer.provenance import Link, Slot, slots_of
from shapestep.infer.symbolic_view import SymbolicView
from shapestep.infer.trace import Diagnostic
from shapestep.ir import Node, Value
from shapestep.ops import Fact, Precondition
from shapestep.text import first_few


def listing(items: Iterable[object]) -> str:
    """The items as English lists them: "a, b and c"."""
    *rest, last = [str(item) for item in items] or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def spelt_out(inputs: Inputs, text: str) -> str:
    """A text about sizes, with readable names, and without those that were made up for static dims."""
    return renamed(text, inputs.screen_names)


def failure_headline(failure: FailingStep, inputs: Inputs, plain: PlainView) -> str:
    node = failure.step.node
    operands = [_operand_text(failure.trace.fact(value), plain) for value in node.inputs if value is not None]
    shown = first_few(operands, 5, "{} more")
    where = f" at {spelt_out(inputs, sizes_text(inputs.sizes))}" if inputs.sizes else ""
    taken = renamed(listing(shown), inputs.screen_names) or "its attributes"
    return node.with_line(f"{node.label}{failure.within} cannot take {taken}{where}: {failure.why}.")


def explained_failure(headline: str, node: Node, whole: SymbolicView, view: SymbolicView) -> Diagnostic:
    """The advice comes from the `whole` view, and the cause from one without the file's own conditions."""
    advice, offers = way_out(whole)
    # In a loop's body the formulas are in terms of one iteration, which the user's sizes do not settle.
    steps = (step for trace, step in view.trace.all_steps() if not any(t.repeats for t in trace.path))
    needs = (need for step in steps if step.node is node for need in step.needs)
    need = next((need for need in needs if view.is_broken(need.condition)), None)
    cause, tensors = _cause(view, node, need) if need else ("", [])
    lines = [headline, cause, advice]
    return Diagnostic("error", node, "\n".join(filter(None, lines)), offers, tensors)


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
    is_hopeless = any(_needs_a_zero(condition, view.free.flags) for _, condition in broken)
    advice = "No size of 1 or more works." if is_hopeless else f"The model needs {listing(enclosed)}."
    if view.inputs.values and not offers:
        advice += (
            f" That is with the contents given for {listing(map(repr, view.inputs.values))}. Try others."
        )
    if offers:
        advice += f" Nearest sizes that work: {offers_text(offers, [*plain, *view.free.assumptions])}."
        if _padding_helps(view, broken, offers):
            advice += "\nmodel.padded() or `shapestep repair --pad` makes the model pad its inputs itself."
    return spelt_out(view.inputs, advice), offers


def _needs_a_zero(condition: Cond, flags: Collection[str]) -> bool:
    solver = Solver()
    for name in symbols_of(condition) - {*flags}:
        solver.assume(symbol(name) >= 1)
    return solver.decide(condition) is False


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


def _operand_text(fact: Fact, plain: PlainView) -> str:
    is_list = fact.dtype is not None and fact.dtype.kind == "i" and len(fact.shape or ()) == 1
    if is_list and fact.has_elements and (elements := fact.elements) is not None and elements.size <= 8:
        return f"the values ({', '.join('?' if x is None else str(x) for x in elements.tolist())})"
    return format_shape(tuple(map(plain.dim, fact.shape))) if fact.shape is not None else str(fact)


def _cause(view: SymbolicView, node: Node, need: Precondition) -> tuple[str, list[Value]]:
    """Which formulas disagree and the earlier node that made them so, with the tensors that lead there."""
    formulas = _formulas_in(view, node.reads)
    if need.sides is not None:
        sides = [_slot_holding(side, formulas) for side in need.sides]
        chains = [[] if slot is None else view.chain(slot) for slot in sides]
        first, second = (_with_value(view, side) for side in need.sides)
        blame = _blame(view, _first_divergence(*chains))
        clash = spelt_out(view.inputs, f"It is {first} on one side and {second} on the other.")
        return f"{clash} {blame}".strip(), [link.slot.value for chain in chains for link in chain]
    broken = {name for _, each in view.broken for name in symbols_of(each.condition)}
    names = symbols_of(view.simplified(need.condition)) & broken - {*view.free.flags}
    involved = [slot for slot, formula in formulas.items() if symbols_of(formula) & names]
    path: list[Value] = []
    if not names <= {name for formula in formulas.values() for name in symbols_of(formula)}:
        # Some sizes come here only as the contents of a tensor, as `past` does in positions from a Range.
        involved, path = _upstream_slot(view, node, names) or (involved, [])
    links = [link for slot in involved[:1] for link in view.chain(slot)]
    culprit = next((link for link in reversed(links) if link.changes and link.node), None)
    # A node that only gets an input's own size back is not the cause.
    is_innocent = culprit and isinstance(culprit.formula, Expr) and culprit.formula.name
    blame = "" if is_innocent else _blame(view, culprit or next(iter(links), None))
    return blame, [*(link.slot.value for link in links), *path]


def _formulas_in(view: SymbolicView, values: Iterable[Value]) -> dict[Slot, Scalar]:
    slots = (slot for value in values for slot in slots_of(value, view.fact(value)))
    return {slot: formula for slot in slots if (formula := slot.within(view.fact(slot.value))) is not None}


def _upstream_slot(view: SymbolicView, node: Node, names: Set[str]) -> tuple[list[Slot], list[Value]] | None:
    """The nearest dim or element before a node that has all these symbols, and the tensors from there on."""
    paths = {value: [value] for value in node.reads}
    for value in (queue := list(paths)):
        for slot, formula in _formulas_in(view, [value]).items():
            if names <= symbols_of(formula):
                return [slot], paths[value]
        for source in producer.reads if (producer := view.producer(value)) else ():
            if source not in paths:
                paths[source] = [source, *paths[value]]
                queue.append(source)
    return None


def _slot_holding(dim: Dim, formulas: Mapping[Slot, Scalar]) -> Slot | None:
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
    sources = [slot.within(view.fact(slot.value)) for slot in link.sources]
    after = _with_value(view, link.formula)
    before = listing(text for s in sources if s is not None and (text := _with_value(view, s)) != after)
    made = spelt_out(view.inputs, f"made the size {after}{f' from {before}' if before else ''}.")
    return link.node.with_line(f"{link.node.label} {made}")


def _with_value(view: SymbolicView, formula: Scalar) -> str:
    text, value = view.printer.show(view.simplified(formula)), view.at_sizes(formula)
    return text if value is None or str(value) == text or symbols_of(value) else f"{text} = {value}"
