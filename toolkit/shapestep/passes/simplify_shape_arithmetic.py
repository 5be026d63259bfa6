"""Shorten the chains that compute sizes, while the sizes stay symbolic."""

from shapestep.dims import Expr
from shapestep.ir import Patch, Value
from shapestep.ops import Op
from shapestep.passes.shared.sizes import Planner, contents
from shapestep.rewriting import Declined, Emitter, Facts, Pass, rewrite

_NO_FORMULAS = Declined("its result does not follow from the sizes alone")


@rewrite()
def reuse_equal_sizes(op: Op, facts: Facts) -> Patch | Declined:
    """Value numbering on formulas: reuse an earlier value that holds the same sizes."""
    result = _formula_result(op, facts)
    key = None if result is None else next(contents(facts, result), None)
    if result is None or key is None:
        return _NO_FORMULAS
    earlier = facts.earliest(contents, key, op.node)
    if earlier is None:
        return Declined(lambda: f"no earlier value holds {_held(result, facts)}")
    return Patch.bypass(op.node, earlier).because(f"{earlier.name!r} holds {_held(result, facts)} too")


@rewrite()
def rebuild_sizes(op: Op, facts: Facts) -> Patch | Declined:
    """Replace a long chain of shape arithmetic with a shorter one of Shape, Gather and Concat."""
    result = _formula_result(op, facts)
    elements = None if result is None else facts.formulas(result)
    if result is None or elements is None or facts.dtype(result).name not in ("int32", "int64"):
        return _NO_FORMULAS
    sizes = [element for element in elements if isinstance(element, int | Expr)]
    emit = Emitter(op, facts)
    planner = Planner(emit, facts.dtype(result))
    plan = planner.cheaper(sizes, facts.fact(result).static_shape or (), op.node.reads, keeps_node=False)
    if plan is None:
        return Declined(lambda: f"no fewer nodes compute {_held(result, facts)}")
    return emit.patch(plan.build(emit)).because(f"its result is {_held(result, facts)} at every valid size")


def _formula_result(op: Op, facts: Facts) -> Value | None:
    outputs = op.node.outputs
    result = outputs[0] if len(outputs) == 1 else None
    return None if result is None or facts.fact(result).formulas is None or op.has_effects else result


def _held(value: Value, facts: Facts) -> str:
    text = ", ".join(map(str, facts.formulas(value) or ()))
    return f"[{text}]" if facts.shape(value) else text


PASS = Pass(
    "simplify_shape_arithmetic",
    "Compute each formula of the sizes once, with as few nodes as can be found.",
    (reuse_equal_sizes, rebuild_sizes),
)
