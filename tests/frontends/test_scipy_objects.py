"""`adapt` reaches SciPy's filters and interpolators, even those that were built beforehand."""

import pickle

import numpy as np
import pytest
import scipy.interpolate

import algrad as ag

SOURCE = """
import numpy as np, scipy.interpolate, scipy.ndimage
from scipy import linalg
from scipy.interpolate import CubicSpline, RegularGridInterpolator, interp1d
from scipy.signal import lfilter

X = np.arange(6.0)
SPLINE, GRID = CubicSpline(X, X**2), RegularGridInterpolator([X], X**2)

def enclosed(kind):
    f = interp1d(X, X**2, kind)
    return lambda t: f(t)

class Model:
    def __init__(self):
        self.curves = [CubicSpline(X, X**2), scipy.interpolate.interp1d(X, X**2)]
    def __call__(self, t):
        return (self.curves[0](t) + self.curves[1](t)) / 2

EARLY = Model()
by_line, by_parabola = enclosed("linear"), enclosed("quadratic")
def by_spline(t): return SPLINE(t)
def by_method(t): return SPLINE.antiderivative().derivative()(t)
def by_grid(t): return GRID([t])[0]
def in_values(t): return CubicSpline(X, t**2 * X)(1.0)
def by_filter(t): return lfilter([1], [1, -t], [1, 0, 0])[2]
def by_blur(t): return scipy.ndimage.gaussian_filter(t**2 * np.ones(3), 1.0)[0]
def by_bands(t): return linalg.solve_banded((0, 0), [[t**-2]], [1.0])[0]
def extend(): SPLINE.extend(np.zeros((4, 1)), [7.0])
"""
# Each has the slope 5 at 2.5, as the square has.
NAMES = "by_line by_parabola by_spline by_method by_grid in_values by_filter by_blur by_bands"


@pytest.mark.parametrize("name", NAMES.split())
def test_the_error_leads_to_the_drop_in_and_adapt_mends_it(library, name):
    lib = library(SOURCE)
    with pytest.raises(TypeError, match=r"ag\.adapt"):
        ag.grad(getattr(lib, name))(2.5)
    with ag.adapt(lib):
        assert ag.jit(ag.grad(getattr(lib, name)))(2.5) == pytest.approx(5)
    assert type(lib.SPLINE) is scipy.interpolate.CubicSpline


def test_what_an_adapted_module_builds_takes_values_later_and_pickles_as_scipys(library):
    lib = library(SOURCE)
    with ag.adapt(lib):
        model = lib.Model()
        with pytest.raises(TypeError, match=r"Build it with algrad\.scipy\.interpolate"):
            ag.grad(lib.EARLY)(2.5)
    assert ag.grad(model)(2.5) == pytest.approx(5)
    stored = pickle.dumps(model)
    assert b"algrad" not in stored and pickle.loads(stored)(2.5) == lib.EARLY(2.5)


def test_a_change_inside_a_transform_reaches_the_original(library):
    lib = library(SOURCE)
    with ag.adapt(lib):
        ag.grad(lambda t: lib.extend() or t)(1.0)
    np.testing.assert_array_equal(lib.SPLINE.x[-2:], [5, 7])
