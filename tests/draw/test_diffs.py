import random
from dataclasses import replace

import numpy as np
import pytest

import shapestep
from shapestep.draw import diff_view, render
from shapestep.ir import Editor, Graph, Patch, Value
from shapestep.ir.diff import diff_change, diff_graphs
from shapestep.ir.matching import match_graphs
from support.sketches import chain, graph_of, no_shape, node


def bypassed(graph, doomed):
    editor = Editor(graph)
    changes = [editor.apply(Patch.bypass(n := editor.current(each), n.input(0))) for each in doomed]
    return editor.graph(), changes


def stranger(graph, name=lambda index: f"other{index}"):
    """The same graph as another tool might write it, sharing no id, value or name."""
    values = {v: replace(v, name=f"t{i}") for i, v in enumerate([*graph.inputs, *graph.producers])}
    nodes = graph.substituted(values).nodes
    nodes = tuple(type(n)(n.op, n.inputs, n.outputs, n.attrs, name(i)) for i, n in enumerate(nodes))
    return Graph(nodes, tuple(map(values.get, graph.inputs)), tuple(map(values.get, graph.outputs)))


def test_a_rewrite_shows_what_went_with_its_neighbours_and_folds_the_rest():
    graph = chain(["Relu"] * 20 + ["Neg", "Identity", "Abs"] + ["Relu"] * 30)
    _, (change,) = bypassed(graph, [graph.nodes[21]])
    view = diff_view(diff_change(change, graph), no_shape)
    titles = {box.id: box.title for box in view.boxes}
    assert [*titles.values()] == [
        "20 unchanged nodes",
        "Neg",
        "Identity",
        "Abs",
        "Relu",
        "29 unchanged nodes",
    ]
    assert {(titles[e.source], titles[e.target], e.status) for e in view.edges if e.status != "same"} == {
        ("Neg", "Identity", "removed"),
        ("Identity", "Abs", "removed"),
        ("Neg", "Abs", "added"),
    }
    assert ">− Identity<" in render(view)
    opened = diff_view(diff_change(change, graph), no_shape, expanded={view.boxes[0].id})
    assert "4 unchanged nodes" in [box.title for box in opened.boxes]


@pytest.mark.parametrize(
    ("side", "statuses"), [("before", {"same", "removed"}), ("after", {"same", "added"})]
)
def test_each_side_shows_only_its_own(side, statuses):
    graph = chain(["Neg", "Identity", "Abs"])
    view = diff_view(diff_graphs(graph, bypassed(graph, [graph.nodes[1]])[0]), no_shape, side=side)
    assert {part.status for part in (*view.boxes, *view.edges)} == statuses


def test_a_changed_node_says_what_changed():
    x = Value("x")
    shape = node("Shape", x)
    old = node("Reshape", x, shape.output(), allowzero=0)
    new = replace(old, inputs=(x, Value.of("target", [2, 3])), attrs={"allowzero": 1})
    view = diff_view(diff_graphs(graph_of(x, shape, old), graph_of(x, new)), no_shape)
    said = [line.text for line in view.by_id[view.box_of(old)].lines if line.role == "change"]
    assert said == ["allowzero: 0 → 1", "shape now constant"]


def test_a_diff_of_a_thousand_nodes_stays_within_the_budget():
    graph = chain(["Relu", "Identity", "Neg"] * 1000)
    view = diff_view(diff_graphs(graph, bypassed(graph, graph.nodes[1::3])[0]), no_shape)
    assert len(view.boxes) <= 200
    tallied = sum(int(line.text[1:]) for box in view.boxes for line in box.lines if line.role == "change")
    drawn = sum(box.status == "removed" for box in view.boxes)
    assert drawn > 0
    assert tallied + drawn == 1000


@pytest.mark.parametrize("seed", range(5))
def test_structure_finds_the_missing_nodes_when_every_name_differs(seed):
    rng = random.Random(seed)
    graph = chain(rng.choice(["Relu", "Neg", "Abs", "Transpose"]) for _ in range(200))
    doomed = [n for n in graph.nodes[:-1] if n.op == "Transpose"]
    other = stranger(bypassed(graph, doomed)[0])
    diff, inverse = match_graphs(graph, other), match_graphs(other, graph)
    assert [n.op for n in diff.removed] == [n.op for n in inverse.added] == ["Transpose"] * len(doomed)
    assert not (diff.added or diff.changed or inverse.removed or inverse.changed)


def test_renumbered_names_do_not_mislead():
    graph = chain(["Relu", "Neg"] * 5, lambda index: f"node{index}")
    other = stranger(graph, lambda index: f"node{index + 2}")
    diff = match_graphs(graph, other)
    assert not diff
    assert diff.values[graph.outputs[0]] is other.outputs[0]


def test_one_differing_weight_is_found():
    def layer(weights):
        x = Value("x")
        return graph_of(x, node("MatMul", x, Value.of("w", weights)))

    weights = np.full((40, 40), np.nan)
    assert not match_graphs(layer(weights), layer(weights.copy()))
    other = weights.copy()
    other[17, 3] = 1
    diff = match_graphs(layer(weights), layer(other))
    assert [diff.describe(each, lambda node, index: "AB"[index]) for each in diff.changed] == [
        ["B: other contents"]
    ]


def test_swapped_operands_are_a_difference_that_shows():
    x = Value("x")
    neg = node("Neg", x)
    sub = node("Sub", x, neg.output())
    diff = diff_graphs(graph_of(x, neg, sub), graph_of(x, neg, replace(sub, inputs=sub.inputs[::-1])))
    assert [*diff.changed.values()] == [[("operands reordered", None)]]


@pytest.mark.parametrize("disguise", [lambda graph: graph, stranger], ids=["named", "renamed"])
def test_the_miscompiled_llama_lacks_just_two_transposes(corpus, disguise):
    files = "circle/llama_bmm_plain_dyn.circle", "miscompiled/bug_llama_dyn_o1.circle"
    sound, faulty = (shapestep.load(corpus / file).module.graph for file in files)
    diff = match_graphs(sound, disguise(faulty))
    assert [n.op for n in diff.removed] == ["TRANSPOSE"] * 2
    assert diff.removed[0].name.endswith("permute_4")
    assert not diff.added and not diff.changed
