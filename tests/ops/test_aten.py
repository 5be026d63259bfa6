"""Exported programs give torch's shapes, types and numbers, as exported, decomposed and optimized."""

import functools

import pytest

import shapestep
from shapestep.errors import ShapeError
from shapestep.ops import Basis, OpTable
from support.checks import assert_same, assert_shapes_hold
from support.exported import PROGRAMS, cases_of, path_of

WITH_MASKS = ("indexing", "indexing.core")


@functools.cache
def loaded(program):
    return shapestep.load(path_of(program))


def assert_gives_torchs_answers(model, program):
    names = [value.name for value in model.module.graph.inputs]
    for inputs, outputs in cases_of(program):
        feeds = dict(zip(names, inputs, strict=True))
        results = model.run(feeds).outputs
        for (name, got), want in zip(results.items(), outputs, strict=True):
            tolerances = (1e-2, 1e-2) if want.itemsize == 2 else (1e-4, 2e-5)
            try:
                assert_same(got, want, *tolerances)
            except AssertionError as error:
                raise AssertionError(f"{name} differs from torch's") from error
        assert assert_shapes_hold(model, feeds, outputs) or program in WITH_MASKS


def op_names(model):
    return [node.op.split(".")[1] for node in model.module.graph.nodes]


@pytest.mark.parametrize("program", PROGRAMS)
def test_shapes_and_values_are_torchs(program):
    assert_gives_torchs_answers(loaded(program), program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_tensor_has_the_type_and_the_rank_that_torch_traced(program):
    inference = loaded(program).infer()
    assert all(diagnostic.severity == "note" for diagnostic in inference.diagnostics)
    for value in inference.module.graph.producers:
        fact = inference.fact(value)
        assert (fact.dtype, len(fact.shape)) == (value.declared.dtype, len(value.declared.shape)), value.name
        assert fact.basis is Basis.PROVED


@pytest.mark.parametrize("program", PROGRAMS)
def test_passes_keep_torchs_answers_and_make_only_aten_ops(program):
    optimized = loaded(program).optimize().model
    assert_gives_torchs_answers(optimized, program)
    for node in optimized.module.graph.all_nodes():
        assert (
            node.dialect == "aten" and OpTable.current.resolve(node, optimized.module).basis is Basis.PROVED
        )


@pytest.mark.parametrize("program", ["convnet", "convnet.core"])
def test_batch_norm_folds_into_its_convolution(program):
    assert any("batch_norm" in name for name in op_names(loaded(program)))
    assert not any("batch_norm" in name for name in op_names(loaded(program).optimize().model))


def test_passes_know_views_and_pads_for_what_they_are():
    names = op_names(loaded("rewritable").optimize().model)
    assert (names.count("pad"), names.count("transpose")) == (1, 0)


def test_fixed_sizes_leave_no_size_arithmetic():
    fixed = loaded("encoder.core").override(dims={"batch": 2, "length": 5}).optimize().model
    assert not any(node.op.startswith(("_operator", "aten.sym_size")) for node in fixed.module.graph.nodes)
    inputs, outputs = cases_of("encoder")[0]
    assert_same(list(fixed.run(inputs).outputs.values()), outputs, 1e-4, 2e-5)


def test_a_wrong_channel_count_fails_at_the_convolution():
    model = loaded("convnet").override(shapes={"image": [1, 3, 8, 8]})
    [error] = model.infer().to_dict()["diagnostics"]
    assert error["node"] == "stem.0/conv2d" and "channels" in error["message"]
    with pytest.raises(ShapeError):
        model.run()
