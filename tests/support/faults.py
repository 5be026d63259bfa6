"""Small models with known faults, and an onnxruntime that has been given some."""

import numpy as np
import onnx
from onnx import numpy_helper

import shapestep
from support.onnx_ops import model_from_text, noise

SABOTAGE = """
import os, time
import onnx, onnxruntime

Session = onnxruntime.InferenceSession

class Faulty:
    def __init__(self, path, *arguments, **options):
        self.model, self.rest = onnx.load(path), (arguments, options)

    def run(self, names, feeds):
        model = onnx.ModelProto.FromString(self.model.SerializeToString())
        outputs = {output.name for output in model.graph.output}
        made = {name for node in model.graph.node for name in node.output}
        rows = max(len(array) for array in feeds.values())
        for node in model.graph.node:
            if node.op_type == "Tanh":
                FAULT
        return Session(model.SerializeToString(), *self.rest[0], **self.rest[1]).run(names, feeds)

onnxruntime.InferenceSession = Faulty
"""
WRONG_FROM_3_ROWS = 'node.op_type = "Sin" if rows >= 3 else "Tanh"'
WRONG_WHEN_FUSED = 'node.op_type = "Sin" if node.input[0] in made - outputs else "Tanh"'
CRASH = "os.kill(os.getpid(), 9)"
HANG = "time.sleep(60)"


def sabotage_onnxruntime(monkeypatch, folder, fault):
    """Child processes that start from now on get an onnxruntime that does this at each Tanh."""
    (folder / "sitecustomize.py").write_text(SABOTAGE.replace("FAULT", fault))
    monkeypatch.setenv("PYTHONPATH", str(folder))


def named(text, **weights):
    """A proto whose nodes have the names of their results."""
    proto = model_from_text(text)
    for node in proto.graph.node:
        node.name = node.output[0]
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return proto


def layers(middle="Tanh", seed=0):
    return named(
        f"""g (float[rows,4] x) => (float[rows,4] y) {{
            first = MatMul(x, secret_weights)
            rectified = Relu(first)
            second = MatMul(rectified, more_weights)
            squashed = {middle}(second)
            joined = Add(squashed, first)
            y = Neg(joined)
        }}""",
        secret_weights=noise(4, 4),
        more_weights=noise(4, 4, seed=1 + seed),
    )


def merged_heads(transposed=True):
    """Without its Transpose this has every shape right, and every value too at length 1."""
    return named(
        f"""g (float[2,seq,3] x) => (float[seq,6] y) {{
            scaled = Exp(x)
            {"permute = Transpose <perm = [1, 0, 2]> (scaled)" * transposed}
            merged = Reshape({"permute" if transposed else "scaled"}, target)
            y = Sqrt(merged)
        }}""",
        target=np.array([-1, 6]),
    )


@shapestep.rewrite(on="Transpose")
def drop_transpose(op, facts):
    """A Transpose changes nothing."""
    return shapestep.Patch.bypass(op.node, op.node.input(0))


def invalid_yolo():
    return shapestep.load("example:yolo").override(shapes={"image": [1, 3, 250, 250]})


def ops_of(model):
    if isinstance(model, onnx.ModelProto):
        return [node.op_type for node in model.graph.node]
    return [node.op for node in model.module.graph.nodes]
