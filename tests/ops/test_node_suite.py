"""onnx's own node tests: no shape is wrong in any, and our kernels pass all but the named exceptions."""

import re

import pytest

import shapestep
from shapestep.errors import UnsupportedError
from support.checks import assert_same
from support.node_suite import cases, check_run, check_shapes, data_of
from support.onnx_ops import run_in_onnxruntime

BORROWED = {
    "adagrad.*|adam.*|(nesterov_)?momentum.*": "training",
    "ai_onnx_ml_.*": "classical machine learning",
    "dequantizepacked_.*": "GGUF's block formats",
    "image_decoder_.*": "image decoding",
    "regex_full_match_.*|strnormalizer_.*|tfidfvectorizer_.*": "text",
}
"""Cases that need onnx.reference."""

RANDOM = "bernoulli.*"
"""The expected values are draws from another generator, so only types and shapes can agree."""

DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
"""The suite and onnxruntime disagree on the last window, and we side with onnxruntime."""

ROUNDED = {
    r"attention_.*_bf16(_expanded)?": (2**-6, 0, "the tolerance is finer than bfloat16"),
    "attention_4d_causal_fp16_expanded": (2**-8, 0, "the tolerance is about one step of float16"),
    "logsoftmax_small_log_probability_.*_expanded.*": (1e-3, 1e-4, "the body loses what the op itself keeps"),
}
"""Cases held to a wider relative and absolute tolerance, and why."""


def matches(pattern, case):
    return re.fullmatch(f"test_({pattern})", case.name)


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", cases(), ids=lambda case: case.name.removeprefix("test_"))


def test_no_shape_is_wrong(case):
    check_shapes(case)


def test_results_are_right(case):
    feeds, wanted = data_of(case)
    tolerance = next((wider[:2] for pattern, wider in ROUNDED.items() if matches(pattern, case)), None)
    if any(matches(pattern, case) for pattern in BORROWED):
        with pytest.raises(UnsupportedError, match="fallback=True"):
            check_run(case)
        if "image_decoder" in case.name:
            pytest.importorskip("PIL")
        check_run(case, fallback=True)
    elif matches(RANDOM, case):
        assert_same(results_of(case, feeds), wanted, 0, 1)
    elif matches(DISPUTED, case):
        assert_same(results_of(case, feeds), run_in_onnxruntime(case.model, feeds))
    elif tolerance:
        assert_same(results_of(case, feeds), wanted, *tolerance)
    else:
        check_run(case)


def results_of(case, feeds):
    return list(shapestep.load(case.model).run(feeds, fallback=False).outputs.values())
