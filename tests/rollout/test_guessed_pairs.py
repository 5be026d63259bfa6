import shapestep
from support.onnx_files import parse

TWO_STATES = """
    g (float[1, 8] x, float[1, 4] h, float[1, 4] c) => (float[1, 8] y, float[1, 4] out1, float[1, 4] out2) {
        y = Relu(x)
        out1 = Tanh(c)
        out2 = Add(h, c)
    }"""


def test_states_that_only_their_order_pairs_are_called_a_guess():
    model = shapestep.load(parse(TWO_STATES))
    guessed = model.rollout(2)
    assert guessed.to_dict()["carry"] == {"out1": "h", "out2": "c"}
    assert "from out1, as a guess" in repr(guessed)
    assert "guess" not in repr(model.rollout(2, carry={"out1": "c", "out2": "h"}))


def test_numbered_caches_pair_by_their_numbers_even_as_the_first_input():
    text = """g (float[1, 4] cache_1, float[1, 4] cache_0) => (float[1, 4] result_0, float[1, 4] result_1) {
        result_0 = Tanh(cache_0)
        result_1 = Relu(cache_1)
    }"""
    assert shapestep.load(parse(text)).rollout(2).carry == {"result_0": "cache_0", "result_1": "cache_1"}


def test_the_forecast_of_a_static_model_covers_every_step():
    assert shapestep.load(parse(TWO_STATES)).rollout(2).forecast.checked_through is None
