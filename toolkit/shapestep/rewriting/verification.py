"""Runs a model before and after its rewrites, and bisects to the first one that changes a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from shapestep.compare.case import Case
from shapestep.compare.coverage import Coverage
from shapestep.compare.difference import Difference
from shapestep.compare.finding import at_sizes
from shapestep.compare.on_peer import difference_on_peer
from shapestep.compare.pairing import Pair
from shapestep.compare.peer import Peer
from shapestep.compare.tolerance import Tolerance
from shapestep.compare.trials import Trials
from shapestep.errors import RunError, ShapeError, UnsupportedError, UsageError
from shapestep.execute import Runner
from shapestep.execute.inputs.generate import USUAL
from shapestep.progress import Progress, unwatched
from shapestep.rewriting.log import Rewrite, RewriteLog
from shapestep.text import plural, terminal_safe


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
    feeds: Mapping[str, Any] = field(default_factory=dict)
    """The inputs that show it, beside those made from the seed."""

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

    @terminal_safe
    def __repr__(self) -> str:
        rewrite = self.rewrite
        effect = "changes a result" if self.difference else "keeps the model from running"
        return (
            f"Rewrite #{rewrite.number}, {rewrite.rule.name} at {rewrite.node.label}, "
            f"{effect} {at_sizes(self.sizes)}:\n  {self.detail}\n"
            f"The reason it gave: {rewrite.reason}\n"
            f"To leave it out, skip rewrite {rewrite.number}, or the pass {rewrite.pass_name}."
        )


@dataclass(frozen=True, repr=False)
class Verification:
    """Evidence, not proof: it speaks of these sizes and of inputs made from one seed."""

    rewrite_count: int
    coverage: Coverage
    amplified: Sequence[tuple[Mapping[str, int], Difference]]
    """Outputs that differ only because the model amplifies a change of rounding."""
    fault: Fault | None
    notes: Sequence[str] = ()

    @property
    def sizes(self) -> Sequence[Mapping[str, int]]:
        """Where the model was run."""
        return self.coverage.sizes

    @property
    def untried(self) -> Sequence[tuple[Mapping[str, int], str]]:
        """Sizes at which the original fails on generated inputs or costs too much, each with the reason."""
        return self.coverage.untried

    @property
    def ok(self) -> bool:
        return self.fault is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            **self.coverage.to_dict(),
            "amplified": [{"sizes": dict(sizes), **found.to_dict()} for sizes, found in self.amplified],
            "fault": self.fault and self.fault.to_dict(),
            "notes": list(self.notes),
        }

    @terminal_safe
    def __repr__(self) -> str:
        if self.fault:
            return repr(self.fault)
        count = f"{self.rewrite_count} {plural('rewrite', self.rewrite_count)}"
        verdict = "differ only by rounding" if self.amplified else "are the same"
        lines = [f"The outputs {verdict} before and after {count}, {self.coverage.where}."]
        if caveat := self.coverage.caveat:
            lines = [
                f"The outputs {verdict} before and after {count}{caveat}.",
                f"Compared {self.coverage.where}.",
            ]
        lines += [f"The model amplifies it {at_sizes(at)}: {found}." for at, found in self.amplified[:1]]
        return "\n".join([*lines, *self.coverage.gaps, *self.notes])


def verify(
    log: RewriteLog, *, seed: int = 0, tolerance: float | None = None, progress: Progress = unwatched
) -> Verification:
    """See `Optimization.verify`."""
    start_peer = next((each.peer for each in log.passes if each.peer), None)
    with closing(start_peer()) if start_peer else nullcontext() as peer:
        verifier = _Verifier(log, Tolerance(tolerance), progress, peer)
        return verifier.verify(Case(log.inference.inputs, seed=seed, runners=(Runner(log.inference),)))


@dataclass(frozen=True)
class _Verifier:
    log: RewriteLog
    tolerance: Tolerance
    progress: Progress
    peer: Peer | None
    on_peer: set[int] = field(default_factory=set)
    """The numbers of the rewrites after which only the peer can run the model."""

    def verify(self, original: Case) -> Verification:
        count = len(self.log.rewrites)
        original = replace(original, other=self._version(count).inputs)
        trials, version = Trials(original, empty=True), None
        amplified: list[tuple[Mapping[str, int], Difference]] = []
        fault = None
        for done, trial in enumerate(trials):
            self.progress("verify", done, max(len(trials), done + 1))
            if isinstance(trial.error, UnsupportedError):
                raise trial.error
            if trial.error:
                raise RunError(f"Cannot verify, since the original fails on made-up inputs. {trial.error}")
            found = self._check(trial, count, version)
            if isinstance(found, Difference):
                amplified += [(self._free(trial.sizes), found)] * (trial.spread == USUAL)
            elif found:
                # Other sizes may expose a still earlier rewrite, so they go on from the version before it.
                fault = self._bisect(trial, found)
                count, version = fault.index, self._version(fault.index)
        coverage = trials.coverage
        untried = [(self._free(sizes), why) for sizes, why in coverage.untried]
        coverage = replace(coverage, sizes=[*map(self._free, coverage.sizes)], untried=untried)
        notes = []
        if self.peer and self.on_peer:
            notes.append(
                f"From rewrite #{min(self.on_peer)} on, the model has ops that we have no kernel for, "
                f"so it ran on {self.peer.name}."
            )
        return Verification(len(self.log.rewrites), coverage, amplified, fault, notes)

    def _free(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Without the sizes that the user fixed, for which the rewrites were made."""
        return {name: sizes[name] for name in self.log.inference.free_symbols}

    def _version(self, count: int) -> Case:
        return Case(self.log.inference.inputs.settled(self.log.module_after(count)))

    def _check(self, trial: Case, count: int, version: Case | None) -> Fault | Difference | None:
        """What is wrong after `count` rewrites, blamed on the last. A bare difference is only rounding.

        `version` is the model after those rewrites, unless that is the trial's own second model.
        """
        if not count:
            return None
        rewrite, sizes = self.log.rewrites[count - 1], self._free(trial.sizes)
        try:
            pair = Pair.of(trial, version and trial.feeding(version))
            if self.peer and isinstance(pair.theirs.error, UnsupportedError):
                return self._check_on_peer(self.peer, trial, count, pair.theirs)
            found = pair.first_difference(self.tolerance)
        except (RunError, ShapeError, UnsupportedError, UsageError) as error:
            return Fault(rewrite, count - 1, sizes, None, str(error).splitlines()[0])
        if found is None:
            return None
        difference = found[1]
        may_be_rounding = self.tolerance.share is None and difference.kind not in ("dtype", "missing")
        if may_be_rounding and not pair.inlined.beyond_rounding(self.tolerance):
            return difference
        feeds = trial.with_usual_spread().feeds
        detail = f"{f'On inputs with {trial.spread.words}, the' if feeds else 'The'} output {difference}."
        return Fault(rewrite, count - 1, sizes, difference, detail, feeds)

    def _check_on_peer(self, peer: Peer, trial: Case, count: int, after: Case) -> Fault | Difference | None:
        """Check the last version that our kernels run, and then the rest of the way on the peer."""
        last = count - 1
        while isinstance((before := trial.feeding(version := self._version(last))).error, UnsupportedError):
            last -= 1
        self.on_peer.add(self.log.rewrites[last].number)
        earlier = self._check(trial, last, version)
        found = (
            None if isinstance(earlier, Fault) else difference_on_peer(peer, before, after, self.tolerance)
        )
        if found is None or found[1]:
            return earlier or (found[0] if found else None)
        rewrite, detail = self.log.rewrites[count - 1], f"On {peer.name}, the output {found[0]}."
        return Fault(
            rewrite, count - 1, self._free(trial.sizes), found[0], detail, trial.with_usual_spread().feeds
        )

    def _bisect(self, trial: Case, fault: Fault) -> Fault:
        sound = 0
        while sound < fault.index:
            self.progress("bisect", len(self.log.rewrites) - (fault.index - sound), len(self.log.rewrites))
            middle = (sound + fault.index + 1) // 2
            if isinstance(earlier := self._check(trial, middle, self._version(middle)), Fault):
                fault = earlier
            else:
                sound = middle
        return fault
