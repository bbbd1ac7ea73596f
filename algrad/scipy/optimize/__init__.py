"""`scipy.optimize`, with derivatives of roots and minima by the implicit function theorem."""

import scipy.optimize

from algrad.scipy.optimize.fitting import curve_fit, least_squares
from algrad.scipy.optimize.limits import Bounds, LinearConstraint
from algrad.scipy.optimize.minima import minimize, minimize_scalar
from algrad.scipy.optimize.scalar_roots import (
    bisect,
    brenth,
    brentq,
    newton,
    ridder,
    root_scalar,
    toms748,
)
from algrad.scipy.optimize.systems import fixed_point, fsolve, root
from algrad.scipy.refusals import fallback_getattr

__all__ = [
    "Bounds",
    "LinearConstraint",
    "bisect",
    "brenth",
    "brentq",
    "curve_fit",
    "fixed_point",
    "fsolve",
    "least_squares",
    "minimize",
    "minimize_scalar",
    "newton",
    "ridder",
    "root",
    "root_scalar",
    "toms748",
]

__getattr__ = fallback_getattr(
    scipy.optimize,
    "scipy.optimize",
    "Use root, minimize or least_squares. Or solve with ag.stop_gradient(parameters), and give the "
    "solution\n  to ag.implicit with the equations that it satisfies.",
)
