"""Fits a damped oscillation with SciPy, and reads standard errors from algrad's Jacobian."""

import numpy as np
from scipy.optimize import least_squares

import algrad as ag

NAMES = "amplitude", "decay time", "frequency", "phase"
TRUTH = np.array([2.0, 3.0, 1.3, 0.4])


def model(parameters, t):
    amplitude, decay_time, frequency, phase = parameters
    return amplitude * np.exp(-t / decay_time) * np.cos(2 * np.pi * frequency * t + phase)


def measurements(seed=0):
    t = np.linspace(0, 6, 120)
    return t, model(TRUTH, t) + np.random.default_rng(seed).normal(0, 0.15, t.shape)


def fit(t, y, start=(1.0, 2.0, 1.25, 0.0)):
    """The best parameters, and their covariance."""

    def residuals(parameters):
        return model(parameters, t) - y

    jacobian = ag.jacobian(residuals)
    best = least_squares(residuals, start, jacobian)
    variance = np.sum(best.fun**2) / (len(y) - len(start))
    # inv(J.T @ J), without squaring the condition number.
    root = np.linalg.inv(np.linalg.qr(jacobian(best.x), mode="r"))
    return best.x, variance * root @ root.T


def with_error(quantity, parameters, covariance):
    """A function of the parameters, and its standard error to first order."""
    value, slope = ag.value_and_grad(quantity)(parameters)
    return value, np.sqrt(slope @ covariance @ slope)


def quality_factor(parameters):
    return np.pi * parameters[1] * parameters[2]


def main():
    parameters, covariance = fit(*measurements())
    rows = [*zip(NAMES, parameters, np.sqrt(np.diag(covariance)), TRUTH)]
    derived = with_error(quality_factor, parameters, covariance)
    for name, value, error, truth in [*rows, ("quality factor", *derived, quality_factor(TRUTH))]:
        print(f"{name:15}{value:8.4f} +- {error:.4f}   (simulated with {truth:.4f})")


if __name__ == "__main__":
    main()
