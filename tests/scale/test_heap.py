import gc

import pytest

import shapestep


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_found(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        shapestep.load("example:yolo").infer()
        assert gc.isenabled() == enabled
        with pytest.raises(shapestep.LoadError):
            shapestep.load(b"no model")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
