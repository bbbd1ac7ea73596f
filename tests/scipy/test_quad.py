"""`quad` has SciPy's value, and the derivatives of the exact integral."""

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose
from solver_checks import assert_in_every_way, assert_slope

import algrad as ag
from algrad.scipy.integrate import quad

P = np.array([0.9, 0.4])


def integral(f, a, b, **options):
    """A function of a module and the parameters. `f` and the limits may depend on those."""

    def at(x, p):
        return x(p) if callable(x) else x

    def run(sp, p):
        given = {name: at(x, p) for name, x in options.items()}
        y = sp.integrate.quad(f, at(a, p), at(b, p), (p,), **given)[0]
        return y.real + 2 * y.imag

    return run


def bell(t, p):
    return np.exp(-p[0] * t * t) * np.cos(p[1] * t)


def step(t, p):
    if t < p[1] ** 2:
        return p[0] * t
    return np.cos(t)


IN_EVERY_WAY = {
    "moving limits": (integral(bell, lambda p: p[1] ** 2, lambda p: 2 * p[0]), None),
    "to infinity": (integral(bell, lambda p: p[1], np.inf), None),
    "a moving jump": (
        integral(step, 0, 1, points=lambda p: [p[1] ** 2]),
        lambda p: p[0] * p[1] ** 4 / 2 + np.sin(1) - np.sin(p[1] ** 2),
    ),
    "a moving kink": (
        integral(lambda t, p: p[0] * abs(t - p[1]), 0, 1),
        lambda p: p[0] * (p[1] ** 2 + (1 - p[1]) ** 2) / 2,
    ),
}


@pytest.mark.parametrize("name", IN_EVERY_WAY)
def test_under_every_transform(name):
    f, exact = IN_EVERY_WAY[name]
    assert_in_every_way(f, P, exact=exact)


