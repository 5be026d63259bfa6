"""IREE: torch-mlir's ONNX front end, compiled with LLVM for a generic CPU."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import iree.compiler
import iree.runtime
import numpy as np
from iree.compiler.tools.import_onnx import __main__ as import_onnx


def load(path: str, stage: Callable[[str], None]) -> Callable[[dict[str, Any]], Any]:
    with tempfile.TemporaryDirectory() as folder:
        stage("import")
        mlir = os.path.join(folder, "model.mlir")
        import_onnx.main(import_onnx.parse_arguments([path, "-o", mlir]))  # This is iree-import-onnx.
        stage("compile")
        compiled = iree.compiler.compile_file(
            mlir, target_backends=["llvm-cpu"], extra_args=["--iree-llvmcpu-target-cpu=generic"]
        )
    module = iree.runtime.load_vm_flatbuffer(compiled, driver="local-sync")
    # The function has the graph's name. IREE adds an asynchronous variant and an initializer.
    names = module.vm_module.function_names
    function = module[next(name for name in names if not name.endswith(("$async", "__init")))]

    def run(inputs: dict[str, Any]) -> Any:
        result = function(*inputs.values())
        return [np.asarray(item).copy() for item in (result if isinstance(result, tuple) else [result])]

    return run
