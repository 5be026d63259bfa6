"""Random networks that are dynamic in all that their exporters would bake in."""

import random
from typing import ClassVar

import numpy as np

from shapestep import Builder
from support.onnx_ops import noise

WIDTH, HEADS, LONGEST = 16, 4, 40


class Network:
    """A stack of random blocks. The same seed gives the same blocks and weights at any sizes."""

    def __init__(self, seed, sizes):
        self.rng, self.g, self.count = random.Random(seed), Builder(), 0
        x = self.g.input("x", self.input_shape(sizes))
        x = self.stem(x)
        for _ in range(self.rng.randint(2, 4)):
            x = self.rng.choice(self.BLOCKS)(self, x)
        self.model = self.g.build(y=self.rng.choice(self.HEADS)(self, x))

    def weights(self, *shape):
        self.count += 1
        return self.g.constant(noise(*shape, seed=self.count) * np.float32(0.3))

    def as_float(self, size):
        return self.g.size(size).cast("float32")

    def same(self, x):
        return x


class Sequences(Network):
    EXPORTED: ClassVar = {"batch": (1, 1, 2, 4), "seq": (4, 6, 8, 12, 16)}

    @staticmethod
    def input_shape(sizes):
        return [sizes["batch"], sizes["seq"], WIDTH]

    def stem(self, x):
        return x

    def dense(self, x):
        batch, seq, _ = x.shape
        rows = x.reshape(self.rng.choice([-1, batch * seq]), WIDTH)
        return x + (rows @ self.weights(WIDTH, WIDTH)).relu().reshape(batch, seq, WIDTH)

    def attention(self, x):
        (batch, seq, _), rng = x.shape, self.rng
        folds_heads, size = rng.random() < 0.5, WIDTH // HEADS

        def heads():
            each = (x @ self.weights(WIDTH, WIDTH)).reshape(batch, seq, HEADS, size).transpose(0, 2, 1, 3)
            return each.reshape(batch * HEADS, seq, size) if folds_heads else each

        scores = heads() @ heads().mT / 2.0
        if rng.random() < 0.5:
            positions = self.g.arange(seq)
            later = self.g.op("Greater", positions.reshape(1, -1), positions.reshape(-1, 1))
            scores = self.g.op("Where", later, np.float32(-1e9), scores)
        mixed = (scores.softmax() @ heads()).reshape(batch, HEADS, seq, size)
        return x + mixed.transpose(0, 2, 1, 3).reshape(batch, seq, WIDTH)

    def time_major(self, x):
        batch, seq, _ = x.shape
        rows = x.transpose(1, 0, 2).reshape(seq * batch, WIDTH) @ self.weights(WIDTH, WIDTH)
        return rows.reshape(seq, batch, WIDTH).transpose(1, 0, 2)

    def positions(self, x):
        return x + self.g.op("Gather", self.weights(LONGEST, WIDTH), self.g.arange(x.shape[1]))

    def class_token(self, x):
        target = self.g.op("Concat", self.g.size(x.shape[0]).reshape(1), np.array([1, WIDTH]), axis=0)
        return self.g.op("Concat", self.g.op("Expand", self.weights(1, 1, WIDTH), target), x, axis=1)

    def centered(self, x):
        return x - x.sum(1, keepdims=True) / self.as_float(x.shape[1])

    def differences(self, x):
        seq = x.shape[1]
        return self.g.op("Concat", x[:, :1], x[:, 1:seq] - x[:, : seq - 1], axis=1)

    def strided(self, x):
        y = self.g.op("Conv", x.mT, self.weights(WIDTH, WIDTH, 3), strides=[2], pads=[1, 1])
        return y.mT

    def recurrent(self, x):
        batch, seq, _ = x.shape
        sizes = self.g.op("Concat", np.array([1]), self.g.size(batch).reshape(1), np.array([WIDTH]), axis=0)
        matrices = self.weights(1, WIDTH, WIDTH), self.weights(1, WIDTH, WIDTH)
        zeros = self.g.op("ConstantOfShape", sizes)
        y = self.g.op("RNN", x.transpose(1, 0, 2), *matrices, None, None, zeros, hidden_size=WIDTH)
        return y.reshape(seq, batch, WIDTH).transpose(1, 0, 2)

    def last(self, x):
        return x[:, x.shape[1] - 1] @ self.weights(WIDTH, 3)

    def mean(self, x):
        return x.sum(1) / self.as_float(x.shape[1])

    BLOCKS = (
        dense,
        attention,
        attention,
        time_major,
        positions,
        class_token,
        centered,
        differences,
        strided,
        recurrent,
    )
    HEADS = (Network.same, last, mean)


class Images(Network):
    EXPORTED: ClassVar = {"batch": (1, 1, 2, 4), "H": (8, 12, 16), "W": (8, 16)}
    CHANNELS = 4

    @staticmethod
    def input_shape(sizes):
        return [sizes["batch"], 3, sizes["H"], sizes["W"]]

    def conv(self, x, stride=1):
        weights = self.weights(self.CHANNELS, x.shape[1], 3, 3)
        return self.g.op("Conv", x, weights, strides=[stride] * 2, pads=[1] * 4)

    stem = conv

    def down(self, x):
        return self.conv(x, 2)

    def skip(self, x):
        sizes = self.g.op("Shape", x)
        return self.conv(self.g.op("Concat", x, self.g.op("Resize", self.down(x), None, None, sizes), axis=1))

    def shuffle(self, x):
        batch, channels, height, width = x.shape
        grouped = x.reshape(batch, 2, channels // 2, height, width)
        return grouped.transpose(0, 2, 1, 3, 4).reshape(batch, -1, height, width)

    def excite(self, x):
        batch, channels, height, width = x.shape
        means = x.reshape(batch, channels, -1).sum(2) / self.as_float(height * width)
        return x * (means @ self.weights(channels, channels)).reshape(batch, channels, 1, 1)

    def attend(self, x):
        batch, channels, height, width = x.shape
        tokens = x.reshape(batch, channels, height * width).mT
        return ((tokens @ tokens.mT).softmax() @ tokens).mT.reshape(batch, channels, height, width)

    def patches(self, x):
        batch, channels, height, width = x.shape
        cut = x.reshape(batch, channels, height // 2, 2, width // 2, 2).transpose(0, 1, 3, 5, 2, 4)
        return self.conv(cut.reshape(batch, 4 * channels, height // 2, width // 2))

    def grid(self, x):
        columns = self.g.arange(x.shape[3]).cast("float32") / self.as_float(x.shape[3])
        return x + columns + self.g.arange(x.shape[2]).cast("float32").reshape(-1, 1)

    def boxes(self, x):
        return x.transpose(0, 2, 3, 1).reshape(x.shape[0], -1, 2)

    def classes(self, x):
        return x.mean(2, 3, keepdims=True).reshape(x.shape[0], -1) @ self.weights(self.CHANNELS, 3)

    BLOCKS = (down, skip, skip, shuffle, excite, attend, patches, grid)
    HEADS = (Network.same, boxes, classes)
