"""Evaluates the splines that FITPACK describes by `tck`: knots, coefficients and degrees."""

from __future__ import annotations

import numpy as np
import scipy.interpolate

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy.registry import implements
from algrad.scipy.interpolate.bsplines import Spline
from algrad.scipy.interpolate.interpolant import in_double_precision, real_points, require

_POINT = "a point to interpolate at"


@implements(scipy.interpolate.splev)
def splev(x: Data, tck: Data, der: int = 0, ext: int = 0) -> Data:
    """The spline `tck` at `x`, or its derivative of order `der`.

    Outside its knots, `ext` chooses to extrapolate (0), give zero (1), raise (2) or hold (3).
    """
    t, c, k = tck.tck if isinstance(tck, scipy.interpolate.BSpline) else tck
    t, c, x = real_points(t, "a knot"), in_double_precision(c), real_points(x, _POINT)
    if c.ndim > 1:
        if isinstance(tck, scipy.interpolate.BSpline):
            raise UnsupportedError("splev takes a BSpline only if its values are scalars")
        return [splev(x, (t, row, k), der, ext) for row in c]
    if not 0 <= der <= k or ext not in range(4):
        raise ArgumentError(f"splev needs der from 0 to {k} and ext from 0 to 3")
    first, last = t[k], t[-k - 1]
    is_outside = (x < first) | (x > last)
    if ext == 2:
        require(~is_outside, "a point is outside the knots of the spline")
    # FITPACK holds the value, and goes on extrapolating the derivatives.
    at = _held(x, first, last) if ext == 3 and not der else x
    y = Spline([t], c[: t.size - k - 1], k).at([np.ravel(at)], [der]).reshape(x.shape)
    return np.where(is_outside, 0, y) if ext == 1 else y


@implements(scipy.interpolate.bisplev)
def bisplev(x: Data, y: Data, tck: Data, dx: int = 0, dy: int = 0) -> Data:
    """The surface `tck` on the grid of `x` and `y`. Outside its knots it keeps its edge's value."""
    tx, ty, c, kx, ky = tck
    z = in_double_precision(c).reshape(len(tx) - kx - 1, len(ty) - ky - 1)
    for knots, points, k, nu in (tx, x, kx, dx), (ty, y, ky, dy):
        t, points = real_points(knots, "a knot"), np.atleast_1d(real_points(points, _POINT))
        if not 0 <= nu < k or points.ndim > 1:
            raise ArgumentError(f"bisplev needs vectors of points, and derivatives below {k}")
        require(points[1:] >= points[:-1], "bisplev needs points in increasing order")
        z = Spline([t], z, k).at([_held(points, t[k], t[-k - 1])], [nu]).T
    return z if z.shape[0] != 1 else z[0] if z.shape[1] != 1 else z[0, 0]


def _held(x: Data, first: Data, last: Data) -> Data:
    """`np.clip`, with the whole slope at either end."""
    return np.where(x < first, first, np.where(x > last, last, x))
