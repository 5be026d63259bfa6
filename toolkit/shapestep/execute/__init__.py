"""Running a graph on the NumPy kernels."""

from shapestep.execute.cost import MemoryModel, NodeCost, bytes_of, bytes_text, flops_of, total_flops
from shapestep.execute.inputs.feeds import FeedLike, Feeds, FeedsLike, gather_feeds
from shapestep.execute.inputs.files import InputFile
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.execute.readiness import check_kernels, check_memory
from shapestep.execute.runner import Runner, RunResult, Setting, describe_datum, supplied_values
from shapestep.execute.stepper import DEFAULT_BUDGET, InnerStep, Stepper
from shapestep.execute.tracing import traced_run
from shapestep.execute.walk import Frame, Plan, Run
from shapestep.execute.watchers import bad_number

__all__ = [
    "DEFAULT_BUDGET",
    "FeedLike",
    "Feeds",
    "FeedsLike",
    "Frame",
    "InnerStep",
    "InputFile",
    "MemoryModel",
    "NodeCost",
    "Plan",
    "Run",
    "RunResult",
    "Runner",
    "Setting",
    "Stepper",
    "bad_number",
    "bytes_of",
    "bytes_text",
    "check_kernels",
    "check_memory",
    "describe_datum",
    "flops_of",
    "gather_feeds",
    "pick_sizes",
    "supplied_values",
    "total_flops",
    "traced_run",
]
