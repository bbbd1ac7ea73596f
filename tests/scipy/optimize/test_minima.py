"""Minima and fits have SciPy's values and results, and the derivatives of the exact optimum."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from solver_checks import assert_in_every_way, assert_slope

import algrad as ag
import algrad.scipy
from algrad.scipy import optimize

P, WEIGHTS = np.array([0.9, 0.4]), np.array([1.0, 2.0])
T = np.linspace(0, 1, 9)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def bowl(x, p):
    """Its minimum is at `bottom(p)`."""
    u, v = x[0] - p[0] ** 2, x[1] - p[0] * p[1]
    return np.cosh(u) + (u + v) ** 2 + p[1]


def bottom(p):
    return np.array([p[0] ** 2, p[0] * p[1]])


METHODS = """Nelder-Mead Powell CG BFGS Newton-CG L-BFGS-B TNC COBYLA COBYQA SLSQP trust-constr
    dogleg trust-ncg trust-exact trust-krylov"""


@pytest.mark.filterwarnings("ignore:Method .* does not use")
@pytest.mark.parametrize("method", METHODS.split())
def test_every_method(method):
    def solved(sp, p):
        slopes = {"jac": ag.grad(bowl), "hess": ag.hessian(bowl)}
        return sp.optimize.minimize(bowl, [0.5, 0.5], (p,), method, **slopes)

    slope = ag.grad(lambda p: solved(algrad.scipy, p).x @ WEIGHTS)(P)
    assert_allclose(slope, [2 * P[0] + 2 * P[1], 2 * P[0]], 2e-3)
    found, expected = ag.vmap(lambda p: solved(algrad.scipy, p))(P[None]), solved(scipy, P)
    assert found.keys() <= expected.keys()
    for name in "x", "fun":
        assert_allclose(found[name][0], expected[name], 1e-6)
    assert (found.success, found.message) == (expected.success, expected.message)


def test_a_minimum_and_its_value_under_every_transform():
    def solved(sp, p):
        result = sp.optimize.minimize(ag.value_and_grad(bowl), P, (p,), jac=True, tol=1e-12)
        return result.x @ WEIGHTS * result.fun

    assert_in_every_way(solved, P, exact=lambda p: bottom(p) @ WEIGHTS * (1 + p[1]))


def coupled(x, p):
    return (x[0] - 2) ** 2 + (x[1] - p[0] * x[0]) ** 2


def test_an_active_bound_under_every_transform():
    def solved(sp, p):
        return sp.optimize.minimize(coupled, [0, 0], (p,), bounds=[(None, p[1]), (-5, 5)]).x[1]

    assert_in_every_way(solved, P, exact=np.prod)


@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "TNC", "SLSQP", "trust-constr"])
def test_each_method_finds_its_active_bounds(method):
    def solved(p):
        bounds = optimize.Bounds([-5, -5], [p[1], 5])
        return optimize.minimize(coupled, [0.1, 0.1], (p,), method, bounds=bounds, tol=1e-7).x

    assert_allclose(ag.jacobian(solved)(P), [[0, 1], P[::-1]], atol=1e-3)


CONSTRAINTS = {
    "equality": lambda p: {"type": "eq", "fun": lambda x: x @ x - p[0]},
    "inequality": lambda p: [
        {"type": "ineq", "fun": lambda x, r: r - x @ x, "args": (p[0],)},
        {"type": "ineq", "fun": lambda x: x + 3},
    ],
    "object": lambda p: optimize.NonlinearConstraint(lambda x: x @ x, 0.01, p[0]),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_the_nearest_point_of_a_circle(name):
    def solved(sp, p):
        given = {"constraints": CONSTRAINTS[name](p), "tol": 1e-14}
        return sp.optimize.minimize(lambda x: (x[0] - 2) ** 2 + (x[1] - p[1]) ** 2, P, **given).x[1]

    check = assert_in_every_way if name == "inequality" else assert_slope
    check(solved, P, 1e-5, exact=lambda p: np.sqrt(p[0]) * p[1] / np.hypot(2, p[1]))


def test_a_vertex_of_a_linear_programme():
    def solved(p):
        budget = optimize.LinearConstraint([[1, p[0]]], ub=p[1])
        bounds = [(0, None)] * 2
        return optimize.minimize(
            lambda x: -x @ WEIGHTS, [0, 0], bounds=bounds, constraints=budget
        ).x

    assert_allclose(ag.jacobian(solved)(P), [[0, 0], [-P[1] / P[0] ** 2, 1 / P[0]]], atol=1e-9)


def test_a_minimum_that_is_not_unique_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="singular at the solution from minimize"):
        ag.grad(lambda p: optimize.minimize(lambda x: (x.sum() - p) ** 2, P).x[0])(1.0)


def test_stopping_early_gives_nan_but_running_out_of_digits_does_not():
    def solved(p, **options):
        result = optimize.minimize(lambda x: bowl(x, p), [3.0, 0], jac="3-point", options=options)
        assert not result.success
        return result.x[0]

    assert np.isnan(ag.grad(solved)(P, maxiter=2)).all()
    assert_allclose(ag.grad(solved)(P, gtol=-1), [2 * P[0], 0], atol=1e-6)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
def test_an_estimate_from_the_iterations_has_no_finite_derivative(method):
    def estimate(sp, p):
        return (sp.optimize.minimize(bowl, P, (p,), method).hess_inv @ WEIGHTS)[0]

    value, slope = ag.value_and_grad(lambda p: estimate(algrad.scipy, p))(P)
    assert value == pytest.approx(estimate(scipy, P)) and np.isnan(slope).all()


@pytest.mark.parametrize(
    ("options", "exact"),
    [
        ({}, lambda p: np.log(p[0] / p[1])),
        ({"method": "golden", "bracket": (0, 1)}, lambda p: np.log(p[0] / p[1])),
        ({"bounds": (-1, 3), "options": {"xatol": 1e-9}}, lambda p: np.log(p[0] / p[1])),
        ({"bounds": (1, 3)}, lambda p: np.float64(1)),
    ],
)
def test_one_variable(options, exact):
    def solved(sp, p):
        return sp.optimize.minimize_scalar(lambda x: p[1] * np.exp(x) - p[0] * x, **options).x

    (assert_slope if options else assert_in_every_way)(solved, P, exact=exact)


def misfit(v, p):
    return v[0] * np.exp(-v[1] * T) - p[0] / (1 + p[1] * T) ** 3


def test_a_fit_with_large_residuals_under_every_transform():
    def solved(sp, p):
        fit = sp.optimize.least_squares(misfit, [1, 1], "cs", args=(p,), **TIGHT)
        return fit.x[1] + 100 * fit.cost + fit.fun[2] + fit.jac[3, 1]

    assert_in_every_way(solved, P, 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lm"},
        {"bounds": (0, [5, 1.01])},
        {"bounds": scipy.optimize.Bounds(0, [5, 1.01]), "method": "dogbox"},
        *({"loss": loss, "f_scale": 0.01} for loss in ("soft_l1", "huber", "cauchy", "arctan")),
    ],
    ids=str,
)
def test_options_of_least_squares(options):
    def solved(sp, p):
        given = {"kwargs": {"p": p}, **TIGHT, **options}
        fit = sp.optimize.least_squares(misfit, [0.9, 1], "cs", **given)
        return fit.x @ WEIGHTS + fit.cost

    assert_slope(solved, P, 1e-4)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 1 + T, "absolute_sigma": True, "p0": [1, 2]},
        {"sigma": np.eye(9) + 0.3},
        {"bounds": (0, 9)},
    ],
    ids=lambda options: "-".join(options),
)
def test_parameters_and_their_errors(options):
    def slopes(t, height, rate):
        return np.stack([decay(t, 1, rate), -t * decay(t, height, rate)], 1)

    def solved(sp, p):
        y = 1 / (1 + p[1] * T) ** 5
        x, covariance = sp.optimize.curve_fit(decay, T * p[0], y, jac=slopes, **TIGHT, **options)
        return x[1] + 10 * np.sqrt(covariance[1, 1])

    (assert_slope if options else assert_in_every_way)(solved, P, 1e-5)


def test_missing_data_has_no_influence():
    y = np.array([1.0, np.nan, 2.0, 4.0])

    def slope(y):
        line = lambda x, a, b: a * x + b  # noqa: E731
        return optimize.curve_fit(line, [0, 7, 1, 2], y, nan_policy="omit")[0][0]

    assert_allclose(ag.grad(slope)(y), [-0.5, 0, 0, 0.5], atol=1e-8)


def test_the_result_under_grad_has_all_of_scipys_fields():
    def solved(optimize, p):
        return optimize.least_squares(misfit, [1, 1], args=(p,))

    found = ag.vjp(lambda p: (p, solved(optimize, p)), P, has_aux=True)[2]
    expected = solved(scipy.optimize, P)
    assert isinstance(found, scipy.optimize.OptimizeResult) and found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name], name)


def test_a_kink_is_found_beside_a_much_larger_unknown():
    def shrunk(p):
        lasso = lambda x: np.sum((x - p) ** 2 / 2 + 0.01 * abs(x))  # noqa: E731
        return optimize.minimize(lasso, [1, 1], method="Powell", tol=1e-12).x[0]

    with pytest.raises(np.linalg.LinAlgError, match="at a kink"):
        ag.grad(shrunk)(np.array([0.005, 300]))
