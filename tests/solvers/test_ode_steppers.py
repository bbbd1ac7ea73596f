"""Each stepper has the order that is claimed for it, and the backward pass stores little."""

import subprocess
import sys

import numpy as np
import pytest

from algrad.solvers.ode.steppers import STEPPERS, Segment
from algrad.solvers.ode.system import System


@pytest.mark.parametrize(
    ("name", "order", "dense_order"),
    [("RK23", 3, 3), ("RK45", 5, 4), ("DOP853", 8, 7), ("Rodas5P", 5, 4)],
)
def test_the_error_of_one_step_shrinks_at_the_stated_order(name, order, dense_order):
    stepper = STEPPERS[name](System(lambda t, y: [np.cos(t) * y * y]))

    def exact(t):
        return np.array([1 / (2 - np.sin(t))])

    def errors(h):
        t = np.float64(0.3)
        step = stepper.step(t, h, stepper.start(t, exact(t), []), [])
        inside = stepper.interpolate(Segment(t, h, exact(t), step.stages), t + 0.7 * h)
        return np.concatenate([step.state[0] - exact(t + h), inside - exact(t + 0.7 * h)])

    h = 0.2 if order == 8 else 0.04
    assert np.all(np.log2(abs(errors(h) / errors(h / 2))) > np.array([order, dense_order]) + 0.5)


LONG_RUN = """
import resource, numpy as np, algrad as ag
from algrad.scipy.integrate import solve_ivp
def end(k, t):
    return solve_ivp(lambda t, y: k * np.cos(y + t), (0, t), np.zeros(100), max_step=0.01).y[0, -1]
slope = ag.jit(ag.grad(end))
for t in 1.0, 300.0:
    assert np.isfinite(slope(0.5, t))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_the_backward_pass_of_a_long_run_does_not_store_its_steps():
    run = subprocess.run(
        [sys.executable, "-c", LONG_RUN], capture_output=True, text=True, check=True
    )
    before, after = map(int, run.stdout.split())
    assert after - before < 8000  # kB, where the states alone would take 24,000
