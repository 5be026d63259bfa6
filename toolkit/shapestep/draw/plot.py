"""A curve as a picture. The widget's Sizes tab shows the same chart, and adds only a pointer."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from shapestep.dims import substitute
from shapestep.draw.snapshot import Picture
from shapestep.execute import bytes_text
from shapestep.execute.curves import Curve, round_step
from shapestep.infer import Inference
from shapestep.infer.naming import renamed
from shapestep.text import escape, shorten, terminal_safe

_WIDTH, _HEIGHT = 680, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 660, 54, 226
_INK, _QUIET, _RULE, _LINE, _BAD = "#1b1f24", "#57606a", "#d8dee4", "#0072b2", "#d55e00"
_CENTRED = f'fill="{_QUIET}" text-anchor="middle"'
_MOST_DOTS = 65


@dataclass(frozen=True, eq=False, repr=False)
class Plot:
    """One quantity against one symbol. A notebook shows it as a picture."""

    curve: Curve
    inference: Inference

    @property
    def points(self) -> dict[int, int]:
        """The value at each valid size that was sampled."""
        return {size: value for size, value in self.curve.points.items() if value is not None}

    @property
    def symbol(self) -> str:
        return renamed(self.curve.symbol, self.inference.inputs.screen_names)

    @property
    def held(self) -> str:
        """What the other symbols are meanwhile."""
        text = ", ".join(f"{name}={dim}" for name, dim in self.curve.held.items())
        return renamed(text, self.inference.inputs.screen_names)

    @property
    def title(self) -> str:
        held = f", at {self.held}" if self.held else ""
        return f"{self.curve.quantity.title} against {self.symbol}{held}"

    @property
    def formula(self) -> str:
        """Empty for the peak memory, which is a maximum over the whole run."""
        formula, names = self.curve.quantity.formula, self.inference.symbolic.abbreviations
        if formula is None:
            return ""
        text = names.show(substitute(formula, self.curve.held))
        definitions = [f"{name} = {meaning}" for name, meaning in reversed(names.used_in(text))]
        return "; ".join(definitions if text in names.formulas else [text, *definitions])

    @property
    def legend(self) -> str:
        """What the hatching means; empty if there is none."""
        if None not in self.curve.points.values():
            return ""
        return f"Hatched: cannot run. Valid {self.symbol}: {self.curve.valid!r}."

    @cached_property
    def span(self) -> tuple[int, int]:
        return min(self.curve.points), max(self.curve.points)

    @cached_property
    def x_ticks(self) -> dict[int, str]:
        low, high = self.span
        step = round_step(high - low, 8)
        return {size: f"{size:,}" for size in range(low + -low % step, high + 1, step)}

    @cached_property
    def y_ticks(self) -> dict[int, str]:
        """From 0 to the top of the plot."""
        top = max([*self.points.values(), 1])
        step = round_step(top, 5)
        unit = self.curve.quantity.unit
        return {value: _short(value, unit) for value in range(0, top + step, step)}

    def value_text(self, value: int) -> str:
        unit = self.curve.quantity.unit
        return bytes_text(value) if unit == "bytes" else f"{value:,} {unit}".strip()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write SVG, or a page around it if the name ends in .html."""
        Picture(self._repr_svg_(), self.title).save(path)

    def _repr_html_(self) -> str:
        return Picture(self._repr_svg_(), repr(self))._repr_html_()

    @terminal_safe
    def __repr__(self) -> str:
        points = list(self.points.items())
        ends = (
            f"{self.value_text(value)} at {size}" for size, value in dict(points[:1] + points[-1:]).items()
        )
        return f"{self.title}: {', '.join(ends) or 'no valid size in this range'}"

    def _repr_svg_(self) -> str:
        """Styled by attributes on its own white ground: hosts show it as an image, or strip its CSS."""
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{_WIDTH}" height="{_HEIGHT}"'
            f' viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="Arial, Helvetica, sans-serif" font-size="11">',
            f"<title>{escape(repr(self))}</title>",
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
            _text(12, 20, shorten(self.title, 90), f'fill="{_INK}" font-size="13" font-weight="bold"'),
            _text(12, 37, shorten(self.formula, 98), f'fill="{_QUIET}" font-family="monospace"'),
            Chart(self, _LEFT, _TOP, _RIGHT, _BOTTOM).markup(),
            _text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, shorten(self.symbol, 60), _CENTRED),
            _text(12, _HEIGHT - 9, shorten(f"{self.legend} {self.curve.quantity.note}".strip(), 130)),
            "</svg>",
        ]
        return "\n".join(parts)


