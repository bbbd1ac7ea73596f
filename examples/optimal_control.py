"""Swings a pendulum up with the least effort, by collocation and SciPy's `trust-constr`.

The unknowns are the state and the torque at every time. Each constraint ties only two neighbouring
times, so algrad finds its Jacobian and the Hessians to be sparse, whatever the number of times.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import NonlinearConstraint, minimize

import algrad as ag

DURATION, DAMPING = 8.0, 0.1


def rates(angle, speed, torque):
    return np.stack([speed, torque - np.sin(angle) - DAMPING * speed])


def effort(z):
    torque = z.reshape(3, -1)[2]
    return np.trapezoid(torque**2, dx=DURATION / (len(torque) - 1))


def defects(z):
    """Zero for a path that obeys the trapezoidal rule, from hanging at rest to standing at rest."""
    path = z.reshape(3, -1)
    state, slope, step = path[:2], rates(*path), DURATION / (path.shape[1] - 1)
    motion = np.diff(state) / step - (slope[:, 1:] + slope[:, :-1]) / 2
    return np.concatenate([motion.ravel(), state[:, 0], state[:, -1] - np.array([np.pi, 0])])


jacobian = ag.jit(ag.jacobian(defects, sparse=True))


def solve(times):
    curvature = ag.jit(ag.hessian(lambda z, multipliers: multipliers @ defects(z), sparse=True))
    guess = np.concatenate([np.linspace(0, np.pi, times), np.zeros(2 * times)])
    return minimize(
        effort,
        guess,
        method="trust-constr",
        jac=ag.jit(ag.grad(effort)),
        hess=ag.jit(ag.hessian(effort, sparse=True)),
        constraints=NonlinearConstraint(defects, 0, 0, jacobian, curvature),
    )


def main(picture="optimal_control.png", times=400):
    best = solve(times)
    matrix = jacobian(best.x)
    print(f"effort {best.fun:.4f} after {best.nit} steps. {best.message}")
    print(f"the Jacobian is {matrix.shape[0]} by {matrix.shape[1]}, with {matrix.nnz} entries")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="tight")
    left.plot(np.linspace(0, DURATION, times), best.x.reshape(3, -1).T)
    left.legend(["angle", "speed", "torque"])
    left.set(title="The best swing", xlabel="time")
    right.spy(matrix, markersize=0.3)
    right.set(title="The constraints' Jacobian", xticks=[], yticks=[])
    figure.savefig(picture)
    plt.close(figure)


if __name__ == "__main__":
    main(*sys.argv[1:2])
