"""Piecewise cubics through given points. They differ in the slopes that they take at the knots."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, normal_axis
from algrad.errors import ArgumentError
from algrad.numpy.operands import full_constant
from algrad.scipy.interpolate.interpolant import (
    in_double_precision,
    per_row,
    real_points,
    require,
    solve_along_rows,
)
from algrad.scipy.interpolate.piecewise import Piecewise
from algrad.shapes.constraints import at_most, unify

_NAMED_ENDS = {"clamped": 1, "natural": 2}  # the derivative that is zero


def _samples(x: Data, y: Data, axis: int) -> tuple[Data, Data, int]:
    """A copy of the knots, the values with `axis` first, and that axis counted from the start."""
    x, y = np.copy(real_points(x, "x")), in_double_precision(y)
    unify(x.ndim, 1, "x must be a vector, but has {a} axes")
    at_most(2, x.size, "x must have at least {a} elements, but has {b}")
    axis = normal_axis(axis, y.ndim)
    unify(x.size, y.shape[axis], f"x has {{a}} elements, but y has {{b}} along axis {axis}")
    require(np.isfinite(x), "x must contain only finite values")
    require(x[1:] > x[:-1], "x must be strictly increasing")
    require(np.isfinite(y), "y must contain only finite values")
    return x, np.moveaxis(y, axis, 0), axis


def _chords(x: Data, y: Data) -> tuple[Data, Data]:
    """The width of each interval, and the slope across it."""
    h = per_row(np.diff(x), y)
    return h, np.diff(y, axis=0) / h


def hermite_coefficients(x: Data, y: Data, slopes: Data) -> Data:
    h, m = _chords(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * m) / h
    return np.stack([bend / h, (m - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]])


def _cubic(made: type, x: Data, y: Data, slopes: Data, axis: int, extrapolate: Data) -> Piecewise:
    if extrapolate != "periodic":
        extrapolate = extrapolate is None or bool(extrapolate)
    return Piecewise(hermite_coefficients(x, y, slopes), x, extrapolate, axis, made)


def hermite(
    made: type, x: Data, y: Data, dydx: Data, axis: int = 0, extrapolate: Data = None
) -> Piecewise:
    """`CubicHermiteSpline`."""
    (x, y, axis), slopes = _samples(x, y, axis), in_double_precision(dydx)
    unify(slopes.ndim, y.ndim, "dydx must have as many axes as y, not {a} and {b}")
    slopes = np.moveaxis(slopes, axis, 0)
    for sizes in zip(slopes.shape, y.shape):
        unify(*sizes, "dydx must have the shape of y, but {a} is not {b}")
    require(np.isfinite(slopes), "dydx must contain only finite values")
    return _cubic(made, x, y, slopes, axis, extrapolate)


def pchip(made: type, x: Data, y: Data, axis: int = 0, extrapolate: Data = None) -> Piecewise:
    """`PchipInterpolator`."""
    x, y, axis = _samples(x, y, axis)
    return _cubic(made, x, y, monotone_slopes(x, y), axis, extrapolate)


def monotone_slopes(x: Data, y: Data) -> Data:
    """Fritsch and Butland's slopes: zero at an extremum, and elsewhere a mean of the two chords."""
    if y.dtype.kind == "c":
        raise ArgumentError("pchip needs real values", "Interpolate y.real and y.imag separately.")
    h, m = _chords(x, y)
    if x.size == 2:
        return np.concatenate([m, m])
    is_monotone = np.sign(m[:-1]) * np.sign(m[1:]) > 0
    before, after = (np.where(is_monotone, each, 1) for each in (m[:-1], m[1:]))
    weights = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    mean = (weights[0] + weights[1]) / (weights[0] / before + weights[1] / after)

    def at_end(i: int, j: int) -> Data:
        slope = ((2 * h[i] + h[j]) * m[i] - h[i] * m[j]) / (h[i] + h[j])
        overshoots = (np.sign(m[i]) != np.sign(m[j])) & (abs(slope) > 3 * abs(m[i]))
        slope = np.where(np.sign(slope) == np.sign(m[i]), np.where(overshoots, 3 * m[i], slope), 0)
        return slope[None]

    return np.concatenate([at_end(0, 1), np.where(is_monotone, mean, 0), at_end(-1, -2)])


class _End(NamedTuple):
    """The equation `own * s0 + neighbour * s1 == target`, for the two slopes nearest an end."""

    own: Data
    neighbour: Data
    target: Data


