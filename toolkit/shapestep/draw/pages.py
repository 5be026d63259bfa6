"""Self-contained HTML pages. Arguments named `body` or `markup` are HTML; all others are plain text."""

from collections.abc import Iterable, Sequence
from importlib import resources

from shapestep.draw.svg import stylesheet
from shapestep.text import escape

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def html_page(title: str, body: str) -> str:
    """A page that runs no script and requests nothing. Its pictures need not be standalone."""
    page_style = resources.files("shapestep.draw").joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{element('title', title)}\n<style>\n{page_style}{stylesheet()}</style></head>\n"
        f"<body>\n{element('h1', title)}\n{body}\n</body></html>\n"
    )


def element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Integers are grouped in thousands and set flush right."""

    def cell(item: str | int) -> str:
        return f'<td class="number">{item:,}</td>' if isinstance(item, int) else element("td", item)

    head = "".join(element("th", heading) for heading in headings)
    return (
        f"<table><tr>{head}</tr>\n"
        + "".join(f"<tr>{''.join(map(cell, row))}</tr>\n" for row in rows)
        + "</table>"
    )


def details(summary: str, body: str) -> str:
    """A section that opens on a click."""
    return f"<details>{element('summary', summary)}\n{body}</details>\n"


def figure(markup: str) -> str:
    """A picture in a panel that scrolls."""
    return f"<figure>{markup}</figure>\n"
