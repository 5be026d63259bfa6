"""From a wrong output to a small bug report: compare, reduce, report, replay, and check many models.

Each of these puts a `case` (a model with its inputs) to a `criterion`, which may answer with a `finding`.

- The criteria, among which `criteria` chooses: `own_failures`, `against_runtime`, `against_model` (with
  `pairing`) and `user_checks`. `yardstick` says when two tensors differ.
- Compare and reduce: `comparison` and `reduction`, with `cutting` for nodes and `shrinking` for sizes.
- Reports: `report` and `replaying`, with `manifest`, `report_pages`, `privacy`, `archive` and `documents`.
- Many models: `checking` puts each through the `stages`, and `checklist` is the result.
- Other programs: `runtimes` live in a `child` process that runs `host`. `commands` runs the user's shell
  line, and `external` makes a pass of another optimizer.
"""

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
