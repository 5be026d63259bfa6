"""What counts as a difference between two results."""

import json

import numpy as np
import pytest

from shapestep.compare.difference import difference


def floats(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("expected", "actual", "kind"),
    [
        (floats(1000, 0), floats(1000, 0.9), None),
        (floats(1000, 0), floats(1000, 1.1), "values"),
        (floats(np.nan, np.inf, 1), floats(np.nan, np.inf, 1), None),
        (floats(np.inf, 1), floats(np.inf, 2), "values"),
        (floats(np.inf), floats(-np.inf), "nonfinite"),
        (floats(1), floats(np.nan), "nonfinite"),
        (floats(0, 0), floats(0, 1e-7), None),
        (floats(1, 1), floats(1), "shape"),
        (floats(), floats(), None),
        (floats(1), np.array([1.0]), None),
        (floats(1), np.array([2]), "values"),
        (floats(1), np.array(["1"]), "dtype"),
        (np.float16([1]), np.float16([1.002]), None),
        (np.array([2**62]), np.array([2**62 + 1]), "values"),
        (np.array(True), np.array(False), "values"),
        (np.array(["a"], object), np.array(["a"]), None),
        (np.array(["a"], object), np.array(["b"], object), "values"),
        ([floats(1)], [floats(2)], "values"),
        ([floats(1)], [], "shape"),
        (None, None, None),
        (None, floats(1), "shape"),
    ],
)
def test_only_more_than_rounding_is_a_difference(expected, actual, kind):
    found = difference("y", expected, actual)
    assert (found and found.kind) == kind
    assert found is None or json.dumps(found.to_dict(), allow_nan=False)


def test_quantized_results_may_be_one_step_off():
    expected = np.uint8([0, 255])
    assert difference("y", expected, np.uint8([1, 254]), quantized=True) is None
    assert difference("y", expected, np.uint8([255, 255]), quantized=True).index == (0,)
    assert difference("y", expected, np.uint8([1, 254]))


def test_the_description_points_at_the_worst_element():
    found = difference("y", floats(4, 1, 1), floats(4, 2, 3))
    assert found.error == 0.5
    assert str(found) == "'y' is off by 50% of its peak: it has 3 at [2], not 1 (2 of 3 elements differ)"
