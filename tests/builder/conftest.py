import onnx
import onnxruntime
import pytest


@pytest.fixture
def in_onnxruntime(tmp_path):
    """Save a model, check the file, and run it on onnxruntime."""

    def run(model, feeds):
        path = tmp_path / "built.onnx"
        model.save(path)
        onnx.checker.check_model(path, full_check=True)
        return onnxruntime.InferenceSession(path).run(None, feeds)

    return run
