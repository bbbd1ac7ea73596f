"""`solve_ivp` against SciPy's results and closed forms."""

import math
import sys
import types

import numpy
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

import algrad as ag
import algrad.numpy as np
from algrad.scipy import optimize
from algrad.scipy.integrate import solve_ivp
from algrad.solvers.ode import solution

CLOSE = {"rtol": 1e-6, "atol": 1e-8}


def result_under_grad(solve, p):
    return ag.grad(lambda p: (p, solve(p)), has_aux=True)(p)[1]


def swing(t, y, k):
    return [y[1], -k * y[0]]


@pytest.mark.parametrize("method", ["RK23", "RK45", scipy.integrate.DOP853])
def test_explicit_methods_take_scipys_steps(method):
    def solve(k):
        options = {"args": (k,), "max_step": 0.9, "atol": [1e-6, 1e-4], "dense_output": True}
        return solve_ivp(swing, (2, -1), [1, 0], method, **options)

    found, wanted = result_under_grad(solve, 2.0), solve(2.0)
    assert_allclose(found.t, wanted.t, 1e-6)
    assert_allclose(found.y, wanted.y, 1e-6, 1e-9)
    assert_allclose(found.sol([0.3, 2.2, -0.7]), wanted.sol([0.3, 2.2, -0.7]), 1e-9)
    assert (found.status, found.success, found.message) == (0, True, wanted.message)
    assert found.keys() == wanted.keys() and found.t_events is None
    assert found.nfev == wanted.nfev or method is scipy.integrate.DOP853


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau"])
def test_derivatives_in_the_rate_the_state_and_every_time(method):
    def solved(p):
        k, y0, start, end, t = p
        sol = solve_ivp(lambda t, y: -k * t * y, (start, end), [y0], method, [t, end], **CLOSE)
        return sol.y[0] @ [2, 1]

    def exact(p):
        k, y0, start, end, t = p
        return y0 * np.exp(-k * (np.array([t, end]) ** 2 - start**2) / 2) @ [2, 1]

    p = numpy.array([0.7, 1.5, 0.2, 1.0, 0.6])
    assert_allclose(ag.grad(solved)(p), ag.grad(exact)(p), 1e-4)
    assert_allclose(ag.jacobian(solved, mode="forward")(p), ag.grad(exact)(p), 1e-4)


def test_second_derivatives_with_a_sliver_of_a_last_step():
    def solved(p):
        return solve_ivp(lambda t, y: -p[0] * y, (0, p[1]), [1], first_step=0.1, max_step=0.1).y[
            0, -1
        ]

    p = numpy.array([0.5, 1.0])  # ten steps of 0.1 stop short of 1 by a rounding error
    wanted = ag.hessian(lambda p: np.exp(-p[0] * p[1]))(p)
    assert_allclose(ag.hessian(solved)(p), wanted, 1e-4)


def test_an_empty_span_has_a_derivative_in_its_end():
    value, slope = ag.value_and_grad(lambda t: solve_ivp(lambda t, y: 3 * y, (1, t), [2]).y[0, -1])(
        1.0
    )
    assert (value, slope) == (2, pytest.approx(6))


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_state_at_rest_has_accurate_derivatives(method):
    def end(y0):
        return solve_ivp(lambda t, y: -y, (0, 5), [y0], method, rtol=1e-4).y[0, -1]

    assert ag.grad(end)(0.0) == pytest.approx(math.exp(-5), 1e-3)


def test_a_second_derivative_is_accurate_where_the_first_is_at_rest():
    def end(p):
        return solve_ivp(lambda t, y: p * p * np.cos(4 * t), (0, 3), [0.0]).y[0, -1]

    assert ag.jvp(lambda p: ag.jvp(end, (p,), (1.0,))[1], (0.0,), (1.0,))[1] == pytest.approx(
        math.sin(12) / 2, 5e-3
    )


def test_a_stiff_solution_is_accurate_between_its_steps():
    times = numpy.linspace(0.1, 6, 40)

    def chase(w):
        def rates(t, y):
            return -1e8 * (y - np.cos(w * t)) - w * np.sin(w * t)

        return solve_ivp(rates, (0, 6), [1], "Radau", times, rtol=1e-5, atol=1e-7).y[0]

    value, slope = ag.jvp(chase, (1.0,), (1.0,))
    assert_allclose(value, numpy.cos(times), atol=2e-5)
    assert_allclose(slope, -times * numpy.sin(times), atol=2e-4)


