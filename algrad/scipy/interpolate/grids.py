"""`RegularGridInterpolator` on algrad's values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from algrad.algebra.arraytype import Data, count, result_dtype
from algrad.errors import ArgumentError
from algrad.numpy.linalg.arguments import has_contents
from algrad.numpy.operands import cast, inexact, iota, operand, owner
from algrad.scipy.interpolate.bsplines import Spline
from algrad.scipy.interpolate.cubics import hermite_coefficients, monotone_slopes
from algrad.scipy.interpolate.interpolant import (
    Interpolant,
    in_double_precision,
    per_row,
    piece_of,
    real_points,
    require,
    take,
)
from algrad.scipy.interpolate.piecewise import horner
from algrad.scipy.splines import Stencil, tensor_product
from algrad.shapes.constraints import at_most, unify

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}
_METHODS = "linear", "nearest", "pchip", *_DEGREES, *(f"{name}_legacy" for name in _DEGREES)


@dataclass(eq=False, repr=False)
class Gridded(Interpolant):
    """A function given on an ascending grid. `spline` is that of `method`, if it has one."""

    grid: Sequence[Data]
    values: Data
    method: str
    bounds_error: bool
    fill_value: Data
    spline: Spline | None
    made: type

    def __call__(self, xi: Data, method: str | None = None, *, nu: Data = None) -> Data:
        method, rank = _checked(self.method if method is None else method), len(self.grid)
        if nu is not None and not (method in _DEGREES and len(nu) == rank and min(nu) >= 0):
            raise ArgumentError(f"nu is an order for each axis, and needs {', '.join(_DEGREES)}")
        shape, rows = _coordinates(xi, rank)
        inside = reduce(
            np.logical_and, [(t >= x[0]) & (t <= x[-1]) for t, x in zip(rows, self.grid)]
        )
        if self.bounds_error:
            require(
                inside,
                "one of the requested xi is out of bounds",
                "Pass bounds_error=False, and fill_value=None to extrapolate.",
            )
        y = self._interpolated(rows, method, [0] * rank if nu is None else nu)
        if not self.bounds_error:
            if self.fill_value is not None:
                y = np.where(per_row(inside, y), y, cast(operand(self.fill_value), y.dtype))
            y = np.where(per_row(reduce(np.logical_or, map(np.isnan, rows)), y), np.nan, y)
        return y.reshape((*shape, *y.shape[1:]))

    def _interpolated(self, rows: list[Data], method: str, nu: Sequence[int]) -> Data:
        if method == "linear":
            return tensor_product(self.values, list(map(_linear, self.grid, rows)))
        if method == "nearest":
            stencils = map(_linear, self.grid, rows)
            nearest = [np.where(weights[-1] <= 0.5, i[0], i[-1]) for i, weights in stencils]
            return owner(self.values, *nearest).getitem(self.values, tuple(nearest))
        if method == "pchip":
            return cast(self._pchip(rows), self.values.dtype)
        spline, degree = self.spline, _DEGREES[method.removesuffix("_legacy")]
        if spline is None or spline.degree != degree or method not in _DEGREES:
            spline = Spline.through(self.grid, self.values, degree)
        return cast(spline.at(rows, nu), None if method in _DEGREES else self.values.dtype)

    def _pchip(self, rows: list[Data]) -> Data:
        """It is not linear in the values, so each point needs its own, one axis after another."""
        y = in_double_precision(self.values)[None]  # the first axis becomes that of the points
        require(np.isfinite(y), "pchip needs finite values")
        for axis in reversed(range(len(self.grid))):
            x, t, y = self.grid[axis], rows[axis], np.moveaxis(y, axis + 1, 0)
            at_most(4, x.size, "pchip needs {a} points along each axis, not {b}")
            c, piece = hermite_coefficients(x, y, monotone_slopes(x, y)), piece_of(x, t)
            own = 0 if axis == len(self.grid) - 1 else iota(t.size, t)
            y = horner(
                owner(c, piece, own).getitem(c, (slice(None), piece, own)), t - take(x, piece)
            )
        return y


def _checked(method: str) -> str:
    if method not in _METHODS:
        raise ArgumentError(f"method is one of {', '.join(_METHODS)}, and not {method!r}")
    return method


def _coordinates(xi: Data, rank: int) -> tuple[Data, list[Data]]:
    """The shape of an array of points, and a vector of their coordinates along each axis."""
    if isinstance(xi, tuple) and len(xi) != 1:
        rows = list(np.broadcast_arrays(*(real_points(x, "xi") for x in xi)))
        unify(len(rows), rank, "xi has {a} coordinates, but the grid has {b} axes")
    else:
        xi = real_points(xi[0] if isinstance(xi, tuple) else xi, "xi")
        at_most(1, xi.ndim, "xi needs an axis of coordinates, but has {b} axes")
        xi = xi.reshape(-1, rank) if xi.ndim == 1 else xi
        unify(xi.shape[-1], rank, "xi has {a} coordinates, but the grid has {b} axes")
        rows = [xi[..., i] for i in range(rank)]
    shape = np.shape(rows[0])
    return shape, [np.reshape(row, count(shape)) for row in rows]


def _linear(x: Data, t: Data) -> Stencil:
    if x.size == 1:
        return Stencil(np.zeros_like(t, int)[None], np.ones_like(t)[None])
    piece = piece_of(x, t)
    start = take(x, piece)
    fraction = (t - start) / (take(x, piece + 1) - start)
    return Stencil(piece + np.arange(2)[:, None], np.stack([1 - fraction, fraction]))


def gridded(
    made: type,
    points: Sequence[Data],
    values: Data,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Data = np.nan,
    *,
    solver: Data = None,
    solver_args: Data = None,
) -> Gridded:
    """`RegularGridInterpolator`. Its splines are solved exactly, and so need no `solver`."""
    if _checked(method) not in _DEGREES and (solver is not None or solver_args):
        raise ArgumentError(f"the method {method!r} takes no solver")
    grid, values = [real_points(x, "a grid") for x in points], inexact(values)
    at_most(len(grid), values.ndim, "the grid has {a} axes, but values has {b}")
    if (
        fill_value is not None
        and result_dtype(operand(fill_value), values).kind != values.dtype.kind
    ):
        raise ArgumentError("fill_value is complex, but the values are real")
    for axis, x in enumerate(grid):
        unify(x.ndim, 1, f"the points of axis {axis} must be a vector, but have {{a}} axes")
        unify(x.size, values.shape[axis], f"axis {axis} has {{a}} points but {{b}} values")
        descends = x[0] > x[-1]
        if not has_contents(descends):
            x, values = (
                np.where(descends, x[::-1], x),
                np.where(descends, np.flip(values, axis), values),
            )
        elif descends:
            x, values = x[::-1], np.flip(values, axis)
        require(x[1:] > x[:-1], f"the points of axis {axis} must strictly ascend or descend")
        grid[axis] = x
    spline = Spline.through(grid, values, _DEGREES[method]) if method in _DEGREES else None
    return Gridded(tuple(grid), values, method, bounds_error, fill_value, spline, made)
