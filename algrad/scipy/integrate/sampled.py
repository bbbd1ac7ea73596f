"""Integrals of samples."""

from __future__ import annotations

import numpy as np
import scipy.integrate

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import operand, require_option
from algrad.numpy.registry import implements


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
