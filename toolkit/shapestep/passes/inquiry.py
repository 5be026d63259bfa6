"""Why did a pass leave this node alone?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shapestep.infer import Inference, Trace
from shapestep.ir import Node
from shapestep.passes.facts import Facts
from shapestep.passes.rule import Declined, Pass


@dataclass(frozen=True)
class Answer:
    """What one rule makes of one node."""

    pass_name: str
    rule_name: str
    fires: bool
    reason: str

    def __repr__(self) -> str:
        return (
            f"{self.pass_name}/{self.rule_name} {'would fire' if self.fires else 'declines'}: {self.reason}"
        )


def ask_passes(inference: Inference, node: Node, passes: Sequence[Pass]) -> Iterator[Answer]:
    """Put a node to each rule that is meant for its kind, changing nothing."""
    facts = _facts_around(Facts(inference.module, inference.trace, inference.symbol_table), node)
    if facts is None:
        return
    op = facts.op(node)
    for current in passes:
        for rule in (rule for rule in current.rules if rule.applies_to(op)):
            try:
                verdict = rule.propose(op, facts)
            except Exception as error:  # The rule may be the user's.
                verdict = Declined(f"it raised {type(error).__name__}: {error}")
            yield Answer(
                current.name, rule.name, not isinstance(verdict, Declined), verdict.reason or rule.description
            )


def _facts_around(facts: Facts, node: Node) -> Facts | None:
    if node in facts.editor:
        return facts
    traces: list[Trace] = [trace for holder in facts.editor.nodes for _, trace in facts.subgraphs(holder)]
    inside = next((trace for trace in traces if node in trace.graph.all_nodes()), None)
    return None if inside is None else _facts_around(facts.inside(inside), node)
