"""Calculus on sampled functions: differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math

import numpy as np

from algrad.algebra.arraytype import Axes, Data, normal_axes, normal_axis
from algrad.algebra.operations.convolution import Convolve
from algrad.errors import ArgumentError
from algrad.numpy.elementwise import where
from algrad.numpy.joining import concatenate
from algrad.numpy.layout import atleast_1d, broadcast_to, moveaxis, ravel
from algrad.numpy.operands import cast, index_axis, inexact, operand, owner, weak_operand
from algrad.numpy.ordering import argsort, searchsorted
from algrad.numpy.registry import implements
from algrad.shapes.constraints import at_most, larger, smaller, unify

_BUT_FIRST, _BUT_LAST = slice(1, None), slice(None, -1)


@implements(np.diff, view=True)
def diff(a: Data, n: int = 1, axis: int = -1, prepend: Data = None, append: Data = None) -> Data:
    """The differences of neighbours, taken `n` times."""
    x = operand(a)
    axis = normal_axis(axis, x.ndim)
    if n < 0:
        raise ArgumentError(f"a difference cannot be taken {n} times")
    if n and not (prepend is None and append is None):
        one = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [operand(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.shape else broadcast_to(part, one) for part in parts], axis)
    for _ in range(n):
        later, earlier = index_axis(x, axis, _BUT_FIRST), index_axis(x, axis, _BUT_LAST)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


@implements(np.ediff1d)
def ediff1d(ary: Data, to_end: Data = None, to_begin: Data = None) -> Data:
    """The differences of the flattened array, between optional first and last elements."""
    d = diff(ravel(ary))
    return concatenate([x for x in (to_begin, d, to_end) if x is not None], None, dtype=d.dtype)


@implements(np.gradient)
def gradient(f: Data, *varargs: Data, axis: Axes = None, edge_order: int = 1) -> Data:
    """Slopes by central differences along each axis, given a spacing or coordinates for each."""
    y = inexact(f)
    axes = normal_axes(axis, y.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ArgumentError("gradient takes a spacing for each axis, and an edge_order of 1 or 2")
    slopes = [
        cast(moveaxis(_slopes(moveaxis(y, i, -1), weak_operand(h), edge_order), -1, i), y.dtype)
        for i, h in zip(axes, spacings)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(y: Data, spacing: Data, edge_order: int) -> Data:
    """The slopes of the parabola through each three neighbours, by divided differences."""
    at_most(edge_order + 1, y.shape[-1], "gradient needs at least {a} samples, but there are {b}")
    if np.ndim(spacing):
        unify(spacing.size, y.shape[-1], "gradient needs {b} coordinates, but there are {a}")
        h = diff(inexact(spacing))
        chords = diff(y) / h
        inside = (h[1:] * chords[..., :-1] + h[:-1] * chords[..., 1:]) / (h[:-1] + h[1:])
    else:
        chords, inside = diff(y) / spacing, (y[..., 2:] - y[..., :-2]) / (2 * spacing)
    start, end = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        start, end = 2 * start - inside[..., :1], 2 * end - inside[..., -1:]
    return concatenate([start, inside, end], -1)


@implements(np.trapezoid)
def trapezoid(y: Data, x: Data = None, dx: Data = 1.0, axis: int = -1) -> Data:
    """The integral of the samples `y`, joined by straight lines."""
    y = operand(y)
    if x is not None and (x := operand(x)).ndim == 1:
        dx = diff(x).reshape(-1, *[1] * (y.ndim - 1 - normal_axis(axis, y.ndim)))
    elif x is not None:
        dx = diff(x, axis=axis)
    normal_axis(axis, y.ndim)
    return np.sum(
        dx * (index_axis(y, axis, _BUT_FIRST) + index_axis(y, axis, _BUT_LAST)) / 2.0, axis
    )


@implements(np.interp)
def interp(
    x: Data, xp: Data, fp: Data, left: Data = None, right: Data = None, period: Data = None
) -> Data:
    """Linear interpolation of `(xp, fp)` at `x`. At a knot, the slope is the mean of the two."""
    x, xp, fp = cast(operand(x), float), cast(operand(xp), float), operand(fp)
    fp = cast(fp, np.result_type(fp.dtype, float))
    for v in xp, fp:
        unify(v.ndim, 1, "interp needs vectors for xp and fp, not {a} axes")
    at_most(
        1, unify(xp.size, fp.size, "interp has {a} knots but {b} values"), "interp needs a knot"
    )
    if period is not None:
        x, left, right = x % abs(period), None, None
        xp, fp = _one_period(xp % abs(period), fp, abs(period))
    with np.errstate(invalid="ignore"):
        y = where(np.isnan(x), x, _piecewise_linear(x, xp, fp))
    y = y if left is None else where(x < xp[0], left, y)
    return (y if right is None else where(x > xp[-1], right, y))[()]


def _piecewise_linear(x: Data, xp: Data, fp: Data) -> Data:
    """Interpolate from the last knot at or before `x`, so that every knot is hit exactly."""
    runs, flat = diff(xp), np.zeros(1)
    slopes = concatenate([flat, where(runs == 0, 0, diff(fp) / where(runs == 0, 1, runs)), flat])
    piece = searchsorted(xp, x, "right")
    knot = np.maximum(piece - 1, 0)
    base, offset, slope = (
        index_axis(fp, 0, knot),
        x - index_axis(xp, 0, knot),
        index_axis(slopes, 0, piece),
    )
    slope = where(offset == 0, (slope + index_axis(slopes, 0, knot)) / 2, slope)
    return base + where(np.isinf(base), 0, owner(slope, offset).chain(slope, offset))


def _one_period(xp: Data, fp: Data, period: Data) -> tuple[Data, Data]:
    order = argsort(xp)
    xp, fp = index_axis(xp, 0, order), index_axis(fp, 0, order)
    return concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])


@implements(np.unwrap)
def unwrap(p: Data, discont: Data = None, axis: int = -1, *, period: Data = 2 * math.pi) -> Data:
    """Angles with whole periods added, so that no step is more than half a period."""
    x = inexact(p)
    steps = diff(x, axis=axis)
    turns = np.sign(steps) * np.ceil(abs(steps) / period - 0.5)
    turns = turns if discont is None else where(abs(steps) < discont, 0, turns)
    y = x - np.cumulative_sum(turns, axis=axis, include_initial=True) * period
    return cast(y, operand(p).dtype) if type(period) is int else y


def _convolve(a: Data, v: Data, mode: str, correlating: bool) -> Data:
    a, v = atleast_1d(a), atleast_1d(v)
    for x in a, v:
        unify(x.ndim, 1, "a convolution needs vectors, not {a} axes")
    short, long = smaller(a.size, v.size), larger(a.size, v.size)
    # With an even length there is no middle, and NumPy leans one way or the other.
    middle = short // 2 if correlating and long != a.size else (short - 1) // 2
    windows = {"full": (0, short + long - 1), "same": (middle, long)}
    windows["valid"] = short - 1, long - short + 1
    if mode not in windows:
        raise ArgumentError(f"mode is 'full', 'same' or 'valid', not {mode!r}")
    g = owner(a, v)
    return g.bind(Convolve(*windows[mode]), a, g.conj(v[::-1]) if correlating else v)


@implements(np.convolve)
def convolve(a: Data, v: Data, mode: str = "full") -> Data:
    """The convolution of two vectors."""
    return _convolve(a, v, mode, correlating=False)


@implements(np.correlate)
def correlate(a: Data, v: Data, mode: str = "valid") -> Data:
    """The cross-correlation of two vectors."""
    return _convolve(a, v, mode, correlating=True)
