"""Offers: sizes near the user's at which the model runs. Each is a complete way out by itself."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, islice
from typing import TypeAlias

from shapestep.dims import Cond, choose_sizes, symbol, symbols_of

Offer: TypeAlias = dict[str, int]
"""New sizes for some of the symbols that the user set, ready for `override(dims=...)`."""

_MOST_OFFERS = 4
_MOST_SUBSETS = 24  # of each size


@dataclass(frozen=True)
class OfferSearch:
    conditions: Sequence[Cond]
    """All that the sizes must meet. A symbol that is not set may take any size that these allow."""
    sizes: Mapping[str, int]
    unset: Collection[str]
    followers: Collection[str]
    """Symbols that are meant to be computed from the others, such as the length of a mask."""
    is_valid_at: Callable[[Offer], bool]
    """Infers the model again, so that no offer rests on the conditions alone."""

    def offers(self, broken: Sequence[Cond]) -> list[Offer]:
        """The ways to meet the `broken` conditions that change the fewest symbols. No size in them is 0."""
        suspects = [own for condition in broken if (own := symbols_of(condition) & self.sizes.keys())]
        certain = {name for own in suspects if len(own) == 1 for name in own}
        linked = self._linked_to({name for own in suspects for name in own})
        optional = [name for name in self.sizes if name in linked - certain]
        for count in range(len(optional) + 1):
            subsets = (certain | {*extra} for extra in islice(combinations(optional, count), 1000))
            useful = islice((s for s in subsets if s and all(s & own for own in suspects)), _MOST_SUBSETS)
            found = self._ranked([offer for subset in useful for offer in self._changing(subset)])
            if checked := list(islice(filter(self.is_valid_at, found[: 2 * _MOST_OFFERS]), _MOST_OFFERS)):
                return checked
        return []

    def _linked_to(self, names: set[str]) -> set[str]:
        """With the symbols that share a condition with these, since they may have to move along."""
        return names.union(*(own for own in map(symbols_of, self.conditions) if own & names))

    def _changing(self, subset: Collection[str]) -> Iterator[Offer]:
        """The nearest sizes below and the nearest above. Failing both, the nearest in mixed directions."""
        current = {name: size for name, size in self.sizes.items() if name in subset}
        below = self._nearest(current, [symbol(name) < size for name, size in current.items()])
        above = self._nearest(current, [symbol(name) > size for name, size in current.items()])
        mixed = None if below or above or len(current) == 1 else self._nearest(current, [])
        yield from filter(None, (below, above, mixed))

    def _nearest(self, current: Offer, direction: Sequence[Cond]) -> Offer | None:
        needs = [*self.conditions, *direction, *(symbol(name) >= 1 for name in current)]
        fixed = {name: size for name, size in self.sizes.items() if name not in current}
        hints = dict.fromkeys(self.unset, 0) | current
        found = choose_sizes(needs, [*current, *self.unset], style="smallest", fixed=fixed, hints=hints)
        return found and {name: found[name] for name, size in current.items() if found[name] != size}

    def _ranked(self, offers: list[Offer]) -> list[Offer]:
        """Drop what nobody means, if anything is left: undoing a size that a mask should follow, and
        collapsing a size to 1 so that it broadcasts."""
        offers = [offer for offer in offers if offer.keys() <= {*self.followers}] or offers
        return [o for o in offers if not any(n == 1 and self.sizes[s] > 2 for s, n in o.items())] or offers


def offers_text(offers: Sequence[Offer], conditions: Sequence[Cond]) -> str:
    """Such as "total = 9", "H = 224 or 256, with W = 224 or 256" or "a = 5; or b = 3"."""
    texts = []
    for names, alike in groupby(offers, key=tuple):
        group = list(alike)
        if group[1:] and all(len(symbols_of(condition) & {*names}) < 2 for condition in conditions):
            # No condition links these symbols, so any mix of their sizes works too.
            texts.append(", with ".join(f"{n} = {' or '.join(str(o[n]) for o in group)}" for n in names))
        else:
            texts += [" and ".join(f"{name} = {size}" for name, size in offer.items()) for offer in group]
    return "; or ".join(texts)
