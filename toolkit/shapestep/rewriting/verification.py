"""Runs a model before and after its rewrites, and bisects to the first one that changes a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from shapestep.compare.case import Case
from shapestep.compare.difference import Difference
from shapestep.compare.finding import at_sizes
from shapestep.compare.pairing import Pair
from shapestep.compare.tolerance import Tolerance
from shapestep.compare.trials import trial_cases
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.infer import Inputs, infer
from shapestep.progress import Progress, unwatched
from shapestep.rewriting.log import Rewrite, RewriteLog
from shapestep.text import plural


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
    return _Verifier(log, Tolerance(tolerance), progress).verify(Case(log.inference.inputs, seed=seed))


@dataclass(frozen=True)
class _Verifier:
    log: RewriteLog
    tolerance: Tolerance
    progress: Progress

    def verify(self, original: Case) -> Verification:
        count = len(self.log.rewrites)
        final = self._version(count)
        trials = trial_cases(original, empty=True, rewritten=infer(final.module, final))
        untried = [(trial.sizes, trial.error) for trial in trials if trial.error]
        if len(untried) == len(trials):
            if isinstance(error := untried[0][1], UnsupportedError):
                raise error
            raise RunError(f"Cannot verify, since the original fails on made-up inputs. {error}")
        trials = [trial for trial in trials if trial.runs]
        amplified: list[tuple[Mapping[str, int], Difference]] = []
        fault = None
        for done, trial in enumerate(trials):
            self.progress("verify", done, len(trials))
            found = self._check(trial, count)
            if isinstance(found, Difference):
                amplified.append((self._free(trial.sizes), found))
            elif found:
                # Other sizes may expose a still earlier rewrite, so they go on from the version before it.
                fault = self._bisect(trial, found)
                count = fault.index
        errors = [(self._free(sizes), str(error)) for sizes, error in untried]
        return Verification(
            len(self.log.rewrites), [self._free(t.sizes) for t in trials], errors, amplified, fault
        )

    def _free(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Without the sizes that the user fixed, for which the rewrites were made."""
        return {name: sizes[name] for name in self.log.inference.inputs.free_symbols}

    def _version(self, count: int) -> Inputs:
        return self.log.inference.inputs.settled(self.log.module_after(count))

    def _check(self, trial: Case, count: int) -> Fault | Difference | None:
        """What is wrong after `count` rewrites, blamed on the last. A bare difference is only rounding."""
        if not count:
            return None
        rewrite, sizes = self.log.rewrites[count - 1], self._free(trial.sizes)
        try:
            pair = Pair.of(trial, self._version(count))
            found = pair.first_difference(self.tolerance)
        except (RunError, ShapeError, UnsupportedError, UsageError) as error:
            return Fault(rewrite, count - 1, sizes, None, str(error).splitlines()[0])
        if found is None:
            return None
        difference = found[1]
        if self.tolerance.share is None and not pair.beyond_rounding(self.tolerance):
            return difference
        return Fault(rewrite, count - 1, sizes, difference, f"The output {difference}.")

    def _bisect(self, trial: Case, fault: Fault) -> Fault:
        sound = 0
        while sound < fault.index:
            self.progress("bisect", len(self.log.rewrites) - (fault.index - sound), len(self.log.rewrites))
            middle = (sound + fault.index + 1) // 2
            if isinstance(earlier := self._check(trial, middle), Fault):
                fault = earlier
            else:
                sound = middle
        return fault


def _described(sizes: Mapping[str, int]) -> str:
    return at_sizes(sizes).removeprefix("at ")
