"""The model as a runtime gets it: a file in its format, perhaps cut short or with its sizes fixed."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.errors import SaveError, UnsupportedError
from shapestep.infer import infer
from shapestep.infer.export_types import exported_types
from shapestep.ir import Declared, Module, Value
from shapestep.passes import choose_passes
from shapestep.rewriting import run_passes
from shapestep.runtimes import host
from shapestep.runtimes.runtime import Runtime


@dataclass(frozen=True)
class ModelSlice:
    """Which part of a model is written, and how."""

    outputs: tuple[Value, ...]
    count: int | None = None
    """Of the leading nodes that are kept. None keeps all."""
    fixed_sizes: bool = False


class ModelFiles:
    """The files written lately. One with dynamic dims serves for every size, so it is compiled once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = itertools.count()
        self._paths: dict[Hashable, Path] = {}
        """The least recently used first."""

    def path_of(self, case: Case, runtime: Runtime, extent: ModelSlice) -> Path:
        is_dynamic = runtime.takes_dynamic_shapes and not extent.fixed_sizes
        shapes = case.inputs.patterns if is_dynamic else case.inputs.shapes
        key = (case.module, extent, tuple(shapes.items()))
        path = self._paths.pop(key) if key in self._paths else self._write(case, runtime, extent)
        self._paths[key] = path
        for old in list(self._paths)[: -host.how_many_to_keep(list(map(str, self._paths.values())))]:
            shutil.rmtree(self._paths.pop(old).parent, ignore_errors=True)
        return path

    def _write(self, case: Case, runtime: Runtime, extent: ModelSlice) -> Path:
        module, types = fitted(case, runtime, extent)
        path = self._folder / str(next(self._numbers)) / f"model.{module.format}"
        path.parent.mkdir()
        try:
            formats.write(module, path, types)
        except SaveError as error:
            raise UnsupportedError(f"{runtime.name} cannot be given this model. {error}") from None
        return path


def fitted(case: Case, runtime: Runtime, extent: ModelSlice) -> tuple[Module, dict[Value, Declared]]:
    """The module to write, and the types to state in it."""
    module, graph = case.module, case.graph
    types = exported_types(case.inference) if extent.fixed_sizes else case.file_types
    if extent.outputs != graph.outputs or extent.count is not None:
        module = module.with_graph(replace(graph, nodes=graph.nodes[: extent.count], outputs=extent.outputs))
    for value in extent.outputs:
        if runtime.is_compiler:
            types = types | _with_rank(case, value, types.get(value, value.declared))
        elif value not in graph.outputs:
            types = types | {value: Declared(case.dtype_of(value))}
    if not runtime.takes_dynamic_shapes:
        inference = infer(module, replace(case.inputs, module=module))
        module = run_passes(inference, choose_passes("dynamic_to_static")).module_after()
        types = exported_types(infer(module, case.inputs.settled(module)))
    elif runtime.formats:
        module = formats.FORMATS[runtime.formats[0]].adopt(module)
    # Dropping the original file makes the chosen signature the first subgraph, which runtimes run.
    return replace(module, native=None) if len(module.signatures) > 1 else module, types


def _with_rank(case: Case, output: Value, declared: Declared) -> dict[Value, Declared]:
    """ONNX's checker, which a compiler may run first, refuses an output that has no shape."""
    fact = case.inference.symbolic.fact(output)
    if declared.shape is not None or declared.kind != "tensor":
        return {}
    return {output: Declared(fact.dtype, None if fact.shape is None else (None,) * len(fact.shape))}
