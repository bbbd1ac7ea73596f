"""Roots have SciPy's values, results and failures, and the derivatives of the exact root."""

import math
import sys
from types import ModuleType

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from solver_checks import assert_in_every_way, assert_slope

import algrad as ag
import algrad.scipy
from algrad.scipy import optimize

P = np.array([0.9, 0.4])


def kepler(x, p):
    return x - p[1] * np.sin(x) - p[0]


def kepler_slope(x, p):
    return 1 - p[1] * np.cos(x)


def kepler_bend(x, p):
    return p[1] * np.sin(x)


def balance(v, p):
    return [v[0] ** 3 + p[0] * v[1] - 2, np.exp(v[1]) - p[1] * v[0] - 1.3]


def balance_slopes(v, p):
    return [[3 * v[0] ** 2, p[0]], [-p[1], np.exp(v[1])]]


def piecewise(x, p):
    if x < p[1]:
        return x - 2 * p[0]
    return x**3 - p[0] + p[1] * x


IN_EVERY_WAY = {
    "brentq": lambda sp, p: sp.optimize.brentq(kepler, 0, 4 * p[0], (p,)),
    "branches": lambda sp, p: sp.optimize.brentq(lambda x: piecewise(x, p), 0, 2),
    "newton": lambda sp, p: sp.optimize.newton(kepler, p[0], kepler_slope, (p,)),
    "array": lambda sp, p: sp.optimize.newton(lambda x: x**3 - p, np.ones(2)) @ [1, 2],
    "fsolve": lambda sp, p: np.prod(sp.optimize.fsolve(balance, [1, 0.5], (p,), xtol=1e-12)),
    "fixed_point": lambda sp, p: sp.optimize.fixed_point(lambda x: p[0] * np.cos(p[1] * x), 1),
    "nested": lambda sp, p: sp.optimize.newton(
        lambda m: sp.optimize.brentq(lambda x: x - p[1] * np.sin(x) - m, 0, 4) - p[0], 1, tol=1e-12
    ),
}


@pytest.mark.parametrize("name", IN_EVERY_WAY)
def test_under_every_transform(name):
    assert_in_every_way(IN_EVERY_WAY[name], P)


@pytest.mark.parametrize("name", ["bisect", "brenth", "brentq", "ridder", "toms748"])
def test_bracketing_methods(name):
    assert_slope(lambda sp, p: getattr(sp.optimize, name)(kepler, 0, 4, args=(p,)), P)


def with_slopes(x, p):
    return kepler(x, p), kepler_slope(x, p), kepler_bend(x, p)


SCALAR_METHODS = [
    {"bracket": [0, 4]},
    {"bracket": (4, 0), "method": "bisect"},
    {"bracket": (0, 4), "method": "toms748"},
    {"x0": 1.0},
    {"x0": 1.0, "x1": 2.0},
    {"x0": 3.0, "method": "secant"},
    {"x0": 1, "fprime": kepler_slope},
    {"x0": 2.0, "fprime": kepler_slope, "fprime2": kepler_bend},
    {"x0": 1.0, "f": with_slopes, "fprime": True, "fprime2": True},
    {"x0": 3.0, "fprime": kepler_slope, "maxiter": 2},
]


@pytest.mark.parametrize("options", SCALAR_METHODS, ids=lambda options: "-".join(options))
def test_a_batch_of_roots_takes_scipys_steps(options):
    options = {"f": kepler, **options}
    points = np.random.default_rng(0).uniform(0.1, 0.9, (12, 2))
    found = ag.vmap(lambda p: optimize.root_scalar(args=(p,), **options))(points)
    expected = [scipy.optimize.root_scalar(args=(p,), **options) for p in points]
    assert isinstance(found, scipy.optimize.RootResults) and found.method == expected[0].method
    assert_allclose(found.root, [each.root for each in expected], 1e-13)
    for name in "iterations", "function_calls", "converged", "flag":
        assert_array_equal(found[name], [each[name] for each in expected], name)
    if "maxiter" not in options:
        assert_slope(lambda sp, p: sp.optimize.root_scalar(args=(p,), **options).root, P)


@pytest.mark.parametrize("method", ["hybr", "lm", "broyden1", "krylov", "df-sane"])
def test_systems(method):
    def solved(sp, p):
        return sp.optimize.root(
            lambda v: np.stack(balance(v, p)), [1, 0.5], method=method, tol=1e-9
        )

    def exact(p):
        return scipy.optimize.fsolve(balance, [1, 0.5], (p,), xtol=1e-12)[0]

    assert_slope(lambda sp, p: solved(sp, p).x[0], P, exact=exact)
    found, expected = ag.jit(lambda p: solved(algrad.scipy, p))(P), solved(scipy, P)
    assert (found.success, found.message) == (expected.success, expected.message)
    assert_allclose(found.x, expected.x, 1e-8)


def test_the_users_jacobian_is_given_to_scipy():
    def both(v, p):
        return balance(v, p), balance_slopes(v, p)

    assert_slope(lambda sp, p: sp.optimize.root(both, [1, 1], (p,), jac=True, tol=1e-12).x[0], P)
    assert_slope(lambda sp, p: sp.optimize.fsolve(balance, [1, 1], p, balance_slopes)[0], P)


