"""A curve as a picture, with the axes and words that the widget's live plot shares."""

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
from shapestep.text import escape, shorten

_WIDTH, _HEIGHT = 680, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 660, 54, 226
_INK, _QUIET, _RULE, _LINE, _BAD = "#1b1f24", "#57606a", "#d8dee4", "#0072b2", "#d55e00"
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
    def held(self) -> str:
        """What the other symbols are meanwhile."""
        return ", ".join(f"{name}={dim}" for name, dim in self.curve.held.items())

    @property
    def title(self) -> str:
        held = f", at {self.held}" if self.held else ""
        return f"{self.curve.quantity.title} against {self.curve.symbol}{held}"

    @property
    def formula(self) -> str:
        """Empty for the peak memory, which is a maximum over the whole run."""
        formula, names = self.curve.quantity.formula, self.inference.symbolic.abbreviations
        if formula is None:
            return ""
        formula = substitute(formula, self.curve.held)
        return str(formula) if len(str(formula)) <= 100 else names.show(formula)

    @property
    def legend(self) -> str:
        """What the hatching means; empty if there is none."""
        if None not in self.curve.points.values():
            return ""
        return f"Hatched: cannot run. Valid {self.curve.symbol}: {self.curve.valid!r}."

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
            '<pattern id="ss-hatch" width="7" height="7" patternUnits="userSpaceOnUse"'
            f' patternTransform="rotate(45)"><path d="M1 0v7" stroke="{_BAD}" opacity="0.5"/></pattern>',
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
            _text(12, 20, shorten(self.title, 90), f'fill="{_INK}" font-size="13" font-weight="bold"'),
            _text(12, 37, shorten(self.formula, 98), f'fill="{_QUIET}" font-family="monospace"'),
            *self._axes(),
            *self._marks(),
            _text(12, _HEIGHT - 9, shorten(f"{self.legend} {self.curve.quantity.note}".strip(), 130)),
            "</svg>",
        ]
        return "\n".join(parts)

    def _x(self, size: float) -> float:
        low, high = self.span
        return round(_LEFT + (_RIGHT - _LEFT) * min(max((size - low) / (high - low), 0), 1), 1)

    def _y(self, value: int) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / max(self.y_ticks), 1)

    def _axes(self) -> Iterator[str]:
        middle, end = (f'fill="{_QUIET}" text-anchor="{anchor}"' for anchor in ("middle", "end"))
        for value, label in self.y_ticks.items():
            yield f'<path d="M{_LEFT} {self._y(value)}H{_RIGHT}" stroke="{_RULE if value else _QUIET}"/>'
            yield _text(_LEFT - 7, self._y(value) + 4, label, end)
        for size, label in self.x_ticks.items():
            yield f'<path d="M{self._x(size)} {_BOTTOM}v4" stroke="{_QUIET}"/>'
            yield _text(self._x(size), _BOTTOM + 17, label, middle)
        yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, shorten(self.curve.symbol, 60), middle)

    def _marks(self) -> Iterator[str]:
        places = {size: f"{self._x(size)} {self._y(value)}" for size, value in self.points.items()}
        hatched = lines = dots = ""
        for is_valid, sizes in self.curve.stretches:
            if not is_valid:
                left, right = self._x(sizes[0] - 0.5), self._x(sizes[-1] + 0.5)
                hatched += f"M{left} {_TOP}H{max(right, left + 3)}V{_BOTTOM}H{left}z"
                continue
            lines += "M" + "L".join(places[size] for size in sizes)
            if len(sizes) == 1 or len(places) <= _MOST_DOTS:
                dots += "".join(f"M{places[size]}h0" for size in sizes)
        yield f'<path d="{hatched}" fill="url(#ss-hatch)"/>'
        yield f'<path d="{lines}" fill="none" stroke="{_LINE}" stroke-width="2" stroke-linejoin="round"/>'
        yield f'<path d="{dots}" stroke="{_LINE}" stroke-width="6" stroke-linecap="round"/>'


def _text(x: float, y: float, text: str, style: str = f'fill="{_QUIET}"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'


def _short(value: int, unit: str) -> str:
    if not unit and value < 10**6:
        return f"{value:,}"
    power = min((len(str(value)) - 1) // 3, 5)
    return f"{value / 1000**power:g} {' kMGTP'[power].strip()}{'B' * (unit == 'bytes')}".strip()
