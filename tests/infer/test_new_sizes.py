"""Value numbering and substitution save work, and change nothing that inference finds."""

import pytest

import shapestep
from shapestep.infer import infer
from shapestep.infer.numbering import RuleNumbering
from shapestep.infer.walk import Walk
from support.corpus import listed_models
from support.rewritten import onnx_model


def findings(inference):
    def contents(fact):
        return fact.elements.tolist() if fact.has_elements else fact.extent

    facts = [inference.fact(value) for node in inference.module.graph.nodes for value in node.results]
    messages = [diagnostic.message for diagnostic in inference.diagnostics]
    return (
        [f"{fact} {contents(fact)}" for fact in facts],
        messages,
        [str(r.condition) for r in inference.requirements],
    )


def assert_as_a_plain_walk(model, sizes, monkeypatch):
    names = model.infer().inputs.free_symbols
    choices = [{}, *({name: size} for name in names[-2:] for size in sizes)]
    choices += [dict.fromkeys(names, size) for size in sizes if len(names) > 1]
    for dims in choices:
        resized = model.override(dims=dims)
        quick = findings(resized.infer())
        with monkeypatch.context() as patch:
            patch.setattr(RuleNumbering, "step", lambda self, node, apply_rule: apply_rule(node))
            assert quick == findings(infer(resized.module, resized.inputs)), dims


@pytest.mark.parametrize("name", ["llama_kv", "wav2vec2", "yamnet", "llama_circle"])
def test_the_examples_at_valid_and_invalid_sizes(name, monkeypatch):
    assert_as_a_plain_walk(shapestep.load(f"example:{name}"), (0, 3, 640), monkeypatch)


@pytest.mark.parametrize(
    "listed", [each for each in listed_models() if each.name.startswith("traps/")], ids=lambda each: each.name
)
def test_models_that_trap_other_tools(listed, monkeypatch):
    assert_as_a_plain_walk(listed.load(), (1, 6), monkeypatch)


def test_rules_run_once_for_equal_layers_and_not_at_all_for_a_new_size(monkeypatch):
    applied, infer_node = [], Walk.infer_node
    monkeypatch.setattr(Walk, "infer_node", lambda walk, node: applied.append(node) or infer_node(walk, node))
    body = " ".join(f"t{index + 1} = Relu(t{index})" for index in range(50))
    model = shapestep.load(onnx_model("(float[n,300] t0) => (float[n,300] t50)", body))
    model.infer()
    assert len(applied) <= 3  # The first reads an input, and the last has a declared type.
    applied.clear()
    assert model.override(dims={"n": 7}).infer().shape("t50") == (7, 300) and not applied


def test_a_requirement_outdates_only_the_twins_that_it_can_improve(monkeypatch):
    applied, infer_node = [], Walk.infer_node
    monkeypatch.setattr(Walk, "infer_node", lambda walk, node: applied.append(node) or infer_node(walk, node))
    body = """
        start = Constant<value_ints=[0]>() stop = Constant<value_ints=[10]>() at = Constant<value_int=19>()
        a = Slice(x, start, stop) r = Relu(x) y = Gather(x, at) b = Slice(x, start, stop) s = Relu(x)
    """
    inference = shapestep.load(onnx_model("(float[n] x) => (float y)", body)).infer()
    assert [node.op for node in applied] == ["Slice", "Relu", "Gather", "Slice"]
    assert inference.trace.fact(inference.value("b")).shape == (10,)  # The Gather needs n >= 20.


def test_equal_facts_do_not_make_equal_data():
    body = "a = NonZero(x) b = NonZero(x) c = NonZero(y)"
    inference = shapestep.load(
        onnx_model("(float[n] x, float[n] y) => (int64[] a, int64[] b, int64[] c)", body)
    ).infer()
    assert inference.shape("a") == inference.shape("b") != inference.shape("c")
