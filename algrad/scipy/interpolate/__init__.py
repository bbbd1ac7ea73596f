"""`scipy.interpolate`, with derivatives in the values, the knots and the points of evaluation.

Built from plain data, each interpolator is an instance of SciPy's class that also takes values.

>>> import algrad as ag, numpy as np
>>> x = np.arange(4.0)
>>> float(ag.grad(CubicSpline(x, x**3))(2.0).round(9))
12.0
>>> ag.grad(lambda y: interp1d(x, y)(1.25))(x)
array([0.  , 0.75, 0.25, 0.  ])
"""

import scipy.interpolate

from algrad.scipy.interpolate.classes import (
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
    RegularGridInterpolator,
    interp1d,
    interpn,
)
from algrad.scipy.interpolate.tck import bisplev, splev
from algrad.scipy.refusals import fallback_getattr

__all__ = [
    "CubicHermiteSpline",
    "CubicSpline",
    "PchipInterpolator",
    "RegularGridInterpolator",
    "bisplev",
    "interp1d",
    "interpn",
    "splev",
]

__getattr__ = fallback_getattr(
    scipy.interpolate,
    "scipy.interpolate",
    f"These interpolators of algrad.scipy.interpolate take values:\n  {', '.join(__all__)}.",
)
