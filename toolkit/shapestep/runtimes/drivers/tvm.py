"""Apache TVM: the Relax ONNX front end, compiled with LLVM for this CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


def load(path: str, stage: Callable[[str], None]) -> Callable[[dict[str, Any]], Any]:
    stage("import")
    model = onnx.load(path)
    module = from_onnx(model)
    stage("compile")
    module = relax.transform.DecomposeOpsForInference()(module)
    machine = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())
    output_count = len(model.graph.output)

    def run(inputs: dict[str, Any]) -> Any:
        result = machine["main"](*map(tvm.runtime.tensor, inputs.values()))
        return [to_numpy(item) for item in ([result] if output_count == 1 else result)]

    return run


def to_numpy(item: Any) -> Any:
    """TVM returns a shape as a tuple of integers, a dim as a plain integer, and a sequence as an array."""
    if hasattr(item, "numpy"):
        return item.numpy()
    if isinstance(item, int | float):
        return np.array(item)
    if isinstance(item, tuple):
        return np.array(item, np.int64)
    return [to_numpy(part) for part in item]
