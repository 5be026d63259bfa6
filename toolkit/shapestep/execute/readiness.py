"""Reasons to refuse a run before it starts."""

from collections.abc import Iterator, Mapping

from shapestep.dims import format_shape, substitute
from shapestep.errors import RunError, UnsupportedError
from shapestep.execute.cost import Peak, bytes_text
from shapestep.execute.walk import Plan
from shapestep.heap import available_memory
from shapestep.infer import Trace
from shapestep.ir import Node
from shapestep.ops import Op
from shapestep.ops.fallback.unknown import domain_name
from shapestep.text import counted


def leaf_ops(plan: Plan) -> Iterator[Op]:
    """Every op of a plan, with those that hold subgraphs replaced by what is inside them."""
    for op in plan.ops:
        if not (graphs := op.node.subgraphs):
            yield op
        for graph in graphs.values():
            yield from leaf_ops(plan.inner(graph))


def check_kernels(plan: Plan, *, fallback: bool) -> list[Op]:
    """Name every op that cannot run. Returns those that will run on onnx.reference."""
    leaves = list(leaf_ops(plan))
    if missing := [op for op in leaves if not op.can_run] or [op for op in plan.ops if not op.can_run]:
        raise UnsupportedError(
            f"There is no kernel for {_named(missing)}. Register one with "
            "shapestep.register_op(name, run=...), or supply the node's output with run(replace={...})."
        )
    borrowed = [op for op in leaves if op.borrowed_kernel]
    if borrowed and not fallback:
        raise UnsupportedError(
            f"Only onnx.reference can run {_named(borrowed)}. Allow that with fallback=True."
        )
    return borrowed


def _named(ops: list[Op]) -> str:
    """Each op once, by its first node."""
    nodes: dict[tuple[str, str], list[Node]] = {}
    for op in ops:
        nodes.setdefault((domain_name(op.node), op.node.op), []).append(op.node)
    return ", ".join(
        f"{own[0].label} (domain {domain}, {counted(len(own), 'node')})" for (domain, _), own in nodes.items()
    )


def check_memory(peak: Peak, trace: Trace, sizes: Mapping[str, int], limit: int | None) -> None:
    limit = available_memory() if limit is None and peak.bytes > 1 << 27 else limit
    if limit is not None and peak.bytes > limit and peak.largest is not None:
        fact = trace.fact(peak.largest)
        shape = format_shape(tuple(substitute(dim, sizes) for dim in fact.shape or ()))
        raise RunError(
            f"This run would hold {bytes_text(peak.bytes)} at once, with room for {bytes_text(limit)}. "
            f"The largest tensor is {peak.largest.name!r}, {fact.dtype_name}{shape}. "
            "Use smaller sizes, or raise memory_limit."
        )