def test_full_output_is_scipys():
    def solved(optimize, p):
        return optimize.fsolve(balance, [1, 1], (p,), full_output=True)

    expected = solved(scipy.optimize, P)
    x, info, status, message = ag.vjp(lambda p: (p, solved(optimize, p)), P, has_aux=True)[2]
    assert_array_equal(x, expected[0])
    np.testing.assert_equal(info, expected[1])
    assert (status, message) == expected[2:]


def test_a_complex_root():
    def root(p):
        return optimize.newton(lambda z: z * z + p, 1j + 0.1, lambda z: 2 * z).imag

    assert ag.grad(root)(4.0) == pytest.approx(0.25)
    assert ag.jit(ag.hessian(root))(4.0) == pytest.approx(-1 / 32)


TRANSFORMS = {
    "grad": ag.grad,
    "forward": lambda f: ag.jacobian(f, mode="forward"),
    "jit": lambda f: ag.jit(ag.grad(f)),
    "vmap": lambda f: lambda p: ag.vmap(ag.grad(f))(np.array([p, 4.0]))[0],
}
EACH_TRANSFORM = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


@EACH_TRANSFORM
def test_scipys_errors_are_raised(transform):
    with pytest.raises(ValueError, match="must have different signs"):
        transform(lambda p: optimize.brentq(lambda x: x * x - p, 0, 3))(-1.0)
    with pytest.raises(RuntimeError, match="Failed to converge"):
        transform(lambda p: optimize.newton(lambda x: x * x - p, 0.3, lambda x: 2 * x))(-1.0)


@EACH_TRANSFORM
def test_a_failure_has_no_finite_derivative(transform):
    assert np.isnan(transform(lambda p: optimize.root(lambda x: x * x - p, 0.3).x[0])(-1.0))
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        assert np.isnan(transform(lambda p: optimize.fsolve(lambda x: x * x + 1, p)[0])(3.0))


def test_a_failure_spoils_only_its_own_example():
    def root(p):
        return optimize.root_scalar(lambda x: x * x - p, x0=0.3, x1=1.0).root

    p = np.array([-1.0, 4.0])
    assert_allclose(ag.grad(lambda p: ag.vmap(root)(p).sum())(p), [np.nan, 0.25])
    with pytest.warns(RuntimeWarning, match="some failed"):
        slopes = ag.grad(lambda p: optimize.newton(lambda x: x * x - p, [0.3, 1]).sum())(p)
    assert_allclose(slopes, [np.nan, 0.25])


@EACH_TRANSFORM
def test_a_multiple_root_is_an_error(transform):
    with pytest.raises(np.linalg.LinAlgError, match="Jacobian is singular"):
        transform(lambda p: optimize.bisect(lambda x: x**3 - p, -1, 2))(0.0)


def test_a_jump_is_not_taken_for_a_root():
    with pytest.raises(np.linalg.LinAlgError, match="at a jump"):
        ag.grad(lambda p: optimize.brentq(lambda x: x + np.sign(x - p), -1, 2))(0.5)


def test_python_may_test_the_result_under_jit():
    @ag.jit
    def root(p):
        result = optimize.root(lambda x: x * x - p, 0.3)
        if not result.success:
            raise RuntimeError(result.message)
        return result.x[0]

    assert root(4.0) == pytest.approx(2)
    with pytest.raises(RuntimeError, match="not making good progress"):
        root(-1.0)


def test_a_function_with_a_loop_that_cannot_be_traced_whole():
    def exp(x):
        total, term, n = 0, 1, 0
        while abs(term) > 1e-17:
            total, n = total + term, n + 1
            term = term * x / n
        return total

    def log(p):
        return optimize.brentq(lambda x: exp(x) - p, 0, 3)

    assert_allclose([ag.grad(log)(2.0), ag.hessian(log)(2.0)], [0.5, -0.25])


def test_a_function_that_drops_the_derivative_is_refused():
    with pytest.raises(TypeError, match=r"algrad\.math"):
        ag.grad(lambda p: optimize.brentq(lambda x: math.exp(x) - p, 0, 3))(2.0)


def test_named_sizes_in_a_dry_run():
    report = ag.check(ag.grad(lambda p: optimize.fsolve(lambda x: x**3 - p, p).sum()), "n")
    assert report.complete and str(report.output) == "float64[n]"
    assert not ag.check(lambda p, q: optimize.fsolve(lambda x: x[:2] - p[0], q), "n", (3,)).ok


def test_adapt_reaches_solvers_however_they_were_imported(monkeypatch):
    module = ModuleType("unedited")
    monkeypatch.setitem(sys.modules, "unedited", module)
    source = """if True:
        import math, scipy.integrate
        from scipy import optimize
        from scipy.optimize import Bounds, brentq

        def model(p):
            log = brentq(lambda x: math.exp(x) - p, 0, 3)
            area = scipy.integrate.quad(math.cos, 0, p)[0]
            return log + area + optimize.minimize(lambda x: x[0], [3], bounds=Bounds(p, 9)).x[0]
    """
    exec(source, vars(module))
    with ag.adapt(module):
        assert ag.grad(module.model)(2.0) == pytest.approx(1 / 2 + np.cos(2) + 1)
    assert module.brentq is scipy.optimize.brentq
