"""The runtimes that we compare with, each kept in a child process."""

from __future__ import annotations

import importlib.util
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.peer import NoResult
from shapestep.errors import SaveError, UnsupportedError, UsageError, unknown_name
from shapestep.infer import infer
from shapestep.infer.export_types import exported_types
from shapestep.ir import Declared, Module, Value
from shapestep.ops import Datum
from shapestep.passes import choose_passes
from shapestep.rewriting import run_passes
from shapestep.runtimes import host
from shapestep.runtimes.child import Child, ChildLost

TIMEOUT = 120.0
"""Seconds for one run of a runtime or of a user's command."""


@dataclass(frozen=True)
class Runtime:
    name: str
    package: str
    distribution: str
    """What pip calls the package."""
    formats: tuple[str, ...]
    """The first is the one that it reads. The others are siblings, which are converted to that."""
    optimized: bool = True
    takes_dynamic_shapes: bool = True

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    @property
    def install_command(self) -> str:
        return f"pip install {'--pre ' * (self.package == 'onert')}{self.distribution}"


_LITE = ("tflite", "circle")
RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        Runtime("onnxruntime", "onnxruntime", "onnxruntime", ("onnx",)),
        Runtime("onnxruntime-plain", "onnxruntime", "onnxruntime", ("onnx",), optimized=False),
        Runtime("litert", "ai_edge_litert", "ai-edge-litert", _LITE),
        Runtime("litert-plain", "ai_edge_litert", "ai-edge-litert", _LITE, optimized=False),
        Runtime("onert", "onert", "onert", _LITE, takes_dynamic_shapes=False),
    )
}


def choose_runtime(name: str | None, module: Module) -> Runtime:
    """The named runtime, or else the usual one for the model's format."""
    if name is not None and name.lower() not in RUNTIMES:
        raise unknown_name("runtime", name, RUNTIMES)
    fitting = [runtime for runtime in RUNTIMES.values() if module.format in runtime.formats]
    if not fitting:
        raise UsageError(f"No runtime here reads {module.format} files. Compare with another model.")
    runtime = fitting[0] if name is None else RUNTIMES[name.lower()]
    if runtime not in fitting:
        names = ", ".join(each.name for each in fitting)
        raise UsageError(f"{runtime.name} does not read {module.format} files. Choose from {names}.")
    if not runtime.is_installed:
        raise UnsupportedError(f"{runtime.name} is not installed. Get it with `{runtime.install_command}`.")
    return runtime


class RuntimeProcess:
    """Runs models on a runtime. One child serves them all, and a new one takes over if it is lost."""

    def __init__(self, runtime: Runtime, timeout: float = TIMEOUT) -> None:
        self.runtime = runtime
        self.timeout = timeout
        self._child: Child | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="shapestep-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._numbers = itertools.count()
        self._written: tuple[object, Path] | None = None

    @property
    def name(self) -> str:
        return self.runtime.name

    def unoptimized(self) -> RuntimeProcess | None:
        plain = RUNTIMES.get(f"{self.name}-plain")
        return RuntimeProcess(plain, self.timeout) if plain else None

    def run(
        self, case: Case, outputs: Sequence[Value] | None = None, count: int | None = None
    ) -> dict[Value, Datum]:
        """The model's outputs, or these tensors of its first `count` nodes. Raises NoResult."""
        wanted = case.graph.outputs if outputs is None else tuple(dict.fromkeys(outputs))
        for value in (*case.graph.inputs, *wanted):
            if (dtype := case.inference.fact(value).dtype) is not None and dtype.isbuiltin == 2:
                raise UnsupportedError(f"{value.name!r} is {dtype}, which cannot pass to a runtime in NumPy.")
        if self.runtime.takes_dynamic_shapes:
            return self._ask(case, wanted, count)
        # The copy with fixed sizes has no shape arithmetic left to ask for: constant folding removed it.
        folded = {value: data.array for value in wanted if (data := case.inference.fact(value).data)}
        computed = tuple(value for value in wanted if value not in folded)
        return {**folded, **(self._ask(case, computed, count) if computed else {})}

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None

    def _ask(self, case: Case, wanted: tuple[Value, ...], count: int | None) -> dict[Value, Datum]:
        # Leave out inputs that have their default value, so that the runtime may treat them as constants.
        fed = {v.name: x for v, x in case.data.items() if v.default is None or x is not v.default.array}
        arrays = str(self._folder / "arrays.npz")
        request = {
            "package": self.runtime.package,
            "optimized": self.runtime.optimized,
            "model": str(self._file(case, wanted, count)),
            "names": list(fed),
            "layout": host.pack(list(fed.values()), arrays),
            "arrays": arrays,
        }
        self._child = self._child or Child(host.__file__)
        try:
            self._child.send(request)
            reply = self._child.receive(self.timeout)
        except ChildLost as lost:
            self.close()
            raise NoResult(lost.kind, str(lost)) from None
        if "error" in reply:
            said = " ".join(reply["error"].replace(request["model"], "the model").split())
            raise NoResult("error", f"fails: {said}")
        return dict(zip(wanted, host.unpack(reply["layout"], arrays)))

    def _file(self, case: Case, outputs: tuple[Value, ...], count: int | None) -> Path:
        """The model as this runtime takes it. A symbolic file serves for every size."""
        shapes = case.inputs.patterns if self.runtime.takes_dynamic_shapes else case.inputs.shapes
        key = (case.module, outputs, count, shapes)
        if self._written is not None:
            if self._written[0] == key:
                return self._written[1]
            shutil.rmtree(self._written[1].parent, ignore_errors=True)
            self._written = None
        module, types = self._fitted(case, outputs, count)
        path = self._folder / str(next(self._numbers)) / f"model.{module.format}"
        path.parent.mkdir()
        try:
            formats.write(module, path, types)
        except SaveError as error:
            raise UnsupportedError(f"{self.runtime.name} cannot be given this model. {error}") from None
        self._written = key, path
        return path

    def _fitted(
        self, case: Case, outputs: tuple[Value, ...], count: int | None
    ) -> tuple[Module, dict[Value, Declared]]:
        module, types = case.module, case.file_types
        if outputs != case.graph.outputs or count is not None:
            module = module.with_graph(replace(case.graph, nodes=case.graph.nodes[:count], outputs=outputs))
            exposed = set(outputs) - set(case.graph.outputs)
            types = types | {value: Declared(case.inference.fact(value).dtype) for value in exposed}
        if not self.runtime.takes_dynamic_shapes:
            log = run_passes(
                infer(module, replace(case.inputs, module=module)), choose_passes("dynamic_to_static")
            )
            module = log.module_after()
            types = exported_types(infer(module, case.inputs.settled(module)))
        else:
            module = formats.FORMATS[self.runtime.formats[0]].adopt(module)
        # Dropping the original file makes the chosen signature the first subgraph, which runtimes run.
        return replace(module, native=None) if len(module.signatures) > 1 else module, types