def test_robertsons_kinetics_compiled_and_batched():
    def end(p, rtol=1e-6, solve_ivp=solve_ivp):
        def rates(t, y):
            slow, fast, faster = 0.04 * p * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
            return [fast - slow, slow - fast - faster, faster]

        return solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", rtol=rtol, atol=rtol / 1e5).y[0, -1]

    p = numpy.array([1.0, 2.0])
    wanted = [(end(x + 1e-4, 1e-11) - end(x - 1e-4, 1e-11)) / 2e-4 for x in p]
    assert_allclose(ag.jit(ag.vmap(ag.grad(end)))(p), wanted, 1e-5)


@pytest.mark.parametrize(("n", "method"), [(20, "LSODA"), (20_000, "BDF")])
def test_the_heat_equation_is_solved_as_stiff_and_sparse(n, method):
    mode = numpy.sin(numpy.pi * numpy.arange(1, n + 1) / (n + 1))
    rate = (2 * (n + 1) * math.sin(math.pi / 2 / (n + 1))) ** 2

    def heat(k):
        def rates(t, u):
            return k * (n + 1) ** 2 * np.diff(np.pad(u, 1), 2)

        sol = solve_ivp(rates, (0, 0.2), mode, method, [0.2], rtol=1e-3 if n > 100 else 1e-5)
        return sol.y[:, 0] @ mode / (mode @ mode), sol.njev

    slope, jacobians = ag.grad(heat, has_aux=True)(1.0)
    assert slope == pytest.approx(-0.2 * rate * math.exp(-0.2 * rate), 1e-3)
    assert 0 < jacobians < 15


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_complex_states(method):
    def end(w):
        return solve_ivp(lambda t, y: 1j * w * y, (0, 1), [2j], method, rtol=1e-5).y[0, -1].real

    value, slope = ag.value_and_grad(end)(0.7)
    assert value == pytest.approx(end(0.7), 1e-12 if method == "RK45" else 1e-4)
    assert slope == pytest.approx(-2 * math.cos(0.7), 1e-4)


def test_dense_output_has_derivatives_in_its_times():
    def curve(p):
        sol = solve_ivp(lambda t, y: -p[0] * y**2, (0, 2), [1], dense_output=True, **CLOSE).sol
        return sol(p[1:])[0]

    p = numpy.array([0.5, 1.7, 0.2, 1.1])
    wanted = ag.jacobian(lambda p: 1 / (1 + p[0] * p[1:]))(p)
    assert_allclose(ag.jacobian(curve, mode="forward")(p), wanted, atol=1e-4)


def test_all_the_steps_can_be_used_under_jit():
    def area(k):
        sol = solve_ivp(lambda t, y: -k * y, (0, 1), [1], max_step=0.1)
        return np.trapezoid(sol.y[0], sol.t)

    value, slope = ag.jit(ag.value_and_grad(area))(1.0)
    assert value == pytest.approx(area(1.0), 1e-9)
    assert slope == pytest.approx(2 / math.e - 1, 1e-2)


def test_a_loops_body_cannot_ask_for_the_number_of_steps():
    def step(k, _):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1]).y.sum(), None

    with pytest.warns(RuntimeWarning, match=r"(?s)number of the solver's steps.*Pass t_eval"):
        found = ag.jit(lambda k: ag.scan(step, k, length=1)[0])(1.0)
    assert found == pytest.approx(step(1.0, None)[0])


def test_a_failure_is_reported_as_scipy_does_and_has_no_derivative():
    def solve(p, t_eval=None):
        return solve_ivp(lambda t, y: p * y * y, (0, 2), [1], t_eval=t_eval)

    found, wanted = result_under_grad(lambda p: solve(p, [0.5, 1.5]), 1.0), solve(1.0, [0.5, 1.5])
    assert (found.status, found.success, found.message) == (-1, False, wanted.message)
    assert_allclose(found.y, wanted.y)
    assert numpy.isnan(ag.grad(lambda p: solve(p, [0.5, 1.5]).y[0, 0])(1.0))
    slopes = ag.vmap(ag.grad(lambda p: solve(p).y[0, -1]))(numpy.array([1.0, 0.1]))
    assert_allclose(slopes, [numpy.nan, 2 / 0.8**2], 1e-3)


def test_a_function_that_needs_plain_times_works_outside_jit():
    def end(k, method="RK45"):
        return solve_ivp(lambda t, y: math.cos(t) * k * y, (0, 1), [1], method, rtol=1e-4).y[0, -1]

    wanted = math.sin(1) * math.exp(0.5 * math.sin(1))
    assert [ag.grad(end)(0.5, name) for name in ("RK45", "Radau")] == pytest.approx(
        [wanted] * 2, 1e-3
    )
    with pytest.raises(TypeError, match=r"algrad\.math"):
        ag.jit(end)(0.5)


