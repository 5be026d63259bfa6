"""LiteRT, on XNNPACK or on its reference kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def load(path: str, stage: Callable[[str], None], optimized: bool = True) -> Callable[[dict[str, Any]], Any]:
    resolver = OpResolverType.AUTO if optimized else OpResolverType.BUILTIN_REF

    def run(inputs: dict[str, Any]) -> Any:
        # A new interpreter each time, since an LSTM's state would survive from run to run.
        stage("import")
        interpreter = Interpreter(model_path=path, num_threads=1, experimental_op_resolver_type=resolver)
        stage("run")
        arrays = dict(zip([detail["index"] for detail in interpreter.get_input_details()], inputs.values()))
        for index, array in arrays.items():
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in arrays.items():
            interpreter.set_tensor(index, array.astype(str) if array.dtype.kind == "O" else array)
        interpreter.invoke()
        return [output(interpreter, detail) for detail in interpreter.get_output_details()]

    def output(interpreter: Any, detail: Any) -> Any:
        if 0 in detail["shape"]:  # LiteRT has no buffer for an empty tensor, and refuses to read it.
            return np.empty(detail["shape"], detail["dtype"])
        return interpreter.get_tensor(detail["index"])

    return run