@dataclass(frozen=True, eq=False)
class Chart:
    """A plot's axes and curve within a rectangle. A host's CSS may restyle them by their classes."""

    plot: Plot
    left: int
    top: int
    right: int
    bottom: int

    def x(self, size: float) -> float:
        low, high = self.plot.span
        return round(self.left + (self.right - self.left) * min(max((size - low) / (high - low), 0), 1), 1)

    def y(self, value: int) -> float:
        return round(self.bottom - (self.bottom - self.top) * value / max(self.plot.y_ticks), 1)

    def markup(self, hatch_id: str = "ss-hatch") -> str:
        """SVG elements. Charts that share a page need different ids for their hatching."""
        return "\n".join([*self._axes(), *self._marks(hatch_id)])

    def marker(self, size: int) -> str:
        """A labelled line at one size."""
        x, label = self.x(size), f"{self.plot.symbol} = {size:,}"
        anchor = "end" if x > (self.left + self.right) / 2 else "start"
        line = _path(
            "current", f"M{x} {self.top - 2}V{self.bottom}", f'stroke="{_INK}" stroke-dasharray="4 3"'
        )
        return line + _text(x, self.top - 6, label, f'class="ss-plot-flag" text-anchor="{anchor}"')

    def _axes(self) -> Iterator[str]:
        for value, label in self.plot.y_ticks.items():
            role, colour = ("grid", _RULE) if value else ("axis", _QUIET)
            yield _path(role, f"M{self.left} {self.y(value)}H{self.right}", f'stroke="{colour}"')
            yield _text(self.left - 7, self.y(value) + 4, label, f'fill="{_QUIET}" text-anchor="end"')
        for size, label in self.plot.x_ticks.items():
            yield _path("axis", f"M{self.x(size)} {self.bottom}v4", f'stroke="{_QUIET}"')
            yield _text(self.x(size), self.bottom + 17, label, _CENTRED)

    def _marks(self, hatch_id: str) -> Iterator[str]:
        places = {size: f"{self.x(size)} {self.y(value)}" for size, value in self.plot.points.items()}
        hatched = lines = dots = ""
        for is_valid, sizes in self.plot.curve.stretches:
            if not is_valid:
                left, right = self.x(sizes[0] - 0.5), self.x(sizes[-1] + 0.5)
                hatched += f"M{left} {self.top}H{max(right, left + 3)}V{self.bottom}H{left}z"
                continue
            lines += "M" + "L".join(places[size] for size in sizes)
            if len(sizes) == 1 or len(places) <= _MOST_DOTS:
                dots += "".join(f"M{places[size]}h0" for size in sizes)
        tile = 'width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"'
        stripe = _path("hatch", "M1 0v7", f'stroke="{_BAD}" opacity="0.5"')
        yield f'<pattern id="{hatch_id}" {tile}>{stripe}</pattern>'
        yield _path("invalid", hatched, f'fill="url(#{hatch_id})"')
        yield _path("line", lines, f'fill="none" stroke="{_LINE}" stroke-width="2" stroke-linejoin="round"')
        yield _path("dots", dots, f'stroke="{_LINE}" stroke-width="6" stroke-linecap="round"')


def _path(role: str, outline: str, style: str) -> str:
    return f'<path class="ss-plot-{role}" d="{outline}" {style}/>'


def _text(x: float, y: float, text: str, style: str = f'fill="{_QUIET}"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'


def _short(value: int, unit: str) -> str:
    if not unit and value < 10**6:
        return f"{value:,}"
    power = min((len(str(value)) - 1) // 3, 5)
    return f"{value / 1000**power:g} {' kMGTP'[power].strip()}{'B' * (unit == 'bytes')}".strip()
