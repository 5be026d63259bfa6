"""Gigabytes of weights stay on disk, and a deep graph needs no deep stack."""

import json
import subprocess
import sys

import onnx
import pytest

import shapestep
from support.large import heavy_onnx, heavy_tflite, residual_chain

DEBUG_AND_WATCH_MEMORY = """
import json, re, sys, threading, time
import shapestep

def private_megabytes():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000

samples = []
def watch():
    while True:
        samples.append(private_megabytes())
        time.sleep(0.002)
threading.Thread(target=watch, daemon=True).start()

model = shapestep.load(sys.argv[1])
model.infer().to_dict()
model.draw().save(sys.argv[1] + ".svg")
session = model.session()
session.go("passes")
reasons = [session.go("passes", position).reason for position in range(session.length)]
model.optimize()._repr_html_()
print(json.dumps({"megabytes": max(samples), "steps": len(reasons)}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and needs files with holes")
@pytest.mark.parametrize("make", [heavy_onnx, heavy_tflite])
def test_three_gigabytes_are_debugged_in_400_megabytes(make, tmp_path):
    path = make(tmp_path, layers=48)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) > 3e9
    child = subprocess.run(
        [sys.executable, "-c", DEBUG_AND_WATCH_MEMORY, path], capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    seen = json.loads(child.stdout)
    assert seen["steps"] >= 1
    assert seen["megabytes"] < 400


def test_nothing_recurses_on_the_depth_of_a_graph(tmp_path):
    blocks = sys.getrecursionlimit() + 100
    proto = residual_chain(3 * blocks)
    proto.graph.node.reverse()
    model, output = shapestep.load(proto), f"x{blocks}"
    assert len(model.infer().why(output, 0).links) > blocks
    assert model.run(only=output).outputs[output].shape[1] == 8
    optimized = model.optimize().model
    model.draw(optimized).save(tmp_path / "diff.svg")
    optimized.save(tmp_path / "m.onnx")
    assert len(onnx.load(tmp_path / "m.onnx").graph.node) == 2 * blocks
    session = model.session()
    session.set_memory_budget(0)
    session.go("run", -1)
    assert session.tensor(f"same{blocks - 9}").shape[1] == 8
