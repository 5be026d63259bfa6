"""The inputs of step 0."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapestep.dims import Dim, Expr, Shape, choose_sizes, evaluate, substitute, symbols_of
from shapestep.errors import ShapeError, UsageError
from shapestep.execute.inputs.feeds import Feeds, sizes_from
from shapestep.execute.inputs.generate import pick_sizes
from shapestep.execute.runner import Setting
from shapestep.infer import Inference, Inputs
from shapestep.ir import Value
from shapestep.ops import Datum
from shapestep.rollout.feeders import (
    AudioChunks,
    CacheFlag,
    CarriedState,
    Feeder,
    GrowingMask,
    Length,
    Positions,
    Tokens,
)
from shapestep.rollout.roles import kind_of, name_of

USUAL_CHUNK_SECONDS = 0.032
USUAL_RATE = 16_000
_USUAL_PROMPT = 4
_RATE = re.compile("^sr$|rate")


def flag_values(inference: Inference, data: Mapping[Value, Datum]) -> dict[str, int]:
    names = inference.value_symbols
    return {names[v.name]: int(np.asarray(datum).item()) for v, datum in data.items() if v.name in names}


@dataclass
class FirstStep:
    """Completes what the user gave: a batch of one, an empty cache, a state of zeros, a mask that fits."""

    inference: Inference
    feeders: Mapping[Value, Feeder]
    feeds: Feeds
    given: Inputs

    @cached_property
    def sizes(self) -> dict[str, int]:
        inference, names = self.inference, self.inference.free_symbols
        fed = sizes_from(self.given, self.feeds.shapes)
        if fed is None:
            raise UsageError("The feeds give one dim two sizes. Check their shapes against the overview.")
        given = {**self.given.sizes, **fed, **flag_values(inference, self.feeds.data)}

        def can_run(fixed: Mapping[str, int]) -> bool:
            if fixed.keys() >= {*names}:
                return all(substitute(condition, fixed) is not False for condition in inference.conditions)
            return choose_sizes(inference.conditions, names, style="smallest", fixed=fixed) is not None

        def completed(accepts: Callable[[Mapping[str, int]], bool]) -> dict[str, int]:
            chosen = dict(given)
            for name, size in self._usual(chosen):
                if name not in chosen and accepts(chosen | {name: size}):
                    chosen[name] = size
            return chosen

        sizes = completed(lambda _: True)
        if not can_run(sizes) and can_run(given):
            sizes = completed(can_run)
        if sizes.keys() >= {*names}:
            return sizes
        try:
            return sizes | pick_sizes(inference, sizes)
        except ShapeError:  # Step 0 will fail, and say why.
            return dict.fromkeys(names, 1) | sizes

    def _usual(self, sizes: Mapping[str, int]) -> Iterator[tuple[str, int]]:
        """The usual size of each symbol. `sizes` fills as these are accepted, so later ones can follow."""
        first = next(iter(self._inputs_fed_by(Tokens, AudioChunks) or self.feeders))
        prompt = self._prompt
        if isinstance(prompt, Expr) and prompt.name not in sizes:
            for mask in self._inputs_fed_by(GrowingMask):
                total = substitute(self._shape(mask)[-1] - self._past(sizes), sizes)
                yield from _named(prompt, total) if isinstance(total, int) and total > 0 else ()
        yield from _named(self._cache_length, 0)
        for value, number in self._numbers(sizes):
            if value.name in self.inference.value_symbols:
                yield self.inference.value_symbols[value.name], number
        yield from _named(self._shape(first)[0], 1) if self._shape(first)[1:] else ()
        yield from _named(prompt, _USUAL_PROMPT)
        for mask in self._inputs_fed_by(GrowingMask):
            if isinstance(total := substitute(self._past(sizes) + prompt, sizes), int):
                yield from _named(self._shape(mask)[-1], total)
        for name, dim in self.inference.ties.items():
            if isinstance(size := substitute(dim, sizes), int):
                yield name, size
        if not self._inputs_fed_by(Tokens, AudioChunks) and len(self._shape(first)) == 2:  # Probably audio.
            yield from _named(self._shape(first)[-1], round(USUAL_RATE * USUAL_CHUNK_SECONDS))

    def inputs(self, seed: int) -> list[Datum]:
        sizes, data = self.sizes, dict[Value, Datum]()
        numbers, past = dict(self._numbers(sizes)), self._past(sizes)
        for value, feeder in self.feeders.items():
            if value in self.feeds.data or self.inference.shape(value) is None or value.default:
                continue
            shape, dtype = tuple(evaluate(dim, sizes) for dim in self._shape(value)), value.declared.dtype
            if value in numbers:
                data[value] = np.full(shape, numbers[value], dtype)
            elif isinstance(feeder, Positions):
                counted = np.arange(shape[-1] if shape else 1, dtype=dtype) + past
                data[value] = np.broadcast_to(counted if shape else counted[0], shape)
            elif isinstance(feeder, CarriedState) and not value.declared.kind.endswith("sequence"):
                zero = value.quantization.zero_point.flat[0] if value.quantization else 0
                data[value] = np.full(shape, zero, dtype)
        return Setting(self.inference, sizes, Feeds(data).updated(self.feeds)).inputs(seed)

    def _numbers(self, sizes: Mapping[str, int]) -> Iterator[tuple[Value, int]]:
        """The flags, lengths and sample rates that follow from the sizes and the feeds."""
        past, prompt = self._past(sizes), substitute(self._prompt, sizes)
        rate = next(iter(self.feeds.sample_rates.values()), USUAL_RATE)
        for value, feeder in self.feeders.items():
            name = name_of(self.inference, value)
            if isinstance(feeder, CacheFlag):
                yield value, int(past > 0)
            elif isinstance(feeder, Length) and isinstance(prompt, int):
                # onnxruntime's attention ops take the total less one as `seqlens_k`.
                yield value, past + prompt * feeder.counts_new - ("seqlens_k" in name)
            elif (
                _RATE.search(name)
                and kind_of(self.inference, value) == "i"
                and self._shape(value) in ((), (1,))
            ):
                yield value, rate

    def _inputs_fed_by(self, *kinds: type[Feeder]) -> list[Value]:
        return [value for value, feeder in self.feeders.items() if isinstance(feeder, kinds)]

    def _shape(self, value: Value) -> Shape:
        return self.inference.inputs.shapes[value.name] or ()

    def _past(self, sizes: Mapping[str, int]) -> int:
        past = substitute(self._cache_length, sizes)
        return past if isinstance(past, int) else 0

    @cached_property
    def _prompt(self) -> Dim:
        return next((self._shape(value)[-1] for value in self._inputs_fed_by(Tokens)), 0)

    @cached_property
    def _cache_length(self) -> Dim:
        """The dim of a carried input that its output makes longer; 0 if there is none."""
        for value, feeder in self.feeders.items():
            if isinstance(feeder, CarriedState):
                for taken, made in zip(self._shape(value), self.inference.shape(feeder.output) or ()):
                    if (
                        symbols_of(taken)
                        and symbols_of(taken) <= symbols_of(made)
                        and self._grows(taken, made)
                    ):
                        return taken
        return 0

    def _grows(self, taken: Dim, made: Dim) -> bool:
        """Whether an empty input gives an output that is not empty, as with `past + seq`."""
        others = dict.fromkeys(symbols_of(made), 1)
        return evaluate(made, others | dict.fromkeys(symbols_of(taken), 0)) > 0


def _named(dim: Dim, size: int) -> Iterator[tuple[str, int]]:
    if isinstance(dim, Expr) and dim.name:
        yield dim.name, size
