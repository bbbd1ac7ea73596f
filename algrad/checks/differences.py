"""Finite differences with an adaptive step and an estimate of their own error."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

# From long to short. Their ratios are not round, so that rounding errors do not repeat.
_STEPS = (1.3e-2, 1.1e-3, 0.9e-4, 1.2e-5, 0.8e-6, 1.4e-7, 0.7e-8, 1.5e-10, 0.6e-12)
_USUAL = 3  # the step that serves most functions
TOLERANCE = 1e-6


def contradicting_slope(
    along: Callable[[float], float], slope: float, tolerance: float = TOLERANCE
) -> float | None:
    """The best estimate of the slope of `along` at 0, if it contradicts `slope`.

    >>> contradicting_slope(np.exp, 1.0), round(contradicting_slope(np.exp, 1.001), 6)
    (None, 1.0)
    """

    def central(h: float) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(along(h) - along(-h)) / (2 * h)
        except (ArithmeticError, ValueError):  # the step left the function's domain
            return np.nan

    def agrees(estimate: float, allowance: float = 0) -> bool:
        return bool(abs(slope - estimate) <= tolerance * abs(estimate) + allowance < np.inf)

    if agrees(central(_STEPS[_USUAL])):
        return None
    estimates = [(h, d) for h in _STEPS if np.isfinite(d := central(h))]
    level = abs(along(0))
    # Two steps that agree are both right, unless they were too short to move the function at all.
    errors = [
        (abs(d - shorter) + np.spacing(level) / h, d)
        for (h, d), (_, shorter) in pairwise(estimates)
        if shorter or not estimates[0][1]
    ]
    error, best = min(errors, default=(0, estimates[0][1] if estimates else np.nan))
    # The allowance is capped, so that estimates which never converge, as at a jump, still fail.
    allowance = min(10 * error, max(0.01 * max(level, abs(best)), 1e-9))
    return None if any(agrees(d, allowance) for _, d in estimates) else best


def has_kink(along: Callable[[float], float]) -> bool:
    """Whether `along` has different slopes, or none, on the two sides of 0."""
    try:
        with np.errstate(all="ignore"):
            (left, right), (near_left, near_right) = (
                ((along(0) - along(-h)) / h, (along(h) - along(0)) / h) for h in (1e-4, 1e-6)
            )
    except (ArithmeticError, ValueError):
        return True
    # Where the function is smooth, the gap between the two closes with the step.
    gap = abs(near_right - near_left)
    return not (gap <= 0.1 * abs(right - left) or gap <= 1e-3 * abs(near_right))
