"""Why did a pass leave this node alone?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shapestep.infer import Inference, Trace
from shapestep.ir import Node, Patch
from shapestep.rewriting.declining import Declined
from shapestep.rewriting.live_facts import LiveFacts
from shapestep.rewriting.rule import Pass
from shapestep.text import terminal_safe


@dataclass(frozen=True)
class RuleOutcome:
    """What one rule makes of one node."""

    pass_name: str
    rule_name: str
    fires: bool
    reason: str

    @terminal_safe
    def __repr__(self) -> str:
        return (
            f"{self.pass_name}/{self.rule_name} {'would fire' if self.fires else 'declines'}: {self.reason}"
        )


def ask_passes(inference: Inference, node: Node, passes: Sequence[Pass]) -> Iterator[RuleOutcome]:
    """Put a node to each rule that is meant for its kind, changing nothing.

    There is no answer for a node that has gone, or that is in a subgraph that never runs.
    """
    facts = _facts_around(LiveFacts(inference.module, inference.trace, inference.symbol_table), node)
    if facts is None:
        return
    op = facts.op(node)
    for current in passes:
        for rule in (rule for rule in current.rules if rule.applies_to(op)):
            try:
                proposal = rule.propose(op, facts)
                reason = proposal.reason
            except Exception as error:  # The rule may be the user's.
                proposal = Declined(reason := f"it raised {type(error).__name__}: {error}")
            yield RuleOutcome(
                current.name, rule.name, isinstance(proposal, Patch), reason or rule.description
            )


def _facts_around(facts: LiveFacts, node: Node) -> LiveFacts | None:
    if node in facts.editor:
        return facts
    traces: list[Trace] = [trace for holder in facts.editor.nodes for _, trace in facts.subgraphs(holder)]
    inside = next((trace for trace in traces if node in trace.graph.all_nodes()), None)
    return None if inside is None else _facts_around(facts.inside(inside), node)
