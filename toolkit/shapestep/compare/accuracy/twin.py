"""A tensor of the reference together with what stands for it in the other model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapestep.compare.accuracy.encoding import Encoding, encoding_of, only_moves
from shapestep.compare.accuracy.meter import Energies, Meter, energy
from shapestep.compare.accuracy.tape import Tape
from shapestep.compare.difference import is_float
from shapestep.ir import Value
from shapestep.ops import Datum, Op
from shapestep.ops.quantization.convert import Dequantize
from shapestep_kernels.arrays import Array

_WORST_WEIGHT_NOISE = 0.9
"""Weights that are further than this from the reference's, as a share of their power, are other weights."""


@dataclass(eq=False)
class Twin:
    """Its *layer* is all that lies between it and the twins before it, in either model."""

    reference: Tape
    other: Tape
    tensor: Value
    ops: list[Op]
    """The reference's side of the layer, in running order. Empty for an input."""
    other_ops: list[Op]
    """The other model's side, up to the first alias."""
    sources: dict[Twin, Value]
    """The twins that the layer reads, each with the alias that it reads."""
    meter: Meter
    aliases: dict[Value, Encoding] = field(default_factory=dict)
    """The other model's tensors for it in running order, such as a result, its Q and its DQ."""
    local_noise: float = 0
    """What the layer adds on exact inputs."""
    reading: Energies = field(default_factory=Energies)
    """In the other model's own run."""
    other_range: tuple[float, float] = (0, 0)

    @property
    def exact(self) -> Array:
        return reals(self.reference[self.tensor])

    @property
    def actual(self) -> Array:
        return self.aliases[self.last].decode(self.other[self.last])

    @property
    def origin(self) -> Value:
        """The reference's own tensor. In a loop many twins have the same one."""
        return self.reference.origins.get(self.tensor, self.tensor)

    @cached_property
    def first(self) -> Value:
        return next(iter(self.aliases))

    @cached_property
    def last(self) -> Value:
        return next(reversed(self.aliases))

    @cached_property
    def rounding(self) -> Encoding | None:
        """The coarsest encoding that it passes through, if that is narrower than the reference's."""
        own = np.asarray(self.reference[self.tensor]).dtype
        narrow = (each for each in self.aliases.values() if each.is_narrow and each.dtype != own)
        return max(narrow, key=lambda each: each.step, default=None)

    @cached_property
    def reads_narrow(self) -> bool:
        """Whether the layer computes on integers or narrow floats, and so cannot be handed an exact input."""
        return any(
            source.rounding and source.aliases[alias].is_narrow for source, alias in self.sources.items()
        )

    @cached_property
    def leader(self) -> Twin | None:
        """The twin whose elements it only moves, in the same encoding. It adds no error of its own."""
        if (
            len(self.sources) != 1
            or not self.ops
            or not all(map(only_moves, self.ops))
            or self.rounding is None
        ):
            return None
        (source,) = self.sources
        return source if source.rounding and source.rounding.same_as(self.rounding) else None

    @cached_property
    def dequantizes_weights(self) -> bool:
        read = (value for op in self.other_ops for value in op.node.reads if self.other.is_static(value))
        return any(isinstance(self.other.producers.get(value), Dequantize) for value in read)

    @cached_property
    def constants(self) -> list[Value]:
        """The reference's weights in this layer."""
        found = (v for op in self.ops for v in op.node.reads if self.reference.is_static(v))
        return [v for v in dict.fromkeys(found) if is_float(np.asarray(self.reference[v]).dtype)]

    def weights(self) -> dict[Value, tuple[Array, Encoding]]:
        """Those weights as the other model rounded them, where it keeps them in the same layout."""
        return {
            ours: (encoding.decode(self.other[theirs]), encoding)
            for ours, (theirs, encoding) in self._weight_pairs.items()
        }

    @cached_property
    def _weight_pairs(self) -> dict[Value, tuple[Value, Encoding]]:
        pairs: dict[Value, tuple[Value, Encoding]] = {}
        theirs = [v for op in self.other_ops for v in op.node.reads if self.other.is_static(v)]
        for ours in self.constants:
            exact = reals(self.reference[ours])
            least = _WORST_WEIGHT_NOISE * energy(exact)
            for value in theirs:
                datum = self.other[value]
                if np.shape(datum) != exact.shape or not (encoding := encoding_of(self.other, value, datum)):  # type: ignore[arg-type]
                    continue
                if (noise := energy(encoding.decode(datum) - exact)) < least:
                    pairs[ours], least = (value, encoding), noise
        return pairs

    def compute(self, read: Callable[[Twin], Array], *, exact_weights: bool) -> Array:
        """The tensor by the reference's ops, from any versions of its sources."""
        tape = self.reference

        def typed(value: Value, array: Array) -> Datum:
            return array.astype(np.asarray(tape[value]).dtype, copy=False)

        rounded = {} if exact_weights else {v: typed(v, array) for v, (array, _) in self.weights().items()}
        known = {source.tensor: typed(source.tensor, read(source)) for source in self.sources}
        run = tape.new_run()
        for op in self.ops:
            known.update(tape.evaluate(op, lambda v: known[v] if v in known else tape[v], run, rounded))
        return reals(known[self.tensor]) if self.ops else self.exact


def reals(datum: Datum) -> Array:
    array = np.asarray(datum)
    return array if array.dtype.char in "fd" else array.astype(np.float32)
