"""The repair from end to end: find a plan, carry it out, check it, or say why there is none."""

from __future__ import annotations

import shlex
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from shapestep.dims import Cond, symbols_of
from shapestep.errors import ShapeError, UsageError, unknown_name
from shapestep.formats import format_of
from shapestep.infer import Inference, Inputs, infer
from shapestep.ir import Module
from shapestep.ops.control import Inlinable
from shapestep.progress import Progress, unwatched
from shapestep.repair.applying import applied
from shapestep.repair.evidence import Checker, Evidence, FailedCheck
from shapestep.repair.export import Export, declared_sizes
from shapestep.repair.freedom import Freedom, freedom_under
from shapestep.repair.leftovers import require_nothing_left
from shapestep.repair.readings import Conflict
from shapestep.repair.search import PlanSearch
from shapestep.repair.walk import RepairPlan, SecondExport
from shapestep.rewriting import RewriteLog

_MOST_PLANS_RUN = 32


@dataclass(frozen=True, eq=False)
class Restored:
    export: Export
    plan: RepairPlan
    log: RewriteLog
    inference: Inference
    """Of the repaired model."""
    evidence: Evidence

    @property
    def limits(self) -> list[Cond]:
        """What the repaired model requires of sizes that are at least 1."""
        return list(self.inference.plain.common_needs)


def restore(
    inputs: Inputs,
    like: Module | None = None,
    choose: Mapping[str, int] | None = None,
    progress: Progress = unwatched,
) -> Restored:
    """Raises ShapeError if the freed dims cannot be made dynamic, or if it is open how."""
    if not format_of(inputs.module).is_writable:
        raise UsageError("An exported program cannot be repaired. Export it again with dynamic_shapes.")
    if wrong := [n for n in (choose or {}).values() if not isinstance(n, int) or n < 1]:
        raise UsageError(f"choose takes the numbers of readings, from 1 on, not {wrong[0]!r}.")
    export = Export.of(inputs.symbolic(), progress)
    chosen = {name: n - 1 for name, n in (choose or {}).items()}
    try:
        return _alone(export, chosen) if like is None else _with_second(export, chosen, like)
    except Conflict as conflict:
        raise ShapeError(_refusal(export, conflict)) from None
    except FailedCheck as failure:
        raise ShapeError(f"The repair that fits the shapes fails its own check: {failure}.") from None


def _alone(export: Export, chosen: Mapping[str, int]) -> Restored:
    search = PlanSearch(export, chosen)
    _require_telling_sizes(export)
    plan = _best(search)
    search.require_settled(plan)
    restored, checker = _carried_out(export, plan)
    checker.against_original()
    return restored


def _with_second(export: Export, chosen: Mapping[str, int], like: Module) -> Restored:
    """Run the plans, the most plausible first, until one agrees with the second export."""
    second, sizes = _second_inference(export, like)
    search = PlanSearch(export, chosen, _shapes_in(export, second, sizes))
    try:
        first = _best(search)
    except Conflict:
        if search.second is None:
            raise
        first = _best(search := PlanSearch(export, chosen))
    worklist, seen = deque([first]), {_readings_of(first)}
    failures: list[FailedCheck] = []
    while worklist and len(failures) < _MOST_PLANS_RUN:
        plan = worklist.popleft()
        restored, checker = _carried_out(export, plan)
        try:
            if plan is first and checker.is_beyond_tables(sizes):
                search.require_settled(plan)
                _require_telling_sizes(export)
            else:
                checker.against_second(second, sizes)
                search.require_settled(plan, sizes)
                _require_telling_sizes(export, sizes)
        except FailedCheck as failure:
            failures.append(failure)
            for _, rival in search.rivals(plan, plausible=False):
                if _readings_of(rival) not in seen:
                    seen.add(_readings_of(rival))
                    worklist.append(rival)
            continue
        checker.against_original()
        return restored
    raise ShapeError(
        f"No repair agrees with {like.name!r}. Are the two exports of one network, with the same weights? "
        f"As for the most plausible repair, {failures[0]}."
    )


def _best(search: PlanSearch) -> RepairPlan:
    plan = search.best()
    for name, index in search.chosen.items():
        if name not in plan.choices:
            raise unknown_name("choice", name, (each.name for each in plan.choices.values() if each.is_guess))
        if index >= (count := len(plan.choices[name].readings)):
            raise UsageError(f"{name!r} has {count} readings, so there is no reading {index + 1}.")
    require_nothing_left(search.export, plan)
    return plan


def _readings_of(plan: RepairPlan) -> frozenset[tuple[str, int]]:
    return frozenset((name, choice.untried[0]) for name, choice in plan.choices.items() if choice.is_guess)


