"""From a wrong output to a small bug report: compare, reduce, report, replay, and check many models."""

from shapestep.diagnose.case import Case
from shapestep.diagnose.checking import check
from shapestep.diagnose.checklist import Checklist
from shapestep.diagnose.comparison import Comparison, compare
from shapestep.diagnose.criteria import choose_criterion
from shapestep.diagnose.external import external_pass
from shapestep.diagnose.finding import Finding
from shapestep.diagnose.reduction import Reduction, reduce
from shapestep.diagnose.replaying import Replay, replay
from shapestep.diagnose.report import Report, write_report
from shapestep.diagnose.runtimes import RUNTIMES, TIMEOUT

__all__ = [
    "RUNTIMES",
    "TIMEOUT",
    "Case",
    "Checklist",
    "Comparison",
    "Finding",
    "Reduction",
    "Replay",
    "Report",
    "check",
    "choose_criterion",
    "compare",
    "external_pass",
    "reduce",
    "replay",
    "write_report",
]
