import numpy as np

import shapestep
from support.onnx_ops import noise, run_in_onnxruntime
from support.rewritten import onnx_model, ops_of, saved

COUNT = 100


def test_a_wide_node_is_not_copied_for_each_rewrite_below_it():
    body = " ".join(
        f"t{i + 1} = Sin(t{i}) v{i} = Identity(t{i + 1}) u{i} = Identity(v{i})" for i in range(COUNT)
    )
    parts = ", ".join(f"u{i}" for i in range(COUNT))
    source = onnx_model("(float[n] t0) => (float[] y)", f"{body} y = Concat<axis=0>({parts}, t0)")
    result = shapestep.load(source).optimize()
    assert ops_of(result.model) == ["Sin"] * COUNT + ["Concat"]
    assert not any(node.op == "Concat" for step in result.steps for node in step.change.added)
    feeds = {"t0": noise(3)}
    for model in (result.model, result.after(COUNT)):
        np.testing.assert_array_equal(
            run_in_onnxruntime(saved(model), feeds), run_in_onnxruntime(source, feeds)
        )
