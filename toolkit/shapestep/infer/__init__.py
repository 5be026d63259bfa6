"""Shape inference: the walk over a graph, what it requires of the sizes, and why."""

from shapestep.infer.inference import Inference, infer
from shapestep.infer.inputs import Inputs
from shapestep.infer.trace import DataSymbol, Diagnostic, Inferred, Requirement, Trace

__all__ = ["DataSymbol", "Diagnostic", "Inference", "Inferred", "Inputs", "Requirement", "Trace", "infer"]
