"""Random graphs of the ops that passes rewrite, as ONNX or TFLite, over two symbolic sizes.

Ops are drawn blindly and kept if inference accepts them. Whether a graph runs, and what it gives,
is for a runtime to say.
"""

from dataclasses import replace

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from shapestep import Model
from shapestep.infer import Inputs
from shapestep.ir import Declared, Graph, Module, Node, Value

INPUT_SHAPES = [("n", "m"), ("n", 1, "m"), (2, "n", 4), ("n", "m", 2), (1, "n"), ("m",), (4, "m"), (2, 3)]
FLOAT = np.dtype("float32")


class RandomGraph:
    def __init__(self, rng, format):
        self.rng, self.format, self.is_lite = rng, format, format != "onnx"
        self.opset = rng.choice([9, 11, 13, 14, 18, 21])
        self.index = np.dtype("int32" if self.is_lite else "int64")
        shapes = rng.choices(INPUT_SHAPES, k=2)
        self.inputs = [Value(f"x{at}", Declared(FLOAT, shape)) for at, shape in enumerate(shapes)]
        self.tensors, self.sizes, self.nodes, self.count = list(self.inputs), [], [], 0
        self.enclosing = []
        self.inference = self.model(self.inputs).infer()

    def model(self, outputs):
        graph = Graph((*self.enclosing, *self.nodes), tuple(self.inputs), tuple(outputs), "main")
        return Model(
            Inputs.of(Module(self.format, graph, opsets={} if self.is_lite else {"onnx": self.opset}))
        )

    def grown(self, steps):
        """The model after so many tries to add something."""
        for _ in range(steps):
            self.try_one()
        made = [value for value in self.tensors + self.sizes if value not in self.inputs]
        outputs = [self.tensors[-1], *self.rng.sample(made, min(len(made), self.rng.randint(0, 3)))]
        return self.model(dict.fromkeys(outputs))

    def try_one(self):
        x = self.tensors[-1] if self.rng.random() < 0.7 else self.rng.choice(self.tensors)
        before, sizes = list(self.nodes), list(self.sizes)
        results = self.rng.choice(self.STEPS)(self, x, self.shape(x))
        inference = self.model(results or [x]).infer()
        shapes = [inference.trace.fact(value).shape for value in results]
        if inference.errors or any(shape is None or len(shape) > 4 for shape in shapes):
            self.nodes, self.sizes = before, sizes
        else:
            self.inference = inference
            self.tensors += results

    def shape(self, value):
        return self.inference.trace.fact(value).shape

    # Nodes

    def value(self, dtype, shape=None):
        self.count += 1
        return Value(f"v{self.count}", Declared(np.dtype(dtype), shape))

    def constant(self, data, dtype=None):
        self.count += 1
        return Value.of(f"c{self.count}", data, dtype or self.index)

    def add(self, names, *inputs, dtype=None, outputs=1, **attrs):
        """`names` holds the op's name in ONNX, then in TFLite unless that is the same in capitals."""
        name = names.split()[-1].upper() if self.is_lite else names.split()[0]
        inputs = tuple(x if isinstance(x, Value) else self.constant(x) for x in inputs)
        results = tuple(self.value(dtype or inputs[0].declared.dtype) for _ in range(outputs))
        dialect, version = ("lite", 0) if self.is_lite else ("onnx", self.opset)
        self.nodes.append(Node(name, inputs, results, attrs, dialect=dialect, version=version))
        return results[0] if outputs == 1 else results

    def cast(self, x, dtype):
        attrs = {} if self.is_lite else {"to": int(np_dtype_to_tensor_dtype(np.dtype(dtype)))}
        return self.add("Cast", x, dtype=dtype, **attrs)

    def with_axis(self, names, x, axis):
        if self.is_lite and names == "Squeeze":
            return self.add(names, x, squeeze_dims=(axis,))
        return (
            self.add(names, x, [axis])
            if self.is_lite or self.opset >= 13
            else self.add(names, x, axes=(axis,))
        )

    def measure(self, x):
        return self.add("Shape", x, dtype=self.index, **({"out_type": self.index} if self.is_lite else {}))

    def size(self, x, axis=None):
        """A vector of one size, measured and perhaps computed with."""
        rng, shape = self.rng, self.shape(x)
        if not shape:
            return self.constant([1])
        size = self.add(
            "Gather", self.measure(x), [rng.randrange(len(shape)) if axis is None else axis], axis=0
        )
        if axis is None and rng.random() < 0.5:
            other = (
                rng.choice(self.sizes) if self.sizes and rng.random() < 0.3 else [rng.choice([1, 1, 2, -1])]
            )
            size = self.add(rng.choice(["Add", "Sub", "Mul"]), size, other)
        self.sizes.append(size)
        return size

    def joined(self, parts):
        if not any(isinstance(part, Value) for part in parts):
            return self.constant(parts)
        parts = [part if isinstance(part, Value) else [part] for part in parts]
        return self.add("Concat CONCATENATION", *parts, dtype=self.index, axis=0)

    def axis(self, shape):
        return self.rng.randrange(max(len(shape), 1))

    def bound(self, x):
        return self.size(x) if self.rng.random() < 0.3 else self.rng.choice([-9, -2, -1, 0, 0, 1, 2, 3, 99])

    def sliced(self, x, axis, start, end, step=1):
        if self.is_lite:
            start, end = (self.joined([0] * axis + [each]) for each in (start, end))
            return self.add("STRIDED_SLICE", x, start, end, [1] * axis + [step], end_mask=(1 << axis) - 1)
        if self.opset >= 10:
            return self.add("Slice", x, self.joined([start]), self.joined([end]), [axis], [step])
        start, end = (each if isinstance(each, int) else 1 for each in (start, end))
        return self.add("Slice", x, starts=(start,), ends=(end,), axes=(axis,))

    # Steps: each returns the float tensors that it made.

    def reshape(self, x, shape):
        rng = self.rng
        like = rng.choice([x, x, *self.tensors[-3:]])
        target = [
            dim if isinstance(dim, int) and rng.random() < 0.7 else self.size(like, axis)
            for axis, dim in enumerate(self.shape(like))
        ]
        if rng.random() < 0.4:
            rng.shuffle(target)
        if rng.random() < 0.5:
            at = self.axis(target)
            target[at : at + rng.randint(1, 2)] = rng.choice([[-1], [-1], [0], [2, -1]])
        if rng.random() < 0.3:
            target.insert(self.axis(target), 1)
        literal = not self.is_lite and self.opset >= 14 and -1 not in target and rng.random() < 0.4
        return [self.add("Reshape", x, self.joined(target), **({"allowzero": 1} if literal else {}))]

    def change_rank(self, x, shape):
        if 1 in shape and self.rng.random() < 0.6:
            return [self.with_axis("Squeeze", x, shape.index(1))]
        return [self.with_axis("Unsqueeze EXPAND_DIMS", x, self.rng.randint(0, len(shape)))]

    def transpose(self, x, shape):
        for _ in range(self.rng.randint(1, 2) if shape else 0):
            order = tuple(self.rng.sample(range(len(shape)), len(shape)))
            x = self.add("Transpose", x, order) if self.is_lite else self.add("Transpose", x, perm=order)
        return [x]

    def slice(self, x, shape):
        result = x
        for _ in range(self.rng.randint(1, 2)):
            step = self.rng.choice([1, 1, 1, 2, -1])
            result = self.sliced(result, self.axis(shape), self.bound(x), self.bound(x), step)
        return [result]

    def share_out(self, x, shape):
        axis = self.axis(shape)
        if self.rng.random() < 0.5:
            parts = [self.sliced(x, axis, 0, 1), self.sliced(x, axis, 1, 99)]
        else:
            wrap = self.rng.choice([int, lambda index: [index]])
            parts = [self.add("Gather", x, wrap(index), axis=axis) for index in (1, 0)]
        return [*parts, self.add("Sub", *parts)]

    def concat(self, x, shape):
        axis = self.axis(shape)
        others = self.rng.choices([x, *self.tensors[-3:]], k=self.rng.randint(0, 2))
        if self.rng.random() < 0.3:
            others.append(self.sliced(x, axis, 0, 0))
        return [self.add("Concat CONCATENATION", x, *others, axis=axis)]

    def expand(self, x, shape):
        like = self.rng.choice(self.tensors[-3:])
        target = [self.size(like, axis) for axis in range(len(self.shape(like)))] or [2]
        expanded = self.add("Expand BROADCAST_TO", x, self.joined(target))
        return [expanded, self.add("Mul", expanded, like)]

    def arithmetic(self, x, shape):
        rng = self.rng
        other = self.constant(
            np.full(rng.choice([(), (1,), (1, 1), (2,)]), rng.choice([0.0, -0.0, 1, 1, 2])), FLOAT
        )
        if rng.random() < 0.3:
            other = rng.choice(self.tensors)
        return [self.add(rng.choice(["Add", "Sub", "Mul", "Div"]), *rng.sample([x, other], 2))]

    def fill(self, x, shape):
        number = np.float32(self.rng.choice([0, 1, 2]))
        if self.is_lite:
            filled = self.add("FILL", self.measure(x), self.constant(number, FLOAT), dtype=FLOAT)
        else:
            value = self.constant([number], FLOAT).constant
            filled = self.add("ConstantOfShape", self.measure(x), dtype=FLOAT, value=value)
        return [self.add(self.rng.choice(["Add", "Mul"]), self.rng.choice(self.tensors[-2:]), filled)]

    def unary(self, x, shape):
        op = self.rng.choice(["Neg", "Relu", "Abs", "Identity NEG"])
        return [self.add(op, self.add(op, x)), self.add(op, x)]

    def casts(self, x, shape):
        # Casting an infinite float to an integer is undefined, so integers start as a comparison.
        if self.rng.random() < 0.5:
            x = self.add("Less", x, self.constant(0.5, FLOAT), dtype=bool)
            for dtype in self.rng.choices(["int32", "int64", "float32", "bool"], k=2):
                x = self.cast(x, dtype)
        return [self.cast(x, FLOAT)]

    def choose(self, x, shape):
        tested = self.rng.choice([x, self.cast(self.size(x), FLOAT)])
        condition = self.add("Less", tested, self.constant(self.rng.choice([0, 2]), FLOAT), dtype=bool)
        if self.rng.random() < 0.5:
            condition = self.add("Not LOGICAL_NOT", condition)
        chosen = self.add("Where SELECT_V2", condition, x, self.rng.choice(self.tensors[-2:]), dtype=FLOAT)
        return [self.add("Abs", chosen)]  # onnxruntime's Where loses the sign of a zero.

    def use_size(self, x, shape):
        return [self.add("Add", x, self.cast(self.size(self.rng.choice(self.tensors)), FLOAT))]

    def select(self, x, shape):
        """A size that depends on data."""
        positive = self.add("Less", self.constant(0, FLOAT), x, dtype=bool)
        return [self.cast(self.add("NonZero WHERE", positive, dtype="int64"), FLOAT)] if shape else []

    def branch(self, x, shape):
        limit = self.constant([self.rng.choice([0, 1, 2])], FLOAT)
        condition = self.add("Less", self.cast(self.size(x), FLOAT), limit, dtype=bool)
        graphs = {key: self.body(x) for key in ("then_branch", "else_branch")}
        given = list(dict.fromkeys(v for g in graphs.values() for v in g.captures)) if self.is_lite else []
        graphs = {key: self.taking(graph, given) for key, graph in graphs.items()}
        return [self.add("If", condition, *given, dtype=FLOAT, **graphs)]

    def loop(self, x, shape):
        if self.is_lite:
            return []
        body, turn, flag = self.taking(self.body(x), [x]), self.value("int64", ()), self.value(bool, ())
        goes_on = self.add("Identity", flag)
        body = Graph((self.nodes.pop(), *body.nodes), (turn, flag, *body.inputs), (goes_on, *body.outputs))
        turns = self.rng.choice([self.constant(2), self.with_axis("Squeeze", self.size(x, 0), 0)])
        return [self.add("Loop", turns, self.constant(True, bool), x, dtype=FLOAT, body=body)]

    def taking(self, graph, captures):
        """The graph with these values as its inputs."""
        inputs = {value: self.value(value.declared.dtype) for value in captures}
        return replace(graph.substituted(inputs), inputs=tuple(inputs.values()))

    def body(self, x):
        saved = self.enclosing, self.nodes, self.tensors, self.sizes, self.inference
        self.enclosing, self.nodes = self.enclosing + self.nodes, []
        self.tensors, self.sizes = [*self.tensors, x], list(self.sizes)
        for _ in range(2):
            self.try_one()
        result = self.add("Identity NEG", self.tensors[-1])
        graph = Graph(tuple(self.nodes), (), (result,))
        self.enclosing, self.nodes, self.tensors, self.sizes, self.inference = saved
        return graph

    STEPS = (
        *(reshape, reshape, reshape, change_rank, change_rank, transpose, transpose, slice, slice, share_out),
        *(concat, expand, arithmetic, arithmetic, fill, unary, casts, choose, use_size),
        *(select, branch, loop),
    )
