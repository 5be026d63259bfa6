"""Dead code elimination."""

from shapestep.ir import Patch
from shapestep.ops import Op
from shapestep.rewriting import Declined, Facts, Pass, rewrite

_IN_USE = Declined("its result is used")


@rewrite()
def drop_unused_node(op: Op, facts: Facts) -> Patch | Declined:
    """Remove a node that has no effects and whose results are not live."""
    if any(map(facts.editor.is_used, op.node.results)):
        return _IN_USE
    if op.has_effects:
        return Declined("it may have effects beyond its results")
    return Patch(remove=(op.node,), reason="nothing reads its result")


PASS = Pass(
    "remove_dead_code", "Dead code elimination: remove nodes whose results nothing uses.", (drop_unused_node,)
)
