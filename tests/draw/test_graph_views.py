import gc
import graphlib
import itertools
import weakref

import numpy as np
import pytest

import shapestep
from shapestep.draw import Style, describer, graph_view, view_key
from shapestep.errors import LoadError
from shapestep.ir import Graph, Node, Value, Weights
from support.sketches import chain, graph_of, no_shape, node, tangle


def texts(view, shown):
    return [line.text for line in view.by_id[view.box_of(shown)].lines]


def test_constants_are_written_inside_their_readers():
    x = Value("x")
    conv = node("Conv", x, Value.of("w", np.zeros((64, 3, 3, 3))))
    constant = node("Constant", value=Weights.of([0, -1]))
    reshape = node("Reshape", conv.output(), constant.output())
    view = graph_view(graph_of(x, conv, constant, reshape), no_shape)
    assert [box.title for box in view.boxes] == ["x", "Conv", "Reshape", "Reshape:0"]
    assert texts(view, conv) == ["weight ⟨64×3×3×3⟩"]
    assert texts(view, reshape) == ["shape = [0, -1]"]
    assert view.box_of(constant) == view.box_of(reshape)


def test_an_identity_that_shares_a_weight_gets_no_box():
    x = Value("x")
    shared = node("Identity", Value.of("bias", np.zeros(64)))
    add = node("Add", x, shared.output())
    view = graph_view(graph_of(x, shared, add), no_shape)
    assert view.box_of(shared) == view.box_of(add) and texts(view, add) == ["B ⟨64⟩"]


def glance(names):
    values = [Value(f"v{index}") for index in range(len(names) + 1)]
    nodes = [Node("Relu", (a,), (b,), name=name) for name, a, b in zip(names, values, values[1:])]
    view = graph_view(graph_of(values[0], *nodes), no_shape, style=Style(is_compact=True))
    return [box for box in view.boxes if box.kind == "group"]


def test_a_glance_shows_the_authors_modules_or_else_even_runs():
    modules = glance([f"blocks.{index // 8}/relu_{index}" for index in range(32)])
    assert [box.title for box in modules] == [f"blocks.{index} (8)" for index in range(4)]
    runs = glance([f"node_relu_{index}" for index in range(84)])
    assert {len(box.nodes) for box in runs} == {7} and runs[0].title == "relu_0 … relu_6 (7)"


def test_a_constant_whose_file_is_missing_is_drawn_by_its_shape():
    def read():
        raise LoadError("gone")

    x = Value("x")
    add = node("Add", x, Value("b", constant=Weights(np.dtype("float32"), (2,), read)))
    assert texts(graph_view(graph_of(x, add), no_shape), add) == ["B ⟨2⟩"]


def test_a_subgraph_is_marked_and_what_it_captures_is_its_input():
    x, condition = Value("x"), Value("condition")
    inner = node("Relu", x)
    body = Graph((inner,), (), (inner.output(),))
    branch = node("If", condition, then_branch=body)
    view = graph_view(Graph((branch,), (x, condition), (branch.output(),)), no_shape)
    assert texts(view, branch) == ["▸ then_branch: 1 node"]
    assert {v for edge in view.edges if edge.target == view.box_of(branch) for v in edge.values} == {
        x,
        condition,
    }
    assert graph_view(body, no_shape).boxes[0].values == (x,)


