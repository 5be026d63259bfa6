"""The overview of a model: its inputs, outputs and requirements, as text and as HTML."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from markupsafe import Markup

from shapestep.dims import Abbreviations, Condition, Dim, symbol, symbols_of
from shapestep.dims.abbreviating import mentioned
from shapestep.dims.rounding import first_difference, holds_up_to, rounded_parts
from shapestep.infer.analysis import ShapeAnalysis
from shapestep.infer.contents import contents_of
from shapestep.infer.missing_rules import unverified_symbols
from shapestep.infer.plain import FlagCase, brief, labelled
from shapestep.infer.shorthand import shorthand
from shapestep.infer.summary import fact_text
from shapestep.infer.trace import Requirement
from shapestep.ir import Value
from shapestep.ir.name_patterns import folded
from shapestep.markup import details, sectioned_table
from shapestep.text import counted, printable_lines

Row = tuple[str, str]
Section = tuple[str, list[Row]]

_MOST_DATA_SIZES = 4
_MOST_OPS = 6
_MOST_REQUIREMENTS = 12
_WIDEST_TERM = 48
_PREMISE = "Sizes are taken as 1 or more. For the exact form, use to_text(full=True) or --exact."


def as_text(inference: ShapeAnalysis, full: bool = False) -> str:
    overview = ExactOverview(inference) if full else PlainOverview(inference)
    lines = [sections_text(overview.sections()), *[_PREMISE] * overview.is_simplified]
    return printable_lines("\n".join(lines))


def sections_text(sections: Iterable[Section]) -> str:
    lines = []
    for title, items in sections:
        width = max((len(term) for term, _ in items if len(term) <= _WIDEST_TERM), default=0)
        indent = "\n" + " " * (width + 4)
        lines += [title, *(f"  {term:{width}}  {indent.join(text.splitlines())}" for term, text in items)]
    return "\n".join(lines)


def folded_rows(rows: Iterable[Row]) -> list[Row]:
    """One row for each family of names that have the same text."""
    texts = dict(rows)
    alike: dict[str, list[str]] = {}
    for term, text in texts.items():
        alike.setdefault(text, []).append(term)
    patterns = {members[0]: pattern for terms in alike.values() for pattern, members in folded(terms).items()}
    return [(patterns[term], text) for term, text in texts.items() if term in patterns]


def as_html(inference: ShapeAnalysis) -> Markup:
    overview = PlainOverview(inference)
    table = sectioned_table(overview.sections())
    if not overview.is_simplified:
        return table
    exact = [
        section
        for section in ExactOverview(inference).sections()
        if section[0] not in ("Contents", "Problems")
    ]
    return table + details("Sizes are taken as 1 or more. Show the exact form.", sectioned_table(exact))


@dataclass
class ExactOverview:
    """Lists every tensor, symbol and requirement, each exactly."""

    inference: ShapeAnalysis

    @property
    def is_simplified(self) -> bool:
        return False

    def sections(self) -> list[Section]:
        """Titled lists of terms and what they are. Empty ones are left out."""
        inference, module = self.inference, self.inference.module
        signatures = [
            (key, "shown here" if key == module.signature else "choose it with signature= or --signature")
            for key in module.signatures
        ]
        rows: dict[str, list[Row]] = {
            "Signatures": signatures if len(signatures) > 1 else [],
            "Inputs": self.tensors(value for value in module.graph.inputs if not value.initialize),
            "Parameters": self.tensors(value for value in module.graph.inputs if value.initialize),
            "Outputs": self.outputs,
            "Where": self.definitions,
            "Decided by data": [row for row in self.data_sizes if row[0] not in self.unverified],
            "Unknown for lack of a rule": [row for row in self.data_sizes if row[0] in self.unverified],
            "Requires": [*self.requirements, *self.limits],
            "Requires of the data": self.data_requirements,
            "Probably equal": self.listed(
                (self.names.show(symbol(name)), f"= {self.names.show(dim)}")
                for name, dim in inference.ties.items()
            ),
            "Contents": self.contents,
            "Problems": self.problems,
        }
        return [(title, items) for title, items in rows.items() if items]

    @cached_property
    def names(self) -> Abbreviations:
        inference = self.inference
        return shorthand(inference.trace, [*inference.inputs.symbols, *inference.data_symbols])

    @property
    def problems(self) -> list[Row]:
        return [(problem.severity, problem.message) for problem in self.inference.diagnostics]

    @property
    def contents(self) -> list[Row]:
        contents = contents_of(self.inference.module.graph)
        counts = contents.ops.most_common()
        ops = ", ".join(f"{count:,} {op}" for op, count in counts[:_MOST_OPS])
        others = f", and {counted(len(counts) - _MOST_OPS, 'other kind')}" if counts[_MOST_OPS:] else ""
        return [("parameters", f"{contents.parameters:,}"), ("ops", ops + others or "none")]

    @cached_property
    def unverified(self) -> set[str]:
        made = self.inference.data_symbols
        return unverified_symbols(self.inference.trace, {name: symbol.node for name, symbol in made.items()})

    def listed(self, rows: Iterable[Row]) -> list[Row]:
        return list(rows)

    def type_text(self, value: Value) -> str:
        return fact_text(self.inference.fact(value), self.names)

    def tensors(self, values: Iterable[Value]) -> list[Row]:
        steps = (step for step in self.inference.trace.steps if step.failure or step.blocked_by)
        never = {value for step in steps for value in step.node.results}
        alias_of = self.inference.module.alias_of
        return self.listed(
            (alias_of(v), "never computed" if v in never else self.type_text(v)) for v in values
        )

    @cached_property
    def outputs(self) -> list[Row]:
        return self.tensors(self.inference.module.graph.outputs)

    @cached_property
    def definitions(self) -> list[Row]:
        return [(name, f"= {formula}") for name, formula in self.names.definitions]

    @cached_property
    def data_sizes(self) -> list[Row]:
        return [(name, symbol.description) for name, symbol in self.inference.data_symbols.items()]

    @cached_property
    def requirements(self) -> list[Row]:
        return [(self.names.show(need.condition), need.source) for need in self.inference.plain.exact]

    @cached_property
    def limits(self) -> list[Row]:
        """What the sizes must meet for some data only. Unknown limits are among the diagnostics."""
        known = ((limit, limit.condition) for limit in self.inference.limits if limit.condition is not None)
        return [
            (labelled(limit.given, self.names.show(condition)), f"{limit.node.label}: {limit.why}")
            for limit, condition in known
        ]

    @cached_property
    def data_requirements(self) -> list[Row]:
        needs = (need for need in self.inference.requirements if need not in self.inference.plain.exact)
        return [(self.names.show(need.condition), need.source) for need in needs]


class PlainOverview(ExactOverview):
    """Folds families of names, takes sizes as 1 or more, and leaves out what only the inside needs."""

    @property
    def is_simplified(self) -> bool:
        plain = self.inference.plain
        shown, exact = [need.condition for _, need in plain.requirements], [r.condition for r in plain.exact]
        is_restated = shown != exact and not self.inference.errors
        dims = [dim for v in self.inference.module.graph.outputs for dim in self.inference.shape(v) or ()]
        return is_restated or any(self.names.show_dim(dim) != self.names.show(dim) for dim in dims)

    @cached_property
    def names(self) -> Abbreviations:
        return self.inference.abbreviations

    def listed(self, rows: Iterable[Row]) -> list[Row]:
        return folded_rows(rows)

    @property
    def problems(self) -> list[Row]:
        """Those that differ only in the first name that they quote are said once for its family."""
        names: dict[tuple[str, str, str], list[str]] = {}
        for severity, message in super().problems:
            before, name, after = message.split("'", 2) if message.count("'") > 1 else (message, "", "")
            names.setdefault((severity, before, after), []).append(name)
        return [
            (severity, f"{before}'{pattern}'{after}" if pattern or after else before)
            for (severity, before, after), alike in names.items()
            for pattern in folded(alike)
        ]

    def type_text(self, value: Value) -> str:
        """One line, or one for each setting of the flags if they matter."""
        texts = {case.label: self._type_in(case, value) for case in self.inference.plain.cases}
        if len({*texts.values()}) == 1:
            return next(iter(texts.values()))
        return "\n".join(labelled(*pair) for pair in texts.items())

    def _type_in(self, case: FlagCase, value: Value) -> str:
        plain, fact = self.inference.plain, self.inference.fact(value)
        fact = fact.decided(plain.solver(case)) if fact.choice else fact
        if fact.shape is not None:
            fact = replace(fact, shape=tuple(plain.dim(dim, case) for dim in fact.shape))
        return fact_text(fact, self.names)

    @cached_property
    def requirements(self) -> list[Row]:
        if self.inference.errors and self.inference.inputs.sizes:
            return []  # The error says what is needed. The rest was inferred around the fault.
        rows = [requirement_row(label, need, self.names) for label, need in self.inference.plain.requirements]
        if len(rows) <= _MOST_REQUIREMENTS:
            return rows
        shown = _MOST_REQUIREMENTS - 1
        return [*rows[:shown], (f"{len(rows) - shown} more", "listed by to_text(full=True) and --exact")]

    @cached_property
    def limits(self) -> list[Row]:
        inference, plain = self.inference, self.inference.plain
        return [
            (labelled(limit.given, self.names.show(condition)), f"{limit.node.label}: {brief(limit.why)}")
            for limit in inference.limits
            if limit.condition is not None
            and inference.data_symbols.keys().isdisjoint(symbols_of(limit.condition))
            for condition in plain.conditions(limit.condition)
            if condition is not False  # A warning says that these sizes break it.
        ]

    @cached_property
    def data_requirements(self) -> list[Row]:
        return []

    @cached_property
    def definitions(self) -> list[Row]:
        rows = mentioned([(name, f"= {formula}") for name, formula in self.names.definitions], self._texts)
        formulas = [self.names.formulas[name] for name, _ in rows]
        outputs = self.inference.module.graph.outputs
        formulas_shown = [*formulas, *(dim for value in outputs for dim in self.inference.shape(value) or ())]
        return [*rows, *_rounding_note(formulas_shown)]

    @cached_property
    def data_sizes(self) -> list[Row]:
        inference, made = self.inference, self.inference.data_symbols
        shown = [*self._texts, *(text for _, text in self.definitions)]
        rows = mentioned([(name, symbol.description) for name, symbol in made.items()], shown)
        rows += self._inner_data_sizes({name for name, _ in rows})
        if count := len(inference.requirements) - len(inference.plain.exact):
            rows.append(
                (counted(count, "condition"), "on sizes that data decides, checked as the model runs")
            )
        return rows

    @property
    def _texts(self) -> list[str]:
        return [*(text for _, text in self.outputs), *(term for term, _ in self.requirements)]

    def _inner_data_sizes(self, listed: set[str]) -> list[Row]:
        """The data-dependent sizes of the main graph that no output has: in one row, if they are many."""
        made = self.inference.data_symbols
        if not made.keys() - listed:
            return []
        dims = {dim for fact in self.inference.trace.facts.values() for dim in fact.shape or ()}
        others = {name for dim in dims for name in symbols_of(dim) if name in made} - listed - self.unverified
        if len(others) <= _MOST_DATA_SIZES:
            return [(name, made[name].description) for name in made if name in others]
        ops = ", ".join(sorted({made[name].node.op for name in others}))
        return [(f"{len(others)} inner sizes", f"made by {ops}; no output's shape depends on them")]


def requirement_row(label: str, need: Requirement, names: Abbreviations) -> Row:
    """A requirement and its source. One that only float32 rounding can break is shown as a plain bound."""
    condition = need.condition
    if not isinstance(condition, Condition) or (reach := holds_up_to(condition)) is None:
        return labelled(label, names.show(condition)), replace(need, why=brief(need.why)).source
    (last, next_fails), size = reach, symbol(min(condition.symbols))
    place = need.node.label if need.node else "the model"
    beyond = f"breaks {place} at some sizes, first at {last + 1:,}" if next_fails else f"may break {place}"
    return labelled(label, names.show(size <= last)), f"always works. Beyond, float32 rounding {beyond}."


def _rounding_note(formulas: list[Dim]) -> Iterator[Row]:
    """Says that the float formulas above are shown without their rounding."""
    if parts := rounded_parts(*formulas):
        found = (f"{min(part.symbols)}={size:,}" for part in parts[:4] if (size := first_difference(part)))
        example = next(found, None)
        effect = f"makes this differ at sizes such as {example}" if example else "may make this differ by 1"
        yield "note", f"The model computes in float32, which {effect}."
