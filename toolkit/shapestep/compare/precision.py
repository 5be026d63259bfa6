"""Telling whether two models compute in different precisions."""

import re

from shapestep.compare.difference import is_float
from shapestep.ir import Module
from shapestep.ops import OpTable
from shapestep.ops.linear.packed import MatMulNBits

_ON_INTEGERS = re.compile("Quantize|Integer|^QLinear")


def reduced_precisions(module: Module) -> set[str]:
    """Which of "quantized", "float16", "bfloat16" and the like the model uses."""
    found = set()
    for node in module.graph.all_nodes():
        op = OpTable.current.resolve(node, module)
        if op.is_quantized or isinstance(op, MatMulNBits) or _ON_INTEGERS.search(node.op):
            found.add("quantized")
        for value in filter(None, (*node.inputs, *node.outputs)):
            dtype = value.declared.dtype
            if dtype is not None and dtype.itemsize <= 2 and is_float(dtype):
                found.add(dtype.name)
    return found


def precision_note(first: Module, second: Module) -> str | None:
    if not (unshared := reduced_precisions(first) ^ reduced_precisions(second)):
        return None
    return (
        f"The two differ in precision (only one is {' and '.join(sorted(unshared))}), so the first node "
        "to differ may be harmless. `shapestep accuracy`, or reference.accuracy(other), "
        "finds the layers that matter."
    )
