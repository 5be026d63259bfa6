"""Shapes stored in the file are claims. This holds them against what inference proved."""

from collections.abc import Iterator

from shapestep.dims import Dim, eq, substitute, symbol, symbols_of
from shapestep.infer.inputs import Inputs
from shapestep.infer.trace import Diagnostic, Trace
from shapestep.ir import DeclaredDim, Value
from shapestep.ops import Basis, Fact
from shapestep.ops.core.fact import dtype_name
from shapestep.text import counted


def disputed_claims(trace: Trace, inputs: Inputs) -> Iterator[Diagnostic]:
    """A warning wherever the file starts to disagree with us. What follows from it is only counted."""
    if not _keeps_static_dims(inputs):
        return
    first_of: dict[Value, Value] = {}
    followers: dict[Value, int] = {}
    for node in trace.graph.nodes:
        upstream = next((first_of[v] for v in node.inputs if v in first_of), None) if first_of else None
        for value in node.outputs:
            if value is None:
                continue
            if value.declared.shape is not None and _is_disputed(value, trace, inputs):
                first_of[value] = first = upstream or value
                followers[first] = followers.get(first, -1) + 1
            elif upstream is not None:
                first_of[value] = upstream
    for value, count in followers.items():
        stored = ", ".join("?" if dim is None else str(dim) for dim in value.declared.shape or ())
        node = trace.graph.producers[value]
        later = f" The same goes for {count} tensor{'s' * (count > 1)} after it." if count else ""
        yield Diagnostic(
            "warning",
            node,
            f"The file says that {value.name!r} is [{stored}], but {node.label} makes it "
            f"{trace.settled(value)}. A tool that trusts the stored shape will go wrong.{later}",
        )


def disputed_types(trace: Trace) -> Iterator[Diagnostic]:
    """One warning for the tensors whose stored element type is not the one that they get."""
    wrong = [
        (step.node, value, value.declared.dtype, fact.dtype)
        for _, step in trace.all_steps()
        for value, fact in zip(step.node.outputs, step.outputs)
        if value is not None and value.declared.dtype is not None and fact.dtype is not None
        if value.declared.dtype != fact.dtype and fact.basis is Basis.PROVED and fact.shape is not None
    ]
    for node, value, stored, real in wrong[:1]:
        others = f" The same goes for {counted(len(wrong) - 1, 'other tensor')}." if wrong[1:] else ""
        yield Diagnostic(
            "warning",
            node,
            f"The file says that {value.name!r} is {dtype_name(stored)}, but {node.label} makes it "
            f"{dtype_name(real)}. Runtimes refuse such a file.{others}",
        )


def _keeps_static_dims(inputs: Inputs) -> bool:
    """Whether the stored shapes still speak of these inputs."""
    return all(
        not isinstance(declared, int) or declared == 0 or declared == dim
        for value in inputs.module.graph.inputs
        for declared, dim in zip(value.declared.shape or (), inputs.shapes[value.name] or ())
    )


def _is_disputed(value: Value, trace: Trace, inputs: Inputs) -> bool:
    claimed, fact = value.declared.shape or (), trace.settled(value)
    if not _is_comparable(fact) or fact.shape is None:
        return False
    if len(claimed) != len(fact.shape):
        return bool(claimed)  # An empty shape is also how some files say "unknown".
    return any(_differs(*pair, trace, inputs) for pair in zip(claimed, fact.shape) if pair[0] != pair[1])


def _is_comparable(fact: Fact) -> bool:
    return fact.basis is not Basis.UNVERIFIED and fact.sequence is None


def _differs(claimed: DeclaredDim, dim: Dim, trace: Trace, inputs: Inputs) -> bool:
    if isinstance(claimed, int):
        is_of_inputs = symbols_of(dim) <= {*inputs.symbols}
        return claimed != 0 and is_of_inputs and not trace.solver.equal(claimed, dim)
    if claimed is None or claimed not in inputs.symbols:
        return False
    return trace.solver.decide(eq(substitute(symbol(claimed), inputs.resolved), dim)) is False
