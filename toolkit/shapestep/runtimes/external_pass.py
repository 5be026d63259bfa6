"""An outside optimizer as a pass: the graph goes out as a file, and what comes back becomes one patch."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from shapestep import formats
from shapestep.compare.case import Case
from shapestep.compare.peer import Peer
from shapestep.compare.ports import paired
from shapestep.errors import LoadError, PassError, UsageError
from shapestep.infer import Inputs
from shapestep.ir import Graph, Module, Node, Patch, Value, Weights
from shapestep.ir.diff import Diff
from shapestep.ir.matching import match_graphs
from shapestep.ops import Op
from shapestep.rewriting import Declined, Facts, Pass, Rule
from shapestep.runtimes.commands import check_timeout, require_placeholders, run_command

TOOL_TIMEOUT = 600.0
Transform: TypeAlias = Callable[[Case, Facts], Module | None]
"""From the model at one point of an optimization to what a tool makes of it, or None if that is the same."""


def external_pass(
    tool: str | Callable[[Any], Any], *, name: str | None = None, timeout: float = TOOL_TIMEOUT
) -> Pass:
    """Make a pass of another optimizer, so that it is a step with a diff, and can be verified and reduced.

    A function takes an `onnx.ModelProto`, or the bytes of a TFLite or Circle file, and returns anything
    that `load` takes, or None if it changed the proto in place. A command is a shell line with `{input}`
    and `{output}` for the two files, and has `timeout` seconds. The tool runs once in an optimization.
    """
    check_timeout(timeout)
    if isinstance(tool, str):
        require_placeholders(tool, "onnxslim {input} {output}", "{input}", "{output}")
    elif not callable(tool):
        raise UsageError(f"{tool!r} is neither a function nor a command line.")
    name = name or _name_of(tool)
    return pass_of(lambda case, _: _run(tool, case, timeout), name, f"What {name} makes of the model.")


def pass_of(
    transform: Transform, name: str, description: str, peer: Callable[[], Peer] | None = None
) -> Pass:
    rule = Rule(name, description, (Op,), _RunOnce(transform, name))
    return Pass(name, description, (rule,), peer=peer)


def read_into_memory(path: Path) -> Module:
    """Weights are read lazily, so those of a file that is about to go must be copied."""
    return formats.read(formats.to_bytes(formats.read(path)))


def _name_of(tool: str | Callable[[Any], Any]) -> str:
    if isinstance(tool, str):
        program = re.match(r"""\s*("[^"]*"|'[^']*'|[^\s{]*)""", tool)
        return Path(program[1].strip("'\"") if program else "").stem or "external"
    name: str = getattr(tool, "__name__", "")
    return name if name.isidentifier() else "external"


class _RunOnce:
    """A rule that runs the tool when it first sees a graph, and fires at the first node that this changes."""

    def __init__(self, transform: Transform, name: str) -> None:
        self._transform, self._name = transform, name
        self._pending: WeakKeyDictionary[Facts, tuple[Node, Patch] | None] = WeakKeyDictionary()

    def __call__(self, op: Op, facts: Facts) -> Patch | Declined:
        if facts.outer is not None:
            return Declined(f"{self._name} is given the whole model, not a subgraph")
        if facts not in self._pending:
            self._pending[facts] = self._outcome(facts)
        pending = self._pending[facts]
        if pending is None or pending[0] is not op.node:
            return Declined(f"{self._name} runs once, and this is not the first node that it changes")
        self._pending[facts] = None
        return pending[1]

    def _outcome(self, facts: Facts) -> tuple[Node, Patch] | None:
        before = facts.module.with_graph(facts.editor.graph())
        case = Case(Inputs(before, {value.name: facts.fact(value).shape for value in before.graph.inputs}))
        try:
            after = self._transform(case, facts)
        except LoadError as error:
            raise PassError(f"it gave back no model that we can read. {str(error).rstrip('.')}") from None
        if after is None:
            return None
        _check_fits(before, after)
        diff = match_graphs(before.graph, after.graph)
        if not diff:
            return None
        touched = {*diff.changed, *diff.rewired}
        nodes = before.graph.nodes
        first = next((n for n in nodes if n not in diff.nodes or diff.nodes[n] in touched), nodes[-1])
        return first, _patch(before, after, diff).because(f"{self._name}: {diff.summary}")


