"""The graph as text: `model.listing()` and `shapestep list`."""

import onnx
from onnx.parser import parse_model

import shapestep

BRANCHING = """<ir_version: 9, opset_import: ["": 18]>
g (float[n, 4] x, bool c) => (float[?, ?] y) <int64[2] target = {-1, 2}> {
    rows = Reshape(x, target)
    y = If(c) <then_branch = a () => (float[?, ?] t) { t = Relu(rows) },
               else_branch = b () => (float[?, ?] e) { e = Neg(rows) }>
}"""


def test_each_node_has_a_line_with_its_type_and_subgraphs_are_indented():
    lines = shapestep.load(parse_model(BRANCHING)).listing().splitlines()[1:]
    assert [line.partition("  # ")[0] for line in lines] == [
        "input x: float32[n, 4]",
        "input c: bool[]",
        "rows: float32[2 * n, 2] = Reshape(x, [-1, 2])",
        "y: float32[2 * n, 2] = If(c)",
        "    graph then_branch:",
        "        t: float32[2 * n, 2] = Relu(rows)",
        "        return t",
        "    graph else_branch:",
        "        e: float32[2 * n, 2] = Neg(rows)",
        "        return e",
        "return y",
    ]


def test_a_name_is_neither_markup_nor_a_line_of_its_own():
    proto = parse_model(BRANCHING)
    proto.graph.node[0].name = "<b>\nreturn x"
    listing = shapestep.load(proto).listing()
    assert len(listing.to_dict()["lines"]) == 12
    assert "<b>" not in listing._repr_html_()
    assert repr(listing).startswith("# ")


def test_the_command_lists_at_the_given_sizes(cli):
    onnx.save(parse_model(BRANCHING), "m.onnx")
    assert "rows: float32[6, 2] = Reshape(x, [-1, 2])" in cli("list", "m.onnx", "--dim", "n=3")
    assert cli("list", "m.onnx", "--json")["lines"][-1] == "return y"


def test_an_invalid_model_is_listed_with_its_error(cli):
    printed = cli("list", "example:yolo", "--input", "1,3,250,250", code=1)
    assert "return preds" in printed and "H % 32 == 0" in printed