def test_a_failure_of_an_untraced_function_has_no_derivative():
    def end(k):
        def rates(t, y):
            return k * (math.nan if float(t) > 0 else 1.0)

        return solve_ivp(rates, (0, 1), [1], "LSODA", min_step=0.5).y[0, -1]

    assert numpy.isnan(ag.grad(end)(1.0))


def test_kept_code_follows_what_the_function_captures():
    weights = numpy.ones(2)

    def end(k):
        y0 = np.ones(2)
        sol = solve_ivp(lambda t, y: k * weights, (0, 1), y0)
        y0[0] = 5  # after the solve, and before its result is read
        return sol.y[:, -1].sum()

    assert ag.value_and_grad(end)(1.0) == pytest.approx((4, 2))
    weights[0] = 3
    assert ag.value_and_grad(end)(1.0) == pytest.approx((6, 4))


def test_one_code_serves_other_plain_numbers():
    def end(k, dose):
        return solve_ivp(lambda t, y: dose * k if t >= 0 else -dose, (0, 1), [0]).y[0, -1]

    ag.grad(end)(1.0, 2.0)
    misses = solution._remembered.cache_info().misses
    assert ag.grad(end)(1.0, 3.0) == pytest.approx(3)
    assert solution._remembered.cache_info().misses == misses


def test_a_root_of_an_end_point():
    def speed(k):
        def miss(v):
            return solve_ivp(swing, (0, 1), [0, v], args=(k,), rtol=1e-5).y[0, -1] - 1

        return optimize.newton(miss, 1.0)

    wanted = ag.grad(lambda k: np.sqrt(k) / np.sin(np.sqrt(k)))(2.0)
    assert ag.grad(speed)(2.0) == pytest.approx(wanted, 1e-4)


def test_dry_runs_follow_named_sizes():
    def states(y0, k, t):
        return solve_ivp(lambda t, y: -k * y, (0, 1), y0, "Radau", t).y

    assert "float64[n m]" in str(ag.check(states, "float64[n]", "float64[n]", "float64[m]"))
    assert not ag.check(states, "float64[n]", "float64[k]", "float64[m]").ok
    slope = ag.grad(lambda y0: solve_ivp(lambda t, y: -y, (0, 1), y0).y.sum())
    assert ag.check(slope, "float64[n]").ok


def test_adapt_rebinds_both_solvers(monkeypatch):
    module = types.ModuleType("decay_model")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    source = """
import math, numpy as np, scipy.integrate
from scipy.integrate import odeint
def left(k):
    a = scipy.integrate.solve_ivp(lambda t, y: np.array([-k * math.exp(-t)]), (0, 1), [1.0])
    return a.y[0][-1] + odeint(lambda y, t: k, 0.0, [0, 1])[-1, 0]
"""
    exec(source, vars(module))
    with ag.adapt(module):
        assert ag.grad(module.left)(1.0) == pytest.approx(1 / math.e, 1e-4)


BAD = [
    {"method": "Euler"},
    {"t_eval": [0.5, 2]},
    {"t_eval": [0.5, 0.2]},
    {"t_eval": [[0.5]]},
    {"y0": [[1.0]]},
    {"y0": [numpy.nan]},
    {"y0": [1j], "method": "Radau"},
    {"atol": -1},
    {"atol": [1, 1]},
    {"max_step": 0},
    {"first_step": 2},
    {"args": 1.0},
    {"fun": lambda t, y: [1, 2]},
]


@pytest.mark.parametrize("options", BAD)
def test_bad_input_raises_what_scipy_does(options):
    def solve(end):
        return solve_ivp(**{"fun": lambda t, y: -y, "t_span": (0, end), "y0": [1.0]} | options).nfev

    with pytest.raises((TypeError, ValueError)) as plain:
        solve(1.0)
    with pytest.raises(plain.type):
        ag.jvp(solve, (1.0,), (1.0,))


def test_an_option_of_another_method_warns():
    def end(t):
        return solve_ivp(lambda t, y: y[::-1, :], (0, t), [1, 1], vectorized=True, lband=1).y[0, -1]

    with pytest.warns(UserWarning, match="no effect for a chosen solver: `lband`"):
        assert ag.grad(end)(1.0) == pytest.approx(math.e, 1e-3)
