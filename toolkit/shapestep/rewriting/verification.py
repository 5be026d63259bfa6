"""Runs a model before and after its rewrites, and bisects to the first one that changes a result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from shapestep.compare.difference import Difference, difference, first_difference
from shapestep.compare.trials import trial_sizes
from shapestep.dims import choose_sizes, negate, symbols_of
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.execute import Runner, traced_run
from shapestep.execute.inputs.generate import generate_input
from shapestep.infer import Inference, infer
from shapestep.infer.failures import sizes_text
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.ops.creation import Random
from shapestep.progress import Progress, unwatched
from shapestep.rewriting.log import Rewrite, RewriteLog
from shapestep.text import plural

_MOST_NEW_REQUIREMENTS_TRIED = 4
_ROUNDING = 1e-4
"""What rewrites may change in a float32 tensor whose sources are as they were, as a share of its peak."""
_SMALLEST_MASK = 5e3
"""Attention masks add -10,000 or less, beside which any error in the scores would look like rounding."""


@dataclass(frozen=True, repr=False)
class Fault:
    """A rewrite before which the model was right at these sizes, and after which it is not."""

    rewrite: Rewrite
    index: int
    """The rewrite's place in the log, so the number of rewrites that came before it."""
    sizes: Mapping[str, int]
    difference: Difference | None
    """The first output that changes; None if the model no longer runs."""
    detail: str

    @property
    def kind(self) -> Literal["invalid", "missing", "shape", "dtype", "nonfinite", "values"]:
        return self.difference.kind if self.difference else "invalid"

    @property
    def output(self) -> str | None:
        return self.difference.name if self.difference else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "number": self.rewrite.number,
            "pass": self.rewrite.pass_name,
            "rule": self.rewrite.rule.name,
            "node": self.rewrite.node.name,
            "sizes": dict(self.sizes),
            "kind": self.kind,
            "output": self.output,
            "message": repr(self),
        }

    def __repr__(self) -> str:
        rewrite = self.rewrite
        effect = "changes a result" if self.difference else "keeps the model from running"
        return (
            f"Rewrite #{rewrite.number}, {rewrite.rule.name} at {rewrite.node.label}, "
            f"{effect} at {_described(self.sizes)}:\n  {self.detail}\n"
            f"The reason it gave: {rewrite.reason}\n"
            f"To leave it out, skip rewrite {rewrite.number}, or the pass {rewrite.pass_name}."
        )


@dataclass(frozen=True, repr=False)
class Verification:
    """Evidence, not proof: it speaks of these sizes and of inputs made from one seed."""

    rewrite_count: int
    sizes: Sequence[Mapping[str, int]]
    """Where the model was run."""
    untried: Sequence[tuple[Mapping[str, int], str]]
    """Sizes at which the original did not run on made-up inputs, each with its error."""
    amplified: Sequence[tuple[Mapping[str, int], Difference]]
    """Outputs that differ only because the model amplifies a change of rounding."""
    fault: Fault | None

    @property
    def ok(self) -> bool:
        return self.fault is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "sizes": [dict(sizes) for sizes in self.sizes],
            "untried": [{"sizes": dict(sizes), "error": error} for sizes, error in self.untried],
            "amplified": [{"sizes": dict(sizes), **found.to_dict()} for sizes, found in self.amplified],
            "fault": self.fault and self.fault.to_dict(),
        }

    def __repr__(self) -> str:
        if self.fault:
            return repr(self.fault)
        count = f"{self.rewrite_count} {plural('rewrite', self.rewrite_count)}"
        verdict = "differ only by rounding" if self.amplified else "are the same"
        places = [_described(sizes) for sizes in self.sizes]
        where = f" {places[0]}." if len(places) == 1 else "\n  ".join([":", *places])
        lines = [f"The outputs {verdict} before and after {count}, at{where}" if places else "Nothing ran."]
        lines += [
            f"Not tried at {_described(sizes)}, where the original fails: {e}" for sizes, e in self.untried
        ]
        lines += [f"At {_described(at)} the model amplifies it: {found}." for at, found in self.amplified]
        return "\n".join(lines)


def verify(
    log: RewriteLog, *, seed: int = 0, tolerance: float | None = None, progress: Progress = unwatched
) -> Verification:
    """See `Optimization.verify`."""
    return _Verifier(log, seed, tolerance, progress).verify()


@dataclass(frozen=True)
class _Trial:
    """One run of the original model."""

    sizes: Mapping[str, int]
    feeds: Mapping[str, Any]
    """Every input, in order."""
    draws: Mapping[str, Any]
    """What its random ops drew. Every version gets the same, whichever of them it still has."""
    outputs: Mapping[str, Datum]


