"""Views that need no script and no kernel, for files and for saved notebooks."""

from __future__ import annotations

import base64
import os
from collections import defaultdict
from dataclasses import dataclass

from markupsafe import Markup

from shapestep.draw.diff_views import diff_view
from shapestep.draw.graphs import graph_view
from shapestep.draw.labels import describer, unreached
from shapestep.draw.pages import html_page
from shapestep.draw.svg import render
from shapestep.draw.view import Describe, Style, View
from shapestep.errors import UsageError
from shapestep.formats.atomic import atomic_write
from shapestep.formats.contents import as_path
from shapestep.infer import Inference, overview
from shapestep.ir import Module, Node
from shapestep.ir.matching import match_graphs
from shapestep.markup import details, element, notebook_html, table
from shapestep.rewriting import RewriteLog
from shapestep.text import TOOLTIP, counted, shorten

MOST_REWRITES = 200
"""How many rewrites a notebook's view of an optimization lists."""


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing that shows itself in a notebook."""

    svg: str
    title: str

    @classmethod
    def of(cls, view: View, title: str) -> Picture:
        return cls(render(view), title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write SVG, or a page around it if the name ends in .html."""
        target = as_path(path)
        if target.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".pdf", ".dot", ".gv"):
            raise UsageError(f"A picture cannot be saved as {target.suffix}. End its name in .svg or .html.")
        is_page = target.suffix.lower() in (".html", ".htm")
        with atomic_write(target) as file:
            file.write((html_page(self.title, Markup(self.svg)) if is_page else self.svg).encode())

    def __repr__(self) -> str:
        return f"Picture({self.title!r})"

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        return str(self.image())

    def image(self) -> Markup:
        # Jupyter strips inline SVG from a notebook that is not trusted yet, and leaves an image alone.
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        image = element("img", alt=self.title, src=source)
        return element("div", image, style="max-height:560px;overflow:auto")


def picture_of(
    inference: Inference, other: Inference | None = None, *, failing: Node | None = None
) -> Picture:
    """A model's graph with its shapes, or what differs in a second model. `failing` is shown and marked."""
    module, title = inference.module, inference.module.name
    style = Style(alias_of=module.alias_of)
    if other is None:
        view = graph_view(module.graph, _shapes_of(inference), focus=failing, style=style)
    else:
        diff, title = match_graphs(module.graph, other.module.graph), f"{title} → {other.module.name}"
        view = diff_view(diff, _pair_describer(inference, other), focus=failing, style=style)
    return Picture(render(view, failed=view.box_of(failing) if failing else None), title)


def _pair_describer(first: Inference, second: Inference) -> Describe:
    """Describes the values of two models, each by its own inference."""
    graph, in_first, in_second = second.module.graph, _shapes_of(first), _shapes_of(second)
    return lambda value: (in_second if value in graph.producers or value in graph.inputs else in_first)(value)


def _shapes_of(inference: Inference) -> Describe:
    describe = describer(inference.trace.settled, inference.abbreviations)
    return lambda value: unreached(inference, value) or describe(value)


def module_line(module: Module) -> str:
    return f"{module.name} ({module.format}, {counted(len(module.graph.nodes), 'node')})"


def model_overview(inference: Inference) -> Markup:
    return element("strong", module_line(inference.module)) + overview.as_html(inference)


def optimization_html(log: RewriteLog) -> str:
    before, after = log.node_counts()
    deltas: dict[str, list[int]] = defaultdict(list)
    for rewrite in log.rewrites:
        deltas[rewrite.pass_name].append(rewrite.node_delta)
    headline = f"{counted(len(log.rewrites), 'rewrite')} took the graph from {before:,} to {after:,} nodes."
    if not deltas:
        return notebook_html(element("strong", headline))
    passes = table(["Pass", "Rewrites", "Nodes"], [(name, len(d), sum(d)) for name, d in deltas.items()])
    listed = log.rewrites[:MOST_REWRITES]
    rows = [(r.number, r.rule.name, shorten(r.node.label, 90), shorten(r.reason, TOOLTIP)) for r in listed]
    heading = "Each rewrite" if len(listed) == len(log.rewrites) else f"The first {len(listed)} rewrites"
    return notebook_html(
        element("strong", headline), passes, details(heading, table(["#", "Rule", "At", "Why"], rows))
    )
