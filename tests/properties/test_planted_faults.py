"""One fault is planted in a random model. If onnxruntime shows that it matters, `compare` must find it.

SHAPESTEP_SEEDS=START:STOP chooses other models than the usual ones. With -s the rates are printed.
"""

import os
import random
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

from shapestep import load
from support.faults import named
from support.onnx_ops import noise, onnxruntime_session
from support.random_networks import random_feeds, random_network
from support.rewritten import saved

SEEDS = range(*map(int, os.environ.get("SHAPESTEP_SEEDS", "0:40").split(":")))
ALIKE = [
    ["Relu", "Softplus", "Abs", "Elu"],
    ["Tanh", "Sin", "Softsign", "Sigmoid"],
    ["Add", "Sub", "Mul"],
    ["Min", "Max"],
    ["ReduceMean", "ReduceMax", "ReduceSum"],
    ["Softmax", "LogSoftmax"],
]
PAST_A_LENGTH = [
    "cut = Slice(IN, zero, limit, zero)\n rest = Slice(IN, limit, far, zero)\n bent = Neg(rest)\n"
    "OUT = Concat <axis = 0> (cut, bent)",
    "shape = Shape(IN)\n rows = Gather(shape, origin)\n at = Range(origin, rows, step)\n"
    "late = GreaterOrEqual(at, limit)\n column = Unsqueeze(late, one)\n bent = Neg(IN)\n"
    "OUT = Where(column, bent, IN)",
    "rows = Shape <end = 1> (IN)\n long = Greater(rows, limit)\n OUT = If(long) <"
    "then_branch = a () => (float[] p) { p = Neg(IN) }, else_branch = b () => (float[] q) "
    "{ q = Identity(IN) }>",
    # No formula shows this one, since the positions are counted in floats.
    "flat = Mul(IN, nought)\n ones = Exp(flat)\n counts = CumSum(ones, origin)\n "
    "late = Greater(counts, bound)\n"
    "bent = Neg(IN)\n OUT = Where(late, bent, IN)",
]


def chain(rng, source, name, weights):
    """The lines of three random layers from `source` to the tensor `name`."""
    lines = []
    for result in (f"{name}_0", f"{name}_1", name):
        op = rng.choice([*ALIKE[0][1::2], *ALIKE[1], *ALIKE[2], "MatMul", "MatMul"])
        if op in (*ALIKE[2], "MatMul"):
            weights[f"w_{result}"] = noise(*[6] * (1 + (op == "MatMul")), seed=rng.randrange(999))
        lines.append(f"{result} = {op}({source}{f', w_{result}' * (f'w_{result}' in weights)})")
        source = result
    return lines


def branching_pair(seed):
    """A model with two branches, a copy with one fault, the kind of fault, and feeds that reach it."""
    rng, weights = random.Random(seed), {}
    parts = {
        name: chain(rng, "x" if name == "stem" else "stem", name, weights) for name in ("stem", "a", "b")
    }
    flag, condition, values = rng.choice(
        [
            ("bool[1]", "Identity(flag)", [[True], [False]]),
            ("int64", "Equal(flag, rate)", [8000, 16000]),
            ("float", "Greater(flag, level)", [np.float32(100), np.float32(0)]),
        ]
    )
    kind, part, length = rng.choice(["op", "constant", "length"]), rng.choice([*parts]), 4
    rows = rng.choice(["n", "batch", "samples", "H", "sequence_length"])
    weights |= {"rate": np.array(8000), "level": np.array(20, np.float32)}

    def model():
        text = {name: "\n".join(lines) for name, lines in parts.items()}
        return named(
            f"""g (float[{rows},6] x, {flag} flag) => (float[] y) {{ {text["stem"]}\n taken = {condition}
            y = If(taken) <then_branch = t () => (float[] a) {{ {text["a"]} }},
                           else_branch = e () => (float[] b) {{ {text["b"]} }}> }}""",
            **weights,
        )

    good, place = model(), rng.randrange(3)
    result, call = parts[part][place].split(" = ")
    if kind == "length":
        way = rng.randrange(len(PAST_A_LENGTH))
        length = rng.choice([10, 64, 447, 1000, *([4096, 30000] if way < 3 else [])])
        fault = PAST_A_LENGTH[way].replace("IN", "sound").replace("OUT", result)
        parts[part][place] = f"sound = {call}\n{fault}"
        numbers = {"zero": [0], "one": [1], "far": [2**62], "origin": 0, "step": 1, "limit": [length]}
        weights |= {name: np.array(number) for name, number in numbers.items()}
        weights |= {"nought": np.array(0, np.float32), "bound": np.array(length, np.float32)}
    elif f"w_{result}" in weights and (kind == "constant" or call.startswith("MatMul")):
        kind, weights[f"w_{result}"] = "constant", nudged(weights[f"w_{result}"], rng)
    else:
        kind, op = "op", call.partition("(")[0]
        parts[part][place] = f"{result} = {call.replace(op, another(op, rng))}"
    feeds = [{"x": noise(length + 50, 6), "flag": np.array(value)} for value in values]
    return good, model(), f"{kind} in {'the stem' if part == 'stem' else 'a branch'}", feeds


