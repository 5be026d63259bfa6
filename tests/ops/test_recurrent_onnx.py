"""ONNX's recurrent layers against onnxruntime."""

import numpy as np
import pytest

import shapestep
from support.checks import assert_agrees
from support.onnx_ops import Const, assert_matches_onnxruntime, noise, one_node_model, run_in_onnxruntime
from support.sweeps import assert_exact_in_onnxruntime

STEPS, BATCH, FEATURES, UNITS = 5, 3, 6, 4
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def operands_of(op, direction="forward", lengths=None):
    count, rows = 2 if direction == "bidirectional" else 1, GATES[op] * UNITS
    weights = [Const(noise(count, *shape) / 2) for shape in ((rows, FEATURES), (rows, UNITS), (2 * rows,))]
    memory = [noise(count, BATCH, UNITS, seed=1), Const(noise(count, 3 * UNITS))] if op == "LSTM" else []
    return [noise(STEPS, BATCH, FEATURES), *weights, lengths, noise(count, BATCH, UNITS), *memory]


def node_of(op, **attrs):
    return {"hidden_size": UNITS, "outputs": 3 if op == "LSTM" else 2, **attrs}


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([5, 0, 2])], ids=["full", "ragged"])
def test_directions_and_lengths(op, direction, lengths):
    assert_matches_onnxruntime(op, *operands_of(op, direction, lengths), **node_of(op, direction=direction))


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        *((op, {"clip": 0.4}) for op in GATES),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
        (
            "GRU",
            {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3], "activation_beta": [0.4]},
        ),
        ("LSTM", {"activations": ["Sigmoid", "LeakyRelu", "Elu"], "activation_alpha": [0.2, 0.7]}),
    ],
)
def test_options(op, attrs):
    assert_matches_onnxruntime(op, *operands_of(op), **node_of(op, **attrs))


@pytest.mark.parametrize("op", GATES)
def test_batch_first_is_the_transpose_of_time_first(op):
    operands, node = operands_of(op, "bidirectional"), node_of(op, direction="bidirectional")
    sequence, *states = run_in_onnxruntime(*one_node_model(op, *operands, **node))
    swapped = [x.swapaxes(0, 1) if isinstance(x, np.ndarray) else x for x in operands]
    wanted = [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_agrees(*one_node_model(op, *swapped, layout=1, **node), wanted)


def test_the_features_and_the_batch_must_fit():
    model, _ = one_node_model("GRU", *operands_of("GRU"), **node_of("GRU"))
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, ("steps", "batch", "features")):
        dim.dim_param = name
    assert_exact_in_onnxruntime(model, (1, BATCH, FEATURES))


@pytest.mark.parametrize("scales", [(1,), (1, 4 * UNITS)], ids=["per tensor", "per column"])
def test_dynamically_quantized_lstm(scales):
    x, weights, recurrent, *rest = operands_of("LSTM")
    matrices = [Const(np.clip(w.data.swapaxes(1, 2) * 40, -63, 63), "int8") for w in (weights, recurrent)]
    quantization = [Const(0.01 + np.abs(noise(*scales)) / 100), Const(np.zeros(scales, "int8"))] * 2
    operands = [x, *matrices, *rest, *quantization]
    assert_matches_onnxruntime("DynamicQuantizeLSTM", *operands, domain="com.microsoft", **node_of("LSTM"))


def test_an_unknown_activation_is_named():
    model, feeds = one_node_model("RNN", *operands_of("RNN"), **node_of("RNN", activations=["Wave"]))
    with pytest.raises(shapestep.errors.RunError, match="'Wave'"):
        shapestep.load(model).run(feeds)
