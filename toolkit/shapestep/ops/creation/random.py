"""Random draws. They follow the stated distribution, but never a runtime's own stream of numbers."""

import zlib

import numpy as np

from shapestep.dims import Dim, Shape, any_of, eq
from shapestep.formats.onnx.dtypes import dtype_from_code
from shapestep.ops import Op, Operands, RunContext, ShapeContext, lite_op, onnx_op
from shapestep.ops.core.scalars import count
from shapestep_kernels.arrays import Array, DType
from shapestep_kernels.creation import categorical, uniform


class Random(Op):
    """Never pure: two such nodes are never merged, and none is folded."""

    grows_from_sizes = True

    @property
    def is_pure(self) -> bool:
        return False

    @property
    def seed(self) -> object:
        """The node's own seed, or None to draw from the run's generator."""
        raise NotImplementedError

    def result_type(self, at: Operands) -> DType:
        raise NotImplementedError

    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def dtype(self, at: ShapeContext, output: int) -> DType:
        return self.result_type(at)

    def run(self, at: RunContext) -> Array:
        return np.asarray(self.draw(at, self._generator(at))).astype(self.result_type(at), copy=False)

    def _generator(self, at: RunContext) -> np.random.Generator:
        if self.seed is None:
            return at.machine.rng
        # Kept for the whole run, so that each trip of a loop draws new numbers.
        resources, key = at.machine.resources, ("generator", self.node.id)
        if key not in resources:
            resources[key] = np.random.default_rng(zlib.crc32(repr(self.seed).encode()))
        rng: np.random.Generator = resources[key]
        return rng


class Multinomial(Random):
    rule = "Draws a number of classes for each row of its input."

    def draws(self, at: Operands) -> Dim:
        raise NotImplementedError

    def shape(self, at: ShapeContext) -> Shape:
        at.require(at.rank(0) == 2, "its input must be [batch, classes]")
        rows, classes = at.shape(0)
        at.require(any_of(classes >= 1, eq(rows, 0)), "there must be a class to draw")
        return rows, self.draws(at)

    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        draws = self.draws(at)
        assert isinstance(draws, int)
        return categorical(rng, at.array(0), draws)


class _OnnxRandom(Random):
    """The shape and the default type are the input's if there is one."""

    rule = "Has the shape of its input if it has one, else the shape in its attributes."

    @property
    def seed(self) -> object:
        return self.attr("seed", None)

    def result_type(self, at: Operands) -> DType:
        if (code := self.attr("dtype", None)) is not None:
            return dtype_from_code(code)
        return at.dtype(0) if at.has(0) else np.dtype(np.float32)

    def shape(self, at: ShapeContext) -> Shape:
        return at.shape(0) if at.has(0) else tuple(self.attr("shape"))

    def sizes(self, at: RunContext) -> tuple[int, ...]:
        return at.shape(0) if at.has(0) else tuple(self.attr("shape"))


@onnx_op("RandomNormal", "RandomNormalLike")
class OnnxRandomNormal(_OnnxRandom):
    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return rng.normal(self.attr("mean", 0.0), abs(self.attr("scale", 1.0)), self.sizes(at))


@onnx_op("RandomUniform", "RandomUniformLike")
class OnnxRandomUniform(_OnnxRandom):
    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return uniform(
            rng, self.sizes(at), self.attr("low", 0.0), self.attr("high", 1.0), self.result_type(at)
        )


@onnx_op("Bernoulli")
class OnnxBernoulli(_OnnxRandom):
    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return rng.random(self.sizes(at)) < at.array(0).astype(np.float64)


@onnx_op("Multinomial")
class OnnxMultinomial(Multinomial, _OnnxRandom):
    def result_type(self, at: Operands) -> DType:
        code = self.attr("dtype", None)
        return np.dtype(np.int32) if code is None else dtype_from_code(code)

    def draws(self, at: Operands) -> Dim:
        return int(self.attr("sample_size", 1))


class _LiteRandom(Random):
    rule = "Has the shape that its input lists."

    @property
    def seed(self) -> object:
        seeds = self.attr("seed", 0), self.attr("seed2", 0)
        return seeds if any(seeds) else None

    def result_type(self, at: Operands) -> DType:
        return np.dtype(self.node.output().declared.dtype or np.float32)

    def shape(self, at: ShapeContext) -> Shape:
        return at.sizes(0)


@lite_op("RANDOM_STANDARD_NORMAL")
class LiteRandomNormal(_LiteRandom):
    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return rng.standard_normal(at.ints(0))


@lite_op("RANDOM_UNIFORM")
class LiteRandomUniform(_LiteRandom):
    def draw(self, at: RunContext, rng: np.random.Generator) -> Array:
        return uniform(rng, at.ints(0), 0.0, 1.0, self.result_type(at))


@lite_op("MULTINOMIAL")
class LiteMultinomial(Multinomial, _LiteRandom):
    def draws(self, at: Operands) -> Dim:
        return count(at, 1, "draws")