def _run(tool: str | Callable[[Any], Any], case: Case, timeout: float) -> Module:
    format = formats.format_of(case.module)
    if not isinstance(tool, str):
        given: Any = format.parse(formats.to_bytes(case.module, case.file_types))
        result = tool(given)
        return formats.read(given if result is None else result)
    with tempfile.TemporaryDirectory(prefix="shapestep-") as folder:
        source, target = Path(folder, f"input{format.suffix}"), Path(folder, f"output{format.suffix}")
        case.save(source)
        if how := run_command(tool, {"{input}": source, "{output}": target}, timeout):
            raise PassError(f"its command {how.rstrip('.')}")
        if not os.path.exists(target):
            raise PassError("its command wrote nothing to {output}")
        return read_into_memory(target)


def _check_fits(before: Module, after: Module) -> None:
    """A patch can only change nodes, so the format, the opsets and the functions must stay."""
    advice = "Save its result, and use compare on the two models"
    used = {node.dialect for node in after.graph.all_nodes()}
    if after.format != before.format:
        raise PassError(f"it turns {before.format} into {after.format}. {advice}")
    for dialect in used.intersection(before.opsets, after.opsets):
        if (old := before.opsets[dialect]) != (new := after.opsets[dialect]):
            raise PassError(f"it moves the {dialect} opset from {old} to {new}. {advice}")
    if added := after.functions.keys() - before.functions.keys():
        raise PassError(f"it adds the function {min(added)[1]!r}. {advice}")


def _patch(before: Module, after: Module, diff: Diff) -> Patch:
    """Their nodes, wired to our inputs and outputs. A matched node keeps its id, so that diffs stay small."""
    old, new = before.graph, after.graph
    values = _ports(before, old.inputs, after, new.inputs, "input")
    outputs = _ports(before, old.outputs, after, new.outputs, "output")
    if len(outputs) < len(old.outputs):
        raise PassError("it drops an output")
    values |= {theirs: ours for theirs, ours in outputs.items() if theirs in new.producers}
    originals = {theirs: ours for ours, theirs in diff.nodes.items()}
    kept: set[Node] = set()
    added: list[Node] = []
    for node in new.nodes:
        original = originals.get(node)
        if original and _is_untouched(original, node, values, diff, old):
            values |= {
                theirs: ours for theirs, ours in zip(node.outputs, original.outputs) if theirs and ours
            }
            kept.add(original)
        else:
            values |= {v: _own_constant(v, old) for v in node.inputs if v and v.constant and v not in values}
            wired = node.substituted(values)
            added.append(replace(wired, id=original.id) if original else wired)
    unmade = {
        ours: values.get(theirs, theirs) for theirs, ours in outputs.items() if theirs not in new.producers
    }
    substitute = {ours: source for ours, source in unmade.items() if source is not ours}
    return Patch(tuple(node for node in old.nodes if node not in kept), tuple(added), substitute)


def _own_constant(theirs: Value, graph: Graph) -> Value:
    """Our equal constant, or else a copy. Otherwise each step would keep a whole model in memory."""
    assert theirs.constant is not None
    ours, array = graph.values.get(theirs.name), theirs.constant.transient()
    if ours and ours.constant and ours.constant.dtype == array.dtype and ours.quantized_like(theirs):
        is_same = (
            ours.constant.shape == array.shape and ours.constant.transient().tobytes() == array.tobytes()
        )
        if is_same:
            return ours
    return replace(theirs, constant=Weights.of(array.copy()))


def _ports(
    before: Module, old: tuple[Value, ...], after: Module, new: tuple[Value, ...], role: str
) -> dict[Value, Value]:
    pairs = {theirs: ours for ours, theirs in paired(before, old, after, new).items()}
    for value in new:
        if value not in pairs and role == "input":
            if value.default is None:
                raise PassError(f"it adds the input {value.name!r}")
            pairs[value] = replace(value, constant=value.default, default=None)
        elif value in pairs and not value.quantized_like(pairs[value]):
            raise PassError(f"it quantizes the {role} {value.name!r} differently")
    return pairs


def _is_untouched(ours: Node, theirs: Node, values: dict[Value, Value], diff: Diff, graph: Graph) -> bool:
    """Whether a node and its operands are unchanged, so that its results can keep their facts."""
    if theirs in diff.changed or ours.subgraphs:
        return False
    reads_same = all(
        a is None or a.constant or values.get(b) is a for a, b in zip(ours.inputs, theirs.inputs) if b
    )
    ends_same = all(
        values.get(b) is (a if a in graph.outputs else None)
        for a, b in zip(ours.outputs, theirs.outputs)
        if b
    )
    return reads_same and ends_same
