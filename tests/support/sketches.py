"""Small graphs made straight in the IR, for tests that need no shapes."""

import random

from shapestep.ir import Graph, Node, Value


def node(op, *inputs, name="", **attrs):
    return Node(op, inputs, (Value(f"{name or op}:0"),), attrs, name)


def graph_of(source, *nodes):
    return Graph(nodes, (source,), (nodes[-1].output(),))


def chain(ops, name=lambda index: ""):
    source = value = Value("x")
    nodes = []
    for index, op in enumerate(ops):
        nodes.append(node(op, value, name=name(index)))
        value = nodes[-1].output()
    return graph_of(source, *nodes)


def tangle(count, seed):
    """Random edges of any length, in scopes that interleave."""
    rng = random.Random(seed)
    values, nodes = [Value("x")], []
    for index in range(count):
        op = rng.choice(["Add", "Mul", "Shape", "Concat"])
        scope = f"/block.{index // 40}/{rng.choice('aab')}"
        nodes.append(node(op, values[-1], rng.choice(values), name=f"{scope}/{op}_{index}"))
        values.append(nodes[-1].output())
    return graph_of(values[0], *nodes)


def no_shape(value):
    return ""
