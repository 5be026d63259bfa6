"""Making new nodes: the `Emitter` interface, and one emitter for each dialect.

Importing an emitter's module adds it to the table from which `Emitter(op, facts)` chooses.
"""

from shapestep.rewriting.emit.aten import AtenEmitter
from shapestep.rewriting.emit.emitter import Emitter
from shapestep.rewriting.emit.lite import CircleEmitter, LiteEmitter
from shapestep.rewriting.emit.onnx import OnnxEmitter

__all__ = ["AtenEmitter", "CircleEmitter", "Emitter", "LiteEmitter", "OnnxEmitter"]
