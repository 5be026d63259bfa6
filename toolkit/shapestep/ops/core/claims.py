"""The file's declared shapes as facts, for outputs that no rule can speak for."""

from shapestep.dims import Dim
from shapestep.ir import DeclaredDim, Module, Value
from shapestep.ops.core.fact import Fact, SequenceFact
from shapestep.ops.core.shape_context import ShapeContext


def claimed_outputs(at: ShapeContext, module: Module) -> list[Fact]:
    """A dim that is named like one of the model's or the node's inputs is that dim, overrides included."""
    names = at.scope.claimed
    for value in (*module.graph.inputs, *filter(None, at.node.inputs)):
        declared, shape = value.declared.shape or (), at.scope.fact(value).shape or ()
        for name, dim in zip(declared, shape) if len(declared) == len(shape) else ():
            if isinstance(name, str):
                names.setdefault(name, dim)
    return [Fact() if value is None else _claimed(at, value) for value in at.node.outputs]


def _claimed(at: ShapeContext, value: Value) -> Fact:
    declared = value.declared
    present = None if declared.kind.startswith("optional") else True
    if declared.kind.endswith("sequence"):
        common = tuple(dim if isinstance(dim, int) else None for dim in declared.shape or ())
        length = at.fresh("items", f"the length of {value.name!r}")
        items = SequenceFact(length, common=None if declared.shape is None else common)
        return Fact(declared.dtype, sequence=items, present=present)
    if declared.shape is None:
        return Fact(declared.dtype, present=present)
    shape = tuple(_dim(at, value, *pair) for pair in enumerate(declared.shape))
    return Fact(declared.dtype, shape, present=present)


def _dim(at: ShapeContext, value: Value, axis: int, dim: DeclaredDim) -> Dim:
    if isinstance(dim, int):
        return dim
    why = f"axis {axis} of {value.name!r}"
    if dim is None:
        return at.fresh("unknown", why)
    if dim not in at.scope.claimed:
        at.scope.claimed[dim] = at.fresh(dim, why)
    return at.scope.claimed[dim]
