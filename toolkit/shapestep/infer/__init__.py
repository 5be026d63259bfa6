"""Shape inference: the walk over a graph, what it requires of the sizes, and why."""

from shapestep.infer.explanation import Explanation, reason_for
from shapestep.infer.inference import Inference, infer
from shapestep.infer.inputs import DimLike, Inputs, ShapeLike
from shapestep.infer.summary import fact_text
from shapestep.infer.trace import DataSymbol, Diagnostic, Inferred, Requirement, Trace
from shapestep.infer.walk import SymbolTable, Walk

__all__ = [
    "DataSymbol",
    "Diagnostic",
    "DimLike",
    "Explanation",
    "Inference",
    "Inferred",
    "Inputs",
    "Requirement",
    "ShapeLike",
    "SymbolTable",
    "Trace",
    "Walk",
    "fact_text",
    "infer",
    "reason_for",
]
