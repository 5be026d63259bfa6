"""Weights that a fusion derives from others. They are computed when read, so optimizing loads none."""

from shapestep.ir import Weights
from shapestep_kernels.arrays import Array


class _Scaled(Weights):
    __slots__ = ("factors", "source")

    def __init__(self, source: Weights, factors: Array) -> None:
        super().__init__(
            source.dtype, source.shape, lambda: source.transient() * factors.astype(source.dtype)
        )
        self.source, self.factors = source, factors


def scaled(weights: Weights, factors: Array) -> Weights:
    """The weights times factors that broadcast against them. However often, they are rounded once."""
    if isinstance(weights, _Scaled):
        return _Scaled(weights.source, weights.factors * factors)
    return _Scaled(weights, factors)
