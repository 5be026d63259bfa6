"""A graph's listing, with the inferred type of each value."""

from collections.abc import Callable, Mapping, Sequence

from shapestep.infer.failures import sizes_text, spelt_out
from shapestep.infer.inference import Inference
from shapestep.infer.summary import fact_text
from shapestep.ir import Graph, Node, Value
from shapestep.ir.listing import Listing
from shapestep.ops import Fact
from shapestep.text import counted


def typed_listing(
    inference: Inference,
    graph: Graph,
    version: str = "",
    fact: Callable[[Value], Fact] | None = None,
    removed: Mapping[int | None, Sequence[Node]] | None = None,
) -> Listing:
    """For a rewritten `graph`, `version` says which it is and `fact` knows its new values."""
    module, names, sizes = inference.module, inference.abbreviations, inference.inputs.sizes
    inner = dict.fromkeys(trace for trace, _ in inference.trace.all_steps() if trace.outer is not None)
    traces = {value: trace for trace in inner for value in (*trace.graph.inputs, *trace.graph.producers)}

    def type_of(value: Value) -> str | None:
        known = (fact or inference.trace.settled)(value)
        if known.shape is None and not known.sequence and value in traces:
            known = traces[value].settled(value)  # A graph's facts leave out the insides of its subgraphs.
        return fact_text(known, names) if known.shape is not None or known.sequence else None

    title = f"{module.name} ({module.format}, {counted(len(graph.nodes), 'node')})"
    title += f" at {spelt_out(inference.inputs, sizes_text(sizes))}" if sizes else ""
    title += f", {version}" if version else ""
    definitions = [f"where {name} = {formula}" for name, formula in names.definitions]
    return Listing(graph, [title, *definitions], type_of, removed)
