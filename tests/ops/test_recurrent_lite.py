"""TFLite's recurrent layers against LiteRT, and Circle's GRU against onnxruntime's."""

import itertools

import numpy as np
import pytest

from shapestep.ir import Value
from shapestep_kernels.fixed_activations import logistic_16, tanh_16
from support.checks import assert_agrees
from support.lite import const, lite_module, run_in_litert, spec, to_bytes
from support.onnx_ops import Const, noise, one_node_model, run_in_onnxruntime
from support.runtime_cases import Fed, assert_matches_litert, lite_case
from support.sweeps import assert_exact_at_all_sizes

STEPS, BATCH, FEATURES, UNITS, PROJECTED = 5, 2, 6, 8, 3
TANH = {"fused_activation_function": "TANH"}


class Weights:
    """Makes seeded constants: floats, or with `integer` the steps of a scale."""

    def __init__(self, integer=False):
        self.integer, self.seeds = integer, itertools.count()

    def floats(self, *shape):
        return const(noise(*shape, seed=next(self.seeds)) / 2)

    def steps(self, *shape, dtype="int8", scale=0.01, spread=80):
        limit = np.iinfo(dtype).max
        return const(np.clip(self.floats(*shape).data * spread, -limit, limit).astype(dtype), scale=scale)

    def matrix(self, *shape):
        return self.steps(*shape) if self.integer else self.floats(*shape)


def output_width(features):
    return PROJECTED if "projection" in features and "square" not in features else UNITS


def lstm_weights(make, features=(), *, peephole=None, bias=None):
    """Inputs 1 to 17 of an LSTM with some of the features cifg, peephole and projection."""
    width, bias = output_width(features), bias or make.floats

    def each_gate(make_one, *shape, count=4):
        return [None if "cifg" in features and gate == 0 else make_one(*shape) for gate in range(count)]

    return [
        *each_gate(make.matrix, UNITS, FEATURES),
        *each_gate(make.matrix, UNITS, width),
        *(each_gate(peephole or make.matrix, UNITS, count=3) if "peephole" in features else [None] * 3),
        *each_gate(bias, UNITS),
        *([make.matrix(width, UNITS), bias(width)] if "projection" in features else [None] * 2),
    ]


def lstm_states(features=()):
    return [spec([BATCH, width], state=True) for width in (output_width(features), UNITS)]


def norm_gains(make_one, features):
    absent = 4 if "norm" not in features else int("cifg" in features)
    return [None] * absent + [make_one(UNITS) for _ in range(4 - absent)]


HYBRID = pytest.mark.parametrize("hybrid", [False, True], ids=["float", "hybrid"])


@pytest.mark.parametrize("features", ["plain", "peephole projection", "cifg peephole projection norm"])
@HYBRID
@pytest.mark.parametrize(
    ("op", "shape", "attrs"),
    [
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (BATCH, STEPS), {"cell_clip": 0.8, "proj_clip": 0.5}),
        (
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            (STEPS, BATCH),
            {"time_major": True, "asymmetric_quantize_inputs": True},
        ),
        ("LSTM", (BATCH,), {}),
    ],
)
def test_lstm(op, shape, attrs, hybrid, features):
    make = Weights(hybrid)
    weights, gains = lstm_weights(make, features), norm_gains(make.floats, features)
    assert_matches_litert(
        op, noise(*shape, FEATURES), *weights, *lstm_states(features), *gains, **TANH, **attrs
    )


@pytest.mark.parametrize(
    "features",
    ["plain", "cifg projection", "projection norm", "cifg peephole norm", "peephole square projection"],
)
def test_integer_lstm_is_exact(features):
    """With peepholes, LiteRT's integer kernel is an oracle only if the projection keeps the width."""
    make = Weights(integer=True)

    def wide(units):
        return make.steps(units, dtype="int16", scale=1e-4, spread=9000)

    def bias(units):
        return make.steps(units, dtype="int32", scale=1e-4, spread=3000)

    def output(shape=None, **more):
        return spec(shape, "int8", scale=0.008, zero_point=3, **more)

    sums = [spec([0], "int16", scale=3e-4 + gate * 1e-5) for gate in range(4)]
    intermediates = [
        Value(f"t{i}", t.declared, quantization=t.quantization) for i, t in enumerate([*sums, output([0])])
    ]
    assert_matches_litert(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        Fed((noise(BATCH, 40, FEATURES) * 30).astype("int8"), 0.03, -5),
        *lstm_weights(make, features, peephole=wide, bias=bias),
        output([BATCH, output_width(features)], state=True),
        spec([BATCH, UNITS], "int16", scale=2.0**-11, state=True),
        *norm_gains(wide, features),
        outputs=[output()],
        intermediates=tuple(intermediates),
        cell_clip=2.0,
        **TANH,
    )


