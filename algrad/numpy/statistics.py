"""Spreads, weighted averages, covariances and counts."""

from __future__ import annotations

import numpy as np

from algrad.algebra import subscripts
from algrad.algebra.arraytype import Axes, Data, normal_axes
from algrad.algebra.roots import mark_as_root
from algrad.errors import ArgumentError, ShapeError, UnsupportedError
from algrad.numpy import reductions
from algrad.numpy.creation import linspace
from algrad.numpy.elementwise import clip, where
from algrad.numpy.joining import concatenate
from algrad.numpy.layout import atleast_2d, broadcast_to, ravel
from algrad.numpy.operands import DTypeArg, cast, concrete, full_constant, inexact, operand, owner
from algrad.numpy.ordering import searchsorted
from algrad.numpy.registry import implements
from algrad.shapes.constraints import at_most, unify


def _std_from_variance(variance: Data) -> Data:
    """A standard deviation, whose square is smooth even where it is zero."""
    return mark_as_root(np.sqrt(variance), variance, "sqrt", owner(variance).copy)


@implements(np.var)
def var(
    a: Data,
    axis: Axes = None,
    dtype: DTypeArg = None,
    *,
    ddof: Data = 0,
    keepdims: bool = False,
    where: Data = True,
    mean: Data = None,
    correction: Data = None,
) -> Data:
    """The variance: the sum of squared deviations, over their number less `ddof`."""
    if correction is not None and ddof != 0:
        raise ArgumentError("ddof and correction are the same thing, so give only one")
    x = inexact(cast(operand(a), dtype))
    d = x - (reductions.mean(x, axis, keepdims=True, where=where) if mean is None else mean)
    squares = d.real**2 + d.imag**2 if d.dtype.kind == "c" else np.square(d)
    n, ddof = reductions.count_terms(x, axis, keepdims, where), correction or ddof
    if ddof:
        n = max(n - ddof, 0) if type(n) is int else n - ddof
        n = n if where is True else np.maximum(n, 0)
    return reductions.sum(squares, axis, keepdims=keepdims, where=where) / n


@implements(np.std)
def std(
    a: Data,
    axis: Axes = None,
    dtype: DTypeArg = None,
    *,
    ddof: Data = 0,
    keepdims: bool = False,
    where: Data = True,
    mean: Data = None,
    correction: Data = None,
) -> Data:
    """The standard deviation. Where it is zero, so is its slope."""
    options = {"keepdims": keepdims, "where": where, "correction": correction}
    return _std_from_variance(var(operand(a), axis, dtype, ddof=ddof, mean=mean, **options))


