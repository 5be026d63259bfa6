"""What each input is fed at the first step, and which feeder takes it from there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from shapestep.errors import UsageError
from shapestep.execute import FeedsLike, Runner, gather_feeds
from shapestep.execute.inputs.feeds import Feeds
from shapestep.infer import Inference, Inputs
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.rollout.feeders import (
    AudioChunks,
    CarriedState,
    Feeder,
    Tokens,
)
from shapestep.rollout.first_step import USUAL_CHUNK_SECONDS, USUAL_RATE, FirstStep, flag_values
from shapestep.rollout.roles import feeders_for

_F = TypeVar("_F", bound=Feeder)


@dataclass(frozen=True)
class RolloutOptions:
    """See `Model.rollout`."""

    carry: Mapping[str, str] | None = None
    feeds: FeedsLike | Feeds = None
    seed: int = 0
    chunk: int | None = None
    overlap: int = 0
    sample_rate: int | None = None


@dataclass(frozen=True, eq=False)
class Schedule:
    runner: Runner
    """Of the model with its sizes and flags free, so that no step infers it again."""
    feeders: Mapping[Value, Feeder]
    first: Mapping[Value, Datum]
    """The inputs of step 0."""
    sizes: Mapping[str, int]
    """The sizes and flags of step 0."""
    seed: int

    @property
    def inference(self) -> Inference:
        return self.runner.inference

    def of_kind(self, kind: type[_F]) -> dict[Value, _F]:
        return {value: feeder for value, feeder in self.feeders.items() if isinstance(feeder, kind)}

    @cached_property
    def carry(self) -> dict[Value, Value]:
        return {feeder.output: value for value, feeder in self.of_kind(CarriedState).items()}

    @cached_property
    def tokens(self) -> tuple[Value, Tokens] | None:
        return next(iter(self.of_kind(Tokens).items()), None)

    @cached_property
    def chunk_count(self) -> int | None:
        return min((feeder.count for feeder in self.of_kind(AudioChunks).values()), default=None)


def schedule_for(runner: Runner, options: RolloutOptions) -> Schedule:
    given, free = runner.inference.inputs, runner.inference.symbolic
    feeds = gather_feeds(replace(given, values={}), options.feeds, options.sample_rate)
    fixed = {given.module.input_named(name): array for name, array in given.values.items()}
    feeds = Feeds(dict(fixed)).updated(feeds)
    if fixed:
        free = free.at(replace(free.inputs, values={}))
    free.raise_if_invalid()
    feeders = feeders_for(free, options.carry)
    for value, chunks in _recordings(given, feeds, feeders, options):
        feeders[value], feeds.data[value] = chunks, chunks.chunk(0)
    if all(type(feeder) is Feeder for feeder in feeders.values()):
        raise UsageError(
            "No output continues an input, so every step would be the same. "
            "Say what to feed back, with carry={'OUTPUT': 'INPUT'} or --carry OUTPUT=INPUT."
        )
    start = FirstStep(free, feeders, feeds, given)
    data = start.inputs(options.seed)
    first = {value: datum for value, datum in zip(free.module.graph.inputs, data) if value in feeders}
    own = runner if runner.inference is free else Runner(free)
    return Schedule(own, feeders, first, start.sizes | flag_values(free, first), options.seed)


def _recordings(
    given: Inputs, feeds: Feeds, feeders: Mapping[Value, Feeder], options: RolloutOptions
) -> Iterator[tuple[Value, AudioChunks]]:
    """The feeds to cut into chunks: WAV files, and arrays that are longer than their input."""
    held = [value for value in feeders if type(feeders[value]) is Feeder and value in feeds.data]
    for value in held:
        data, shape, rate = feeds.data[value], given.shapes[value.name], feeds.sample_rates.get(value)
        if not isinstance(data, np.ndarray) or not data.ndim or shape is None or len(shape) != data.ndim:
            continue
        longer = [axis for axis, dim in enumerate(shape) if isinstance(dim, int) and dim < data.shape[axis]]
        if rate is None and not longer and (options.chunk is None or value is not held[0]):
            continue
        axis = longer[-1] if longer else int(np.argmax(data.shape))
        usual = round((rate or USUAL_RATE) * USUAL_CHUNK_SECONDS) + options.overlap
        length = dim if isinstance(dim := shape[axis], int) else usual
        length = length if options.chunk is None else options.chunk
        if not 0 <= options.overlap < length or not data.size:
            raise UsageError(
                f"Cannot cut {data.shape[axis]} samples into chunks of {length} that overlap by "
                f"{options.overlap}. Give some samples, and an overlap from 0 to less than a chunk."
            )
        yield value, AudioChunks(data, axis, length, options.overlap)