def _carried_out(export: Export, plan: RepairPlan) -> tuple[Restored, Checker]:
    log = applied(export, plan)
    module = log.module_after()
    inference = infer(module, export.inputs.settled(module))
    if inference.errors:
        raise FailedCheck(inference.errors[0].message.rstrip("."))
    for need in inference.requirements:
        names = symbols_of(need.condition)
        is_ours = names <= export.sizes.keys() and names & export.baked.keys()
        if is_ours and freedom_under(need.condition, export.sizes) is Freedom.FROZEN:
            raise Conflict(need.node, f"it needs {need.condition}, since {need.why}")
    checker = Checker(export, plan, inference)
    return Restored(export, plan, log, inference, checker.evidence), checker


def _require_telling_sizes(export: Export, second: Mapping[str, int] | None = None) -> None:
    """A length of 1 leaves no trace: a table has one row, and a mask masks nothing."""
    for name, size in export.baked.items():
        if size == 1 and name != export.unit_batch and (second is None or second[name] == 1):
            raise ShapeError(
                f"{name} was exported at 1, so any 1 in the file may stand for it. Repair an export at "
                f"a larger {name}, or check against one (like=, --like). If it is the batch, name it so."
            )


def _second_inference(export: Export, like: Module) -> tuple[Inference, dict[str, int]]:
    ours, theirs = export.module.graph, like.graph
    ranks = [[len(value.declared.shape or ()) for value in graph.inputs] for graph in (ours, theirs)]
    if ranks[0] != ranks[1] or len(ours.outputs) != len(theirs.outputs):
        raise UsageError(
            f"{like.name!r} has other inputs or outputs, so it is no export of the same network."
        )
    # Where the second export is dynamic, any other size tells something.
    sizes = {name: 2 * size for name, size in export.sizes.items()} | declared_sizes(export.inputs, like)
    if all(sizes[name] == size for name, size in export.baked.items()):
        raise UsageError(f"{like.name!r} has the same sizes, so it tells nothing. Export it at other ones.")
    shapes = export.inputs.override(dims=sizes).shapes
    given = {new.name: shape for old, new in zip(ours.inputs, theirs.inputs) if (shape := shapes[old.name])}
    inference = infer(like, Inputs.of(like).override(shapes=given).settled(like))
    if inference.errors:
        raise UsageError(f"{like.name!r} does not take these inputs. {inference.errors[0].message}")
    return inference, sizes


def _shapes_in(export: Export, second: Inference, sizes: Mapping[str, int]) -> SecondExport | None:
    """None unless the two graphs have the same nodes in the same order."""
    ours, theirs = export.module.graph.nodes, second.module.graph.nodes
    if [node.op for node in ours] != [node.op for node in theirs]:
        return None
    pairs = (pair for one, other in zip(ours, theirs) for pair in zip(one.results, other.results))
    shapes = {value: second.trace.fact(twin).static_shape for value, twin in pairs}
    return SecondExport(sizes, {value: shape for value, shape in shapes.items() if shape is not None})


def _refusal(export: Export, conflict: Conflict) -> str:
    """Name the node, and find which of the dims can be repaired without the others."""
    names = list(export.baked)
    possible: list[str] = []
    for name in names if len(names) > 1 else ():
        try:
            rest = export.fixing({*names} - {*possible, name})
            require_nothing_left(rest, PlanSearch(rest, {}).best())
            possible.append(name)
        except Conflict:
            continue
    stuck = [name for name in names if name not in possible] or names
    place = f", because of {conflict.node.label}" if conflict.node else ""
    lines = [f"{' and '.join(stuck)} cannot be made dynamic{place}: {conflict.why}."]
    steps = export.inference.trace.step_of
    if conflict.node and conflict.node in steps and isinstance(steps[conflict.node].op, Inlinable):
        lines.append(
            'Its body is not repaired in place. Inline it first: optimize("inline"), or --passes inline.'
        )
    elif forgotten := _still_fixed(export, stuck):
        lines.append(
            f"The input {forgotten!r} still has that size. If it is the same dim, free it there too."
        )
    elif possible and len(possible) < len(names):
        lines.append(f"{' and '.join(possible)} can be repaired: {_flags(export.fixing({*stuck}).inputs)}")
    else:
        lines.append("None of the freed dims can be repaired. Export the model again with them dynamic.")
    return "\n".join(lines)


def _still_fixed(export: Export, names: list[str]) -> str | None:
    """An input in which no dim was freed, though it has the exported size of one of these."""
    numbers = {export.baked[name] for name in names} - {1}
    for value in export.module.graph.inputs:
        shape = export.inputs.shapes[value.name] or ()
        if value.default is None and not any(map(symbols_of, shape)) and numbers.intersection(shape):
            return export.module.alias_of(value)
    return None


def _flags(inputs: Inputs) -> str:
    shapes = {inputs.module.alias_of(v): inputs.shapes[v.name] or () for v in inputs.module.graph.inputs}
    freed = (
        f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items() if any(map(symbols_of, shape))
    )
    return " ".join(f"--input {shlex.quote(each)}" for each in freed)
