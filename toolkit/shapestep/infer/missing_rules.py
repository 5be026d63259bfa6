"""The warnings of nodes, with one for all the nodes of an op that has no rule."""

from collections.abc import Iterator

from shapestep.infer.trace import Diagnostic, Trace
from shapestep.ir import Node
from shapestep.ops import Basis
from shapestep.text import counted


def node_warnings(trace: Trace) -> Iterator[Diagnostic]:
    groups: dict[tuple[object, str], dict[Node, None]] = {}
    for _, step in trace.all_steps():
        for message in step.warnings:
            owner = step.node.op if step.op.basis is Basis.UNVERIFIED else step
            groups.setdefault((owner, message), {})[step.node] = None
    for (_, message), (first, *others) in groups.items():
        more = f" and {counted(len(others), 'more node')}" if others else ""
        yield Diagnostic("warning", first, f"{first.label}{more}: {message}")


def unverified_symbols(trace: Trace, made_at: dict[str, Node]) -> set[str]:
    """The symbols that exist because a rule is missing, so that nothing says that data decides them."""
    guessed = {
        step.node for _, step in trace.all_steps() if any(f.basis is Basis.UNVERIFIED for f in step.outputs)
    }
    return {name for name, node in made_at.items() if node in guessed}
