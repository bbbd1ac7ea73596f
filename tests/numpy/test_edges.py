"""Derivatives at zeros, ties and extremes, against closed forms."""

import itertools
import math

import mpmath
import numpy as np
import pytest

import algrad as ag

NAN, INF = math.nan, math.inf


def assert_gradient(f, x, expected):
    x = np.array(x, float)
    for mode in "forward", "reverse":
        np.testing.assert_allclose(ag.jacobian(f, mode=mode)(x), expected, 1e-12, equal_nan=False)


@pytest.mark.parametrize("x", [[0, 0, 3, 5], [0, 0, 0, 5], [2, 0, 3, 5], [0, 0, 0, 0]])
@pytest.mark.parametrize("f", [np.prod, lambda x: np.cumprod(x)[-1]])
def test_products_are_right_at_zeros_to_the_third_order(f, x):
    expected = np.zeros((4, 4, 4))
    for *taken, left in itertools.permutations(range(4)):
        expected[tuple(taken)] = x[left]
    np.testing.assert_array_equal(ag.jacobian(ag.hessian(f))(np.array(x, float)), expected)


def test_a_long_running_product_has_the_closed_form_gradient():
    x = np.random.default_rng(0).uniform(0.999, 1.001, 100_001)
    expected = np.cumsum(np.cumprod(x)[::-1])[::-1] / x
    np.testing.assert_allclose(ag.grad(lambda x: np.cumprod(x).sum())(x), expected, 1e-9)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.sort(x) @ [1.0, 2, 4, 8], [5, 1, 5, 7], [3, 1, 3, 8]),
        (np.median, [2, 9, 2], [0.5, 0, 0.5]),
        (np.median, [1, 3, 3, 3], [0, 1 / 3, 1 / 3, 1 / 3]),
        (lambda x: np.quantile(x, 1), [4, 1, 4], [0.5, 0, 0.5]),
        (lambda x: np.maximum.accumulate(x).sum(), [1, 0, 1, 1], [17 / 6, 0, 5 / 6, 1 / 3]),
        (lambda x: np.minimum.accumulate(x)[-1], [0, 0, -1, -1], [0, 0, 0.5, 0.5]),
        (lambda x: np.max(x, initial=2), [2, 2], [1 / 3, 1 / 3]),
        (np.fmax.reduce, [2, 2, NAN, 2], [1 / 3, 1 / 3, 0, 1 / 3]),
        (lambda x: np.unique(x).sum(), [3, 1, 3], [0.5, 1, 0.5]),
        (np.ptp, [1, 1], [0, 0]),
        (lambda x: np.arcsinh(x[0] * (1 + 1j)).real, [1e200], [1e-200]),
        (lambda x: np.clip(x, [1, 1], [1, 2]).sum(), [1, 1], [0, 0.5]),
        (lambda x: np.clip(x[0], x[1], x[1]), [1, 1], [0, 1]),
        (lambda x: np.max(1 + 1j * x).imag + np.min(x + 1j).real, [2, 2, 0], [0.5, 0.5, 1]),
        (lambda x: np.logaddexp2(*x), [-1e12, 1 - 1e12], [1 / 3, 2 / 3]),
        (np.std, [3, 3, 3], [0, 0, 0]),
        (lambda x: np.hypot(*x), [0, 0], [0, 0]),
        (lambda x: np.interp(x, [0, 1, 2], [0, 2, 8]).sum(), [0, 1, 2, 3, -INF], [1, 4, 3, 0, 0]),
        (np.logaddexp.reduce, [-1e300, -1e300, -INF], [0.5, 0.5, 0]),
        (lambda x: np.logaddexp.accumulate(x)[-1], [-INF, 900, 900], [0, 0.5, 0.5]),
    ],
)
def test_ties_share_equally(f, x, expected):
    assert_gradient(f, x, expected)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
        (lambda x: np.hypot(*x) ** 2, [[2, 0], [0, 2]]),
        (lambda x: np.sum(np.fabs(x) ** 2), [[2, 0], [0, 2]]),
    ],
)
def test_squaring_removes_the_kink(f, expected):
    np.testing.assert_allclose(ag.hessian(f)(np.zeros(2)), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.convolve([1, 2, NAN], x)[1], [1, 1], [2, 1]),
        (lambda x: np.convolve([1, 2, 3], x)[0], [1, NAN], [1, 0]),
        (lambda x: np.cumprod(x)[1], [2, 3, NAN, INF], [3, 2, 0, 0]),
        (lambda x: np.prod(x, where=[True, False, True]), [2, NAN, 5], [5, 0, 2]),
        (np.nanvar, [1, NAN, 3], [-1, 0, 1]),
        (np.nanmedian, [1, NAN, 3], [0.5, 0, 0.5]),
        (lambda x: np.divide(1, x, np.zeros_like(x), where=x != 0).sum(), [0, 2], [0, -0.25]),
        (lambda x: np.piecewise(x, [x > 0], [np.log, 0]).sum(), [0, 2], [0, 0.5]),
        (lambda x: np.interp(0.5, [0, 1, 2], x), [1, 2, NAN], [0.5, 0.5, 0]),
        (lambda x: np.tril(np.sqrt(x)).sum(), [[4, -1], [1, 4]], [[0.25, 0], [0.5, 0.25]]),
    ],
)
def test_an_element_that_is_not_used_spoils_nothing(f, x, expected):
    assert_gradient(f, x, expected)


