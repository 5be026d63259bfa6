"""Constants that must stay unfolded, because the runtime's own rounding of them decides something."""

from shapestep.infer.folding import rounds_differently
from shapestep.ir import Value
from shapestep.ops import Op, Rearrange
from shapestep.ops.creation.range import Range
from shapestep.ops.elementwise import Cast, Ceil, Elementwise, Floor, FloorDiv, Identity, Mod, Round
from shapestep.ops.spatial.resize import Resize
from shapestep.rewriting import Facts
from shapestep_kernels.casts import is_narrow_float

_FARTHEST = 8


def why_rounding_matters(op: Op, facts: Facts) -> str | None:
    """Why a node of constants could give another model's results if we computed it, and not the runtime."""
    result = op.node.results[0]
    fact = facts.fact(result)
    if not isinstance(op, Elementwise) or fact.data is not None or not rounds_differently(op, fact):
        return None
    if fact.approximately is not None and is_narrow_float(facts.dtype(result)) and not isinstance(op, Cast):
        return f"runtimes may compute it in float32, and its {fact.dtype_name} result is not exact"
    if step := _step_function_after(result, facts, _FARTHEST, set()):
        return f"runtimes differ in its last bit, which may change the result of {step.node.label}"
    return None


def _step_function_after(value: Value, facts: Facts, reach: int, seen: set[Value]) -> Op | None:
    """A node nearby that turns a tiny change of this value into a whole step."""
    for reader in facts.consumers(value) if reach else ():
        for result in reader.node.results:
            fact = facts.fact(result)
            if fact.data is not None or result in seen:
                continue
            seen.add(result)
            is_to_integer = isinstance(reader, Cast) and fact.dtype is not None and fact.dtype.kind in "iu"
            is_scale = isinstance(reader, Resize) and reader.node.input(0) is not value
            if is_to_integer or is_scale or isinstance(reader, Floor | Ceil | Round | FloorDiv | Mod | Range):
                return reader
            if isinstance(reader, Elementwise | Rearrange | Identity) and (
                found := _step_function_after(result, facts, reach - 1, seen)
            ):
                return found
    return None
