"""Ties: input dims that are probably meant to equal a formula of other input dims."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product

from shapestep.dims import Cond, Condition, Dim, Expr, choose_sizes, parse_dim, substitute, symbol, symbols_of
from shapestep.dims.conditions import parts_of
from shapestep.dims.nodes import Relation
from shapestep.dims.rewriting import is_polynomial
from shapestep.errors import UsageError
from shapestep.infer.inputs import Inputs
from shapestep.infer.trace import Trace


def likely_ties(trace: Trace, inputs: Inputs, conditions: Sequence[Cond]) -> dict[str, Dim]:
    """Ready for `override(dims=...)`. They are offered only if the model has valid sizes with all of them."""
    ties: dict[str, Dim] = {}
    for name, formula in chain(_named_by_formula(inputs), _covering(inputs, conditions)):
        tried = with_tie(ties, name, formula)
        if name not in ties and name not in symbols_of(tried[name]) and _can_run(tried, conditions):
            ties = tried
    with_broadcasts = _meeting_in_broadcasts(trace, inputs, ties)
    return with_broadcasts if with_broadcasts != ties and _can_run(with_broadcasts, conditions) else ties


def with_tie(ties: Mapping[str, Dim], name: str, formula: Dim) -> dict[str, Dim]:
    """The ties with one more, all in terms of the symbols that stay free."""
    formula = substitute(formula, ties)
    return {tied: substitute(dim, {name: formula}) for tied, dim in ties.items()} | {name: formula}


def _can_run(ties: Mapping[str, Dim], conditions: Sequence[Cond]) -> bool:
    needs = [substitute(condition, ties) for condition in conditions]
    needs += [size >= 1 for dim in ties.values() for size in (dim, *map(symbol, sorted(symbols_of(dim))))]
    names = sorted({name for need in needs for name in symbols_of(need)})
    return choose_sizes(needs, names, style="smallest") is not None


def _named_by_formula(inputs: Inputs) -> Iterator[tuple[str, Dim]]:
    """Exporters name a dim `past_sequence_length + sequence_length`, but nothing in the file enforces it."""
    free = {*inputs.free_symbols}
    for value in inputs.module.graph.inputs:
        axes = zip(value.declared.shape or (), inputs.shapes[value.name] or ())
        for text, dim in axes:
            if isinstance(text, str) and not text.isidentifier() and isinstance(dim, Expr) and dim.name:
                try:
                    stated = parse_dim(text)
                except UsageError:
                    continue  # Just a name with spaces or punctuation.
                formula = substitute(stated, inputs.resolved)
                if symbols_of(stated) and symbols_of(formula) <= free:
                    yield dim.name, formula


def _covering(inputs: Inputs, conditions: Sequence[Cond]) -> Iterator[tuple[str, Dim]]:
    """A mask that must be at least `past + seq` long is meant to be exactly that long."""
    free = {*inputs.free_symbols}
    of_masks = {
        name
        for value in inputs.module.graph.inputs
        if "mask" in inputs.module.alias_of(value).lower()
        for dim in (inputs.shapes[value.name] or ())[-1:]
        for name in symbols_of(dim)
    }
    parts = (part for each in conditions if isinstance(each, Condition) for part in parts_of("or", each))
    found: list[tuple[str, Expr]] = []
    for part in parts:
        if isinstance(part, Relation) and part.op != "!=" and part.symbols <= free:
            for name, sign in product(sorted(part.symbols), (1, -1) if part.op == "==" else (1,)):
                least = symbol(name) - sign * part.expr
                if not isinstance(least, Expr) or name in least.symbols or not is_polynomial(least):
                    continue
                is_sum = all(factor > 0 for _, factor in least.terms)
                if is_sum and (len(least.terms) > 1 or (name in of_masks and part.op == ">=")):
                    found.append((name, least))
    # Of `total >= seq` and `total >= past + seq`, the longer sum is the one that is meant.
    yield from sorted(found, key=lambda tie: -len(tie[1].terms))


def _meeting_in_broadcasts(trace: Trace, inputs: Inputs, ties: dict[str, Dim]) -> dict[str, Dim]:
    """Two dims that broadcast are probably equal, although either could be 1."""
    free = inputs.free_symbols
    meetings = (need.sides for _, step in trace.all_steps() for need in step.needs if need.sides)
    for sides in dict.fromkeys(meetings):
        first, second = (substitute(side, ties) for side in sides)
        if trace.solver.equal(first, second) or not symbols_of(first) | symbols_of(second) <= {*free}:
            continue
        options = [
            (free.index(one.name), one.name, other)
            for one, other in ((first, second), (second, first))
            if isinstance(one, Expr) and one.name and isinstance(other, Expr)
            if one.name not in symbols_of(other) and "broadcast" not in str(other)
        ]
        if options:
            _, name, formula = max(options, key=lambda option: option[0])
            ties = with_tie(ties, name, formula)
    return ties
