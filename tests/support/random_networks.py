"""Random ONNX networks: the ops of `RandomGraph`, and layers, reductions and spelled-out functions too."""

import math
import operator
import random

import numpy as np

from shapestep.ir import Declared, Value
from support.onnx_ops import noise, onnxruntime_session
from support.random_graphs import FLOAT, RandomGraph
from support.rewritten import saved

INPUT_SHAPES = [("n", 2, "m", 3), (1, 2, "n", "m"), ("n", 4, "m"), (2, "n", 4), ("n", 4), ("n", "m"), ("m",)]
SIZES = (0, 1, 1, 2, 2, 3, 4, 5, 6, 7)


class RandomNetwork(RandomGraph):
    def __init__(self, rng):
        super().__init__(rng, "onnx")
        self.opset = rng.choice([11, 13, 17, 18, 20, 23])
        shapes = rng.choices(INPUT_SHAPES, k=2)
        self.inputs = [Value(f"x{at}", Declared(FLOAT, shape)) for at, shape in enumerate(shapes)]
        self.tensors, self.has_loop = list(self.inputs), False
        self.inference = self.model(self.inputs).infer()

    def weights(self, *shape):
        return self.constant(noise(*shape, seed=self.count), FLOAT)

    def number(self, value):
        return self.constant(value, FLOAT)

    def numbers(self, choices, count):
        return tuple(self.rng.choices(choices, k=count))

    def channels(self, shape, axis=1):
        """The size of an axis, if it has one that weights can be made for."""
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) and 0 < size <= 16 else None

    def reduced(self, op, x, axes, **attrs):
        as_input = self.opset >= (13 if op == "ReduceSum" else 18)
        return self.add(op, x, axes, **attrs) if as_input else self.add(op, x, axes=tuple(axes), **attrs)

    def window(self, sizes):
        attrs = {"strides": self.numbers([1, 1, 2, 3], len(sizes))}
        # With a stride longer than the window SAME padding can be negative, which onnxruntime refuses.
        if self.rng.random() < 0.4 and all(map(operator.le, attrs["strides"], sizes)):
            return attrs | {"auto_pad": self.rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
        return attrs | {"pads": tuple(self.rng.randrange(size) for size in sizes * 2)}

    # Steps

    def arithmetic(self, x, shape):
        """Unlike the one it replaces it never divides by zero, as rounding may differ here."""
        rng, axis = self.rng, self.rng.choice([1, 1, len(shape) - 1])
        along = (self.channels(shape, axis) or 1, *[1] * (len(shape) - 1 - axis))
        other = rng.choice([self.number(2), self.weights(*along), self.weights(*along), *self.tensors[-2:]])
        if other.constant and rng.random() < 0.2:
            return [self.add("Div", x, other)]
        return [self.add(rng.choice(["Add", "Sub", "Mul"]), *rng.sample([x, other], 2))]

    def concat(self, x, shape):
        """An empty part fits the others here, or else onnxruntime would not load the model."""
        parts = [x, *self.rng.choices([x, *self.tensors[-3:]], k=self.rng.randint(0, 2))]
        if any(0 in self.shape(part) for part in parts):
            parts = [x, x]
        return [self.add("Concat", *parts, axis=self.axis(shape))]

    def loop(self, x, shape):
        """One at most: loops in loops that double a tensor outgrow any memory."""
        had_loop, self.has_loop = self.has_loop, True
        return [] if had_loop else super().loop(x, shape)

    def convolve(self, x, shape):
        rng, channels = self.rng, self.channels(shape)
        if not channels or len(shape) < 3:
            return []
        groups, sizes = rng.choice([1, channels]), self.numbers([1, 2, 3], len(shape) - 2)
        attrs = self.window(sizes) | {"group": groups}
        if "pads" in attrs:
            attrs["dilations"] = self.numbers([1, 1, 2], len(sizes))
        bias = [self.weights(2 * groups)] * rng.randint(0, 1)
        if rng.random() < 0.3:
            y = self.add("ConvTranspose", x, self.weights(channels, 2, *sizes), *bias, **attrs)
        else:
            if rng.random() < 0.3:
                x = self.add("Pad", x, [0, 0, *self.numbers([0, 1], len(sizes))] * 2)
            y = self.add("Conv", x, self.weights(2 * groups, channels // groups, *sizes), *bias, **attrs)
        return [y, *self.batch_norm(y, (1, 2 * groups))] if rng.random() < 0.3 else [y]

    def batch_norm(self, x, shape):
        if not (channels := self.channels(shape)):
            return []
        variance = self.number(noise(channels) ** 2 + 0.5)
        return [self.add("BatchNormalization", x, *(self.weights(channels) for _ in range(3)), variance)]

    def pool(self, x, shape):
        if len(shape) < 3:
            return []
        sizes, op = self.numbers([1, 2, 3], len(shape) - 2), self.rng.choice(["MaxPool", "AveragePool"])
        attrs = self.window(sizes)
        if "pads" in attrs:
            attrs["ceil_mode"] = self.rng.randint(0, 1)
        return [self.add(op, x, kernel_shape=sizes, **attrs)]

    def pad(self, x, shape):
        amounts = self.numbers([0, 0, 0, 1, 2, -1], 2 * len(shape))
        mode = self.rng.choice(["constant", "constant", "edge", "reflect"])
        return [self.add("Pad", x, amounts, mode=mode)] if shape else []

    def resize(self, x, shape):
        rng, nothing = self.rng, self.number([])
        if len(shape) != 4:
            return []
        attrs = {
            "mode": rng.choice(["nearest", "linear"]),
            "nearest_mode": rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
            "coordinate_transformation_mode": rng.choice(["asymmetric", "half_pixel", "align_corners"]),
        }
        if rng.random() < 0.5:
            scales = self.number([1, 1, *self.numbers([0.5, 0.7, 1, 1.5, 2], 2)])
            return [self.add("Resize", x, nothing, scales, **attrs)]
        sizes = self.joined([self.size(x, 0), self.size(x, 1), self.size(x), rng.randint(1, 5)])
        return [self.add("Resize", x, nothing, nothing, sizes, **attrs)]

    def multiply(self, x, shape):
        rng, depth = self.rng, self.channels(shape, -1)
        if not depth or rng.random() < 0.3:
            return [self.add("MatMul", x, rng.choice(self.tensors))]
        if len(shape) == 2 and rng.random() < 0.5:
            return [self.add("Gemm", x, self.weights(3, depth), self.weights(3), transB=1, beta=0.5)]
        return [self.add("MatMul", x, self.weights(depth, 4))]

    def reduce(self, x, shape):
        op = self.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
        axes = self.rng.sample(range(len(shape)), min(len(shape), self.rng.randint(1, 2)))
        return [self.reduced(op, x, axes, keepdims=self.rng.randint(0, 1))] if shape else []

    def along_axis(self, x, shape):
        axis, op = self.axis(shape), self.rng.choice(["Softmax", "Flatten", "CumSum", "Tile"])
        if op == "Tile":
            return [self.add(op, x, self.numbers([1, 1, 2], len(shape)))]
        return [self.add(op, x, axis) if op == "CumSum" else self.add(op, x, axis=axis)]

    def count_up(self, x, shape):
        limit = self.with_axis("Squeeze", self.size(x), 0)
        steps = self.add("Range", self.rng.choice([0, 0, 1]), limit, self.rng.choice([1, 1, 2]))
        return [self.add("Gather", x, steps, axis=self.axis(shape)), self.cast(steps, FLOAT)][::-1]

    def clamp(self, x, shape):
        for op in self.numbers(["Relu", "Clip", "Min", "Max"], self.rng.randint(1, 2)):
            limits = self.numbers([-1, 0, 0.5, 6], {"Relu": 0, "Clip": 2}.get(op, 1))
            x = self.add(op, x, *map(self.number, limits))
        return [x]

    def gelu(self, x, shape):
        gate = self.add("Add", self.add("Erf", self.add("Div", x, self.number(math.sqrt(2)))), self.number(1))
        return self.product_of([x, gate, self.number(self.rng.choice([0.5, 0.5, 2]))])

    def hard_swish(self, x, shape):
        ramp = self.add("Clip", self.add("Add", x, self.number(3)), self.number(0), self.number(6))
        return self.product_of([self.rng.choice([x, x, *self.tensors[-2:]]), ramp, self.number(1 / 6)])

    def normalize(self, x, shape):
        if not shape:
            return []
        axes = self.rng.choice([[-1], [-1], [0]])
        if self.rng.random() < 0.5:
            x = self.add("Sub", x, self.reduced("ReduceMean", x, axes))
        variance = self.reduced("ReduceMean", self.add("Pow", x, self.number(2)), axes)
        inverse = self.add("Reciprocal", self.add("Sqrt", self.add("Add", variance, self.number(0.1))))
        return self.product_of([x, inverse, self.weights(self.channels(shape, -1) or 1)])

    def product_of(self, factors):
        first, second, third = self.rng.sample(factors, 3)
        partial = self.add("Mul", first, second)
        return [partial, self.add("Mul", partial, third)]

    STEPS = (
        *(
            step
            for step in dict.fromkeys(RandomGraph.STEPS)
            if step.__name__ not in ("arithmetic", "concat", "loop")
        ),
        *(concat, loop),
        *(
            arithmetic,
            arithmetic,
            arithmetic,
            convolve,
            convolve,
            convolve,
            batch_norm,
            pool,
            pool,
            pad,
            resize,
        ),
        *(resize, multiply, multiply, reduce, along_axis, count_up, clamp, gelu, hard_swish, normalize),
    )


def random_network(seed, steps=9):
    """A model, and the generator of random numbers that made it."""
    rng = random.Random(seed)
    return RandomNetwork(rng).grown(steps), rng


def random_feeds(model, rng):
    sizes = {name: rng.choice(SIZES) for name in "nm"}
    shapes = {x.name: [sizes.get(dim, dim) for dim in x.declared.shape] for x in model.module.graph.inputs}
    return {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}


def runtime_of(model):
    """A function from feeds to onnxruntime's outputs, or to its error."""
    session = onnxruntime_session(saved(model))

    def run(feeds):
        try:
            return session.run(None, feeds)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            return error

    return run


def assert_close(got, want, context):
    """Equal in shape, and within rounding of the peak."""
    for mine, theirs in zip(got, want, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape), context
        if np.isfinite(theirs).all():
            allowed = 1e-3 * (1 + np.abs(theirs).max(initial=0))
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=allowed, err_msg=str(context))
