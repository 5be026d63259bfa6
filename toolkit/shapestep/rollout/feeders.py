"""How one input changes from step to step.

Each feeder states it twice: on arrays for a run, and on shapes for a forecast, where dims are formulas.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from shapestep.dims import Dim, Shape
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep_kernels.arrays import Array


class Ran(NamedTuple):
    """A step that has run."""

    step: int
    outputs: Mapping[Value, Datum]
    tokens: int
    """How many tokens it took in."""


ShapeOf = Callable[[Value], Shape | None]


@dataclass(frozen=True, eq=False)
class Feeder:
    """By default, an input is the same at every step."""

    words: ClassVar[str] = "stays as it is"

    def next_data(self, before: Array, ran: Ran) -> Datum:
        return before

    def next_shape(self, before: Shape, shape_of: ShapeOf) -> Shape | None:
        return before

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        """The next value of a one-element input, or None if data decides it."""
        return before


@dataclass(frozen=True, eq=False)
class CarriedState(Feeder):
    """A cache or a recurrent state.

    A merged decoder returns empty placeholders for its encoder's cache after the first step. The cache stays.
    """

    output: Value
    is_guess: bool = False
    """Whether only its shape and its place say that this is the output."""
    words = "is carried over"

    def next_data(self, before: Array, ran: Ran) -> Datum:
        after = ran.outputs[self.output]
        return before if isinstance(after, np.ndarray) and not after.size else after

    def next_shape(self, before: Shape, shape_of: ShapeOf) -> Shape | None:
        after = shape_of(self.output)
        return before if after is not None and 0 in after else after

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        return None


@dataclass(frozen=True, eq=False)
class PerToken(Feeder):
    """An input with an entry for each token. With a cache it holds the newest alone, and otherwise all."""

    is_cached: bool

    def newest(self, before: Array, ran: Ran) -> Array:
        raise NotImplementedError

    def next_data(self, before: Array, ran: Ran) -> Datum:
        newest = self.newest(before, ran).astype(before.dtype)
        return newest if self.is_cached else np.concatenate([before, newest], axis=-1)

    def next_shape(self, before: Shape, shape_of: ShapeOf) -> Shape | None:
        return before and (*before[:-1], 1 if self.is_cached else before[-1] + 1)


@dataclass(frozen=True, eq=False)
class Tokens(PerToken):
    logits: Value
    words = "takes the likeliest token"

    def newest(self, before: Array, ran: Ran) -> Array:
        return likeliest(ran.outputs[self.logits]).reshape(*before.shape[:-1], 1)

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        return None


@dataclass(frozen=True, eq=False)
class Positions(PerToken):
    words = "counts on"

    def newest(self, before: Array, ran: Ran) -> Array:
        return np.asarray(before[..., -1:] + 1 if before.ndim else before + ran.tokens)

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        return before + tokens


@dataclass(frozen=True, eq=False)
class Repeated(PerToken):
    """Such as the token types, where each new token is like the one before it."""

    words = "repeats its last entry"

    def newest(self, before: Array, ran: Ran) -> Array:
        return before[..., -1:]


@dataclass(frozen=True, eq=False)
class GrowingMask(Feeder):
    words = "grows by one"

    def next_data(self, before: Array, ran: Ran) -> Datum:
        return np.concatenate([before, np.ones((*before.shape[:-1], 1), before.dtype)], axis=-1)

    def next_shape(self, before: Shape, shape_of: ShapeOf) -> Shape | None:
        return (*before[:-1], before[-1] + 1)


@dataclass(frozen=True, eq=False)
class Length(Feeder):
    """The number of tokens so far: those in the cache, or those and the new ones."""

    counts_new: bool
    words = "counts the tokens"

    def next_data(self, before: Array, ran: Ran) -> Datum:
        return np.asarray(before + (1 if self.counts_new else ran.tokens), before.dtype)

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        return before + (1 if self.counts_new else tokens)


@dataclass(frozen=True, eq=False)
class CacheFlag(Feeder):
    words = "is true once there is a cache"

    def next_data(self, before: Array, ran: Ran) -> Datum:
        return np.ones_like(before)

    def next_number(self, before: Dim, tokens: Dim) -> Dim | None:
        return 1


@dataclass(frozen=True, eq=False)
class AudioChunks(Feeder):
    """A recording, a piece at each step. Silence fills the last piece, and the context of the first."""

    recording: Array
    axis: int
    length: int
    overlap: int
    """How many samples at the start of each piece repeat the end of the one before."""
    words = "takes the next chunk"

    @property
    def count(self) -> int:
        return -(-int(self.recording.shape[self.axis]) // (self.length - self.overlap))

    def chunk(self, step: int) -> Array:
        start = step * (self.length - self.overlap) - self.overlap
        stop = min(start + self.length, self.recording.shape[self.axis])
        piece = np.take(self.recording, np.arange(max(start, 0), stop), self.axis)
        padding, before = [(0, 0)] * piece.ndim, max(-start, 0)
        padding[self.axis] = before, self.length - before - piece.shape[self.axis]
        return np.pad(piece, padding)

    def next_data(self, before: Array, ran: Ran) -> Datum:
        return self.chunk(ran.step + 1)


def likeliest(logits: Datum) -> Array:
    """For each row of the batch, the token with the highest score at the last position."""
    return np.asarray(last_scores(logits).argmax(-1))


def last_scores(logits: Datum) -> Array:
    scores = np.asarray(logits)
    return scores[..., -1, :] if scores.ndim > 2 else scores
