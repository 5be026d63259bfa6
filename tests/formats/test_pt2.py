"""Reading torch.export archives: symbols, ranges, weights, and what is refused."""

import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest

import shapestep
from shapestep.dims import evaluate
from shapestep.errors import LoadError, SaveError, ShapestepError, UnsupportedError, UsageError
from shapestep.formats.pt2.expressions import parse_size
from support.checks import assert_same, is_allowed
from support.exported import FOLDER, cases_of, path_of

PROGRAM, CONFIG = "archive/models/model.json", "archive/data/weights/model_weights_config.json"


def members_of(program):
    with zipfile.ZipFile(path_of(program)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return {name: json.loads(data) if name.endswith(".json") else data for name, data in members.items()}


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
    return buffer.getvalue()


def graph_of(members):
    return members[PROGRAM]["graph_module"]["graph"]


def node_of(members, target):
    return next(node for node in graph_of(members)["nodes"] if node["target"] == f"torch.ops.aten.{target}")


def weights_of(model, name):
    return model.module.graph.values[name].constant


def test_symbols_are_named_for_their_axes_and_shared_between_inputs():
    facts = shapestep.load(path_of("encoder")).infer().to_dict()
    assert facts["inputs"] == {"tokens": ["batch", "length"], "padding": ["batch", "length"]}
    assert facts["tensors"][facts["outputs"][0]]["shape"] == ["batch", "length", 6]


def test_exported_ranges_and_derived_dims_are_requirements():
    facts = shapestep.load(path_of("convnet")).infer().to_dict()

    def allows(batch, height):
        return is_allowed(facts, {"image": np.empty((batch, 2, height, 8))})

    assert [height for height in range(100) if allows(1, height)] == [4 * h for h in range(2, 17)]
    assert [batch for batch in range(1, 20) if allows(batch, 8)] == list(range(1, 9))


def test_guards_on_sizes_are_requirements_and_others_are_passed_over():
    members = members_of("encoder")
    members[PROGRAM]["guards_code"] = ["L['tokens'].size()[1] % 4 == 0", "L['tokens'].stride()[0] == 1", "("]
    facts = shapestep.load(zipped(members)).infer().to_dict()
    assert [n for n in range(30) if is_allowed(facts, {"tokens": np.empty((1, n))})] == [4, 8, 12, 16]


def test_a_stored_shape_is_only_a_claim():
    members = members_of("convnet")
    graph_of(members)["tensor_values"]["linear"]["sizes"][1] = {"as_int": 99}
    facts = shapestep.load(zipped(members)).infer().to_dict()
    assert facts["tensors"]["linear"]["shape"] == ["batch", 3]
    assert ["99" in each["message"] for each in facts["diagnostics"]] == [True]


def test_an_unknown_op_keeps_the_stored_shape_and_cannot_run():
    members = members_of("convnet")
    node_of(members, "hardswish.default")["target"] = "torch.ops.mine.swirl.default"
    model = shapestep.load(zipped(members))
    assert model.infer().to_dict()["tensors"]["linear"]["shape"] == ["batch", 3]
    with pytest.raises(UnsupportedError, match=r"mine\.swirl"):
        model.run(cases_of("convnet")[0][0])


S = "Symbol('s0', positive=True, integer=True)"


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (f"Add(FloorDiv(Add({S}, Integer(-3)), Integer(2)), Integer(1))", 5),
        (f"Mul(Integer(2), Pow({S}, Integer(2)))", 242),
        (f"Max(Integer(1), PythonMod({S}, Integer(4)))", 3),
        (f"TruncToInt(Mul(Float('0.5', precision=53), ToFloat({S})))", 5),
        (f"CeilToInt(IntTrueDiv({S}, Integer(4)))", 3),
        ("2*s0 + 1", 23),
    ],
)
def test_symbolic_sizes_are_parsed(text, size):
    assert evaluate(parse_size(text), {"s0": 11}) == size


@pytest.mark.parametrize(
    "text",
    ["print(1)", "().__class__", "Pow(" * 40 + S + ", Integer(8))" * 40, "(" * 5000, "Float('nan')", "\0"],
)
def test_other_text_is_no_size(text):
    assert parse_size(text) is None


def test_strided_weights_are_read_from_their_shared_storage(tmp_path):
    members = members_of("encoder") | {"archive/extra/padding": bytes(1 << 22)}
    (tmp_path / "large.pt2").write_bytes(zipped(members))
    model = shapestep.load(tmp_path / "large.pt2")
    both, gain = (weights_of(model, name).array for name in ("b_both", "b_gain"))
    assert gain.tolist() == both[:, 1].tolist()


def test_a_pickled_tensor_is_refused_only_when_its_values_are_needed(monkeypatch):
    monkeypatch.setattr(pickle, "loads", None)
    members = members_of("convnet")
    members[CONFIG]["config"]["head.3.weight"].update(use_pickle=True, tensor_meta=None)
    model = shapestep.load(zipped(members))
    assert model.infer().to_dict()["tensors"]["linear"]["shape"] == ["batch", 3]
    with pytest.raises(LoadError, match=r"'head\.3\.weight' is pickled"):
        model.run(cases_of("convnet")[0][0])