@implements(np.average)
def average(
    a: Data,
    axis: Axes = None,
    weights: Data = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Data:
    """The weighted mean; if `returned`, with the sum of the weights."""
    x = inexact(a)
    if weights is None:
        y = reductions.mean(x, axis, keepdims=keepdims)
        total = reductions.count_terms(x, axis, keepdims, True)
    else:
        w = _align_weights(operand(weights), x, axis)
        w = cast(w, np.result_type(x.dtype, w.dtype))
        total = reductions.sum(w, axis, keepdims=keepdims)
        y = reductions.sum(x * w, axis, keepdims=keepdims) / total
    return (y, broadcast_to(cast(operand(total), y.dtype), y.shape).copy()) if returned else y


def _align_weights(w: Data, x: Data, axis: Axes) -> Data:
    """Weights for all of `x` or for the given axes, ready to broadcast against it."""
    axes = normal_axes(None if w.ndim == x.ndim and axis != (1, 0) else axis, x.ndim)
    unify(w.ndim, len(axes), "the weights have {a} axes, but the average is over {b}")
    for n, i in zip(w.shape, axes):
        unify(n, x.shape[i], "average needs a weight for each element, but {a} is not {b}")
    shape = [n if i in axes else 1 for i, n in enumerate(x.shape)]
    return np.transpose(w, np.argsort(axes).tolist()).reshape(shape)


@implements(np.cov)
def cov(
    m: Data,
    y: Data = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Data = None,
    aweights: Data = None,
    *,
    dtype: DTypeArg = None,
) -> Data:
    """The covariance matrix of variables, which are rows unless `rowvar` is false."""
    parts = [operand(x) for x in (m, y) if x is not None]
    for part in parts:
        at_most(part.ndim, 2, "cov needs vectors or matrices, not {a} axes")
    x = concatenate([x.T if x.ndim == 2 and not rowvar else atleast_2d(x) for x in parts])
    x = cast(x, dtype or np.result_type(x.dtype, float))
    ddof = int(not bias) if ddof is None else ddof
    f, a = (1.0 if w is None else cast(operand(w), float) for w in (fweights, aweights))
    w: Data = None if fweights is None and aweights is None else f * a
    d = x - average(x, 1, w, keepdims=True)
    n = x.shape[1] - ddof if w is None else w.sum() - ddof * (w * a).sum() / w.sum()
    c = d @ np.conjugate(d if w is None else d * w).T / (max(n, 0) if type(n) is int else n)
    return c[0, 0] if c.shape == (1, 1) else c


@implements(np.corrcoef)
def corrcoef(x: Data, y: Data = None, rowvar: bool = True, *, dtype: DTypeArg = None) -> Data:
    """The matrix of correlations."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.shape:
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    r = c / deviations[:, None] / deviations
    if r.dtype.kind == "c":
        return r
    # Only rounding takes a correlation beyond 1, so the clipping must not touch the derivative.
    return r + owner(r).stop_gradient(clip(r, -1, 1) - r)


def _scatter_add(bins: Data, weights: Data, length: Data) -> Data:
    zeros = full_constant([length], 0, weights.dtype, bins, weights)
    return subscripts.write(owner(bins, weights), zeros, bins, weights, add=True)


@implements(np.bincount)
def bincount(x: Data, /, weights: Data = None, minlength: int = 0) -> Data:
    """For each integer, how often it occurs or the sum of its weights. It needs `x`'s contents."""
    bins = concrete(x, "bincount, whose result's length depends on the data,")
    counts = np.bincount(bins, minlength=minlength)
    if weights is None:
        return counts
    w = cast(operand(weights), float)
    unify(w.ndim, 1, "bincount needs a vector of weights, not {a} axes")
    unify(w.size, bins.size, "bincount needs a weight for each element, but {a} is not {b}")
    return _scatter_add(bins, w, counts.size)


@implements(np.histogram)
def histogram(
    a: Data, bins: Data = 10, range: Data = None, density: bool | None = None, weights: Data = None
) -> tuple[Data, Data]:
    """The count or weight in each bin, and the edges. A count has no derivative."""
    x = ravel(a)
    edges = _edges(inexact(x), bins, range)
    w = np.ones((), int) if weights is None else ravel(weights)
    if weights is not None and operand(weights).shape != operand(a).shape:
        raise ShapeError("histogram needs a weight for each element")
    # The first and the last place take what is out of range; the last edge closes its bin.
    places = searchsorted(edges, x, "right") - (x == edges[-1])
    y = _scatter_add(places, w, edges.size + 1)[1:-1]
    return y / (edges[1:] - edges[:-1]) / y.sum() if density else y, edges


def _edges(x: Data, bins: Data, limits: Data) -> Data:
    if isinstance(bins, str):
        raise UnsupportedError(
            f"numpy.histogram with bins={bins!r} is not supported on algrad's values",
            "Give the number of bins, or their edges.",
        )
    if np.ndim(bins):
        return operand(bins)
    low, high = (x.min(), x.max()) if limits is None else limits
    margin = where(low == high, 0.5, 0.0)
    return cast(linspace(low - margin, high + margin, bins + 1), x.dtype)
