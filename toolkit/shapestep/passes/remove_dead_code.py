"""Remove nodes whose results nothing uses."""

from shapestep.ir import Patch
from shapestep.ops import Op
from shapestep.rewriting.facts import Facts
from shapestep.rewriting.rule import Declined, Pass, rewrite

_IN_USE = Declined("its result is used")


@rewrite()
def drop_unused_node(op: Op, facts: Facts) -> Patch | Declined:
    """A node that no output depends on does nothing."""
    if any(map(facts.editor.is_used, op.node.results)):
        return _IN_USE
    if op.has_effects:
        return Declined("it may have effects beyond its results")
    return Patch(remove=(op.node,), reason="nothing reads its result")


PASS = Pass("remove_dead_code", "Remove nodes whose results nothing uses.", (drop_unused_node,))
