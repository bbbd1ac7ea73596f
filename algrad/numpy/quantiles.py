"""Medians and quantiles, read from the sorted elements. Equal elements share a derivative."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Axes, Data, is_weak
from algrad.algebra.dispatch import is_value
from algrad.errors import ArgumentError
from algrad.numpy.elementwise import where
from algrad.numpy.operands import DTypeArg, cast, inexact, operand, require_option, weak_operand
from algrad.numpy.ordering import sort
from algrad.numpy.reductions import flatten_axes
from algrad.numpy.registry import implements
from algrad.numpy.selection import take_along_axis
from algrad.shapes.constraints import at_most

# Hyndman and Fan's alpha and beta, for the methods that interpolate.
_CONTINUOUS = {
    "linear": (1, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
# For the others, the two positions to average, given q and the number of elements.
_DISCRETE = {
    "lower": lambda q, n: [np.floor(q * (n - 1))] * 2,
    "higher": lambda q, n: [np.ceil(q * (n - 1))] * 2,
    "nearest": lambda q, n: [np.rint(q * (n - 1))] * 2,
    "inverted_cdf": lambda q, n: [np.ceil(q * n) - 1] * 2,
    "closest_observation": lambda q, n: [np.rint(q * n) - 1] * 2,
    "midpoint": lambda q, n: [np.floor(q * (n - 1)), np.ceil(q * (n - 1))],
    "averaged_inverted_cdf": lambda q, n: [np.ceil(q * n) - 1, np.floor(q * n)],
}


def _quantile(a: Data, q: Data, axis: Axes, method: str, keepdims: bool, skip_nan: bool) -> Data:
    require_option("a quantile", "method", method, *_CONTINUOUS, *_DISCRETE)
    rows, shape = flatten_axes(operand(a), axis, keepdims)
    at_most(1, rows.shape[-1], "a quantile needs an element, but there are {b}")
    weak, q = is_weak(q), operand(q)
    if not is_value(q) and not np.all((q >= 0) & (q <= 1)):
        raise ArgumentError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    rows = sort(rows)  # which puts NaN last
    n = np.sum(~np.isnan(rows), -1, keepdims=True) if skip_nan else operand(rows.shape[-1])
    levels = cast(q, float).reshape(*[1] * (rows.ndim - 1), q.size)
    dtype = inexact(rows).dtype if weak else np.result_type(rows.dtype, inexact(q).dtype)
    y = _interpolate(rows, levels, n, method, dtype)
    if not skip_nan and rows.dtype.kind == "f":
        y = where(np.isnan(rows[..., -1:]), rows[..., -1:], y)
    return np.moveaxis(y, -1, 0).reshape((*q.shape, *shape))[()]


def _interpolate(rows: Data, q: Data, n: Data, method: str, dtype: DTypeArg) -> Data:
    def at(position: Data) -> Data:
        return take_along_axis(rows, cast(np.maximum(np.minimum(position, n - 1), 0), int), -1)

    if method in _DISCRETE:
        first, second = _DISCRETE[method](q, n)
        if first is second:
            return at(first)
        return cast(at(first), dtype) / 2 + cast(at(second), dtype) / 2
    alpha, beta = _CONTINUOUS[method]
    position = q * (n + 1 - alpha - beta) + (alpha - 1)
    below = np.floor(position)
    low, high = cast(at(below), dtype), cast(at(below + 1), dtype)
    return low + (high - low) * cast(position - below, dtype)


@implements(np.median)
def median(
    a: Data, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Data:
    """The middle element, or the mean of the middle two."""
    return _quantile(a, 0.5, axis, "midpoint", keepdims, skip_nan=False)


@implements(np.nanmedian)
def nanmedian(
    a: Data, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Data:
    """The median of the elements that are not NaN."""
    return _quantile(a, 0.5, axis, "midpoint", keepdims, skip_nan=True)


@implements(np.quantile)
def quantile(
    a: Data,
    q: Data,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Data:
    """The value below which the fraction `q` of the elements lie."""
    return _quantile(a, q, axis, method, keepdims, skip_nan=False)


@implements(np.nanquantile)
def nanquantile(
    a: Data,
    q: Data,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Data:
    """A quantile of the elements that are not NaN."""
    return _quantile(a, q, axis, method, keepdims, skip_nan=True)


@implements(np.percentile)
def percentile(
    a: Data,
    q: Data,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Data:
    """The value below which `q` per cent of the elements lie."""
    return _quantile(a, weak_operand(q) / 100, axis, method, keepdims, skip_nan=False)


@implements(np.nanpercentile)
def nanpercentile(
    a: Data,
    q: Data,
    axis: Axes = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Data:
    """A percentile of the elements that are not NaN."""
    return _quantile(a, weak_operand(q) / 100, axis, method, keepdims, skip_nan=True)
