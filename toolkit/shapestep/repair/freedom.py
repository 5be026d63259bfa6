"""How much a condition leaves of a freed dim, judged at sizes around the exported one."""

import enum
from collections.abc import Iterable, Iterator, Mapping

from shapestep.dims import Cond, evaluate, symbols_of


class Freedom(enum.Enum):
    FREE = enum.auto()
    CAPPED = enum.auto()
    """Smaller sizes meet it, but no much larger one."""
    TIED = enum.auto()
    """Its symbols can change only together."""
    FROZEN = enum.auto()


def freedom_under(condition: Cond, exported: Mapping[str, int]) -> Freedom:
    names = symbols_of(condition)
    stuck = [name for name in names if not _holds_at_any(condition, exported, name, _larger(exported[name]))]
    if not stuck:
        return Freedom.FREE
    if len(names) > 1:
        scaled = ({**exported, **{name: factor * exported[name] for name in names}} for factor in (2, 3, 4))
        shifted = ({**exported, **{name: exported[name] + more for name in names}} for more in (64, 256))
        if any(holds(condition, sizes) for sizes in (*scaled, *shifted)):
            return Freedom.TIED
    halves = ((name, range(max(exported[name] // 2 - 32, 1), exported[name] // 2 + 1)) for name in stuck)
    return (
        Freedom.CAPPED
        if all(_holds_at_any(condition, exported, *each) for each in halves)
        else Freedom.FROZEN
    )


def probes(exported: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Sizes at which to tell two formulas apart: each symbol changed alone, and then all at once."""
    for name, size in exported.items():
        others = {
            *range(max(size - 16, min(size - 1, 2), 1), size + 34),
            *_larger(size),
            size // 2 or 1,
            size + 64,
        } - {size}
        yield from ({**exported, name: other} for other in sorted(others))
    for factor in (2, 3):
        yield {name: factor * size for name, size in exported.items()}


def holds(condition: Cond, sizes: Mapping[str, int]) -> bool:
    try:
        return evaluate(condition, sizes)
    except ZeroDivisionError:
        return False


def _larger(size: int) -> Iterable[int]:
    return (2 * size, 3 * size, 4 * size, *range(2 * size + 1, 2 * size + 33), size + 512, size + 1280)


def _holds_at_any(condition: Cond, exported: Mapping[str, int], name: str, sizes: Iterable[int]) -> bool:
    return any(holds(condition, {**exported, name: size}) for size in sizes)
