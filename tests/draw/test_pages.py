from dataclasses import replace

import pytest

import shapestep
from shapestep.draw import html_page, optimization_page
from shapestep.errors import Cancelled
from shapestep.markup import details, element, notebook_html, table
from shapestep.passes import choose_passes
from shapestep.rewriting import run_passes
from shapestep.text import escape


@pytest.fixture(scope="module")
def log():
    return run_passes(shapestep.load("example:llama").infer(), choose_passes())


def test_text_on_a_page_stays_text():
    text = "</title><script>&amp;"
    page = html_page(text, details(text, table([text], [[text]])))
    assert "<script" not in page
    assert page.count("&lt;/title&gt;&lt;script&gt;&amp;amp;") == 5


def test_only_markup_is_inserted_as_it_is():
    html = notebook_html("<i>", element("b", "<i>", title='"><i>'))
    assert html.endswith('>&lt;i&gt;<b title="&#34;&gt;&lt;i&gt;">&lt;i&gt;</b></div>')


def test_every_rewrite_has_its_reason_and_picture(log):
    first = replace(log, rewrites=log.rewrites[:6])
    page = optimization_page(first, seconds=600)
    assert page.count("<svg") == 6 + len(first.sweeps)
    assert all(escape(rewrite.reason) in page for rewrite in first.rewrites)
    assert f"from {len(log.graph_after(0).nodes)} nodes to {len(log.graph_after(6).nodes)}." in page
    assert "leaves out" not in page
    assert not any(request in page for request in ("src=", "href=", "url(", "@import"))


def test_a_page_that_runs_out_of_room_says_what_it_left_out(log, monkeypatch):
    monkeypatch.setattr("shapestep.draw.optimization.MOST_BYTES", 1)
    monkeypatch.setattr("shapestep.draw.optimization.MOST_LISTED", 2)
    page = optimization_page(log)
    assert page.count("<svg") == 1
    assert f"leaves out {len(log.sweeps) + 1} pictures" in page
    assert "Not listed" in page


def test_drawing_can_be_cancelled(log):
    def cancel(task, done, total):
        raise Cancelled

    with pytest.raises(Cancelled):
        optimization_page(log, cancel)
