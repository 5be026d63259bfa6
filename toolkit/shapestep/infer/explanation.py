"""Reasons in words: for one step of inference, and for one dim."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shapestep.dims import Abbreviations, Scalar, substitute
from shapestep.infer.naming import renamed
from shapestep.infer.provenance import Link
from shapestep.infer.trace import Inferred, Trace
from shapestep.infer.walk import SymbolTable, Walk
from shapestep.ir import Module
from shapestep.ops import Basis, Broken, ShapeContext, Unknown
from shapestep.text import terminal_safe


def reason_for(module: Module, trace: Trace, step: Inferred, names: Abbreviations) -> str:
    """One line on why a node's outputs have the shapes they have, with long formulas under their names."""
    if step.crash:
        return step.crash.report
    if step.failure:
        return f"It fails here: {step.failure}."
    if step.blocked_by:
        return f"It is never reached, because {step.blocked_by.label} fails."
    if step.lacking:
        return f"The rank cannot be known, because {step.lacking} is not known."
    scratch = Trace(trace.graph, trace.solver.fork(), outer=trace)
    try:
        with names.in_use():
            reason = step.op.explain(ShapeContext(step.node, Walk(module, scratch, SymbolTable(()))))
    except (Unknown, Broken):
        reason = step.op.rule
    rests_on_claim = step.op.basis is Basis.PROVED and any(f.basis is Basis.UNVERIFIED for f in step.outputs)
    return f"{reason} Unverified: it follows an op that has no rule." if rests_on_claim else reason


@dataclass(frozen=True)
class Explanation:
    """How a dim comes about. `links` go from the inputs to the dim; printing skips mere copies."""

    links: Sequence[Link]
    sizes: Mapping[str, int]
    names: Abbreviations
    simplified: Callable[[Scalar], Scalar]
    """How a formula is shortened for the screen."""
    screen_names: Mapping[str, str]

    def rows(self) -> list[tuple[str, str]]:
        """The place and the formula for each link that matters, then what the names in those stand for."""
        rows, skipped = [], 0
        for link in self.links:
            if not link.changes and link is not self.links[-1]:
                skipped += 1
                continue
            if skipped:
                rows.append((f"({skipped} node{'s' * (skipped > 1)} hand{'s' * (skipped == 1)} it on)", ""))
            rows.append((self._place(link), self._formula(link.formula)))
            if link.node and link.node.source:
                rows.append((f"  {link.node.source}", ""))
            skipped = 0
        used = self.names.used_in(*(formula for _, formula in rows))
        return rows + [(f"where {name} = {formula}", "") for name, formula in used]

    def _place(self, link: Link) -> str:
        if link.node is None:
            return f"{link.slot}, {'a constant' if link.slot.value.constant else 'an input'}"
        scope = f" in {link.scope}" if link.scope else ""
        return (
            f"{link.node.label}{scope}, {'element' if link.slot.is_element else 'axis'} {link.slot.position}"
        )

    def _formula(self, formula: Scalar | None) -> str:
        if formula is None:
            return "depends on data"
        try:
            value = substitute(formula, self.sizes)
        except ZeroDivisionError:
            value = formula
        texts = (
            renamed(self.names.show(self.simplified(each)), self.screen_names) for each in (formula, value)
        )
        return " = ".join(dict.fromkeys(texts))

    @terminal_safe
    def __repr__(self) -> str:
        rows = self.rows()
        width = min(max(len(place) for place, formula in rows if formula), 80)
        return "\n".join(f"{place:{width}}  {formula}".rstrip() for place, formula in rows)