SLOPES = {
    np.arcsin: (lambda x: (1 - x * x) ** -0.5, [1e-12, 1 - 1e-12]),
    np.arccos: (lambda x: -((1 - x * x) ** -0.5), [1e-12, -1 + 1e-12]),
    np.arctanh: (lambda x: 1 / (1 - x * x), [1e-12, 1 - 1e-12]),
    np.arctan: (lambda x: 1 / (1 + x * x), [1e-12, 1e100]),
    np.arcsinh: (lambda x: (1 + x * x) ** -0.5, [1e-12, -1e140, 1e250]),
    np.arccosh: (lambda x: (x * x - 1) ** -0.5, [1 + 1e-12, 1e140, 1e250]),
    np.tan: (lambda x: mpmath.sec(x) ** 2, [1e-12, math.pi / 2]),
    np.log10: (lambda x: 1 / (x * mpmath.log(10)), [1e-140, 1e308]),
    np.exp2: (lambda x: 2**x * mpmath.log(2), [-1000.0, 1023.5]),
    np.cbrt: (lambda x: 1 / (3 * mpmath.cbrt(x) ** 2), [1e-150, 1e150]),
    lambda x: np.arctan2(x, 1e-200): (
        lambda x: 1e-200 / (x * x + mpmath.mpf(1e-200) ** 2),
        [1e-90],
    ),
    lambda x: np.hypot(x, 1e200): (lambda x: x / mpmath.hypot(x, 1e200), [3e200, 1e210, 1.0]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("f", "x"), [(f, x) for f, (_, xs) in SLOPES.items() for x in xs])
def test_two_derivatives_keep_their_digits_in_the_tails(f, x):
    slope = SLOPES[f][0]
    with mpmath.workdps(400):
        at, h = mpmath.mpf(x), x * mpmath.mpf(10) ** -100
        expected = float(slope(at)), float((slope(at + h) - slope(at - h)) / (2 * h))
    np.testing.assert_allclose([ag.grad(f)(x), ag.grad(ag.grad(f))(x)], expected, 1e-12)


@pytest.mark.parametrize("order", range(1, 6))
def test_every_derivative_of_sinc_is_accurate_everywhere(order):
    xs = np.array([0, 1e-9, 1e-3, *np.linspace(0.1, 1.5, 29), -7.3, 1e5 + 0.25])
    f = np.sinc
    for _ in range(order):
        f = ag.grad(f)
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(mpmath.sincpi, x, order)) for x in xs]
    np.testing.assert_allclose(ag.vmap(f)(xs), expected, 1e-9, 1e-40)


def test_fmod_counts_the_subtractions_that_numpy_made():
    assert np.fmod(1, 0.1) == pytest.approx(0.1)
    assert ag.grad(lambda b: np.fmod(1, b))(0.1) == -9


@pytest.mark.parametrize("compiled", [ag.jit, lambda f: f])
@pytest.mark.parametrize("axis", [0, None])
def test_a_hessian_through_a_sort_is_not_averaged_at_a_tie(compiled, axis):
    hessian = compiled(ag.hessian(lambda x: np.prod(np.sort(x, axis))))
    np.testing.assert_array_equal(hessian(np.array([2.0, 3, 2])), [[0, 2, 3], [2, 0, 2], [3, 2, 0]])


def test_a_norm_that_np_divide_has_scaled_is_squared_exactly():
    hessian = ag.hessian(lambda x: np.divide(np.linalg.norm(x), 2) ** 2)(np.zeros(2))
    np.testing.assert_array_equal(hessian, np.eye(2) / 2)