OPTIONS = {
    "the whole line": integral(bell, -np.inf, np.inf),
    "downwards": integral(bell, lambda p: p[0], -1),
    "a jump, downwards": integral(step, 1, 0, points=lambda p: [p[1] ** 2]),
    "stairs": integral(
        lambda t, p: np.floor(t / p[1]) * t, 0, 1, points=lambda p: p[1] * np.array([1, 2])
    ),
    "complex": integral(lambda t, p: np.exp(1j * p[0] * t), 0, lambda p: p[1], complex_func=True),
    "cos": integral(bell, 0, lambda p: p[0], weight="cos", wvar=lambda p: 9 * p[1]),
    "Fourier": integral(bell, 0, np.inf, weight="sin", wvar=lambda p: p[0], epsabs=1e-11),
    "alg": integral(bell, 0, lambda p: p[0], weight="alg", wvar=(-0.5, 0.3)),
    "log": integral(bell, 0, 1, weight="alg-loga", wvar=(-0.5, 0)),
    "cauchy": integral(bell, -1, lambda p: p[0], weight="cauchy", wvar=0.2),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(name):
    assert_slope(OPTIONS[name], P)


def test_a_double_integral():
    def volume(p):
        return quad(lambda x: quad(lambda y: x * np.exp(p[0] * y), 0, x * p[1])[0], 0, 1)[0]

    def exact(p):
        k = p[0] * p[1]
        return ((np.exp(k) * (k - 1) + 1) / k**2 - 0.5) / p[0]

    assert_allclose(ag.grad(volume)(P), ag.grad(exact)(P))


def test_a_derivative_is_accurate_where_the_integrand_is_flat():
    slope = ag.grad(lambda p: quad(lambda t: 1 + p * 1e-12 * np.sin(90 * t), 0, 1)[0])(0.0)
    assert slope == pytest.approx(1e-12 * (1 - np.cos(90)) / 90, rel=1e-8, abs=0)


def test_a_quantile_is_the_root_of_an_integral():
    def quantile(sp, p):
        def mass(x):
            return sp.integrate.quad(lambda t: p[0] * np.exp(-p[0] * t), 0, x)[0]

        return sp.optimize.brentq(lambda x: mass(x) - p[1], 0, 9)

    assert_slope(quantile, P, exact=lambda p: -np.log1p(-p[1]) / p[0])


@pytest.mark.parametrize("transform", [ag.grad, lambda f: ag.jit(ag.grad(f))])
def test_a_failure_warns_and_has_no_finite_derivative(transform):
    with pytest.warns(scipy.integrate.IntegrationWarning):
        assert np.isnan(transform(lambda p: quad(lambda t: p / t, 0, 1)[0])(1.0))


def test_a_derivative_that_diverges_is_not_finite():
    assert not np.isfinite(ag.grad(lambda p: quad(lambda t: np.log(t + p), 0, 1)[0])(0.0))


def test_a_weights_parameter_without_a_rule_is_refused():
    with pytest.raises(ag.UnsupportedError, match="no derivative in its wvar"):
        ag.grad(lambda c: quad(np.exp, -1, 1, weight="cauchy", wvar=c)[0])(0.2)


def test_full_output_is_scipys():
    def run(quad, p):
        return quad(bell, 0, 9, (p,), full_output=1)

    found = ag.vjp(lambda p: (p, run(quad, p)), P, has_aux=True)[2]
    expected = run(scipy.integrate.quad, P)
    assert found[:2] == expected[:2] and found[2].keys() == expected[2].keys()


@pytest.mark.parametrize(
    "height",
    [lambda t, p: 1.0 if t < p else 0.0, lambda t, p: np.where(t < p, 1.0, 0), lambda t, p: t < p],
)
def test_a_step_is_the_only_use_of_the_parameter(height):
    def area(p):
        return quad(height, 0, 1, (p,))[0]

    for slope in ag.grad(area), ag.jacobian(area, mode="forward"), ag.grad(ag.jit(area)):
        assert slope(0.3) == pytest.approx(1)


def test_an_integrand_that_is_not_smooth_at_a_moving_limit():
    def slope(f):
        return ag.grad(lambda p: quad(f, 0, p, (p,))[0])(0.64)

    assert slope(lambda t, p: np.sin(t - p) / (t - p)) == pytest.approx(np.sin(0.64) / 0.64)
    assert slope(lambda t, p: np.sqrt(p - t)) == pytest.approx(0.8)
    assert slope(lambda t, p: np.where(t < p, t, 0)) == pytest.approx(0.64)
    assert np.isnan(slope(lambda t, p: 1 / np.sqrt(p - t)))  # its two terms are each infinite


STAIRS = {
    "ceil": (np.ceil, 1),
    "round": (np.round, 1),
    "trunc": (lambda x: np.trunc(x - 2), 1),
    "astype": (lambda x: (x + 2).astype(int), 1),
    "//": (lambda x: x // 0.7, 1),
    "%": (lambda x: x % 0.7, 0.3),
    "fmod": (lambda x: np.fmod(x - 1.4, 0.7), 0.3),
}


@pytest.mark.parametrize("name", STAIRS)
def test_a_shift_of_each_function_that_rounds(name):
    """The slope is `f(-p) - f(1 - p)`, however `f` jumps."""
    f, rise = STAIRS[name]
    assert ag.grad(lambda p: quad(lambda t: f(t - p), 0, 1)[0])(0.4) == pytest.approx(-rise)


def test_a_jump_that_hides_in_a_scan_is_refused():
    def integrand(t, p):
        return ag.scan(lambda x, _: (np.where(x < p, 2 * x, x), None), t, np.zeros(2))[0]

    with pytest.raises(ag.UnsupportedError, match="may jump inside scan"):
        ag.grad(lambda p: quad(integrand, 0, 1, (p,))[0])(0.5)


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_a_failure_is_nan_in_forward_mode_too():
    assert np.isnan(ag.jvp(lambda p: quad(lambda t: p / t, 0, 1)[0], [1.0], [1.0])[1])
