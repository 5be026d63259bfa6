"""ONNX files. Whatever needs the onnx package is imported on first use."""

import importlib
from typing import TYPE_CHECKING

from shapestep.formats.onnx.dtypes import code_from_dtype, dtype_from_code

if TYPE_CHECKING:
    from shapestep.formats.onnx.functions import function_from_proto
    from shapestep.formats.onnx.graph_writer import node_to_proto

__all__ = ["code_from_dtype", "dtype_from_code", "function_from_proto", "node_to_proto"]

_HOMES = {"function_from_proto": "functions", "node_to_proto": "graph_writer"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