@pytest.mark.parametrize(
    "name", ["/net/layers.{}/op{}", "net/layers.{}/op{};other/name", "net.layers.{}.op{}"]
)
def test_a_large_graph_folds_by_name_scope(name):
    graph = chain(["Relu"] * 600, lambda index: name.format(index // 60, index))
    groups = [box for box in graph_view(graph, no_shape).boxes if box.kind == "group"]
    assert [(box.title, len(box.nodes)) for box in groups] == [(f"net/layers.{i}", 60) for i in range(10)]


def test_a_group_opens_and_closes_under_one_id():
    graph = chain(["Relu"] * 300, lambda index: f"/layers.{index // 30}/op{index}")
    key = graph_view(graph, no_shape).box_of(graph.nodes[45])
    opened = graph_view(graph, no_shape, expanded={key})
    assert [(frame.id, len(frame.boxes)) for frame in opened.frames] == [(key, 30)]
    assert graph_view(graph, no_shape, budget=400, collapsed={key}).box_of(graph.nodes[45]) == key
    assert graph_view(graph, no_shape, focus=graph.nodes[45]).box_of(graph.nodes[45]) != key


def test_a_focus_beside_large_scopes_does_not_open_them():
    graph = chain(["Relu"] * 1000, lambda index: f"/block.{index // 250}/relu_{index}" if index else "first")
    view = graph_view(graph, no_shape, focus=graph.nodes[0])
    assert view.by_id[view.box_of(graph.nodes[0])].kind == "node"
    assert len(view.boxes) <= 200


def test_a_long_nameless_chain_stays_small_and_neighbours_share_a_view():
    graph = chain(["Relu"] * 20_000)
    assert 5 <= len(graph_view(graph, no_shape).boxes) <= 60
    view = graph_view(graph, no_shape, focus=graph.nodes[12_345])
    assert len(view.boxes) <= 200
    assert view.by_id[view.box_of(graph.nodes[12_345])].nodes == (graph.nodes[12_345],)
    keys = [view_key(graph, focus=focus) for focus in graph.nodes[:1000]]
    assert sum(a != b for a, b in itertools.pairwise(keys)) <= 25


@pytest.mark.parametrize(("seed", "fold"), [(0, False), (1, False), (2, True), (3, True)])
def test_folding_loses_no_node_or_connection_and_makes_no_cycle(seed, fold):
    graph = tangle(700, seed)
    view = graph_view(graph, no_shape, focus=graph.nodes[300], fold_shape_arithmetic=fold)
    assert sorted(n.id for box in view.boxes for n in box.nodes) == [n.id for n in graph.nodes]
    joined = {
        (s, edge.target) for edge in view.edges for s in view.by_id[edge.source].sources or [edge.source]
    }
    for value, producer in graph.producers.items():
        for reader in graph.consumers.get(value, ()):
            ends = view.box_of(producer), view.box_of(reader)
            assert ends[0] == ends[1] or ends in joined
    sorter = graphlib.TopologicalSorter()
    for source, target in joined:
        sorter.add(target, source)
    sorter.prepare()


def test_shape_arithmetic_folds_but_the_tensors_made_from_it_do_not():
    x = Value("x")
    shape = node("Shape", x)
    relu = node("Relu", x)
    size = node("Gather", shape.output(), Value.of("index", 0))
    fill = node("ConstantOfShape", size.output())
    add = node("Add", relu.output(), fill.output())
    view = graph_view(graph_of(x, shape, relu, size, fill, add), no_shape, fold_shape_arithmetic=True)
    assert [box.nodes for box in view.boxes if box.kind == "group"] == [(shape, size)]


@pytest.mark.parametrize("count", [25, 48, 700, 5000])
@pytest.mark.parametrize("name", ["", "/net/layers.{}/op{}"])
def test_a_compact_overview_holds_the_whole_graph_in_a_dozen_boxes(count, name):
    graph = chain(["Relu"] * count, lambda index: name.format(index // 7, index))
    view = graph_view(graph, no_shape, style=Style(is_compact=True))
    assert 4 <= len(view.boxes) - 2 <= 12
    assert [n for box in view.boxes for n in box.nodes] == [*graph.nodes]


def test_a_long_edge_becomes_a_stub():
    long = chain(["Relu"] * 80)
    add = node("Add", long.outputs[0], long.nodes[0].output())
    view = graph_view(graph_of(long.inputs[0], *long.nodes, add), no_shape)
    assert [box.sources for box in view.boxes if box.kind == "stub"] == [(view.box_of(long.nodes[0]),)]


def test_a_crowd_of_inputs_shares_a_box():
    inputs = tuple(Value(f"x{index}") for index in range(500))
    total = Node("Sum", inputs, (Value("y"),))
    view = graph_view(Graph((total,), inputs, (total.output(),)), no_shape)
    assert [box.title for box in view.boxes] == ["500 inputs", "Sum", "y"]


def test_a_shape_tensor_shows_what_it_holds():
    inference = shapestep.load("example:llama").infer()
    graph = inference.module.graph
    view = graph_view(graph, describer(inference.fact, inference.abbreviations), budget=1000)
    shapes = [texts(view, n)[-2:] for n in graph.nodes if n.op == "Shape"]
    assert ["int64[3]", "= [batch, seq, 64]"] in shapes


def test_drawing_a_graph_does_not_keep_it_alive():
    graph = chain(["Relu"] * 3)
    graph_view(graph, no_shape)
    alive = weakref.ref(graph)
    del graph
    gc.collect()
    assert alive() is None
