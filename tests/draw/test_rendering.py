import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from shapestep.draw import engine, graph_view, render
from shapestep.draw.layout import lay_out, to_dot
from shapestep.ir import Graph, Value
from support.sketches import chain, graph_of, no_shape, node, tangle

MARKUP = '<img src=x onerror=…>"\\N'


def words(svg, tag="text"):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(f".//{{*}}{tag}")]


@pytest.mark.parametrize(
    ("name", "shown"),
    [(MARKUP, MARKUP), ("&amp; ]]>", "&amp; ]]>"), ("a\0b\n\u202e\ud800", "a\\x00b\\n\\u202e\\ud800")],
)
def test_model_text_comes_out_as_that_text(name, shown):
    x = Value(name)
    svg = render(graph_view(graph_of(x, node(name, x, name=name)), no_shape))
    assert words(svg)[:3] == [shown] * 3
    assert b"<img" not in svg.encode()


def test_a_long_name_is_shortened_and_has_a_tooltip():
    name = "start" + "x" * 500 + "end"
    svg = render(graph_view(chain(["Relu"], lambda _: name), no_shape))
    assert max(map(len, words(svg))) < 40
    assert f"Relu {name}" in words(svg, "title")
    assert (
        len(render(graph_view(chain(["Relu"], lambda _: name * 2000), no_shape), standalone=False)) < 10_000
    )


def test_an_empty_graph_draws():
    assert words(render(graph_view(Graph((), (), ()), no_shape))) == []


@pytest.mark.parametrize("deadline", [60, 0], ids=["by Graphviz", "out of time"])
def test_boxes_do_not_overlap_and_edges_run_down(deadline):
    view = graph_view(tangle(40, seed=deadline), no_shape)
    places = lay_out(view, deadline).places
    for a, b in itertools.combinations(places.values(), 2):
        assert a.x + a.width <= b.x or b.x + b.width <= a.x or a.y + a.height <= b.y or b.y + b.height <= a.y
    assert all(places[edge.source].y < places[edge.target].y for edge in view.edges)


def test_a_frame_surrounds_its_boxes():
    graph = chain(["Relu"] * 300, lambda index: f"/layers.{index // 30}/op{index}")
    view = graph_view(graph, no_shape, focus=graph.nodes[40])
    places = lay_out(view, 60).places
    (frame,) = view.frames
    area = places[frame.id]
    assert {box.id for box in view.boxes if area.y < places[box.id].y < area.y + area.height} == {
        *frame.boxes
    }


def test_the_deadline_stops_graphviz_and_the_next_layout_works():
    edges = "".join(f"{i}->{i + 1};{i}->{(i * 37) % 1500};" for i in range(1500))
    with pytest.raises(engine.LayoutFailed, match="interrupt"):
        engine.run_dot(f"digraph{{{edges}}}", 0.3)
    assert '"pos"' in engine.run_dot("digraph{a->b}", 60)


def test_threads_get_the_layouts_that_one_thread_gets():
    sources = [to_dot(graph_view(tangle(15, seed), no_shape)) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(engine.run_dot, sources, itertools.repeat(60)))
    assert together == [engine.run_dot(source, 60) for source in sources]


def test_without_webassembly_the_systems_dot_is_run(monkeypatch, tmp_path):
    program = tmp_path / "dot"
    program.write_text('#!/bin/sh\nread -r source; echo "$1 $source"\n')
    program.chmod(0o755)
    monkeypatch.setattr(engine, "_compiled", lambda: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert engine.run_dot("digraph{}\n", 60) == "-Tjson0 digraph{}\n"
    program.unlink()
    assert "NoGraphvizAtAll" in words(render(graph_view(chain(["NoGraphvizAtAll"]), no_shape)))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_text_fits_its_box_in_a_browser():
    from playwright.sync_api import sync_playwright

    names = ["W" * 60, "m@%" * 9, "DEPTHWISE_CONV_2D", "iiii", "畳み込み層" * 4, "a=b+c<d>e#~^" * 2, MARKUP]
    svg = render(graph_view(chain(names, names.__getitem__), lambda value: "float32⟨3×3⟩ → …"))
    overflowing = """() => [...document.querySelectorAll('.ss-box text')].filter(text =>
        text.getBBox().x + text.getBBox().width > text.parentNode.querySelector('.ss-body').getBBox().width
    ).map(text => text.textContent)"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(svg)
        assert page.locator(".ss-node").count() == len(names)
        assert page.evaluate(overflowing) == []
