"""Graphs that load but make no sense go through every stage, and only our own errors come out."""

import copy
import random
from collections import Counter

from onnx import helper

import shapestep
from support.node_suite import cases

NUMBERS = [0, -1, 1, 2, 7, -100, 2**20, 2**31, 2**40, 2**63 - 1, -(2**63)]


def mutate(graph, rng):
    node, tensor = rng.choice(graph.node), rng.choice(graph.input).type.tensor_type
    number = rng.choice(NUMBERS)
    choice = rng.randrange(6)
    if choice == 0 and node.attribute:
        attribute = rng.choice(node.attribute)
        wrong = rng.choice([number, [number], [number, 1], 0.5, "text"])
        attribute.CopyFrom(helper.make_attribute(attribute.name, wrong))
    elif choice == 1:
        node.input[:] = rng.sample([*node.input, ""], rng.randint(0, len(node.input) + 1))
    elif choice == 2:
        node.output.append(f"extra{len(node.output)}")
    elif choice == 3:
        tensor.elem_type = rng.randrange(23)
    elif choice == 4 and tensor.shape.dim:
        rng.choice(tensor.shape.dim).dim_value = number
    else:
        tensor.shape.dim.add(dim_param="n")


def outcome(proto, path):
    try:
        model = shapestep.load(proto)
        repr(model.infer())
        assert model.session().step.reason
        model.optimize().model.save(path)
        model.run(memory_limit=1 << 24)
    except shapestep.ShapestepError as error:
        return type(error)
    return None


def test_mutated_node_tests_raise_only_our_errors(tmp_path):
    rng = random.Random(0)
    graphs = [case.model for case in cases() if len(case.model.graph.node) == 1 and case.model.graph.input]
    graphs = [model for model in graphs if model.graph.node[0].op_type != "Loop"]  # It may never end.
    outcomes = Counter()
    for original in rng.sample(graphs, 1000):
        proto = copy.deepcopy(original)
        for _ in range(rng.randint(1, 3)):
            mutate(proto.graph, rng)
        outcomes[outcome(proto, tmp_path / "m.onnx")] += 1
    assert outcomes[None] and outcomes[shapestep.ShapeError]