def spline(
    made: type,
    x: Data,
    y: Data,
    axis: int = 0,
    bc_type: Data = "not-a-knot",
    extrapolate: Data = None,
) -> Piecewise:
    """`CubicSpline`."""
    x, y, axis = _samples(x, y, axis)
    h, m = _chords(x, y)
    ends = [bc_type] * 2 if isinstance(bc_type, str) else list(bc_type)
    names = [end if isinstance(end, str) else None for end in ends]
    if len(ends) != 2 or ("periodic" in names and not isinstance(bc_type, str)):
        raise ArgumentError("bc_type is a name, or a pair of conditions that are not 'periodic'")
    # The equation at each inner knot makes the second derivative continuous there.
    targets = 3 * (h[1:] * m[:-1] + h[:-1] * m[1:])
    if "periodic" in names:
        matches = abs(y[0] - y[-1]) <= 1e-15 * (1 + abs(y[-1]))
        require(matches, "a periodic spline needs the same first and last y")
        slopes = _periodic_slopes(h, m, targets)
        extrapolate = "periodic" if extrapolate is None else extrapolate
    elif names == ["not-a-knot"] * 2 and x.size == 3:  # the two conditions are one: a parabola
        slopes = _slopes(h, targets, _End(1, 1, 2 * m[0]), _End(1, 1, 2 * m[1]))
    else:
        first, last = _end(ends[0], h, m, -1), _end(ends[1], h[::-1], m[::-1], 1)
        slopes = _slopes(h, targets, first, last)
    return _cubic(made, x, y, slopes, axis, extrapolate)


def _end(condition: Data, h: Data, m: Data, outwards: int) -> _End:
    """The equation for a boundary condition. The widths and chords start at that end."""
    if isinstance(condition, str):
        if condition == "not-a-knot":
            if h.shape[0] == 1:
                return _End(1, 0, m[0])
            both = h[0] + h[1]
            return _End(h[1], both, ((h[0] + 2 * both) * h[1] * m[0] + h[0] ** 2 * m[1]) / both)
        if condition not in _NAMED_ENDS:
            raise ArgumentError(
                f"bc_type is 'not-a-knot', 'periodic', 'clamped' or 'natural', not {condition!r}"
            )
        order, value = _NAMED_ENDS[condition], 0.0
    else:
        if not hasattr(condition, "__len__") or len(condition) != 2 or condition[0] not in (1, 2):
            raise ArgumentError("a boundary condition is (1, slope) or (2, second derivative)")
        order, value = condition[0], in_double_precision(condition[1])
        unify(np.ndim(value), m.ndim - 1, "a boundary's derivative needs {b} axes, not {a}")
        for sizes in zip(np.shape(value), m.shape[1:]):
            unify(*sizes, "a boundary's derivative has the size {a} where y has {b}")
    return _End(1, 0, value) if order == 1 else _End(2, 1, 3 * m[0] + outwards * h[0] * value / 2)


def _slopes(h: Data, targets: Data, first: _End, last: _End) -> Data:
    """The solution of a spline's tridiagonal system."""
    h, row = np.ravel(h), (1, *targets.shape[1:])

    def joined(*parts: Data) -> Data:
        return np.concatenate([np.ravel(part) for part in parts])

    above = joined(0, first.neighbour, h[:-1])
    diagonal = joined(first.own, 2 * (h[:-1] + h[1:]), last.own)
    below = joined(h[1:], last.neighbour, 0)
    start, end = (full_constant(row, 0, float, targets) + each.target for each in (first, last))
    return solve_along_rows(
        1, np.stack([above, diagonal, below]), np.concatenate([start, targets, end])
    )


def _periodic_slopes(h: Data, m: Data, targets: Data) -> Data:
    """The slopes of a spline that is flat at both ends, plus a multiple of what tilts both."""
    flat = _slopes(h, targets, _End(1, 0, 0), _End(1, 0, 0))
    tilt = _slopes(h, 0 * h[1:], _End(1, 0, 1), _End(1, 0, 1))
    shortfall = 3 * (h[0] * m[-1] + h[-1] * m[0]) - h[0] * flat[-2] - h[-1] * flat[1]
    return flat + tilt * (shortfall / (2 * (h[0] + h[-1]) + h[0] * tilt[-2] + h[-1] * tilt[1]))
