"""Whatever a result prints, a model's escape codes in it are only text."""

import io

import pytest

import shapestep
from shapestep.errors import ShapestepError, UsageError
from support.rewritten import onnx_model

CLEAR = "\x1b[2J\x9b2J\x07"


def hostile(body):
    proto = onnx_model("(float[n,4] x) => (float[m,k] y)", body, target=[-1, 8], w=(8, 8))
    graph = proto.graph
    for item in (graph, *graph.input, *graph.output, *graph.initializer):
        item.name += CLEAR
    for index, node in enumerate(graph.node):
        node.name = f"node{index}{CLEAR}"
        for names in (node.input, node.output):
            names[:] = [name + CLEAR for name in names]
        if node.op_type == "Odd":
            node.op_type, node.domain = f"Odd{CLEAR}", f"acme{CLEAR}"
            proto.opset_import.add(domain=node.domain, version=1)
    graph.input[0].type.tensor_type.shape.dim[0].dim_param += CLEAR
    return shapestep.load(proto)


def steps_of(model):
    session = model.session()
    for phase in ("shapes", "passes", "run"):
        session.go(phase)
        yield from (session.go(phase, position) for position in range(session.length))
    yield session


LAYERS = "i = Identity(x) r = Reshape(i, target) p = MatMul(r, w) "
RESULTS = {
    "model": lambda m: [m, m.infer(), m.infer().requirements, m.infer().diagnostics, m.listing()],
    "tables": lambda m: [m.nodes(), m.tensors(), m.draw()],
    "why": lambda m: [m.infer().why(f"r{CLEAR}", 0), m.plot(f"r{CLEAR}", 0)],
    "invalid": lambda m: [m.override(shapes={f"x{CLEAR}": [3, 4]})],
    "refused": lambda m: [m.override(shapes={f"x{CLEAR}": [3, 4]}).run()],
    "run": lambda m: [m.run()],
    "optimize": lambda m: [done := m.optimize(), done.steps, done.verify()],
    "compare": lambda m: [m.compare(other := hostile(LAYERS + "y = Neg(p)")), m.accuracy(other)],
    "reduce": lambda m: [m.override(shapes={f"x{CLEAR}": [3, 4]}).reduce()],
    "steps": lambda m: [*steps_of(m)],
}


@pytest.mark.parametrize("last", ["Relu", "Odd"])
@pytest.mark.parametrize("name", RESULTS)
def test_no_result_or_error_prints_a_control_code(name, last):
    try:
        results = RESULTS[name](hostile(f"{LAYERS} y = {last}(p)"))
    except ShapestepError as error:
        assert name == "refused" or last == "Odd", error
        results = [error]
    assert not set(CLEAR) - set("[2J") & set("".join(f"{result} {result!r}" for result in results))


@pytest.mark.parametrize(
    "call",
    [
        lambda model, file: shapestep.load(file),
        lambda model, file: shapestep.replay(file),
        lambda model, file: shapestep.check([file]),
        lambda model, file: shapestep.check(file),
        lambda model, file: model.save(file),
        lambda model, file: model.report(file),
        lambda model, file: model.compare(file),
        lambda model, file: model.run(file),
        lambda model, file: model.draw().save(file),
        lambda model, file: model.plot("flops").save(file),
        lambda model, file: model.debug().record(file),
    ],
)
def test_a_file_object_in_place_of_a_path_is_a_usage_error(call):
    with pytest.raises(UsageError):
        call(shapestep.load(onnx_model("(float[n] x) => (float[n] y)", "y = Relu(x)")), io.BytesIO(b"data"))


def test_a_quoted_shell_line_makes_a_pass():
    assert shapestep.external_pass("sh -c 'cp {input} {output}'").name == "sh"