def test_the_old_layout_gives_shapes_but_no_weights():
    program = members_of("convnet")[PROGRAM]
    model = shapestep.load(
        zipped({"serialized_exported_program.json": program, "serialized_state_dict.pt": b""})
    )
    assert model.infer().to_dict()["tensors"]["linear"]["shape"] == ["batch", 3]
    with pytest.raises(LoadError, match="Export the model again"):
        model.run(cases_of("convnet")[0][0])


def test_each_program_of_an_archive_is_a_signature():
    members = members_of("convnet") | {"archive/models/other.json": members_of("writes")[PROGRAM]}
    assert shapestep.load(zipped(members)).module.signatures == ("model", "other")
    assert [*shapestep.load(zipped(members), "other").infer().to_dict()["inputs"]] == ["x", "y", "i"]
    with pytest.raises(UsageError, match="other"):
        shapestep.load(zipped(members), "third")


def test_a_write_that_cannot_be_followed_keeps_shapes_and_refuses_to_run():
    members = members_of("writes")
    view = node_of(members, "view.default")
    view["target"], view["inputs"][1]["name"] = "torch.ops.aten.reshape.default", "shape"
    model = shapestep.load(zipped(members))
    assert all(tensor["shape"] is not None for tensor in model.infer().to_dict()["tensors"].values())
    with pytest.raises(UnsupportedError, match="run_decompositions"):
        model.run(cases_of("writes")[0][0])


def test_saving_is_refused_and_writes_nothing(tmp_path):
    with pytest.raises(SaveError, match="cannot be saved"):
        shapestep.load(path_of("convnet")).save(tmp_path / "out.pt2")
    assert not [*tmp_path.iterdir()]


def test_the_fixtures_hold_no_stack_traces():
    assert not any("File " in str(members_of(path.stem)[PROGRAM]) for path in FOLDER.glob("*.pt2"))


def test_the_corpus_llama_draws(corpus):
    assert "scaled_dot_product" in shapestep.load(corpus / "torch/llama2.pt2").draw().svg


def test_the_corpus_llama_runs_after_its_passes(corpus):
    model = shapestep.load(corpus / "torch/llama2.pt2")
    optimized = model.optimize().model
    feeds = {"input_ids": np.arange(9)[None], "attention_mask": np.ones((1, 9), np.int64)}
    assert len(optimized.module.graph.nodes) < len(model.module.graph.nodes)
    assert_same(*(list(each.run(feeds).outputs.values()) for each in (optimized, model)))


def with_storage_cut_short(members):
    return zipped(members | {"archive/data/weights/weight_0": bytes(8)})


def with_a_name_used_too_early(members):
    graph_of(members)["nodes"].reverse()
    return zipped(members)


def with_a_newer_schema(members):
    members[PROGRAM]["schema_version"]["major"] = 99
    return zipped(members)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda members: zipped(members)[:-900], "incomplete"),
        (lambda members: zipped(members).replace(b"conv2d", b"conv3d"), "checksum"),
        (lambda members: zipped(members | {PROGRAM: b"[" * 100_000}), "too deep"),
        (lambda members: zipped(members | {PROGRAM: b" " * (1 << 25)}, zipfile.ZIP_DEFLATED), "200 times"),
        (lambda members: zipped(members | {PROGRAM: {}}), "schema_version"),
        (lambda members: zipped({"a/archive_format": b"pt2", "a/data/aotinductor/m.so": b""}), "AOTInductor"),
        (with_storage_cut_short, "beyond its storage"),
        (with_a_name_used_too_early, "before anything defines it"),
        (with_a_newer_schema, "version 99"),
    ],
)
def test_damage_is_named(damage, message):
    with pytest.raises(LoadError, match=message):
        shapestep.load(damage(members_of("convnet")))


def test_flipped_bytes_give_only_our_errors():
    rng, whole, refused = random.Random(0), path_of("convnet").read_bytes(), 0
    for _ in range(200):
        data = bytearray(whole)
        for _ in range(2):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            shapestep.load(data).infer()
        except LoadError:
            refused += 1
    assert refused > 50


def places_in(record):
    for key, item in record.items() if isinstance(record, dict) else enumerate(record):
        if key not in ("metadata", "device", "strides", "module_call_graph"):
            yield record, key
            if isinstance(item, dict | list):
                yield from places_in(item)


ODD = [None, -1, 0, 3, 2**31, 2**70, 0.5, True, "", "x", [], [0], {}, {"as_int": -2}, {"as_none": True}]
ODD += [{"as_ints": []}, {"as_ints": [9, 9, 9]}, {"as_string": "x"}, {"as_tensors": []}, {"as_float": "NaN"}]


def fuzz(program, rounds, seed=0):
    rng, members, outcomes = random.Random(seed), members_of(program), set()
    places = [*places_in(members[PROGRAM]), *places_in(members[CONFIG])]
    for _ in range(rounds):
        record, key = rng.choice(places)
        kept, record[key] = record[key], rng.choice(ODD)
        try:
            shapestep.load(zipped(members)).infer().to_dict()
            outcomes.add("loads")
        except ShapestepError:
            outcomes.add("refused")
        record[key] = kept
    return outcomes


@pytest.mark.parametrize(("program", "rounds"), [("convnet", 120), ("writes", 40)])
def test_odd_json_gives_only_our_errors(program, rounds):
    assert fuzz(program, rounds) == {"loads", "refused"}
