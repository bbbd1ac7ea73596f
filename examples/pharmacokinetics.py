"""Fits a model of a drug in the blood, with standard errors from the derivatives of its ODE.

A tablet is absorbed from the gut after a lag, and the enzyme that clears the drug saturates, so
the model has no closed form. The lag is a jump in the rates, and is fitted like the rest.
"""

import sys

import matplotlib.pyplot as plt
from scipy.optimize import least_squares

import algrad as ag
import algrad.numpy as np
from algrad.scipy.integrate import solve_ivp

DOSE, NOISE = 500.0, 0.04  # mg, and the relative error of an assay
NAMES = "lag (h)", "absorption (1/h)", "volume (L)", "top rate (mg/h)", "half rate at (mg/L)"
TRUTH = np.array([0.4, 1.2, 35.0, 40.0, 4.0])
GUESS = np.array([0.2, 1.0, 25.0, 30.0, 2.0])
TIMES = np.array([0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24])


def rates(t, amounts, lag, absorption, volume, top_rate, half_rate):
    gut, blood = amounts
    absorbed = absorption * gut if t > lag else 0.0
    level = blood / volume
    return [-absorbed, absorbed - top_rate * level / (half_rate + level)]


def concentration(parameters, times):
    path = solve_ivp(rates, (0, 24), [DOSE, 0], t_eval=times, args=tuple(parameters), rtol=1e-7)
    return path.y[1] / parameters[2]


def measurements(seed=1):
    errors = np.random.default_rng(seed).normal(0, NOISE, TIMES.shape)
    return concentration(TRUTH, TIMES) * np.exp(errors)


def fit(measured):
    """The best parameters, and their covariance."""

    def residuals(parameters):
        return np.log(concentration(parameters, TIMES) / measured)

    bounds = 0, [TIMES[0], *[np.inf] * 4]
    best = least_squares(residuals, GUESS, ag.jacobian(residuals), bounds, x_scale=GUESS)
    variance = np.sum(best.fun**2) / (len(TIMES) - len(GUESS))
    return best.x, variance * np.linalg.inv(best.jac.T @ best.jac)


def main(picture="pharmacokinetics.png"):
    measured = measurements()
    parameters, covariance = fit(measured)
    for name, value, error, truth in zip(NAMES, parameters, np.sqrt(np.diag(covariance)), TRUTH):
        print(f"{name:20}{value:8.3f} +- {error:.3f}   (simulated with {truth:g})")

    times = np.linspace(0, 24, 400)
    curve, slopes = concentration(parameters, times), ag.jacobian(concentration)(parameters, times)
    band = 2 * np.sqrt(np.einsum("ti,ij,tj->t", slopes, covariance, slopes))
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="tight")
    left.fill_between(times, curve - band, curve + band, alpha=0.3, label="two standard errors")
    left.plot(times, curve, label="fit")
    left.plot(TIMES, measured, "k.", label="measured")
    left.set(title="The drug in the blood", xlabel="hours", ylabel="mg/L")
    left.legend()
    right.plot(times, slopes * parameters / 100, label=[x.partition(" (")[0] for x in NAMES])
    right.set(title="The effect of 1% more of each parameter", xlabel="hours", ylabel="mg/L")
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(picture)
    plt.close(figure)


if __name__ == "__main__":
    main(*sys.argv[1:2])
