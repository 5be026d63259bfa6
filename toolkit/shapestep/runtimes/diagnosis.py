"""What a runtime's maintainer asks first: does it fail with the sizes fixed, and with which optimizers?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from shapestep.compare.against_runtime import AgainstRuntime
from shapestep.compare.case import Case
from shapestep.compare.criterion import Failing
from shapestep.compare.finding import Finding, at_sizes, generalized
from shapestep.compare.peer import NoResult
from shapestep.compare.precision import reduced_precisions
from shapestep.compare.tolerance import Tolerance
from shapestep.compare.trials import Trials
from shapestep.dims import Cond, eq, parse_dim, symbols_of
from shapestep.errors import UsageError
from shapestep.infer.failures import listing
from shapestep.progress import Progress
from shapestep.runtimes.optimizers import sets_to_disable
from shapestep.runtimes.process import RuntimeProcess
from shapestep.runtimes.runtime import ONNXRUNTIME, Runtime

_EXACT_PRODUCTS = "session.x64quantprecision"


class RuntimeCriterion(AgainstRuntime):
    """A comparison with a runtime, which tries a failure again on variants of that runtime."""

    def __init__(self, process: RuntimeProcess, tolerance: Tolerance) -> None:
        super().__init__(process, tolerance)
        self.process, self.tolerance = process, tolerance

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"runtime": self.process.runtime.recorded_name}

    def trials(self, case: Case) -> Trials | None:
        if self.process.runtime.is_compiler and (named := list(_formulas_in_dim_names(case))):
            case = replace(case, inputs=case.inputs.override(assume=named))
        return super().trials(case)

    def observe(self, case: Case) -> Finding | None:
        finding, runtime = super().observe(case), self.process.runtime
        if finding is None or finding.kind != "divergence" or finding.stage:
            return finding
        words = "\nIt runs without an error, so it fails in the result stage." if runtime.is_compiler else ""
        return replace(finding, stage="result", message=finding.message + words)

    def notes(self, case: Case, found: Failing | None, progress: Progress) -> list[str]:
        return [*super().notes(case, found, progress), *(self.diagnosis(found, progress) if found else ())]

    def diagnosis(self, found: Failing, progress: Progress, file: str | None = None) -> list[str]:
        """Lines for the reader. `file` is the model's name in a line of Python; by default its path."""
        if found.finding.kind != "divergence":
            return []
        path = found.case.module.path
        with self:
            lines = self._with_exact_products(found)
            lines = lines or self._without_optimizations(found, progress, file or str(path or "model.onnx"))
            progress("Trying with the sizes fixed", 0, 1)
            return [*lines, *filter(None, [self.with_fixed_sizes(found)])]

    def with_fixed_sizes(self, found: Failing) -> str | None:
        case, finding = found
        if not (case.sizes and self.process.runtime.takes_dynamic_shapes):
            return None
        fixed = self._on(self.process.runtime, fixed_sizes=True)
        again, start = fixed.failure(case), f"With the sizes fixed {at_sizes(case.sizes)}, it"
        if again is None:
            return f"{start} works, so the fault is in its handling of dynamic dims."
        if not isinstance(again, NoResult):
            return f"{start} differs too." if finding.stage == "result" else f"{start} runs, but {again}."
        if again.stage == finding.stage and generalized(str(again)) in finding.cause:
            return f"{start} fails in the same way."
        return f"{start} fails in another way. In the {again.stage} stage, it {str(again).rstrip('. ')}."

    def _with_exact_products(self, found: Failing) -> list[str]:
        runtime, case = self.process.runtime, found.case
        is_suspect = runtime.driver == ONNXRUNTIME.driver and "quantized" in reduced_precisions(case.module)
        if not is_suspect or found.finding.stage != "result":
            return []
        exact = self._on(replace(runtime, options={**runtime.options, "switches": [_EXACT_PRODUCTS]}))
        if _is_wrong(exact.observe(case)):
            return []
        return [
            "On x86 without VNNI, its products of uint8 and int8 saturate at 16 bits. With this it agrees:",
            f"  session_options.add_session_config_entry({_EXACT_PRODUCTS!r}, '1')",
        ]

    def _without_optimizations(self, found: Failing, progress: Progress, file: str) -> list[str]:
        runtime = self.process.runtime
        if runtime.plain is None:
            return []
        progress(f"Trying {runtime.plain.name}", 0, 1)
        unoptimized = self._on(runtime.plain).observe(found.case)
        start = f"With its optimizations off, as {runtime.plain.name}, it"
        if _is_wrong(unoptimized):
            return [f"{start} differs too."]
        # Each probe of a hang would take the whole timeout.
        if runtime != ONNXRUNTIME or found.finding.cause.startswith("timeout"):
            return [f"{start} agrees."]

        def is_cured(disabled: Sequence[str]) -> bool:
            progress(f"Trying with {len(disabled)} optimizers off", 0, 1)
            variant = self._on(replace(runtime, options={"disabled": disabled}))
            if variant.failure(found.case) is None:
                return True
            # Telling rounding from a fault is slow, and needed only if the model is known to amplify it.
            return unoptimized is not None and not _is_wrong(variant.observe(found.case))

        return [f"{start} agrees.", *_advice(sets_to_disable(is_cured), file)]

    def _on(self, runtime: Runtime, *, fixed_sizes: bool = False) -> RuntimeCriterion:
        return RuntimeCriterion(self.process.variant(runtime, fixed_sizes=fixed_sizes), self.tolerance)


def _formulas_in_dim_names(case: Case) -> Iterator[Cond]:
    """To ONNX a dim named "past + 1" is any size. A compiler may fairly read it as a promise."""
    for value in case.graph.inputs:
        for name, dim in zip(value.declared.shape or (), case.inputs.patterns[value.name] or ()):
            if isinstance(name, str) and not name.isidentifier():
                with suppress(UsageError):
                    promise = eq(dim, parse_dim(name))
                    if symbols_of(promise) <= {*case.inputs.symbols} and not case.breaks(promise):
                        yield promise


def _is_wrong(finding: Finding | None) -> bool:
    return finding is not None and finding.kind == "divergence"


def _advice(cures: Sequence[Sequence[str]], file: str) -> list[str]:
    if not cures:
        return ["None of the optimizers that can be switched off by name is the cause."]
    others = "".join(f", or else {listing(names)}" for names in cures[1:])
    return [
        f"It is enough to switch off {listing(cures[0])}{others}:",
        f"  onnxruntime.InferenceSession({file!r}, disabled_optimizers={list(cures[0])!r})",
    ]
