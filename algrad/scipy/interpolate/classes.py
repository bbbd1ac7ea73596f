"""Subclasses of SciPy's interpolators, which hand over to array code when they meet a value."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import scipy.interpolate

from algrad.algebra.arraytype import Data
from algrad.algebra.trees import leaves_of
from algrad.backends.plain import PLAIN
from algrad.numpy.operands import algebra_stack
from algrad.numpy.registry import implements, involves_algrad
from algrad.scipy.interpolate import cubics
from algrad.scipy.interpolate.bsplines import Spline
from algrad.scipy.interpolate.grids import Gridded, gridded
from algrad.scipy.interpolate.interpolant import Interpolant, require
from algrad.scipy.interpolate.piecewise import Piecewise
from algrad.scipy.interpolate.tabulated import Tabulated, tabulated


def _has_tracked(*args: Data) -> bool:
    """Whether there is a value, other than an array that `algrad.numpy` has only made writable."""
    return involves_algrad(args) and any(
        involves_algrad([x]) and algebra_stack(x) != [PLAIN] for x in leaves_of(args)
    )


def _in_array_code(f: Data) -> Data:
    """One of SciPy's interpolators as an `Interpolant`, on the same arrays.

    SciPy publishes neither the kind of an `interp1d` nor the splines that it has solved for, so
    this alone reads `_kind` and `_spline`.
    """
    if isinstance(f, scipy.interpolate.PPoly):
        require(f.x[0] < f.x[-1], "a piecewise polynomial takes values only if its knots ascend")
        return Piecewise(f.c, f.x, f.extrapolate, f.axis, type(f))
    spline = vars(f).get("_spline")
    if isinstance(f, scipy.interpolate.interp1d):
        kind = vars(f)["_kind"] if spline is None else Spline([spline.t], spline.c, spline.k)
        return Tabulated(f.x, f.y, kind, f.axis, f.bounds_error, f.fill_value, type(f))
    spline = spline and Spline(spline.t, spline.c, int(spline.k[0]))
    return Gridded(f.grid, f.values, f.method, f.bounds_error, f.fill_value, spline, type(f))


class Interpolator:
    """Goes before one of SciPy's classes. Given tracked data, it makes an `Interpolant` instead."""

    _from_values: ClassVar[Callable[..., Interpolant]]

    def __new__(cls, *args: Data, **options: Data) -> Data:
        # The constructor of a user's subclass has arguments of its own.
        if "_from_values" in vars(cls) and _has_tracked(*args, *options.values()):
            return cls._from_values(cls, *args, **options)
        return super().__new__(cls)

    def __call__(self, *args: Data, **options: Data) -> Data:
        if _has_tracked(*args, *options.values()):
            return _in_array_code(self)(*args, **options)
        return super().__call__(*args, **options)  # type: ignore[misc]


class _Cubic(Interpolator):
    def integrate(self, a: Data, b: Data, extrapolate: bool | str | None = None) -> Data:
        """The integral from `a` to `b`."""
        if involves_algrad((a, b)):
            return _in_array_code(self).integrate(a, b, extrapolate)
        return super().integrate(a, b, extrapolate)  # type: ignore[misc]


class CubicHermiteSpline(_Cubic, scipy.interpolate.CubicHermiteSpline):  # type: ignore[misc]
    """The piecewise cubic with the values `y` and the slopes `dydx` at the knots `x`."""

    _from_values = cubics.hermite


class CubicSpline(_Cubic, scipy.interpolate.CubicSpline):  # type: ignore[misc]
    """The piecewise cubic through `(x, y)` whose second derivative is continuous."""

    _from_values = cubics.spline


class PchipInterpolator(_Cubic, scipy.interpolate.PchipInterpolator):  # type: ignore[misc]
    """The piecewise cubic through `(x, y)` that is monotone between neighbouring points."""

    _from_values = cubics.pchip


class interp1d(Interpolator, scipy.interpolate.interp1d):  # type: ignore[misc]
    """A function through `(x, y)`, of any of SciPy's kinds."""

    _from_values = tabulated


class RegularGridInterpolator(Interpolator, scipy.interpolate.RegularGridInterpolator):  # type: ignore[misc]
    """A function with given values on a grid, by any of SciPy's methods."""

    _from_values = gridded


@implements(scipy.interpolate.interpn)
def interpn(
    points: Data,
    values: Data,
    xi: Data,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Data = np.nan,
) -> Data:
    """`RegularGridInterpolator`, built and called."""
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
