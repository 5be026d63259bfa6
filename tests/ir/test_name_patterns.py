import random

import numpy as np
import pytest

import shapestep
from shapestep.cli import main
from shapestep.ir.name_patterns import folded, matching


def test_a_cache_folds_to_one_pattern():
    cache = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in ("key", "value")]
    assert list(folded(["ids", *cache, "mask"])) == ["ids", "past_key_values.{0..29}.{key,value}", "mask"]


@pytest.mark.parametrize("seed", range(20))
def test_each_pattern_stands_for_exactly_its_members(seed):
    rng = random.Random(seed)
    parts = (["a.", "b/", "{", "[x]?", "*"], ["0", "1", "2", "3", "07", "10"], [".k", ".v", ",", "_1", "_2"])
    names = list({"".join(map(rng.choice, parts)): None for _ in range(90)})
    families = folded(names)
    assert len(families) < len(names)
    assert sorted(name for members in families.values() for name in members) == sorted(names)
    for pattern, members in families.items():
        assert sorted(matching("tensor", pattern, names)) == sorted(members)


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("t{0..2}", "'t2'"), ("u*", "'u*'"), ("t{0..99999999}", "ranges"), ("t{3..1}", "ranges")],
)
def test_a_pattern_that_names_what_is_missing_is_an_error(pattern, said):
    with pytest.raises(shapestep.UsageError) as raised:
        matching("tensor", pattern, ["t0", "t1"])
    assert said in str(raised.value)


def test_patterns_name_inputs_and_tensors(capsys):
    model = shapestep.load("example:llama_kv")
    assert (
        model.override(shapes={"past_*": [1, 2, 7, 16], "input_ids": [1, 2]}).infer().shape("present_*")[2]
        == 9
    )
    result = model.run({"past_{key,value}_{0..1}": np.ones((1, 2, 3, 16))}, only="present_key_*")
    assert list(result.outputs) == ["present_key_0", "present_key_1"]
    assert all((key[:, :, :3] == 1).all() for key in result.outputs.values())
    with pytest.raises(shapestep.UsageError, match="differ"):
        model.infer().shape("{logits,present_key_0}")
    with pytest.raises(SystemExit):
        main(["shapes", "example:llama_kv", "--input", "past_*=1,2,7,16", "--why", "present_*:2"])
    assert "seq + 7" in capsys.readouterr().out
