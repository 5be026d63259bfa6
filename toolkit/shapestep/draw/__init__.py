"""Pictures of graphs and of their differences: a view says what to show, and `render` makes it SVG."""

from shapestep.draw.diff import Diff, diff_change, diff_graphs
from shapestep.draw.diff_views import Side, change_view, diff_view
from shapestep.draw.graphs import ViewKey, graph_view, view_key
from shapestep.draw.labels import describer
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
    "Side",
    "View",
    "ViewKey",
    "change_view",
    "describer",
    "diff_change",
    "diff_graphs",
    "diff_view",
    "escape",
    "graph_view",
    "render",
    "stylesheet",
    "view_key",
]
