"""Repair a static copy of a text encoder, check it in onnxruntime, and time it against `optimize`.

python tests/benchmarks/repair_time.py MODEL.onnx
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import shapestep

LENGTH, ROUNDS = 128, 5


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main(dynamic: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        static, repaired = Path(folder) / "static.onnx", Path(folder) / "repaired.onnx"
        shapestep.load(dynamic).override(shapes={"*": [1, LENGTH]}).optimize().model.save(static)

        def repair():
            return shapestep.load(static).override(shapes={"*": ["batch", "seq"]}).repair().model

        repair().save(repaired)
        ours, theirs = (onnxruntime.InferenceSession(path) for path in (repaired, dynamic))
        for shape in ((1, LENGTH), (3, 33), (2, 7)):
            ids = np.random.default_rng(0).integers(0, 1000, shape)
            feeds = {each.name: ids if "input" in each.name else ids % 2 for each in theirs.get_inputs()}
            error = np.abs(ours.run(None, feeds)[0] - theirs.run(None, feeds)[0]).max()
            print(f"{shape}: off by at most {error:.1e}")
        ratios = [
            seconds(repair) / seconds(lambda: shapestep.load(dynamic).optimize().model) for _ in range(ROUNDS)
        ]
        print(f"repair over optimize: {np.median(ratios):.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