def another(op, rng):
    return rng.choice([each for group in ALIKE if op in group for each in group if each != op])


def nudged(array, rng):
    """With one element off by a tenth."""
    copy = array.copy()
    copy.flat[rng.randrange(copy.size)] *= 1.1
    return copy


def network_pair(seed):
    """The same for a random network of layers, layouts and shape arithmetic."""
    network, rng = random_network(seed, steps=6)
    good = onnx.load_from_string(data) if isinstance(data := saved(network), bytes) else data
    bad = onnx.ModelProto.FromString(good.SerializeToString())
    nodes = [node for node in bad.graph.node if any(node.op_type in group for group in ALIKE[:4])]
    floats = [each for each in bad.graph.initializer if each.data_type == 1 and 0 not in each.dims]
    if nodes and (not floats or rng.random() < 0.5):
        kind, node = "op in a network", rng.choice(nodes)
        node.op_type = another(node.op_type, rng)
    elif floats:
        kind, tensor = "constant in a network", rng.choice(floats)
        tensor.CopyFrom(numpy_helper.from_array(nudged(numpy_helper.to_array(tensor), rng), tensor.name))
    else:
        return good, bad, "none", []
    return good, bad, kind, [random_feeds(network, rng) for _ in range(8)]


def matters(good, bad, feeds):
    """Whether onnxruntime's results differ by 1% of their peak, on some feeds with no empty tensor."""
    for each in (each for each in feeds if all(array.size for array in each.values())):
        try:
            results = [onnxruntime_session(model).run(None, each) for model in (good, bad)]
        except Exception:  # Not every size is valid, and onnxruntime's errors share no narrower base.
            continue
        for a, b in zip(*results):
            if not np.isfinite(a).all():
                continue
            if a.shape != b.shape or (a.size and np.abs(a * 1.0 - b).max() > 0.01 * np.abs(a).max() + 1e-5):
                return True
    return False


def test_every_planted_fault_that_matters_is_found():
    planted, missed = Counter(), []
    for seed in SEEDS:
        for good, bad, kind, feeds in (branching_pair(seed), network_pair(seed)):
            if matters(good, bad, feeds):
                planted[kind] += 1
                missed += [(seed, kind)] * load(good).compare(bad).ok
    print(f"\nFound {planted.total() - len(missed)} of {planted.total()} planted faults: {dict(planted)}")
    assert not missed
    assert planted.total() > len(SEEDS) and len(planted) >= 7


def test_a_sound_rewrite_of_the_same_models_raises_no_alarm():
    models = [load(pair(seed)[0]) for seed in SEEDS[::3] for pair in (branching_pair, network_pair)]
    alarms = [repr(result) for model in models if not (result := model.compare(model.optimize().model)).ok]
    print(f"\n{len(alarms)} false alarms in {len(models)} sound pairs")
    assert not alarms
