"""`scipy.integrate`: sums over samples can be differentiated, and adaptive integrators cannot."""

from __future__ import annotations

import numpy as np
import scipy.integrate

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import operand, require_option
from algrad.numpy.registry import implements
from algrad.scipy.refusals import fallback_getattr

__all__ = ["cumulative_trapezoid", "trapezoid"]


@implements(scipy.integrate.trapezoid)
def trapezoid(y: Data, x: Data = None, dx: Data = 1.0, axis: int = -1) -> Data:
    """The integral of samples, by the trapezoidal rule."""
    return np.trapezoid(operand(y), x if x is None else operand(x), dx, axis)


@implements(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Data, x: Data = None, dx: Data = 1.0, axis: int = -1, initial: int | None = None
) -> Data:
    """The running integral of samples, by the trapezoidal rule."""
    require_option("scipy.integrate.cumulative_trapezoid", "initial", initial, None, 0)
    y = np.moveaxis(operand(y), axis, -1)
    if x is not None:
        x = operand(x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    areas = dx * (y[..., 1:] + y[..., :-1]) / 2
    running = np.cumulative_sum(areas, axis=-1, include_initial=initial is not None)
    return np.moveaxis(running, -1, axis)


__getattr__ = fallback_getattr(
    scipy.integrate,
    "scipy.integrate",
    "Use a fixed rule in array code: np.trapezoid or Gauss-Legendre weights for an integral,\n  "
    "Runge-Kutta steps in ag.scan for an ODE. Or define the solver as an ag.Operation.",
)
