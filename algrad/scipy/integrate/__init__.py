"""`scipy.integrate`, with derivatives."""

import scipy.integrate

from algrad.scipy.integrate.adaptive import quad
from algrad.scipy.integrate.initial_value import odeint, solve_ivp
from algrad.scipy.integrate.sampled import cumulative_trapezoid, trapezoid
from algrad.scipy.refusals import fallback_getattr

__all__ = ["cumulative_trapezoid", "odeint", "quad", "solve_ivp", "trapezoid"]

__getattr__ = fallback_getattr(
    scipy.integrate,
    "scipy.integrate",
    "Use quad or solve_ivp, or a fixed rule in array code, such as np.trapezoid.\n  "
    "Or define the solver as an ag.Operation.",
)
