"""Runtimes with planted faults, so that no test depends on a real bug staying unfixed."""

import os
import shlex
import subprocess
import sys
import zipfile

# As much of TVM's API as our driver calls, on top of onnxruntime. Each fault is tied to an op.
FAKE_TVM = """
import os, sys, types
import numpy as np, onnxruntime

def has(model, op):
    return any(node.op_type == op for node in model.graph.node)

def is_dynamic(model):
    return any(not dim.dim_value for i in model.graph.input for dim in i.type.tensor_type.shape.dim)

def from_onnx(model):
    if has(model, "Sin"):
        raise NotImplementedError("Sin is not supported")
    return model

def compile(model, target):
    with open(os.path.join(os.path.dirname(__file__), "compiled.log"), "a") as log:
        print("dynamic" if is_dynamic(model) else "static", file=log)
    if has(model, "Cos") and is_dynamic(model):
        raise RuntimeError("x.mlir:3:7: error: cannot lower a dynamic Cos\\n%1 = dump")
    if has(model, "Atan"):
        os.kill(os.getpid(), 9)
    return model

def VirtualMachine(model, device):
    fails = has(model, "Erf")
    for node in model.graph.node:
        node.op_type = "Sigmoid" if node.op_type == "Tanh" else node.op_type
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def main(*arrays):
        if fails and len(arrays[0]) >= 3:
            raise RuntimeError("out of bounds")
        outputs = session.run(None, {i.name: x for i, x in zip(session.get_inputs(), arrays)})
        tensors = [types.SimpleNamespace(numpy=x.copy) for x in outputs]
        return tensors[0] if len(tensors) == 1 else tensors

    return {"main": main}

relax = runtime = transform = sys.modules[__name__]
sys.modules.update(dict.fromkeys(["tvm.relax", "tvm.relax.frontend", "tvm.relax.frontend.onnx"], relax))
DecomposeOpsForInference = lambda: lambda model: model
tensor, cpu = np.asarray, lambda: None
"""

# Turns Tanh into Sin whenever CONDITION holds for the set of optimizers that are `on`.
FAULTY_OPTIMIZERS = """
import sys
if sys.argv[0].endswith(("host.py", "repro.py")):
    import onnx, onnxruntime

    class On:
        def __init__(self, off): self.off = off
        def __contains__(self, name): return name not in self.off

    def session(path, options, disabled_optimizers=(), Session=onnxruntime.InferenceSession, **rest):
        model, on = onnx.load(path), On(disabled_optimizers)
        if int(options.graph_optimization_level) and (CONDITION):
            for node in model.graph.node:
                node.op_type = "Sin" if node.op_type == "Tanh" else node.op_type
        return Session(model.SerializeToString(), options, disabled_optimizers=disabled_optimizers, **rest)

    onnxruntime.InferenceSession = session
"""

COMMAND_RUNTIME = """
import sys
import numpy as np, onnxruntime

fault, model, inputs, outputs = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
results = session.run(None, dict(np.load(inputs)))
if fault == "exit":
    sys.exit("the board is on fire")
if fault == "unnamed":
    np.savez(outputs, *results)
else:
    np.savez(outputs, **{o.name: x + (fault == "wrong") for o, x in zip(session.get_outputs(), results)})
"""


def _on_path(monkeypatch, folder):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", str(folder))])
    )


def plant_tvm(monkeypatch, folder):
    """Returns the file that gets a line for each compilation."""
    (folder / "tvm.py").write_text(FAKE_TVM)
    monkeypatch.syspath_prepend(folder)
    _on_path(monkeypatch, folder)
    return folder / "compiled.log"


def plant_optimizer_fault(monkeypatch, folder, condition):
    (folder / "sitecustomize.py").write_text(FAULTY_OPTIMIZERS.replace("CONDITION", condition))
    _on_path(monkeypatch, folder)


def command(folder, fault="none"):
    (folder / "secret_tool.py").write_text(COMMAND_RUNTIME)
    start = shlex.join([sys.executable, str(folder / "secret_tool.py"), fault])
    return start + " {model} {inputs} {outputs}"


def run_repro(report, *arguments):
    """Unpack a report and run its script, in a Python that cannot import shapestep."""
    folder = report.with_suffix("")
    with zipfile.ZipFile(report) as archive:
        archive.extractall(folder)
    start = "import runpy, sys; sys.modules['shapestep'] = None; del sys.argv[0]; "
    start += "runpy.run_path(sys.argv[0], run_name='__main__')"
    line = [sys.executable, "-c", start, folder / "repro.py", *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=120)
