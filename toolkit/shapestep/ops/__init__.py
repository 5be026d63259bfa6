"""What each op means: its shape rule and its kernel, side by side, one package a family."""

from shapestep.ops.call import Call, Datum, Machine, Outputs
from shapestep.ops.fact import Basis, Extent, Fact, SequenceFact
from shapestep.ops.op import Op, Rearrange
from shapestep.ops.operands import MALFORMED, Broken, Operands, Unknown
from shapestep.ops.registry import lite_op, microsoft_op, onnx_op, register, registered, resolve
from shapestep.ops.site import Need, Scope, Site

__all__ = [
    "MALFORMED",
    "Basis",
    "Broken",
    "Call",
    "Datum",
    "Extent",
    "Fact",
    "Machine",
    "Need",
    "Op",
    "Operands",
    "Outputs",
    "Rearrange",
    "Scope",
    "SequenceFact",
    "Site",
    "Unknown",
    "lite_op",
    "microsoft_op",
    "onnx_op",
    "register",
    "registered",
    "resolve",
]
