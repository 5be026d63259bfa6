"""The public names, which `shapestep` itself offers."""

from shapestep.builder import Builder, Tensor
from shapestep.checking.check import check
from shapestep.errors import (
    LoadError,
    PassError,
    RunError,
    SaveError,
    ShapeError,
    ShapestepError,
    UnsupportedError,
    UsageError,
)
from shapestep.ir import Patch
from shapestep.model import Model, debug, from_torch, load, replay
from shapestep.ops.core.custom import register_op, unregister_op
from shapestep.rewriting import Declined, Emitter, rewrite
from shapestep.runtimes.external_pass import external_pass
from shapestep.runtimes.onnxruntime_passes import onnxruntime_passes

__all__ = [
    "Builder",
    "Declined",
    "Emitter",
    "LoadError",
    "Model",
    "PassError",
    "Patch",
    "RunError",
    "SaveError",
    "ShapeError",
    "ShapestepError",
    "Tensor",
    "UnsupportedError",
    "UsageError",
    "check",
    "debug",
    "external_pass",
    "from_torch",
    "load",
    "onnxruntime_passes",
    "register_op",
    "replay",
    "rewrite",
    "unregister_op",
]
