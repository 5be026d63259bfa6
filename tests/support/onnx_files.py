"""Small ONNX files for the tests of reading and saving, and onnxruntime to say what they compute."""

import numpy as np
import onnx

from support.onnx_ops import run_in_onnxruntime

HEADER = '<ir_version: {ir}, opset_import: ["": {opset}, "local": 1]>\n'
WEIGHTS = np.arange(1024, dtype=np.float32)


def parse(text, *, ir=10, opset=18):
    return onnx.parser.parse_model(HEADER.format(ir=ir, opset=opset) + text)


def run(model, **feeds):
    return run_in_onnxruntime(model, feeds)


def adder(weights=WEIGHTS):
    """y = x + w"""
    model = parse("g (float[1] x) => (float[n] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def external_adder(folder, **entries):
    """The adder as m.onnx, with its weights in m.onnx.data unless `entries` say otherwise."""
    model = adder()
    tensor = model.graph.initializer[0]
    (folder / "m.onnx.data").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "m.onnx.data", **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def with_everything():
    """Subgraphs, captures, constants, a default and a function."""
    return parse("""
        g (float[n] x, bool c, float[1] bias) => (float[n] y) <float[1] bias = {2}, float[1] k = {3}> {
            scaled = local.Scale <by = 5.0> (x)
            y = If(c) <
                then_branch = a () => (float[n] t) { t = Add(scaled, k) },
                else_branch = b () => (float[n] t) {
                    one = Constant <value_floats = [1.0]> ()
                    t = Sum(scaled, k, one, bias)
                }>
        }
        <domain: "local", opset_import: ["": 18]>
        Scale <by: float = 2.0> (v, low) => (r) {
            factor = Constant <value_float: float = @by> ()
            product = Mul(v, factor)
            r = Clip(product, low)
        }""")
