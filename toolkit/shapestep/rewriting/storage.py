"""The bytes of a model's constants: which may be read, and how many more may be made."""

from collections import Counter
from collections.abc import Iterable

from shapestep.ir import Graph, Value, Weights
from shapestep.rewriting.declining import CannotRewrite

_LARGE_MODEL = 1 << 29
_ALWAYS_READ = 1 << 16
_LARGEST_STEP = 1 << 12
_ALLOWED_GROWTH = 1 << 16
_ALLOWED_MEMORY = 1 << 26


class Storage:
    """One account for a model and all its subgraphs, kept up to date by each patch."""

    def __init__(self, graph: Graph) -> None:
        self._copies = Counter(
            value.constant
            for each in graph.all_graphs()
            for value in dict.fromkeys((*each.consumers, *each.outputs))
            if value.constant
        )
        self._original = sum(weights.nbytes for weights in self._copies if not weights.is_sparse)
        self._made = 0
        self._freed = 0

    def may_read(self, weights: Weights) -> bool:
        """Whether a rule may load these weights. Those of a large model stay on disk."""
        return weights.nbytes <= _ALWAYS_READ or (self._original <= _LARGE_MODEL and not weights.is_sparse)

    def require_room(self, written: int, unread: Iterable[Value]) -> None:
        """Decline unless new constants of this many bytes fit, once some old ones are no longer read."""
        growth = written - self._bytes_freed_by(unread)
        if growth > _LARGEST_STEP:
            raise CannotRewrite(f"the file would grow by {growth:,} bytes")
        so_far = self._made - self._freed
        if growth > 0 and so_far + growth > _ALLOWED_GROWTH + self._original // 10:
            raise CannotRewrite(f"the file has already grown by {so_far:,} bytes")
        # The history keeps every constant that was ever made.
        if self._made + written > _ALLOWED_MEMORY + 4 * self._original:
            raise CannotRewrite(f"rewrites have already made {self._made:,} bytes of constants")

    def book(self, made: Iterable[Value], unread: Iterable[Value]) -> None:
        self._made += sum(value.constant.nbytes for value in made if value.constant)
        self._freed += self._bytes_freed_by(unread)

    def _bytes_freed_by(self, unread: Iterable[Value]) -> int:
        """Data that another graph or value has too stays in the file, and sparse data never took the room."""
        weights = (value.constant for value in unread if value.constant)
        return sum(each.nbytes for each in weights if self._copies[each] <= 1 and not each.is_sparse)
