"""Small float models beside their quantized versions, each with a scale that can be made too coarse."""

import logging

import numpy as np
from onnxruntime import quantization

from shapestep.ir import Declared, Graph, Module, Node, Value, Weights
from support.faults import named
from support.lite import quantized, to_bytes
from support.onnx_ops import noise

WIDTH = 16


def two_paths(seed):
    """The weights of `relu(x @ a) @ b + relu(x @ c) @ d`. Little of the second path gets through d."""
    weights = {name: noise(WIDTH, WIDTH, seed=4 * seed + place) / 4 for place, name in enumerate("abcd")}
    return weights | {"d": weights["d"] / 500}


def _ranges(weights, x):
    loud, quiet = (np.maximum(x @ weights[name], 0) for name in "ac")
    tensors = {"x": x, "loud": loud, "quiet": quiet, "p": loud @ weights["b"], "q": quiet @ weights["d"]}
    return {
        name: np.abs(array).max() for name, array in {**tensors, "y": tensors["p"] + tensors["q"]}.items()
    }


def onnx_paths(weights, x=None, coarser=None):
    """In float; or, given calibration data, with Q/DQ pairs whose scales are `coarser` times too large."""
    lines = ["m = MatMul(x, a)", "loud = Relu(m)", "k = MatMul(x, c)", "quiet = Relu(k)"]
    lines += ["p = MatMul(loud, b)", "q = MatMul(quiet, d)", "y = Add(p, q)"]
    constants = dict(weights)
    for name, peak in ({} if x is None else _ranges(weights, x)).items():
        if name in ("loud", "quiet", "p", "q"):
            constants[f"{name}_scale"] = np.array(peak / 127 * coarser.get(name, 1), np.float32)
            place = next(place for place, line in enumerate(lines) if line.startswith(f"{name} ="))
            lines[place] = (
                f"t{place}{lines[place].removeprefix(name)}\n "
                f"i{place} = QuantizeLinear(t{place}, {name}_scale, zero)"
                f"\n {name} = DequantizeLinear(i{place}, {name}_scale, zero)"
            )
    body = "\n".join(lines)
    return named(
        f"g (float[n,{WIDTH}] x) => (float[] y) {{ {body} }}", zero=np.array(0, np.int8), **constants
    )


def lite_paths(weights, x=None, coarser=None, format="tflite"):
    """The same as a fully quantized file, whose tensors have other names than the float one's."""
    peaks = {} if x is None else _ranges(weights, x)

    def tensor(name):
        if x is None:
            return Value(name, Declared(np.dtype("float32"), (None, WIDTH)))
        scale = quantized(peaks[name] / 127 * coarser.get(name, 1))
        return Value(
            f"tensor_{[*peaks].index(name)}", Declared(np.dtype("int8"), (None, WIDTH)), quantization=scale
        )

    def dense(source, name, result, activation="NONE"):
        matrix, scale = weights[name].T.copy(), np.abs(weights[name]).max() / 127
        data = matrix if x is None else np.rint(matrix / scale).astype(np.int8)
        how = None if x is None else quantized(scale)
        constant = Value(name, Declared(data.dtype, data.shape), Weights.of(data), quantization=how)
        attrs = {"fused_activation_function": activation}
        return Node("FULLY_CONNECTED", (source, constant, None), (result,), attrs, dialect="lite")

    first, loud, quiet, p, q, y = map(tensor, ("x", "loud", "quiet", "p", "q", "y"))
    nodes = [dense(first, "a", loud, "RELU"), dense(first, "c", quiet, "RELU"), dense(loud, "b", p)]
    nodes += [dense(quiet, "d", q), Node("ADD", (p, q), (y,), dialect="lite")]
    return to_bytes(Module(format, Graph(tuple(nodes), (first,), (y,), "main")))


def attention():
    """One masked attention layer, with the fill that Hugging Face's exports use."""
    text = """g (float[b,n,16] x, float[b,n] mask) => (float[b,n,16] y) {
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        turned = Transpose <perm = [0, 2, 1]> (k)
        scores = MatMul(q, turned)
        hidden = Sub(one, mask)
        filled = Mul(hidden, fill)
        bias = Unsqueeze(filled, axis)
        masked = Add(scores, bias)
        shares = Softmax(masked)
        mixed = MatMul(shares, v)
        y = MatMul(mixed, wo)
    }"""
    weights = {name: noise(16, 16, seed=seed) / 5 for seed, name in enumerate(("wq", "wk", "wv", "wo"))}
    numbers = {"one": np.array(1, np.float32), "fill": np.array(-3.4e38, np.float32), "axis": np.array([1])}
    proto = named(text, **weights, **numbers)
    del proto.opset_import[1:]
    return proto


def quantize_static(source, target, sets, **options):
    class Reader(quantization.CalibrationDataReader):
        remaining = iter(sets)

        def get_next(self):
            return next(self.remaining, None)

    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(source, target, Reader(), **options)
    finally:
        logging.disable(logging.NOTSET)
    return target
