"""onnxruntime's optimizers as passes.

Each step loads the same original model with one more optimizer switched on. Feeding each optimizer the
last one's result would be simpler, but it hides the faults that need two optimizers in one traversal.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from shapestep.compare.case import Case
from shapestep.compare.peer import NoResult
from shapestep.errors import PassError, UsageError, unknown_name
from shapestep.ir import Module, Node
from shapestep.ir.matching import match_graphs
from shapestep.rewriting import Facts, Pass
from shapestep.runtimes.external_pass import TOOL_TIMEOUT, external_pass, pass_of, read_into_memory
from shapestep.runtimes.optimizers import RULES, optimize, transformer_names
from shapestep.runtimes.process import Host, RuntimeProcess
from shapestep.runtimes.runtime import ONNXRUNTIME, RUNTIMES

Tool: TypeAlias = str | Callable[[Any], Any]
LOADING = "Loading"
_HOLDERS = {rule: holder for holder, rules in RULES.items() for rule in rules}


def passes_through(tools: Iterable[Tool] | Tool) -> list[Pass]:
    """The steps of outside optimizers: "onnxruntime", or whatever `external_pass` takes."""
    passes = []
    for tool in [tools] if isinstance(tools, str) or not isinstance(tools, Iterable) else tools:
        if isinstance(tool, str) and tool.lower() == ONNXRUNTIME.name:
            passes += onnxruntime_passes()
        elif isinstance(tool, str) and "{" not in tool:
            raise UsageError(
                f"Cannot optimize through {tool!r}. Give onnxruntime, or a command such as "
                "'onnxslim {input} {output}'."
            )
        else:
            passes.append(external_pass(tool))
    return passes


def onnxruntime_passes(*names: str) -> list[Pass]:
    """The graph optimizers of the installed onnxruntime as passes: these, or else all in their order.

    The first, "Loading", is what it does to a model with every optimizer off, such as inlining functions.
    """
    passes = _passes()
    for name in (name for name in names if name not in passes):
        raise unknown_name("optimizer of onnxruntime", name, passes)
    return [passes[name] for name in names or passes]


def is_onnxruntime_pass(each: Pass) -> bool:
    return each.peer is _start_peer


def _start_peer() -> RuntimeProcess:
    """Its fusions make ops that only it has kernels for, so verification runs those there."""
    return RuntimeProcess(RUNTIMES["onnxruntime-plain"])


@functools.cache
def _passes() -> dict[str, Pass]:
    descriptions = {LOADING: "What onnxruntime does to a model with every optimizer off."}
    for transformer in transformer_names():
        rules = RULES.get(transformer, ())
        about = f"The rules of onnxruntime's {transformer} that are not listed by name."
        descriptions[transformer] = about if rules else f"onnxruntime's transformer {transformer}."
        descriptions |= {rule: f"onnxruntime's rewrite rule {rule}." for rule in rules}
    return {
        name: pass_of(functools.partial(_step, name), name, about, _start_peer)
        for name, about in descriptions.items()
    }


_pipelines: WeakKeyDictionary[Facts, _Pipeline] = WeakKeyDictionary()
"""One for each optimization that is under way."""


def _step(name: str, case: Case, facts: Facts) -> Module | None:
    if case.module.format not in ONNXRUNTIME.formats:
        raise PassError(f"onnxruntime does not read {case.module.format} files")
    if facts not in _pipelines:
        _pipelines[facts] = _Pipeline()
    return _pipelines[facts].step(name, case)


class _Pipeline:
    def __init__(self) -> None:
        self._host = Host(TOOL_TIMEOUT)
        weakref.finalize(self, self._host.close)
        self._source, self._target = self._host.folder / "model.onnx", self._host.folder / "optimized.onnx"
        self._offered: list[str] = []
        """The optimizers that have had their turn since the source was written."""
        self._active: dict[frozenset[str], Collection[str]] = {}
        self._saved = b""
        self._result: Module | None = None
        self._checked: tuple[Node, ...] | None = None

    def step(self, name: str, case: Case) -> Module | None:
        """The model with this optimizer on too, or None if that changes nothing."""
        self._follow(case)
        self._offered.append(name)
        order = list(_passes())
        later = order[order.index(name) + 1 :]
        active = self._active_among([*self._offered, *later])
        try:
            return self._optimized() if name in active else None
        finally:
            if not any(each in active for each in later):
                self._host.close()

    def _follow(self, case: Case) -> None:
        """Start again from this graph if it is not our last result, as after a skip or another pass."""
        if case.graph.nodes != self._checked:
            if self._result is None or match_graphs(case.graph, self._result.graph):
                case.save(self._source)
                self._offered, self._active, self._saved, self._result = [], {}, b"", case.module
            self._checked = case.graph.nodes

    def _active_among(self, names: Collection[str]) -> Collection[str]:
        """Those that may change the graph when all of them are on. The others need no load of their own."""
        if (key := frozenset(names)) not in self._active:
            try:
                answer = self._load(names)
                changed = answer["transformers"] if answer["error"] is None else {}
            except NoResult:
                changed = {}
            self._active[key] = {name for name in names if changed.get(_HOLDERS.get(name, name), True)}
        return self._active[key]

    def _optimized(self) -> Module | None:
        try:
            error = self._load(self._offered, target=str(self._target))["error"]
        except NoResult as lost:
            raise PassError(f"onnxruntime {lost}") from None
        if error is not None:
            self._host.close()
            said = " ".join(error.replace(str(self._source), "the model").split())
            raise PassError(f"onnxruntime fails: {said.rstrip('.')}")
        previous, self._saved = self._saved, self._target.read_bytes()
        if self._saved == previous:
            return None
        self._result, self._checked = read_into_memory(self._target), None
        return self._result

    def _load(self, names: Collection[str], target: str | None = None) -> Any:
        enabled = {*names, *(_HOLDERS[name] for name in names if name in _HOLDERS)}
        disabled = [name for name in _passes() if name not in enabled]
        return optimize(self._host, model=str(self._source), disabled=disabled, target=target)
