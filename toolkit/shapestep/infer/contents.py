"""What a model is made of: how many parameters, and which ops."""

from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from shapestep.ir import Graph, Node, Value, Weights


class Inventory(NamedTuple):
    parameters: int
    ops: Counter[str]


_known: WeakKeyDictionary[Graph, Inventory] = WeakKeyDictionary()


def contents_of(graph: Graph) -> Inventory:
    """Counted once for a graph, since every change of a size shows the overview anew."""
    if graph not in _known:
        _known[graph] = Inventory(parameter_count(graph), Counter(node.op for node in graph.all_nodes()))
    return _known[graph]


def parameter_count(graph: Graph) -> int:
    """The numbers in float and quantized weights, in subgraphs too. No weight is read to count them."""
    counts: dict[Weights, int] = {}
    for node in graph.all_nodes():
        for value in filter(None, node.inputs):
            weights = value.constant or value.default
            if weights is not None and _holds_parameters(value, weights):
                counts[weights] = weights.size * _numbers_in_an_element(node, weights)
    return sum(counts.values())


def _holds_parameters(value: Value, weights: Weights) -> bool:
    """Lone numbers are settings, and wide integers are sizes or indices."""
    dtype = weights.dtype
    is_narrow_integer = dtype.kind not in "bOSU" and dtype.itemsize <= 2
    return weights.size > 1 and ("float" in dtype.name or is_narrow_integer or value.quantization is not None)


def _numbers_in_an_element(reader: Node, weights: Weights) -> int:
    """Ops such as MatMulNBits pack several numbers into each byte."""
    bits = reader.attrs.get("bits")
    return 8 // bits if bits in (2, 4) and isinstance(bits, int) and weights.dtype.name == "uint8" else 1
