"""`numpy.emath` on values, and the slopes on the branch cuts to which it leads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag

NAMES = "sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"
FUNCTIONS = {
    **{name: getattr(np.emath, name) for name in NAMES},
    "logn": lambda x: np.emath.logn(x, 2 * x),
    "power": lambda x: np.emath.power(x, 0.3) + np.emath.power(x, -2),
    "arcsinh": lambda x: np.arcsinh(x * 1j + 0j),
    "below the cut": lambda x: np.arcsin(np.conj(x + 0j)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("x", [[0.2, 0.5], [0.5, 3.0, -0.4, -3.0]], ids=["inside", "outside"])
def test_value_dtype_and_slope(name, x):
    f, x, h = FUNCTIONS[name], np.array(x), 1e-6
    y, slope = ag.jvp(f, (x,), (np.ones_like(x),))
    assert y.dtype == f(x).dtype
    assert_allclose(y, f(x))
    assert_allclose(slope, (f(x + h) - f(x - h)) / (2 * h), 1e-6)
