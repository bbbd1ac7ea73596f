"""`scipy.integrate`, with derivatives."""

import scipy.integrate

from algrad.scipy.integrate.adaptive import quad
from algrad.scipy.integrate.sampled import cumulative_trapezoid, trapezoid
from algrad.scipy.refusals import fallback_getattr

__all__ = ["cumulative_trapezoid", "quad", "trapezoid"]

__getattr__ = fallback_getattr(
    scipy.integrate,
    "scipy.integrate",
    "Use a fixed rule in array code: np.trapezoid or Gauss-Legendre weights for an integral,\n  "
    "Runge-Kutta steps in ag.scan for an ODE. Or define the solver as an ag.Operation.",
)
