import numpy as np
import pytest
from compiled import assert_compiles

import algrad as ag


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_norm_neither_overflows_nor_vanishes(dtype):
    limits = np.finfo(dtype)
    scales = np.array(
        [1, 0, limits.max / 8, limits.tiny, limits.smallest_subnormal, 1e-12, 1e12], dtype
    )
    x = scales[:, None] * np.array([3, -4], dtype)
    norm = ag.jit(lambda x: np.linalg.norm(x, axis=1))
    np.testing.assert_allclose(norm(x), 5 * scales, 4 * limits.eps)
    assert ag.stages(norm, x)["numpy"] == ""


def test_argmax_finds_the_first_tie_and_the_first_nan():
    x = np.array([[1, 5, 5, 0, 0], [1, np.nan, 7, np.nan, -1], [-np.inf] * 5])
    assert_compiles(
        lambda x: [f(x, axis) for f in (np.argmax, np.argmin) for axis in (0, 1, None)], x
    )


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_search_for_one_number_is_machine_code(side):
    def search(row, v):
        return np.searchsorted(row, v, side)

    row, compiled = np.array([-np.inf, 0, 1, 1, 2.5, np.nan]), ag.jit(search)
    assert not ag.stages(search, row, 1.0)["numpy"]
    for v in *row, -1.0, 0.5, 3.0, np.inf:
        assert compiled(row, np.float64(v)) == search(row, v)
