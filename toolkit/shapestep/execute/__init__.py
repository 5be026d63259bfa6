"""Running a graph on the NumPy kernels."""

from shapestep.execute.walk import Frame, Plan, Run

__all__ = ["Frame", "Plan", "Run"]
