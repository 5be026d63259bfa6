"""Pictures of graphs and of their differences: a view says what to show, and `render` makes it SVG."""

from shapestep.draw.diff import Diff, diff_change, diff_graphs
from shapestep.draw.diff_views import Side, change_view, diff_view
from shapestep.draw.graphs import ViewKey, graph_view, view_key
from shapestep.draw.labels import describer
from shapestep.draw.matching import match_graphs
from shapestep.draw.optimization import optimization_page
from shapestep.draw.pages import details, element, figure, html_page, table
from shapestep.draw.still import Picture, model_html, optimization_html, pair_describer, picture_of
from shapestep.draw.svg import render, stylesheet
from shapestep.draw.text import escape
from shapestep.draw.view import Box, Describe, Edge, Frame, Line, View

__all__ = [
    "Box",
    "Describe",
    "Diff",
    "Edge",
    "Frame",
    "Line",
    "Picture",
    "Side",
    "View",
    "ViewKey",
    "change_view",
    "describer",
    "details",
    "diff_change",
    "diff_graphs",
    "diff_view",
    "element",
    "escape",
    "figure",
    "graph_view",
    "html_page",
    "match_graphs",
    "model_html",
    "optimization_html",
    "optimization_page",
    "pair_describer",
    "picture_of",
    "render",
    "stylesheet",
    "table",
    "view_key",
]
