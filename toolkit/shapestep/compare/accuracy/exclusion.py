"""From tensors that should be exact to the nodes that a quantizer must leave alone, and what that does.

A tensor is rounded as long as the node that makes it, or any that reads it, is quantized. So one exact tensor
takes several nodes, and those in turn make other tensors exact.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from shapestep.compare.accuracy.hybrid import Treatment
from shapestep.compare.accuracy.study import Study
from shapestep.compare.accuracy.twin import Twin
from shapestep.formats import format_of
from shapestep.ops import Op

_HALF_CONVERTER = (
    "onnxruntime's OnnxModel.convert_float_to_float16 (the plain function of that name still rounds "
    "between two such nodes)"
)


_NAMING = (
    ", once the file's unnamed nodes are named with "
    "`for node in proto.graph.node: node.name = node.name or node.output[0]`"
)


class Exclusions:
    def __init__(self, study: Study) -> None:
        self._twins = study.twins
        self._readers: dict[Twin, list[Twin]] = defaultdict(list)
        for twin in study.twins:
            for source in twin.sources:
                self._readers[source].append(twin)
        self._quantized = _quantized_layers(study.twins)

    def layers_for(self, twins: Collection[Twin]) -> list[Twin]:
        """The layers to leave in float so that these tensors are exact."""
        layers, worklist = set[Twin](), list(twins)
        for twin in worklist:
            layers.update([twin, *(self._holding(twin) if twin.rounding else ())])
            worklist += [reader for reader in self._readers[twin] if reader.leader is twin]
        return [layer for layer in self._twins if layer in layers and layer.ops]

    def treatment_for(self, twins: Collection[Twin]) -> Treatment:
        """What leaving those layers in float does to every tensor."""
        layers = frozenset(self.layers_for(twins))
        unrounded: set[Twin] = set()
        for twin in self._twins:
            holding = (each for each in self._holding(twin) if each.leader is not twin)
            if twin.rounding and all(each in layers or each.leader in unrounded for each in holding):
                unrounded.add(twin)
        return Treatment(layers, frozenset(unrounded))

    def _holding(self, twin: Twin) -> list[Twin]:
        """The layers on whose account a tensor is rounded."""
        near = [layer for layer in (twin, *self._readers[twin]) if layer.ops]
        return [layer for layer in near if layer in self._quantized or layer.leader] or near


def spelling(layers: Sequence[Twin]) -> tuple[list[str], str, str]:
    """The layers' names as their quantizer takes them, the argument that takes them, and the tool."""
    nodes = list({op.node.id: op.node for layer in layers for op in _quantizable(layer)}.values())
    values = [
        value for layer in layers for op in layer.other_ops for value in (*op.node.reads, *op.node.results)
    ]
    if any(value.quantization for value in values):  # These tools know a node by its result.
        tool = "TFLite's QuantizationDebugOptions (circle-quantizer's --config takes the same names)"
        return list(dict.fromkeys(node.results[0].name for node in nodes)), "denylisted_nodes", tool
    stored = [format_of(layers[0].reference.case.module).stored_name(node) for node in nodes]
    names = list(dict.fromkeys(name or node.results[0].name for name, node in zip(stored, nodes)))
    roundings = [layer.rounding for layer in layers if layer.rounding]
    is_half = roundings and not any(each.quantization for each in roundings)
    argument, tool = (
        ("node_block_list", _HALF_CONVERTER) if is_half else ("nodes_to_exclude", "onnxruntime's quantizer")
    )
    return names, argument, tool if all(stored) else tool + _NAMING


def _quantizable(layer: Twin) -> list[Op]:
    """Of a fused layer whose result is not rounded, only the ops with weights were quantized."""
    if layer.rounding or len(layer.ops) == 1:
        return layer.ops
    weights = {value for value in layer.constants if np.asarray(layer.reference[value]).ndim > 1}
    weighted = [op for op in layer.ops if op.category == "layer" and weights.intersection(op.node.inputs)]
    return weighted or layer.ops


def _quantized_layers(twins: list[Twin]) -> set[Twin]:
    """In a QDQ model it does not show whether the quantizer chose a node, or only its neighbours.

    Quantizers go by op type, so a type counts as chosen if most of its nodes are rounded on every side.
    """
    votes: Counter[str] = Counter()
    for twin in twins:
        if twin.ops:
            is_enclosed = twin.rounding and all(source.rounding for source in twin.sources)
            votes[twin.ops[-1].node.op] += 1 if is_enclosed else -1
    return {
        twin
        for twin in twins
        if twin.ops
        if twin.reads_narrow
        or twin.dequantizes_weights
        or twin.aliases[twin.first].is_narrow
        or votes[twin.ops[-1].node.op] > 0
    }