class _Verifier:
    def __init__(self, log: RewriteLog, seed: int, tolerance: float | None, progress: Progress) -> None:
        self.log, self.seed, self.tolerance, self.progress = log, seed, tolerance, progress
        self.original = Runner(log.inference)
        self.quantized = {value.name for value in log.inference.module.graph.outputs if value.quantization}

    def verify(self) -> Verification:
        count = len(self.log.rewrites)
        version = self._version(count)
        planned = trial_sizes(self.log.inference, seed=self.seed, empty=True)
        planned += [sizes for sizes in self._excluded_by(version.inference) if sizes not in planned]
        tried: list[Mapping[str, int]] = []
        untried: list[tuple[Mapping[str, int], str]] = []
        amplified: list[tuple[Mapping[str, int], Difference]] = []
        fault = None
        for done, sizes in enumerate(planned):
            self.progress("verify", done, len(planned))
            try:
                trial = self._trial(sizes)
            except (RunError, ShapeError) as error:
                untried.append((sizes, str(error)))
                continue
            tried.append(sizes)
            found = self._check(trial, version, count) if count else None
            if found and found.difference and self._is_rounding(trial, version):
                amplified.append((sizes, found.difference))
            elif found:
                # Other sizes may expose a still earlier rewrite, so they go on from the version before it.
                fault = self._bisect(trial, found)
                count, version = fault.index, self._version(fault.index)
        if not tried:
            raise RunError(f"Cannot verify, since the original fails on made-up inputs. {untried[0][1]}")
        return Verification(len(self.log.rewrites), tried, untried, amplified, fault)

    def _version(self, count: int) -> Runner:
        module = self.log.module_after(count)
        return Runner(infer(module, self.log.inference.inputs.settled(module)))

    def _excluded_by(self, after: Inference) -> Iterator[dict[str, int]]:
        """Sizes that the original accepts and that break a requirement which the rewrites brought in."""
        before = self.log.inference
        names, known = before.inputs.free_symbols, before.conditions
        new = [c for c in after.conditions if symbols_of(c) <= {*names} and not before.trace.solver.proves(c)]
        for condition in new[:_MOST_NEW_REQUIREMENTS_TRIED]:
            if sizes := choose_sizes([*known, negate(condition)], names, style="smallest"):
                yield sizes

    def _trial(self, sizes: Mapping[str, int]) -> _Trial:
        inference = self.log.inference
        graph = inference.module.graph
        feeds: dict[str, Any] = {
            value.name: generate_input(inference, value, sizes, self.seed)
            for value in graph.inputs
            if value.default is None and value.name not in inference.inputs.values
        }
        outputs = [value.name for value in graph.outputs]
        drawn = [op.node.output().name for op in self.original.plan.ops if isinstance(op, Random)]
        run = self.original.run(feeds, seed=self.seed, only=[*outputs, *drawn] if drawn else None)
        draws, results = ({name: run.outputs[name] for name in names} for names in (drawn, outputs))
        return _Trial(sizes, run.inputs, draws, results)

    def _check(self, trial: _Trial, version: Runner, count: int) -> Fault | None:
        """What is wrong after `count` rewrites, laid at the door of the last of them."""
        rewrite, values = self.log.rewrites[count - 1], version.inference.module.graph.values
        draws = {name: draw for name, draw in trial.draws.items() if name in values}
        try:
            outputs = version.run(trial.feeds, seed=self.seed, replace=draws).outputs
        except (RunError, ShapeError, UnsupportedError, UsageError) as error:
            return Fault(rewrite, count - 1, trial.sizes, None, str(error).splitlines()[0])
        found = first_difference(trial.outputs, outputs, tolerance=self.tolerance, quantized=self.quantized)
        return Fault(rewrite, count - 1, trial.sizes, found, f"The output {found}.") if found else None

    def _is_rounding(self, trial: _Trial, version: Runner) -> bool:
        """Whether each tensor comes out as it did, once those before it are exactly the original's."""
        if self.tolerance is not None:
            return False
        inputs, strays = list(trial.feeds.values()), []
        original = traced_run(self.original.plan, inputs, self.seed, lambda value, datum: datum)

        def adopt(value: Value, datum: Datum) -> Datum:
            if value not in original:
                return datum
            if value.name not in trial.draws and not _agree_but_for_rounding(original[value], datum):
                strays.append(value)
            return original[value]

        tensors = traced_run(version.plan, inputs, self.seed, adopt)
        outputs = {value.name: tensors[value] for value in version.plan.graph.outputs if value in tensors}
        return not strays and first_difference(trial.outputs, outputs) is None

    def _bisect(self, trial: _Trial, fault: Fault) -> Fault:
        sound = 0
        while sound < fault.index:
            self.progress("bisect", len(self.log.rewrites) - (fault.index - sound), len(self.log.rewrites))
            middle = (sound + fault.index + 1) // 2
            version = self._version(middle)
            earlier = self._check(trial, version, middle)
            if earlier and not (earlier.difference and self._is_rounding(trial, version)):
                fault = earlier
            else:
                sound = middle
        return fault


def _agree_but_for_rounding(expected: Datum, actual: Datum) -> bool:
    if difference("", expected, actual):
        return False
    if not (
        isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray) and expected.dtype.kind == "f"
    ):
        return True
    is_masked, tolerance = np.abs(expected) >= _SMALLEST_MASK, _ROUNDING if expected.itemsize >= 4 else None
    parts = (is_masked, ~is_masked)
    return not any(difference("", expected[part], actual[part], tolerance=tolerance) for part in parts)


def _described(sizes: Mapping[str, int]) -> str:
    return sizes_text(sizes) or "the model's fixed sizes"
