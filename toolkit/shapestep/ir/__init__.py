"""The immutable SSA graph that every format is read into, and the patches that rewrite it."""

from shapestep.ir.editor import Change, Editor, History
from shapestep.ir.graph import Graph, Node
from shapestep.ir.module import Function, Module
from shapestep.ir.order import CycleError, in_dependency_order
from shapestep.ir.patch import Patch
from shapestep.ir.value import Declared, DeclaredDim, Quantization, Value, Weights

__all__ = [
    "Change",
    "CycleError",
    "Declared",
    "DeclaredDim",
    "Editor",
    "Function",
    "Graph",
    "History",
    "Module",
    "Node",
    "Patch",
    "Quantization",
    "Value",
    "Weights",
    "in_dependency_order",
]
