"""A jump that moves inside a loop, a custom rule or a solver is accounted for, or refused."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag
from algrad.scipy.integrate import odeint, quad, solve_ivp
from algrad.scipy.optimize import brentq, newton

TIMES, DOSES = np.array([0.0, 0.3]), np.array([1.0, 2.0])


def by_quad(f):
    return lambda p: quad(f, 0, 1, (p,), epsabs=1e-4)[0]


def by_solve_ivp(f):
    return lambda p: solve_ivp(lambda t, y: [f(t, p)], (0, 1), [0], rtol=1e-6, atol=1e-8).y[0, -1]


def by_odeint(f):
    return lambda p: odeint(lambda y, t: [f(t, p)], [0], [0, 1])[-1, 0]


@ag.loops
def doses(t, p):
    rate = 0.0
    for i in range(len(TIMES)):
        if t > p + TIMES[i] and t < 2 * p + TIMES[i]:
            rate += DOSES[i]
    return rate


def scanned_doses(t, p):
    return ag.scan(lambda rate, x: (rate + x[1] * (t > p + x[0]), None), 0.0, (TIMES, DOSES))[0]


def after_a_solve(t, p):
    if t > 0.1:
        x = np.linalg.solve(t * np.eye(2), np.ones(2))[0]
        return 2.0 if x * p > 1 else 1.0
    return np.cos(30 * t)


@pytest.mark.parametrize(
    ("integral", "f", "slope"),
    [
        (by_solve_ivp, doses, 3),
        (by_quad, scanned_doses, -3),
        (by_quad, after_a_solve, 1),
    ],
)
def test_a_jump_in_a_counted_loop_or_in_any_branch_is_accounted_for(integral, f, slope):
    assert ag.grad(integral(f))(0.23) == pytest.approx(slope, 1e-4)


@ag.loops
def phase(t, p):
    while t > p:
        t -= p
    return t


@ag.custom_jvp
def gate(x):
    return np.where(x > 0, 1.0, 0.0)


gate.defjvp(lambda xs, dxs: (gate(*xs), 0 * dxs[0]))
opaque_gate = ag.custom_vjp(lambda x: math.copysign(1, x))
opaque_gate.defvjp(lambda x: (opaque_gate(x), None), lambda _, c: (0 * c,))

HIDDEN = {
    "a loop": phase,
    "the custom rule of gate": lambda t, p: np.cos(t) + 0.02 * gate(t - p),
    "the custom rule of": lambda t, p: opaque_gate(t - p),
    "brentq": lambda t, p: brentq(lambda x: x**3 - np.where(x + t > x + p, 8, 1), 0, 3),
    "quad": lambda t, p: quad(lambda s: s * (s + t > s + p), 0, 1)[0],
}


@pytest.mark.parametrize("place", HIDDEN)
def test_quad_refuses_a_hidden_jump(place):
    with pytest.raises(ag.UnsupportedError, match=f"jumps inside {place}") as caught:
        ag.grad(by_quad(HIDDEN[place]))(0.41)
    assert caught.value.location.filename == __file__


@pytest.mark.parametrize(
    ("integral", "place"), [(by_solve_ivp, "brentq"), (by_odeint, "the custom rule of gate")]
)
def test_an_ode_refuses_a_hidden_jump(integral, place):
    with pytest.raises(ag.UnsupportedError, match=f"rates jump inside {place}"):
        ag.grad(integral(HIDDEN[place]))(0.41)


def test_a_hidden_jump_is_refused_when_compiled_code_meets_it():
    slope = ag.jit(ag.grad(by_quad(phase)))
    assert slope(1.5) == 0
    with pytest.raises(ag.UnsupportedError, match="inside a loop"):
        slope(0.41)


def test_untraced_rates_refuse_a_hidden_jump():
    with pytest.raises(ag.UnsupportedError, match="inside the custom rule of gate"):
        ag.grad(by_solve_ivp(lambda t, p: math.cos(t) * gate(t - p)))(0.41)


def test_a_test_of_a_hidden_jump_does_not_explain_it():
    with pytest.raises(ag.UnsupportedError, match="inside the custom rule of gate"):
        ag.grad(by_quad(lambda t, p: 1.0 * (gate(t - p) + t > 1)))(0.41)


def test_a_root_that_hops_to_another_branch_is_refused():
    def rest(t, p):  # of a bistable system
        return brentq(lambda x: x**3 - x - (t - p), -2, 2)

    with pytest.raises(ag.UnsupportedError, match="inside brentq"):
        ag.grad(by_quad(rest))(0.41)


def test_splitting_the_integral_is_a_way_out():
    def area(p):
        return quad(phase, 0, p, (p,))[0] + quad(phase, p, 1, (p,))[0]

    assert ag.grad(area)(0.7) == pytest.approx(0.7 - 0.3)


@ag.loops
def heron(t, p):
    x = 1.0
    while abs(x * x - (t + p)) > 1e-6:
        x = (x + (t + p) / x) / 2
    return x


SMOOTH = {
    "an iteration": lambda t, p: heron(t, p) + gate(t - 0.37) + (t > p) - 1.0 * (t > 0.2 + p),
    "a root": lambda t, p: newton(lambda x: x * x - t - p, 1.0, lambda x: 2 * x) + (t > 0.37),
}


@pytest.mark.parametrize(
    ("integral", "name"),
    [(by_quad, "a root"), (by_quad, "an iteration"), (by_solve_ivp, "a root")],
)
def test_jumps_that_stay_or_are_in_sight_are_not_refused(integral, name):
    assert ag.grad(integral(SMOOTH[name]))(0.41) == pytest.approx(1.41**0.5 - 0.41**0.5, 1e-4)


def test_a_hidden_kink_has_a_first_derivative_and_refuses_a_second():
    @ag.loops
    def capped(t, p):
        while t > p + 1e-9:
            t = p
        return t

    assert ag.grad(by_quad(capped))(0.41) == pytest.approx(0.59)
    with pytest.raises(ag.UnsupportedError, match="inside a loop"):
        ag.hessian(by_quad(capped))(0.41)


def test_a_kink_of_the_rates_adds_to_the_second_derivative():
    def rate(t, p):
        return np.maximum(t - p, 0) + 2 * abs(t - 2 * p)

    assert_allclose(ag.hessian(by_solve_ivp(rate))(0.41), 1 + 16, 1e-4)
