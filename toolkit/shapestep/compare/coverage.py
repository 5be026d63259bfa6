"""What a verdict rests on: the sizes that were tried, and the sizes and branches that were not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shapestep.compare.finding import at_sizes
from shapestep.infer.failures import listing
from shapestep.infer.naming import renamed
from shapestep.text import counted, first_few, shorten

_MOST_LISTED = 4


@dataclass(frozen=True)
class Coverage:
    sizes: Sequence[Mapping[str, int]] = ()
    untried: Sequence[tuple[Mapping[str, int], str]] = ()
    """Sizes that deserve a trial and got none, each with the reason."""
    unreached: Sequence[str] = ()
    """The branches that no trial took."""
    uninformative: Sequence[str] = ()
    """The outputs that were always empty, NaN or below the absolute floor, and channels always NaN."""
    screen_names: Mapping[str, str] = field(default_factory=dict)
    unseen_changes: Sequence[str] = ()
    """Between two versions of one graph: how nodes differ, although the outputs did not."""

    @property
    def where(self) -> str:
        """As in "at 5 sizes: batch from 1 to 3 and seq from 1 to 1,031"."""
        if len(self.sizes) == 1:
            return renamed(at_sizes(self.sizes[0]), self.screen_names)
        ranges: dict[str, list[str]] = {}
        for name in self.sizes[0] if self.sizes else ():
            ranges.setdefault(_extent(sorted({sizes[name] for sizes in self.sizes})), []).append(name)
        parts = (f"{_some(names)} {extent}" for extent, names in ranges.items())
        return f"at {counted(len(self.sizes), 'size')}: {renamed('; '.join(parts), self.screen_names)}"

    @property
    def caveat(self) -> str:
        """What belongs in the headline of a verdict that found nothing."""
        caveats = []
        if count := len(self.unreached):
            caveats.append(f"{count} {'branch was' if count == 1 else 'branches were'} never run")
        if count := len(self.unseen_changes):
            caveats.append(f"{count:,} {'node is' if count == 1 else 'nodes are'} changed")
        return f", but {listing(caveats)}" if caveats else ""

    @property
    def gaps(self) -> list[str]:
        lines = []
        if self.unreached:
            lines.append(f"Not reached: {_some(self.unreached)}. Feed inputs that lead there.")
        for sizes, why in self.untried[:_MOST_LISTED]:
            reason = why.partition("\n")[0].rstrip(".")
            lines.append(f"Not tried {at_sizes(sizes)}: {shorten(reason, 240)}.")
        if rest := len(self.untried[_MOST_LISTED:]):
            lines.append(f"Not tried at {counted(rest, 'more size')}.")
        if self.uninformative:
            names = _some([*map(repr, self.uninformative)])
            lines.append(f"Little was learnt of {names}: always empty, NaN or nearly 0. Feed real inputs.")
        changes = [f"{change}, which made no difference on these inputs." for change in self.unseen_changes]
        lines += first_few(changes, _MOST_LISTED, "The same goes for {:,} more nodes.")
        return [renamed(line, self.screen_names) for line in lines]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sizes": [dict(sizes) for sizes in self.sizes],
            "untried": [{"sizes": dict(sizes), "error": why} for sizes, why in self.untried],
            "unreached": list(self.unreached),
            "uninformative": list(self.uninformative),
            "unseen_changes": list(self.unseen_changes),
        }


def _extent(sizes: list[int]) -> str:
    if len(sizes) > 2:
        return f"from {sizes[0]:,} to {sizes[-1]:,}"
    return f"at {' and '.join(f'{size:,}' for size in sizes)}"


def _some(items: Sequence[str]) -> str:
    return listing(first_few(items, _MOST_LISTED))
