"""Self-contained HTML pages."""

from importlib import resources

from markupsafe import Markup

from shapestep.draw.svg import stylesheet
from shapestep.markup import element

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def html_page(title: str, *content: str) -> str:
    """A page that runs no script and requests nothing. It holds the style sheet that pictures need."""
    page_style = resources.files("shapestep.draw").joinpath("page.css").read_text(encoding="utf-8")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", Markup(page_style + stylesheet())),
    )
    body = element("body", element("h1", title), *content)
    return f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}\n"


def figure(svg: str) -> Markup:
    """A picture that we drew, in a panel that scrolls."""
    return element("figure", Markup(svg))
