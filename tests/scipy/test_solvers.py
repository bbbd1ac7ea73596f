"""SciPy's solvers work on ordinary numbers, and refuse to lose a derivative."""

import linecache
import math

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy_calls import Call
from operation_cases import signed, uniform

import algrad as ag
import algrad.scipy

REFUSED = {
    "fmin_bfgs": lambda sp, p: sp.optimize.fmin_bfgs(lambda r: (r[0] - p) ** 2, [1.0], disp=0)[0],
    "quad_vec": lambda sp, p: sp.integrate.quad_vec(lambda t: p * t, 0, 1)[0],
}
SOLVERS = {
    **REFUSED,
    "solve_ivp": lambda sp, p: sp.integrate.solve_ivp(lambda t, y: -p * y, (0, 1), [1.0]).y[0, -1],
    "odeint": lambda sp, p: sp.integrate.odeint(lambda y, t: -p * y, 1.0, [0, 1])[1, 0],
    "quad": lambda sp, p: sp.integrate.quad(lambda t: p * math.exp(t), 0, 1)[0],
    "brentq": lambda sp, p: sp.optimize.brentq(lambda r: r**3 - p, 0, 2),
    "fsolve": lambda sp, p: sp.optimize.fsolve(lambda r: r**3 - p, 1.0)[0],
    "minimize": lambda sp, p: sp.optimize.minimize(lambda r: (r[0] - p) ** 2, [1.0]).x[0],
    "minimize_scalar": lambda sp, p: sp.optimize.minimize_scalar(lambda r: (r - p) ** 2).x,
    "bisect": lambda sp, p: sp.optimize.bisect(lambda r: r**3 - p, 0, 2),
    "newton": lambda sp, p: sp.optimize.newton(lambda r: r**3 - p, 1.0),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_solver_without_a_rule_refuses_to_lose_a_derivative(name):
    with pytest.raises(NotImplementedError, match=rf"cannot see through scipy\.\w+\.{name}\n"):
        ag.grad(lambda p: SOLVERS[name](algrad.scipy, p))(2.0)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_works_on_constants_inside_a_transform(name):
    slope = ag.grad(lambda p: p * SOLVERS[name](algrad.scipy, 2.0))(1.0)
    assert slope == SOLVERS[name](scipy, 2.0)


def test_a_mistake_in_the_users_own_function_keeps_its_error():
    with pytest.raises(TypeError, match="would drop the derivative"):
        algrad.scipy.optimize.newton(ag.grad(lambda x: math.sin(x)), 1.0)


def test_sums_over_samples_agree_with_scipy():
    integrate, y, x = algrad.scipy.integrate, signed(4, 5), np.cumsum(uniform(4))
    Call(integrate.trapezoid, y, x, axis=0).check()
    Call(integrate.cumulative_trapezoid, y, x, axis=0, initial=0).check()
    Call(integrate.cumulative_trapezoid, y, dx=0.5).check()


def test_scipys_warning_points_at_the_users_line():
    with pytest.warns(scipy.integrate.IntegrationWarning) as caught:
        algrad.scipy.integrate.quad(lambda t: 1 / t, 0, 1)
    assert "integrate.quad(lambda" in linecache.getline(caught[0].filename, caught[0].lineno)
