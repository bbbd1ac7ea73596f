"""`interp1d` on algrad's values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from algrad.algebra.arraytype import Data, check_broadcasts, normal_axis
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy.operands import cast, index_axis, inexact, operand, owner
from algrad.scipy.interpolate.bsplines import Spline
from algrad.scipy.interpolate.interpolant import (
    Interpolant,
    locate,
    per_row,
    piece_of,
    real_points,
    require,
    take,
    with_points_at,
)
from algrad.shapes.constraints import at_most, unify

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
_KINDS = "linear", "nearest", "nearest-up", "previous", "next"


@dataclass(eq=False, repr=False)
class Tabulated(Interpolant):
    """A function given by sorted samples. `kind` is the name of a rule, or else a spline."""

    x: Data
    y: Data
    kind: str | Spline
    axis: int
    bounds_error: bool | None
    fill_value: Data
    made: type

    def __call__(self, x: Data) -> Data:
        x = inexact(x)
        if x.dtype.kind == "c":
            raise ArgumentError("a point to interpolate at must be real")
        t, samples = np.ravel(x), np.moveaxis(self.y, self.axis, 0)
        is_bounded = not _extrapolates(self.fill_value)
        if is_bounded and self.bounds_error:
            require(
                ~((t < self.x[0]) | (t > self.x[-1])),
                "a value in x_new is outside the interpolation range",
                "Pass fill_value='extrapolate', or bounds_error=False and a number to fill with.",
            )
        y = self._interpolated(t, samples)
        if is_bounded and not self.bounds_error:
            is_pair = isinstance(self.fill_value, tuple) and len(self.fill_value) == 2
            fills = self.fill_value if is_pair else [self.fill_value] * 2
            for outside, fill in zip((t < self.x[0], t > self.x[-1]), map(operand, fills)):
                check_broadcasts(fill.shape, y.shape[1:] or (1,), "fill_value")
                y = np.where(per_row(outside, y), cast(fill, y.dtype), y)
        return with_points_at(self.axis, y, x.shape)

    def _interpolated(self, t: Data, samples: Data) -> Data:
        x, kind = self.x, self.kind
        if isinstance(kind, Spline):
            y = kind.at([cast(t, float)], [0]).reshape(t.size, *samples.shape[1:])
            is_missing = np.isnan(t)
            if kind.degree > 1:  # SciPy lets one missing sample spoil every column
                is_missing = is_missing | np.any(np.isnan(samples)) | np.any(np.isnan(x))
            return np.where(per_row(is_missing, y), np.nan, y)
        if kind == "linear":
            return self._linear(t, samples)
        if kind in ("previous", "next"):
            found = locate(x, t) - 1 if kind == "previous" else locate(x, t, "left")
        else:
            found = locate(x[1:] / 2.0 + x[:-1] / 2.0, t, "left" if kind == "nearest" else "right")
        return take(samples, np.clip(found, 0, x.size - 1))

    def _linear(self, t: Data, y: Data) -> Data:
        x = self.x
        at_most(2, x.size, "linear interpolation needs {a} points, not {b}")
        # SciPy leaves this case to `np.interp`, which differs at repeated and missing samples.
        is_interp = y.ndim == 1 and y.dtype == float and x.dtype in (float, int)
        is_interp = is_interp and not _extrapolates(self.fill_value)
        found = locate(x, t) - 1 if is_interp else piece_of(x, t, "left")
        knot, piece = np.maximum(found, 0), np.clip(found, 0, x.size - 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            run = take(x, piece + 1) - take(x, piece)
            slope = (take(y, piece + 1) - take(y, piece)) / per_row(run, y)
            base, offset = take(y, knot), per_row(t - take(x, knot), y)
            if not is_interp:
                return slope * offset + base
            change = np.where(np.isinf(base), 0, owner(slope, offset).chain(slope, offset))
            return np.where(np.isnan(t), t, base + change)


def _extrapolates(fill_value: Data) -> bool:
    return isinstance(fill_value, str) and fill_value == "extrapolate"


def tabulated(
    made: type,
    x: Data,
    y: Data,
    kind: str | int = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: bool | None = None,
    fill_value: Data = np.nan,
    assume_sorted: bool = False,
) -> Tabulated:
    """`interp1d`."""
    if not (kind >= 0 if isinstance(kind, int) else kind in _KINDS or kind in _DEGREES):
        raise UnsupportedError(
            f"interp1d has no kind {kind!r}",
            f"It may be {', '.join([*_KINDS, *_DEGREES])}, or the degree of a spline.",
        )
    x, y = operand(x), inexact(y)
    unify(x.ndim, 1, "x must be a vector, but has {a} axes")
    axis = normal_axis(axis, y.ndim)
    unify(x.size, y.shape[axis], f"x has {{a}} elements, but y has {{b}} along axis {axis}")
    at_most(1, x.size, "interp1d needs a sample, but x has {b}")
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = take(x, order), index_axis(y, axis, order)
    elif copy:
        x, y = np.copy(x), np.copy(y)
    if _extrapolates(fill_value):
        if bounds_error:
            raise ArgumentError("interp1d cannot both extrapolate and raise a bounds error")
        bounds_error = False
        if kind == "previous":
            fill_value = np.nan, index_axis(y, axis, -1)
        elif kind == "next":
            fill_value = index_axis(y, axis, 0), np.nan
    rule = kind if isinstance(kind, int) else _DEGREES.get(kind, kind)
    how = (
        Spline.through([real_points(x, "x")], np.moveaxis(y, axis, 0), rule)
        if isinstance(rule, int)
        else rule
    )
    return Tabulated(x, y, how, axis, bounds_error is None or bounds_error, fill_value, made)
