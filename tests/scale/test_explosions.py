"""Small files that ask for the impossible get an answer or a refusal, within 2 GB and a minute of CPU."""

import subprocess
import sys

import onnx
import pytest

from support.onnx_ops import model_from_text

UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import shapestep

for path in sys.argv[1:]:
    model = shapestep.load(path)
    repr(model.infer())
    model.draw().save(path + ".svg")
    try:
        model.optimize().model.save(path + ".out")
        model.run()
        print("ran")
    except shapestep.ShapestepError as error:
        print(type(error).__name__)
"""


def repeated(step, count=70):
    return "\n".join(step.format(old=f"t{turn}", new=f"t{turn + 1}") for turn in range(count))


HUGE = "<int64[2] huge = {1000000000, 1000000000}, int64 far = {4000000000000}, int64 one = {1}>"
GRAPHS = {
    "fill": f"g () => (float[] y) {HUGE} {{ y = ConstantOfShape(huge) }}",
    "range": f"g () => (int64[] y) {HUGE} {{ y = Range(one, far, one) }}",
    "tile": f"g (float[n,m] x) => (float[] y) {HUGE} {{ y = Tile(x, huge) }}",
    "declared": "g (float[1000000000,1000000000] x) => (float[] y) { y = Relu(x) }",
    "over the cap": "g (float[1000,1000000] x) => (float[] y) { y = Relu(x) }",
    "doubled constant": "g () => (float[] t70) <float[1] t0 = {1}> {"
    + repeated("{new} = Concat<axis = 0>({old}, {old})")
    + "}",
    "squared formula": "g (float[a,b,c] x) => (float[] y) { s = Shape(x) t0 = ReduceSum(s) "
    + repeated("{new} = Mul({old}, {old})")
    + " y = ConstantOfShape(t70) }",
    "squared shape": "g (float[n] t0) => (float[] t70) <int64[1] flat = {-1}> {"
    + repeated('s{new} = Einsum<equation = "i,j->ij">({old}, {old}) {new} = Reshape(s{new}, flat)')
    + "}",
    "doubled rank": "g (float[1] t0) => (float[] t70) {"
    + repeated(
        "s{new} = Shape({old}) d{new} = Concat<axis = 0>(s{new}, s{new}) {new} = Reshape({old}, d{new})"
    )
    + "}",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_explosive_models_are_refused_with_our_own_errors(tmp_path):
    paths = [tmp_path / f"{name}.onnx" for name in GRAPHS]
    for path, graph in zip(paths, GRAPHS.values()):
        onnx.save(model_from_text(graph), path)
    child = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
    outcomes = dict(zip(GRAPHS, child.stdout.split(), strict=True))
    del outcomes["squared formula"]  # Its int64 wraps around, to a size that may well fit.
    assert set(outcomes.values()) == {"RunError"}
    assert all(path.stat().st_size < 100_000 for path in tmp_path.glob("*.out"))
