"""Pictures of graphs and of their differences: a view says what to show, and `render` makes it SVG.

- From a graph or a diff to a `view`: `graphs` and `diff_views`. They fold with `outline`, `arithmetic` and
  `folding`, join boxes with `wiring`, and take their words from `labels`.
- From a view to SVG: `metrics`, `layout` (which runs Graphviz through `engine`) and `svg`.
- What users get: `snapshot` for notebooks, `optimization` and `plot`, with the HTML of `pages`.
"""

from shapestep.draw.diff_views import Side, diff_view
from shapestep.draw.graphs import Enclosure, ViewKey, enclosures, graph_view, view_key
from shapestep.draw.labels import describer, unreached
from shapestep.draw.optimization import optimization_page
from shapestep.draw.pages import figure, html_page
from shapestep.draw.snapshot import Picture, model_overview, optimization_html, picture_of
from shapestep.draw.svg import render, stylesheet
from shapestep.draw.view import Box, Cluster, Describe, Edge, Line, Style, View

__all__ = [
    "Box",
    "Cluster",
    "Describe",
    "Edge",
    "Enclosure",
    "Line",
    "Picture",
    "Side",
    "Style",
    "View",
    "ViewKey",
    "describer",
    "diff_view",
    "enclosures",
    "figure",
    "graph_view",
    "html_page",
    "model_overview",
    "optimization_html",
    "optimization_page",
    "picture_of",
    "render",
    "stylesheet",
    "unreached",
    "view_key",
]