def test_fixed_point_activations_are_close_to_the_real_ones():
    x = np.arange(-(2**15), 2**15)
    np.testing.assert_allclose(logistic_16(x) / 2**15, 1 / (1 + np.exp(-x / 2**12)), atol=5e-4)
    for bits in range(7):
        np.testing.assert_allclose(tanh_16(x, bits) / 2**15, np.tanh(x / 2 ** (15 - bits)), atol=5e-4)


@pytest.mark.parametrize(
    ("aux", "merge", "time_major"),
    [
        *itertools.product(["none", "stacked", "parallel"], [False, True], [True]),
        # In the other batch-major cases LiteRT disagrees with its own time-major results.
        *itertools.product(["none", "stacked"], [False], [False]),
    ],
)
def test_bidirectional_layers(aux, merge, time_major):
    make, x = Weights(), noise(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), FEATURES)
    second = None if aux == "none" else noise(*x.shape, seed=1)
    node = {"outputs": ["float32"] * (2 - merge), "merge_outputs": merge, "time_major": time_major, **TANH}
    aux_weights = [make.matrix(UNITS, FEATURES) if aux == "stacked" else None for _ in range(8)]
    lstm = [*lstm_weights(make), *lstm_weights(make, "peephole"), *lstm_states(), *lstm_states()]
    assert_matches_litert("BIDIRECTIONAL_SEQUENCE_LSTM", x, *lstm, second, *aux_weights, **node)
    rnn = [*rnn_operands(make), *rnn_operands(make)]
    assert_matches_litert("BIDIRECTIONAL_SEQUENCE_RNN", x, *rnn, second, *aux_weights[:2], **node)


def test_basic_lstm_step():
    make, state = Weights(), noise(BATCH, UNITS)
    weights = make.matrix(4 * UNITS, FEATURES + UNITS), make.floats(4 * UNITS)
    operands = noise(BATCH, FEATURES), state, *weights, state + 1
    assert_matches_litert("LSTM", *operands, outputs=["float32"] * 4, kernel_type="BASIC", **TANH)


def rnn_operands(make):
    weights = make.matrix(UNITS, FEATURES), make.matrix(UNITS, UNITS), make.floats(UNITS)
    return *weights, spec([BATCH, UNITS], state=True)


@HYBRID
@pytest.mark.parametrize(
    ("op", "shape"), [("RNN", (BATCH,)), ("UNIDIRECTIONAL_SEQUENCE_RNN", (BATCH, STEPS))]
)
def test_rnn(op, shape, hybrid):
    operands = noise(*shape, FEATURES), *rnn_operands(Weights(hybrid))
    assert_matches_litert(op, *operands, fused_activation_function="RELU")


def test_the_state_fixes_the_batch_but_not_the_steps():
    inputs = [spec([None, None, FEATURES]), *lstm_weights(Weights()), *lstm_states()]
    file = to_bytes(lite_module("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, ["float32"], **TANH))
    assert_exact_at_all_sizes(file, lambda feeds: run_in_litert(file, feeds), (1, 2, 3))


@HYBRID
def test_svdf(hybrid):
    make = Weights(hybrid)
    weights = make.matrix(UNITS, FEATURES), make.matrix(UNITS, STEPS), make.floats(UNITS // 2)
    memory = spec([BATCH, UNITS * STEPS], state=True)
    assert_matches_litert("SVDF", noise(BATCH, FEATURES), *weights, memory, rank=2, **TANH)


def test_integer_svdf_is_exact():
    make = Weights(integer=True)
    assert_matches_litert(
        "SVDF",
        Fed((noise(BATCH, FEATURES) * 30).astype("int8"), 0.03, -5),
        make.matrix(UNITS, FEATURES),
        make.steps(UNITS, STEPS, dtype="int16", scale=1e-3, spread=900),
        make.steps(UNITS // 2, dtype="int32", scale=1e-6, spread=1e5),
        spec([BATCH, UNITS * STEPS], "int16", scale=1e-3, state=True),
        outputs=[spec(None, "int8", scale=0.02, zero_point=-9)],
        rank=2,
        fused_activation_function="RELU",
    )


@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("input_weights_first", [False, True])
def test_circle_gru_is_a_gru_that_resets_last(sequences, input_weights_first):
    x, state, biases = noise(STEPS, 1, FEATURES), noise(1, UNITS), noise(2, 3 * UNITS)
    weights, recurrent = noise(3 * UNITS, FEATURES), noise(3 * UNITS, UNITS)
    given = [Const(array[None]) for array in (weights, recurrent, biases.ravel())]
    attrs = {"hidden_size": UNITS, "linear_before_reset": 1, "outputs": 2}
    steps, last = run_in_onnxruntime(*one_node_model("GRU", x, *given, None, Const(state[None]), **attrs))
    pairs = [[weights, biases[0]], [recurrent, biases[1]]][:: 1 if input_weights_first else -1]
    operands = [x, *map(const, [*pairs[0], *pairs[1], state])]
    file, feeds = lite_case("GRU", operands, format="circle", return_sequences=sequences)
    assert_agrees(file, feeds, [steps[:, 0] if sequences else last])
