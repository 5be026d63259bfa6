"""Flex TensorList ops, against what TensorFlow's interpreter gave for the same files."""

from pathlib import Path

import numpy as np
import pytest

import shapestep
from support.checks import assert_same, assert_shapes_hold

FOLDER = Path(__file__).parents[1] / "support/tensor_lists"


@pytest.mark.parametrize("name", ["scan", "grow", "push"])
def test_shapes_and_values_are_tensorflows(name, tmp_path):
    model = shapestep.load(FOLDER / f"{name}.tflite")
    model.optimize().model.save(tmp_path / "optimized.tflite")
    with np.load(FOLDER / f"{name}.npz") as answers:
        for case in "01":
            x, *outputs = (answers[key] for key in answers if key.startswith(case))
            for variant in (model, shapestep.load(tmp_path / "optimized.tflite")):
                assert_same(list(variant.run([x]).outputs.values()), outputs)
                assert assert_shapes_hold(variant, {variant.module.graph.inputs[0].name: x}, outputs)


def test_the_batch_passes_through_a_list_whose_ops_have_no_options():
    model = shapestep.load(FOLDER / "without_options.tflite")
    assert str(model.infer().shape("y")) == "(batch, 5, 3)"
    assert model.run([np.ones((2, 5, 4), np.float32)]).outputs["y"].shape == (2, 5, 3)
    [warning] = model.infer().diagnostics
    assert "Flex delegate" in warning.message
