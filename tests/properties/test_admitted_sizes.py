"""A size is admitted exactly when onnxruntime runs it, for random index computations inside random branches.

SHAPESTEP_SEEDS=START:STOP chooses other graphs than the usual ones. With -s, the rates are printed.
"""

import itertools
import os
import random

import numpy as np
import pytest

import shapestep
from support.checks import assert_shapes_hold, is_allowed
from support.onnx_ops import model_from_text, onnxruntime_session

SEEDS = range(*map(int, os.environ.get("SHAPESTEP_SEEDS", "0:40").split(":")))
SIZES = list(itertools.product(range(1, 13), (1, 2, 5), (False, True)))


class Writer:
    """Writes nodes in ONNX's text syntax. Each step takes a vector of indices and gives another."""

    def __init__(self, rng):
        self.rng, self.lines, self.names = rng, [], (f"t{number}" for number in itertools.count())

    def add(self, op, *inputs):
        operands = ", ".join(x if isinstance(x, str) else self.constant(x) for x in inputs)
        self.lines.append(f"{(name := next(self.names))} = {op}({operands})")
        return name

    def constant(self, value):
        kind = "float" if isinstance(np.ravel(value)[0], np.floating) else "int"
        return self.add(f"Constant<value_{kind}{'s' * isinstance(value, list)}={value}>")

    def size(self):
        n, m = self.add("Size", "x"), self.add("Size", "z")
        return self.rng.choice([n, n, n, m, self.add("Add", n, m)])

    def start(self):
        size, way = self.size(), self.rng.randrange(5)
        if way < 2:
            return self.add("Range", self.rng.choice([0, 0, 1]), size, self.rng.choice([1, 1, 2]))
        if way == 2:
            return self.add("Cast<to=7>", self.add("Range", 0.0, self.add("Cast<to=1>", size), 1.0))
        ones = self.add("ConstantOfShape<value=float[1]{1}>", self.add("Unsqueeze", size, [0]))
        if way == 3:
            return self.add("Squeeze", self.add("NonZero", ones), [0])
        return self.add("Cast<to=7>", self.add(f"CumSum<reverse={self.rng.randrange(2)}>", ones, 0))

    def arithmetic(self, x):
        op = self.rng.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        return self.add(op, x, self.rng.randint(2, 5) if op in ("Mul", "Div", "Mod") else self.operand())

    def operand(self):
        return self.rng.choice([self.rng.randint(1, 6), self.size()])

    def mirror(self, x):
        return self.add(self.rng.choice(["Abs", "Neg"]), self.add("Sub", self.operand(), x))

    def cut(self, x):
        start, end, step = self.rng.choice([(1, 99, 1), (0, -1, 1), (0, 99, 2), (-3, 99, 1), (-1, -99, -1)])
        return self.add("Slice", x, [start], [end], [0], [step])

    def join(self, x):
        return self.add("Concat<axis=0>", *self.rng.sample([x, self.rng.choice([x, self.start()])], 2))

    def choose(self, x):
        return self.add("Where", self.add("Less", x, self.operand()), self.arithmetic(x), x)

    def scale(self, x):
        scaled = self.add("Mul", self.add("Cast<to=1>", x), self.rng.choice([0.5, 1.5]))
        return self.add("Cast<to=7>", self.add("Floor", scaled))

    def distances(self, x):
        table = self.add("Sub", self.add("Unsqueeze", x, [1]), x)
        return self.add("Reshape", self.add("Abs", table), [-1])

    def pad(self, x):
        return self.add("Pad", x, [1, 1], self.rng.randint(0, 3))

    def lookup(self):
        """The nodes so far, and the rows that they look up."""
        x = self.start()
        steps = [self.arithmetic] * 3 + [self.mirror, self.cut, self.join, self.choose, self.scale, self.pad]
        for step in self.rng.choices(steps, k=self.rng.randint(1, 3)) + [self.distances] * (
            self.rng.random() < 0.2
        ):
            x = step(x)
        rows = self.add("Gather", self.constant([1.0] * self.rng.randint(5, 12)), x)
        text, self.lines = " ".join(self.lines), []
        return text, rows


def random_model(seed):
    writer = Writer(random.Random(seed))
    (first, a), (second, b) = writer.lookup(), writer.lookup()
    body = writer.rng.choice(
        [
            f"{first} y = Identity({a})",
            f"""y = If(flag) <then_branch = t () => ({a}) {{ {first} }},
                else_branch = e () => ({b}) {{ {second} }}>""",
        ]
    )
    return model_from_text(f"g (float[n] x, float[m] z, bool flag) => (float[] y) {{ {body} }}")


def feeds_at(n, m, flag):
    return {"x": np.ones(n, "float32"), "z": np.ones(m, "float32"), "flag": np.array(bool(flag))}


def outcome(seed):
    """Hold one graph against onnxruntime. Returns whether its limit is known, and how many offers ran."""
    proto = random_model(seed)
    session, model = onnxruntime_session(proto), shapestep.load(proto)

    def run(feeds):
        try:
            return session.run(None, feeds)
        except Exception:  # onnxruntime's errors share no narrower base.
            return None

    facts, refused = model.infer().to_dict(), []
    is_known = all(limit["condition"] is not None for limit in facts["limits"])
    for sizes in SIZES:
        feeds = feeds_at(*sizes)
        if (outputs := run(feeds)) is not None:
            assert_shapes_hold(model, feeds, outputs)
        elif is_allowed(facts, feeds):
            assert not is_known, f"{facts['requires']} admit {sizes}"
        else:
            refused.append(dict(zip(("n", "m", "flag"), map(int, sizes))))
    offers = 0
    for sizes in refused[-1:] if is_known else ():
        (error, *_) = model.override(dims=sizes).infer().errors
        for offer in error.offers:
            assert run(feeds_at(**sizes | dict(offer))) is not None, (sizes, offer)
            offers += 1
    return is_known, offers


@pytest.fixture(scope="module")
def outcomes():
    return {}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_size_is_admitted_exactly_when_it_runs_and_every_offer_runs(seed, outcomes):
    outcomes[seed] = outcome(seed)


def test_few_limits_are_unknown_and_some_sizes_are_offered(outcomes):
    known, offers = zip(*(outcomes.get(seed) or outcome(seed) for seed in SEEDS))
    print(f"{sum(known)} of {len(SEEDS)} graphs have exact limits; {sum(offers)} offers ran")
    assert sum(known) >= 0.8 * len(SEEDS) and sum(offers) >= len(SEEDS) / 4
