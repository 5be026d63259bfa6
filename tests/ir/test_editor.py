"""Patches apply whole or not at all, and the history rebuilds every version."""

import random
from dataclasses import replace

import pytest

from shapestep import PassError
from shapestep.ir import CycleError, Editor, Graph, History, Node, Patch, Value, in_dependency_order
from support.sketches import chain, graph_of, node, tangle


def ops(graph):
    return [each.op for each in graph.nodes]


def assert_runs_in_order(graph):
    defined = set(graph.inputs)
    for each in graph.nodes:
        assert all(value in defined or value.constant for value in each.reads)
        defined.update(each.results)
    assert all(value in defined or value.constant for value in graph.outputs)


def test_a_bypass_edits_the_readers_and_shares_the_rest():
    graph = chain("ABCD")
    a, b, c, d = graph.nodes
    editor = Editor(graph)
    change = editor.apply(Patch.bypass(b, a.output()))
    first, edited, last = editor.nodes
    assert (first, last) == (a, d) and edited.id == c.id and edited.inputs == a.outputs
    assert (change.removed, change.added) == ((b, c), (edited,))
    assert editor.current(c) is edited and editor.current(b) is None
    assert ops(graph) == list("ABCD")


def test_an_output_keeps_its_name_when_its_producer_goes():
    graph = chain("AB")
    editor = Editor(graph)
    editor.apply(Patch.bypass(graph.nodes[1], graph.nodes[0].output()))
    assert editor.outputs == editor.nodes[0].outputs == graph.outputs


def test_an_output_that_becomes_a_constant_is_not_also_written_by_its_producer():
    graph = chain("AB")
    a, b = graph.nodes
    editor = Editor(graph)
    editor.apply(Patch(substitute={a.output(): Value.of("one", 1), b.output(): Value.of("two", 2)}))
    [output] = editor.outputs
    assert (output.name, output.constant.array) == (b.output().name, 2)
    assert editor.nodes[1].outputs == b.outputs


def test_a_substitution_reaches_into_subgraphs():
    x = Value("x")
    a = node("A", x)
    inner = node("Inner", a.output())
    holder = node("If", x, branch=Graph((inner,), (), inner.outputs))
    editor = Editor(graph_of(x, a, holder))
    editor.apply(Patch.bypass(a, x))
    assert editor.nodes[0].attrs["branch"].captures == (x,)


def test_nodes_are_sorted_anew_if_a_patch_needs_it():
    x = Value("x")
    a, b = node("A", x), node("B", x)
    editor = Editor(graph_of(x, a, b, node("C", a.output(), b.output())))
    change = editor.apply(Patch.rewire(a, {0: b.output()}))
    assert ops(editor.graph()) == ops(History(editor.base, [change]).graph_after(1)) == list("BAC")


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (lambda a, b, c: Patch(remove=(b,)), "C still reads 'B:0'"),
        (lambda a, b, c: Patch(remove=(c,)), "nothing would produce the output"),
        (lambda a, b, c: Patch(remove=(node("Z"),)), "not in the graph"),
        (lambda a, b, c: Patch(add=(b,)), "already in the graph"),
        (lambda a, b, c: Patch(add=(Node("Z", (), b.outputs),)), "a second time"),
        (lambda a, b, c: Patch.rewire(b, {0: Value("ghost")}), "'ghost', which nothing produces"),
        (lambda a, b, c: Patch.rewire(a, {0: c.output()}), "cycle"),
        (lambda a, b, c: Patch.bypass(c, a.input(0)), "must keep its name"),
        (lambda a, b, c: Patch.bypass(b, Value("cell", is_state=True)), "is a variable"),
    ],
)
def test_a_patch_that_would_break_the_graph_changes_nothing(patch, message):
    graph = chain("ABC")
    editor = Editor(graph)
    with pytest.raises(PassError, match=message):
        editor.apply(patch(*graph.nodes))
    assert (editor.nodes, editor.outputs) == (graph.nodes, graph.outputs)
    assert all(list(editor.readers(value)) == readers for value, readers in graph.consumers.items())


@pytest.mark.parametrize("seed", range(5))
def test_the_history_rebuilds_every_version(seed):
    rng, editor = random.Random(seed), Editor(tangle(40, seed))
    versions, changes = [editor.graph()], []
    for _ in range(60):
        old, other = rng.choices(editor.nodes, k=2)
        ahead = node("Ahead", old.input(0))
        patches = [
            Patch.bypass(old, old.input(0)),
            Patch.replace(old, ahead, replace(old, inputs=(ahead.output(), *old.inputs[1:]))),
            Patch.rewire(old, {0: other.output()}),
        ]
        try:
            changes.append(editor.apply(rng.choice(patches)))
        except PassError:
            continue
        versions.append(editor.graph())
    assert len(changes) > 30
    for count, version in enumerate(versions):
        assert_runs_in_order(version)
        rebuilt = History(editor.base, changes).graph_after(count)
        assert (rebuilt.nodes, rebuilt.outputs) == (version.nodes, version.outputs)
    for count in range(len(changes) - 1):
        as_one = changes[count].then(changes[count + 1])
        assert (
            History(editor.base, [*changes[:count], as_one]).graph_after(count + 1).nodes
            == versions[count + 2].nodes
        )


def test_sorting_does_not_recurse_on_depth():
    nodes = chain(["Relu"] * 5000).nodes
    assert in_dependency_order(nodes[::-1]) == nodes


def test_sorting_names_a_node_on_a_cycle():
    first, second = Value("a"), Value("b")
    with pytest.raises(CycleError, match="depends on its own result"):
        in_dependency_order([Node("A", (second,), (first,)), Node("B", (first,), (second,))])
