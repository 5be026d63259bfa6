"""HTML elements and tables. A `Markup` is inserted as it is, and any other string is escaped."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from shapestep.text import escape

_VOID_ELEMENTS = ("img", "meta")
_NO_MATH = "tex2jax_ignore mathjax_ignore"
"""Keeps a notebook from reading the dollar signs in a model's names as mathematics."""


def element(tag: str, *content: str, **attributes: str) -> Markup:
    """An element. Write `class_` for the attribute class, and `http_equiv` for http-equiv."""
    pairs = (f' {name.strip("_").replace("_", "-")}="{escape(text)}"' for name, text in attributes.items())
    closing = "" if tag in _VOID_ELEMENTS else f"</{tag}>"
    return Markup(f"<{tag}{''.join(pairs)}>{''.join(map(escape, content))}{closing}")


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> Markup:
    """Integers are grouped in thousands and aligned right."""

    def cell(item: str | int) -> Markup:
        return element("td", f"{item:,}", class_="number") if isinstance(item, int) else element("td", item)

    head = element("tr", *(element("th", heading) for heading in headings))
    return element("table", head, *(element("tr", *map(cell, row)) for row in rows))


def sectioned_table(sections: Iterable[tuple[str, Iterable[tuple[str, str]]]]) -> Markup:
    """Titled groups of terms and their descriptions. Styles are inline, as notebooks strip style sheets."""
    style = "text-align:left;white-space:pre-wrap;font-family:monospace"
    rows = []
    for title, pairs in sections:
        rows.append(element("tr", element("th", title, colspan="2", style="text-align:left")))
        rows += [element("tr", *(element("td", text, style=style) for text in pair)) for pair in pairs]
    return element("table", *rows)


def details(summary: str, *content: str) -> Markup:
    """A section that opens on a click."""
    return element("details", element("summary", summary), *content)


def notebook_html(*content: str, classes: str = "") -> str:
    """A finished notebook output, for `_repr_html_` to return."""
    return str(element("div", *content, class_=f"{_NO_MATH} {classes}".strip()))
