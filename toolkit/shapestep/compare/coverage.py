"""What a verdict rests on: the sizes that were tried, and the sizes and branches that were not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapestep.compare.finding import at_sizes
from shapestep.infer.failures import listing
from shapestep.infer.naming import renamed
from shapestep.text import counted, shorten

_MOST_LISTED = 4


@dataclass(frozen=True)
class Coverage:
    sizes: Sequence[Mapping[str, int]] = ()
    untried: Sequence[tuple[Mapping[str, int], str]] = ()
    """Sizes that deserve a trial and got none, each with the reason."""
    unreached: Sequence[str] = ()
    """The branches that no trial took."""
    uninformative: Sequence[str] = ()
    """The outputs that were empty, all NaN or below the absolute floor in every trial."""
    screen_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def where(self) -> str:
        """As in "at 5 sizes: batch from 1 to 3 and seq from 1 to 1,031"."""
        if len(self.sizes) == 1:
            return renamed(at_sizes(self.sizes[0]), self.screen_names)
        ranges: dict[str, list[str]] = {}
        for name in self.sizes[0] if self.sizes else ():
            ranges.setdefault(_extent(sorted({sizes[name] for sizes in self.sizes})), []).append(name)
        parts = (f"{listing(_some(names))} {extent}" for extent, names in ranges.items())
        return f"at {counted(len(self.sizes), 'size')}: {renamed('; '.join(parts), self.screen_names)}"

    @property
    def caveat(self) -> str:
        """What belongs in the headline of a verdict that found nothing."""
        count = len(self.unreached)
        return f", but {count} {'branch was' if count == 1 else 'branches were'} never run" if count else ""

    @property
    def gaps(self) -> list[str]:
        lines = [f"Not reached: {listing(_some(self.unreached))}. Feed inputs that lead there."] * bool(
            self.unreached
        )
        for sizes, why in self.untried[:_MOST_LISTED]:
            lines.append(
                f"Not tried {at_sizes(sizes)}: {shorten(why.partition(chr(10))[0].rstrip('.'), 240)}."
            )
        if rest := len(self.untried[_MOST_LISTED:]):
            lines.append(f"Not tried at {counted(rest, 'more size')}.")
        if self.uninformative:
            names = listing(_some([*map(repr, self.uninformative)]))
            lines.append(f"Little was learnt of {names}: always empty, NaN or nearly 0. Feed real inputs.")
        return [renamed(line, self.screen_names) for line in lines]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sizes": [dict(sizes) for sizes in self.sizes],
            "untried": [{"sizes": dict(sizes), "error": why} for sizes, why in self.untried],
            "unreached": list(self.unreached),
            "uninformative": list(self.uninformative),
        }


def _extent(sizes: list[int]) -> str:
    if len(sizes) > 2:
        return f"from {sizes[0]:,} to {sizes[-1]:,}"
    return f"at {' and '.join(f'{size:,}' for size in sizes)}"


def _some(items: Sequence[str]) -> list[str]:
    rest = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], f"{rest} more"] if rest > 1 else [*items]
