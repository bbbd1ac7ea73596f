"""Events, and switches in the rates, whose times move with the parameters."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose

import algrad as ag
import algrad.numpy as np
from algrad.scipy.integrate import solve_ivp


def event(function, **attributes):
    vars(function).update(attributes)
    return function


def swinging(k, t_eval=None):
    events = [event(lambda t, y: y[0], direction=-1), event(lambda t, y: y[1], terminal=3)]
    return solve_ivp(
        lambda t, y: [y[1], -k * y[0]], (0, np.inf), [1, 0.1], "RK45", t_eval, events=events
    )


@pytest.mark.parametrize("t_eval", [None, numpy.arange(9.0)])
def test_events_are_scipys(t_eval):
    found = ag.grad(lambda k: (k, swinging(k, t_eval)), has_aux=True)(2.0)[1]
    wanted = swinging(2.0, t_eval)
    assert (found.status, found.message) == (1, wanted.message)
    arrays = ([x.t, x.y, *x.t_events, *x.y_events] for x in (found, wanted))
    for a, b in zip(*arrays, strict=True):
        assert a.shape == b.shape
        assert_allclose(a, b, atol=1e-8)


def falling(p, end=9):
    ground = event(lambda t, y: y[0] - p[2], terminal=True)
    return solve_ivp(lambda t, y: [y[1], -p[0]], (0, end), [p[1], 0], events=ground)


def test_the_time_and_the_state_of_a_landing():
    def solved(p):
        sol = falling(p)
        return np.stack([sol.t_events[0][0], sol.t[-1], sol.y_events[0][-1, 1], sol.y[1, -1]])

    def exact(p):
        t = np.sqrt(2 * (p[1] - p[2]) / p[0])
        return np.stack([t, t, -p[0] * t, -p[0] * t])

    p = numpy.array([9.8, 3.0, 0.5])
    assert_allclose(ag.jacobian(solved, mode="forward")(p), ag.jacobian(exact)(p), 1e-9)
    assert_allclose(ag.hessian(lambda p: falling(p).t[-1])(p), ag.hessian(exact)(p)[0], 1e-9)


def test_an_event_that_is_only_touched_has_no_derivative():
    def start(height):
        return falling([2.0, height, 1.0]).t_events[0][0]

    with pytest.raises(numpy.linalg.LinAlgError, match="for an event"):
        ag.grad(start)(1.0)


def test_a_batch_in_which_one_event_never_happens():
    def landing(height):
        sol = falling([2.0, height, 0.0], end=2)
        return sol.t_events[0][0] if sol.status == 1 else 0 * height

    heights = numpy.array([1.0, 9.0])
    assert_allclose(ag.vmap(ag.grad(landing))(heights), [0.5, 0])
    with pytest.raises(IndexError):
        ag.vmap(lambda h: falling([2.0, h, 0.0], end=2).t_events[0][0])(heights)


def test_a_dose_that_starts_after_a_lag():
    def solved(p):
        def rates(t, y):
            return (2.0 if t > p[0] else 0.0) - p[1] * y

        return solve_ivp(rates, (0, 3), [1], rtol=1e-7, atol=1e-9).y[0, -1]

    def exact(p):
        return np.exp(-3 * p[1]) + 2 / p[1] * (1 - np.exp(-p[1] * (3 - p[0])))

    p = numpy.array([1.1, 0.7])
    assert_allclose(ag.grad(solved)(p), ag.grad(exact)(p), 1e-5)


def test_a_threshold_on_the_state_to_second_order():
    def solved(c):
        return solve_ivp(lambda t, y: np.where(y > c, -y, -3 * y), (0, 1), [1], rtol=1e-7).y[0, -1]

    def curvature(f):
        return ag.jvp(lambda c: ag.jvp(f, (c,), (1.0,))[1], (0.8,), (1.0,))[1]

    assert curvature(solved) == pytest.approx(curvature(lambda c: math.exp(-3) / c**2), 1e-3)


def test_switches_that_coincide_each_get_their_own_derivative():
    def end(p):
        def rates(t, y):
            return [3.0 * (t > p[0]), 2.0 * (t > p[1]) + 0.5 * (t <= p[1])]

        return solve_ivp(rates, (0, 2), [1, 1]).y[:, -1].sum()

    assert_allclose(ag.grad(end)(numpy.ones(2)), [-3, -1.5])


def test_sliding_along_a_jump_is_refused():
    def end(p):
        return solve_ivp(lambda t, y: 0.3 - p * np.sign(y), (0, 2), [1], atol=1e-2).y[0, -1]

    with pytest.raises(NotImplementedError, match="slides along a jump"):
        ag.grad(end)(1.0)


def test_a_moving_jump_in_an_untraced_function_is_refused():
    def end(p):
        return solve_ivp(lambda t, y: (t > p) * math.cos(t) - y, (0, 2), [1]).y[0, -1]

    with pytest.raises(NotImplementedError, match="cannot be traced"):
        ag.grad(end)(1.0)
