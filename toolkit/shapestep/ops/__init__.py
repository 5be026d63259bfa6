"""What each op means: its shape rule and its kernel, side by side, one package a family."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from shapestep.ops.core.fact import Basis, Extent, Fact, SequenceFact
from shapestep.ops.core.op import Op, Rearrange
from shapestep.ops.core.operands import Broken, Operands, Unknown
from shapestep.ops.core.registry import lite_op, microsoft_op, onnx_op, register, registered
from shapestep.ops.core.run_context import Datum, Machine, Outputs, RunContext
from shapestep.ops.core.shape_context import InferenceScope, Limit, Precondition, ShapeContext
from shapestep.ops.core.taxonomy import kind_of, operand_name
from shapestep.ops.table import OpTable

__all__ = [
    "Basis",
    "Broken",
    "Datum",
    "Extent",
    "Fact",
    "InferenceScope",
    "Limit",
    "Machine",
    "Op",
    "OpTable",
    "Operands",
    "Outputs",
    "Precondition",
    "Rearrange",
    "RunContext",
    "SequenceFact",
    "ShapeContext",
    "Unknown",
    "kind_of",
    "lite_op",
    "microsoft_op",
    "onnx_op",
    "operand_name",
    "register",
    "registered",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A family, so that `shapestep.ops.layout.Reshape` needs no import of its own."""
        if not name.isidentifier() or find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
