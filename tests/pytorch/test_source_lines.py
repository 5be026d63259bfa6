"""Source lines as files hold them. These tests need no torch."""

import io
import json
import zipfile

import pytest

import shapestep
from shapestep.dap.arguments import StackTraceArguments
from shapestep.dap.console import Console
from shapestep.dap.sources import Sources
from shapestep.dap.stop import Stop
from shapestep.draw.outline import Outline
from shapestep.errors import LoadError
from shapestep_widgets.sizes import describe_sizes
from support.exported import path_of
from support.onnx_ops import model_from_text

TORCH = (
    '  File "/env/site-packages/torch/nn/modules/linear.py", line 134, in forward\n    return F.linear(input)'
)


def traced(path="/home/someone/net.py", code="return self.fc(x)"):
    proto = model_from_text("""g (float[n, 2] x) => (float[n, 2] y)
        <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 2}> {
        p = MatMul(x, w)
        q = Add(p, b)
        r = Tanh(q)
        y = Sin(r)
    }""")
    for node, module in zip(proto.graph.node, ["block.fc", "block.fc", "block", ""]):
        trace = f'File "{path}", line 9, in forward\n    {code}\n    ^^^^\n{TORCH}'
        node.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", module, "node"]))
    return shapestep.load(proto)


def edited(program, edit):
    """A stored program, after `edit` has changed its members."""
    with zipfile.ZipFile(path_of(program)) as source:
        members = {name.partition("/")[2]: source.read(name) for name in source.namelist()}
    edit(members)
    with zipfile.ZipFile(data := io.BytesIO(), "w") as target:
        for name, content in members.items():
            target.writestr(name, content)
    return data.getvalue()


def test_a_line_follows_its_node_through_a_fusion_and_a_save(tmp_path):
    traced().optimize().model.save(tmp_path / "fused.onnx")
    fused = shapestep.load(tmp_path / "fused.onnx").module.graph.nodes[0]
    assert (fused.op, str(fused.source)) == ("Gemm", "net.py:9 in block.fc: self.fc(x)")


def test_module_paths_fold_the_graph():
    group, last = Outline(traced().module.graph.nodes).root.parts
    assert (group.path, len(group), last) == (("block",), 3, 3)


def test_a_line_is_only_text():
    source = traced("C:\\Users\\someone\\net.py", "\x1b[2J" + "x" * 500).module.graph.nodes[-1].source
    assert str(source).startswith("net.py:9 in forward: \\x1b[2J") and len(str(source)) < 200


def test_a_module_path_may_hold_commas():
    path = "layers.slice(None, 2, None).0"

    def edit(members):
        program = json.loads(members["models/model.json"])
        stack = f"L__self__,,net.Net;L__self__{path},{path},torch.nn.Conv2d"
        program["graph_module"]["graph"]["nodes"][0]["metadata"] = {"nn_module_stack": stack}
        members["models/model.json"] = json.dumps(program)

    assert shapestep.load(edited("convnet", edit)).module.graph.nodes[0].source.module == path


def test_a_file_from_before_torch_2_9_has_shapes_and_names_the_version_needed():
    def edit(members):
        for name in [name for name in members if name.startswith("data/")]:
            del members[name]
        members["data/weights/model.pt"] = b"a pickle"

    model = shapestep.load(edited("convnet", edit))
    assert not model.infer().errors
    with pytest.raises(LoadError, match=r"torch 2\.9 or later"):
        model.run()


@pytest.mark.parametrize(
    ("path", "opens"),
    [
        ("work/net.py", True),
        ("net.py", False),
        ("work/../net.py", False),
        ("work/link.py", False),
        ("work/notes.txt", False),
    ],
)
def test_the_editor_is_given_a_path_only_inside_the_workspace(tmp_path, path, opens):
    (tmp_path / "work").mkdir()
    for name in ("net.py", "work/net.py", "work/notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "work/link.py").symlink_to(tmp_path / "net.py")
    session = traced(tmp_path / path).session()
    session.go("shapes", 1)
    stop = Stop(session, Sources(), str(tmp_path / "work"))
    frame = stop.stack_trace(StackTraceArguments(), 1, 1)["stackFrames"][1]
    assert frame["name"].endswith(":9 in block.fc: self.fc(x)")
    assert (frame.get("source", {}).get("path"), frame["line"]) == (
        (str(tmp_path / path), 9) if opens else (None, 0)
    )


def test_the_numbered_axis_of_a_signal_is_its_length():
    model = shapestep.load(model_from_text("g (float[1, 2, s53] x) => (float[] y) { y = Relu(x) }"))
    assert "float32[1, 2, length]" in repr(model)


def test_a_numbered_dim_is_readable_in_plots_verdicts_and_the_console():
    proto = model_from_text("g (float[1, 3, s53, 4] x) => (float[] y) { y = Relu(x) }")
    model = shapestep.load(proto).override(assume="height <= 4")
    session = model.override(dims={"height": 3}).session()
    shown = [
        model.plot("flops", against="height"),
        model.optimize().verify(),
        describe_sizes(session, {})["symbols"],
    ]
    assert all("height" in str(each) and "s53" not in str(each) for each in shown)
    console = Console(session, session.step, Sources().as_loaded(session.inference).listing)
    assert [console.evaluate(text).text for text in ("2 * height", "2 * s53")] == ["6", "6"]
