"""onnxruntime on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import onnxruntime


def load(
    path: str,
    stage: Callable[[str], None],
    optimized: bool = True,
    disabled: Sequence[str] = (),
    switches: Sequence[str] = (),
) -> Callable[[dict[str, Any]], Any]:
    stage("compile")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    for switch in switches:
        options.add_session_config_entry(switch, "1")
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        path, options, providers=["CPUExecutionProvider"], disabled_optimizers=list(disabled)
    )
    return lambda inputs: session.run(None, {name: x for name, x in inputs.items() if x is not None})
