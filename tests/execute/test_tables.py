import json

import numpy as np
import pytest
from onnx import numpy_helper

import shapestep
from support.onnx_ops import Const, model_from_text, noise, one_node_model


@pytest.fixture(scope="module")
def model():
    proto = model_from_text("""g (float[n, 8] x, bool c) => (float[] y, int64[] i) <int64[2] t = {-1, 2}> {
        [dense] h = MatMul(x, w) [flat] r = Reshape(h, t) ["<b>"] i = NonZero(r)
        [choose] y = If(c) <then_branch = a () => (float[] p) { [inner] p = Add(h, bias) },
                            else_branch = b () => (float[] q) { q = Add(h, bias) }> }""")
    proto.graph.initializer.extend(
        [numpy_helper.from_array(noise(8, 4), "w"), numpy_helper.from_array(noise(4), "bias")]
    )
    return shapestep.load(proto)


def test_nodes_have_their_costs_at_the_given_sizes(model):
    rows = {row["name"]: row for row in model.override(dims={"n": 5}).nodes()}
    assert rows["dense"] == {
        "op": "MatMul",
        "name": "dense",
        "source": "",
        "graph": "",
        "dtype": "float32",
        "shape": "[5, 4]",
        "bytes": 5 * 4 * 4,
        "flops": 2 * 5 * 8 * 4,
    }
    assert rows["inner"]["graph"] == "then of choose"
    assert rows["<b>"]["bytes"] is None


def test_tensors_list_inputs_constants_and_results_once(model):
    table = model.tensors()
    rows = {row["name"]: row for row in table}
    assert len(rows) == len(table) == 11
    assert (rows["x"]["op"], rows["w"]["op"], rows["w"]["bytes"]) == ("input", "constant", 8 * 4 * 4)
    assert (rows["r"]["producer"], rows["r"]["shape"], rows["r"]["bytes"]) == (
        "flat",
        "[2 * n, 2]",
        table.sizes["n"] * 16,
    )


def test_a_table_prints_shows_itself_and_is_json(model):
    table = model.nodes()
    assert f"n={table.sizes['n']}" in repr(table) and "MatMul" in repr(table)
    assert "<b>" not in table._repr_html_()
    assert json.loads(json.dumps(table.to_dict()))["rows"] == table
    assert "of which 40 are shown" in repr(shapestep.load("example:llama").nodes())


def test_pandas_takes_a_table(model):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(model.override(dims={"n": 5}).tensors())
    assert frame.set_index("name").loc["h", "flops"] == 2 * 5 * 8 * 4


def test_the_overview_counts_parameters_and_ops(model):
    assert f"parameters  {8 * 4 + 4}\n  ops         2 Add, 1 MatMul" in repr(model)


def test_packed_weights_count_each_number():
    operands = noise(2, 32), Const(np.zeros((8, 1, 16), "uint8")), Const(noise(8))
    proto, _ = one_node_model(
        "MatMulNBits", *operands, domain="com.microsoft", K=32, N=8, bits=4, block_size=32
    )
    assert f"parameters  {32 * 8 + 8}\n" in repr(shapestep.load(proto))
