"""`odeint` against closed forms."""

import numpy
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import ODEintWarning

import algrad as ag
import algrad.numpy as np
from algrad.scipy.integrate import odeint


def test_backward_with_repeated_times():
    def solved(p):
        return odeint(lambda t, y, k: -k * y, p[1], p[2:], (p[0],), tfirst=True, rtol=1e-7)[:, 0]

    def exact(p):
        return p[1] * np.exp(-p[0] * (p[2:] - p[2]))

    p = numpy.array([0.7, 2.0, 1.0, 1.0, 0.4, 0.4, 0.0])
    assert_allclose(ag.jacobian(solved, mode="forward")(p), ag.jacobian(exact)(p), atol=1e-4)


def test_no_step_passes_over_a_critical_time():
    def dose(height):
        def pulse(y, t):
            return height * np.exp(-(((t - 50) / 0.1) ** 2))

        return odeint(pulse, 0.0, [0, 100], tcrit=[50], rtol=1e-3, atol=1e-4)[-1, 0]

    assert ag.jvp(dose, (2.0,), (1.0,))[1] == pytest.approx(0.1 * numpy.pi**0.5, 1e-2)


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_excess_work_warns_and_leaves_no_finite_derivative(transform):
    def solve(w):
        y, info = odeint(lambda y, t: np.cos(w * t), 0.0, [0, 0.01, 50], mxstep=2, full_output=True)
        return y[-1, 0], (y[1, 0], info["message"])

    with pytest.warns(ODEintWarning, match="Excess work"):
        (last, (first, message)), slope = transform(ag.value_and_grad(solve, has_aux=True))(3.0)
    assert numpy.isnan([last, slope]).all() and message.startswith("Excess work")
    assert first == pytest.approx(numpy.sin(0.03) / 3, 1e-5)


@pytest.mark.parametrize(
    "options", [{"t": [0, 2, 1]}, {"args": [1]}, {"func": lambda y, t: [1, 2]}, {"t": [[0, 1]]}]
)
def test_bad_input_raises(options):
    def solve(y0):
        return odeint(**{"func": lambda y, t: -y, "y0": y0, "t": [0, 1]} | options).sum()

    with pytest.raises((TypeError, ValueError)):
        ag.grad(solve)(1.0)
