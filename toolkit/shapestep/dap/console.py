"""The debug console. What is typed there is parsed, never run."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np

from shapestep.dap.variables import Variable, datum_of, fact_of, of_datum, of_tensor, sizes_now
from shapestep.dims import (
    Cond,
    Condition,
    Dim,
    choose_sizes,
    format_shape,
    negate,
    parse_condition,
    parse_dim,
    substitute,
    symbols_of,
)
from shapestep.errors import UsageError, unknown_name
from shapestep.infer.failures import sizes_text
from shapestep.infer.naming import renamed
from shapestep.ir import Value
from shapestep.ir.listing import PLAIN_NAME, Listing
from shapestep.ops import Fact
from shapestep.session import Session, Step

HELP = """\
TENSOR                 its shape and, in the run, its contents; quote a name that has spaces or signs
TENSOR[0, 1:3]         some of its elements; runs the model as far as that takes
TENSOR.shape[1] * 2    a formula of dims and symbols
seq % 8 == 0           whether a condition always holds
why TENSOR 1           the nodes that made axis 1 what it is
seq = 7                set a symbol to a number or a formula; `seq = free` undoes it
assume H % 32 == 0     add an assumption; `unassume H % 32 == 0` takes it back, and `unassume` all of them"""

_NAME = rf'("(?:[^"\\]|\\.)*"|{PLAIN_NAME})'
_LONGEST_EXPRESSION = 2000


def set_symbol(session: Session, name: str, formula: str) -> None:
    session.override(dims={name: None if formula.strip() == "free" else formula})


@dataclass(frozen=True)
class Console:
    """Evaluates at one step, where tensors also have the short names of its listing."""

    session: Session
    step: Step
    listing: Listing
    is_hover: bool = False
    """Two branches may use one name. In a hover it means what the listing says; typed, the local tensor."""

    def execute(self, text: str) -> Variable:
        """A command or an expression."""
        if text == "help":
            return Variable(text, HELP)
        if found := re.fullmatch(r"(\w+)\s*=(?!=)(.+)", text):
            set_symbol(self.session, found[1], found[2])
        elif found := re.fullmatch(r"assume\s(.+)", text):
            self.session.override(assume=found[1])
        elif found := re.fullmatch(r"unassume(\s.+)?", text):
            self._unassume(found[1])
        else:
            return self.evaluate(text)
        inference = self.session.inference
        return Variable(text, "The model fails at these sizes." if inference.errors else repr(inference))

    def evaluate(self, text: str) -> Variable:
        """An expression, which has no effect on the session."""
        if len(text) > _LONGEST_EXPRESSION:
            raise UsageError(f"An expression has at most {_LONGEST_EXPRESSION} characters.")
        if value := self._find(text):
            return of_tensor(self.session, self.step, value, text)
        if found := re.fullmatch(rf"why\s+{_NAME}\s+(-?\d+)", text):
            return Variable(
                text, repr(self.session.inference.why(self._tensor(found[1]).name, int(found[2])))
            )
        if found := re.fullmatch(rf"{_NAME}\.shape", text):
            return Variable(text, format_shape(self._fact(found[1]).shape))
        if (found := re.fullmatch(rf"{_NAME}\[([^\[\]]*)\]", text)) and not found[1].endswith(".shape"):
            return self._elements(self._tensor(found[1]), found[2])
        if re.fullmatch(_NAME, text) and not re.fullmatch(r"\w+(//\w+)*|.*\.shape", text):
            self._tensor(text)
        return Variable(text, self._formula(text))

    def _unassume(self, text: str | None) -> None:
        inputs = self.session.inputs
        unwanted = inputs.assumptions if text is None else (parse_condition(text),)
        if not {*unwanted} <= {*inputs.assumptions}:
            raise unknown_name("assumption", str(text).strip(), map(str, inputs.assumptions))
        kept = tuple(condition for condition in inputs.assumptions if condition not in unwanted)
        self.session.set_inputs(replace(inputs, assumptions=kept))

    def _fact(self, name: str) -> Fact:
        return fact_of(self.session, self.step, self._tensor(name))

    def _find(self, name: str) -> Value | None:
        if name.startswith('"'):
            with suppress(ValueError):
                name = json.loads(name)
        local, listed = self.step.graph.values.get(name), self.listing.values.get(name)
        found = (listed or local) if self.is_hover else (local or listed)
        with suppress(UsageError):
            return found or self.session.inference.value(name)
        return None

    def _tensor(self, name: str) -> Value:
        if (value := self._find(name)) is None:
            raise unknown_name("tensor", name, self.listing.values, most=5)
        return value

    def _with_dims(self, text: str, *, symbolic: bool) -> str:
        """The text with each `tensor.shape[axis]` replaced by that dim, as it is now or at any sizes."""

        def dim_text(found: re.Match[str]) -> str:
            value, axis = self._tensor(found[1]), int(found[2])
            is_general = symbolic and value in self.session.module.graph.values.values()
            fact = self.session.inference.symbolic.fact(value) if is_general else self._fact(found[1])
            if fact.shape is None or not -len(fact.shape) <= axis < len(fact.shape):
                raise UsageError(f"{found[1]} is {fact}, so it has no known axis {axis}.")
            return f"({fact.shape[axis]})"

        return re.sub(rf"{_NAME}\.shape\[(-?\d+)\]", dim_text, text)

    def _elements(self, value: Value, index: str) -> Variable:
        datum = datum_of(self.session, self.step, value)
        if not isinstance(datum, np.ndarray):
            raise UsageError(f"{value.name!r} is no tensor. Expand it to see what it holds.")
        try:
            return of_datum(value.name, datum[tuple(map(_index, index.split(",")))], most_shown=datum.size)
        except (ValueError, IndexError, TypeError) as error:
            raise UsageError(f"Cannot take [{index}] of {list(datum.shape)}: {error}.") from None

    def _formula(self, text: str) -> str:
        inference, sizes = self.session.inference, sizes_now(self.session)
        names, solver = inference.abbreviations, inference.trace.solver
        meant = {word: inference.inputs.symbol_named(word) for word in re.findall(r"\w+(?![\w.])", text)}
        text = renamed(text, meant)
        formula = _parsed(self._with_dims(text, symbolic=False))
        known = [*inference.inputs.symbols, *inference.data_symbols, *names.formulas]
        for name in sorted(symbols_of(formula) - {*known}):
            raise unknown_name("symbol or tensor", name, [*known, *self.listing.values], most=8)
        try:
            formula = substitute(substitute(formula, names.formulas), sizes)
        except ZeroDivisionError:
            raise UsageError("That divides by zero at these sizes.") from None
        if not isinstance(formula, bool | Condition):
            return str(solver.simplify(formula))
        verdict = solver.decide(formula)
        if verdict is None:
            return f"not proved either way: {names.show(formula)}"
        return f"{verdict}{self._scope(text, verdict, sizes) if sizes else ''}"

    def _scope(self, text: str, verdict: bool, sizes: dict[str, Dim]) -> str:
        """Whether a verdict at today's sizes holds at all valid ones."""
        general = self.session.inference.symbolic
        formulas = self.session.inference.abbreviations.formulas
        condition: Cond = substitute(parse_condition(self._with_dims(text, symbolic=True)), formulas)
        used = sorted(symbols_of(condition))
        if used and general.trace.solver.decide(condition) is verdict:
            return " at every valid size"
        here = " at " + ", ".join(f"{name}={dim}" for name, dim in sizes.items() if name in used or not used)
        opposite = negate(condition) if verdict else condition
        symbols = general.inputs.symbols
        if (
            used
            and {*used} <= {*symbols}
            and (other := choose_sizes([*general.conditions, opposite], symbols))
        ):
            return f"{here}, but {not verdict} at {sizes_text({name: other[name] for name in used})}"
        return f"{here}; not proved for other sizes" if used else here


def _parsed(text: str) -> Dim | Cond:
    try:
        return parse_dim(text)
    except UsageError as error:
        with suppress(UsageError):
            return parse_condition(text)
        raise UsageError(f"{error} Type help for what else the console takes.") from None


def _index(text: str) -> int | slice | EllipsisType:
    if text.strip() == "...":
        return ...
    return (
        slice(*(int(part) if part.strip() else None for part in text.split(":")))
        if ":" in text
        else int(text)
    )
