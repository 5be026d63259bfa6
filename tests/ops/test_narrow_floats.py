"""The quick conversions of float16 give NumPy's own bits."""

import numpy as np
import pytest

from shapestep_kernels.narrow_floats import narrowed, widened

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("kept", [np.isfinite, np.signbit, lambda x: ~np.signbit(x)])
def test_every_half_widens_as_in_numpy(kept):
    halves = EVERY_HALF[kept(EVERY_HALF)].reshape(2, -1).T
    assert widened(halves).tobytes() == halves.astype(np.float32).tobytes()


@pytest.mark.parametrize("extra", [0, 65519.9, 65520, np.inf, np.nan])
def test_every_tie_and_its_neighbours_round_as_in_numpy(extra):
    exact = np.sort(EVERY_HALF[np.isfinite(EVERY_HALF)].astype(np.float32))
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate(
        [exact, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), np.float32([extra, 1e-40])]
    )
    with np.errstate(over="ignore"):
        assert narrowed(x, np.dtype(np.float16)).tobytes() == x.astype(np.float16).tobytes()
