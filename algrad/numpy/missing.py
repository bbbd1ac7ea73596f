"""Reductions that skip NaN. A missing element gets the derivative zero."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Axes, Data
from algrad.numpy import reductions, statistics
from algrad.numpy.elementwise import where
from algrad.numpy.operands import DTypeArg, operand
from algrad.numpy.registry import implements


def _replace_nan(a: Data, neutral: float) -> Data:
    x = operand(a)
    return where(np.isnan(x), neutral, x) if x.dtype.kind in "fc" else x


def _exclude_nan(a: Data, options: dict[str, Data]) -> dict[str, Data]:
    return options | {"where": ~np.isnan(operand(a)) & options.get("where", True)}


@implements(np.nansum)
def nansum(a: Data, axis: Axes = None, dtype: DTypeArg = None, **options: Data) -> Data:
    """`sum`, with NaN as 0."""
    return reductions.sum(_replace_nan(a, 0), axis, dtype, **options)


@implements(np.nanprod)
def nanprod(a: Data, axis: Axes = None, dtype: DTypeArg = None, **options: Data) -> Data:
    """`prod`, with NaN as 1."""
    return reductions.prod(_replace_nan(a, 1), axis, dtype, **options)


@implements(np.nancumsum)
def nancumsum(a: Data, axis: int | None = None, dtype: DTypeArg = None) -> Data:
    """`cumsum`, with NaN as 0."""
    return reductions.cumsum(_replace_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Data, axis: int | None = None, dtype: DTypeArg = None) -> Data:
    """`cumprod`, with NaN as 1."""
    return reductions.cumprod(_replace_nan(a, 1), axis, dtype)


@implements(np.nanmean)
def nanmean(a: Data, axis: Axes = None, dtype: DTypeArg = None, **options: Data) -> Data:
    """`mean` of the elements that are not NaN."""
    return reductions.mean(a, axis, dtype, **_exclude_nan(a, options))


@implements(np.nanvar)
def nanvar(a: Data, axis: Axes = None, dtype: DTypeArg = None, **options: Data) -> Data:
    """`var` of the elements that are not NaN."""
    return statistics.var(a, axis, dtype, **_exclude_nan(a, options))


@implements(np.nanstd)
def nanstd(a: Data, axis: Axes = None, dtype: DTypeArg = None, **options: Data) -> Data:
    """`std` of the elements that are not NaN."""
    return statistics.std(a, axis, dtype, **_exclude_nan(a, options))


def _extreme(
    reduction: Callable[..., Data], a: Data, neutral: float, axis: Axes, options: dict[str, Data]
) -> Data:
    x = operand(a)
    y = reduction(_replace_nan(x, neutral), axis, **options)
    if x.dtype.kind != "f" or options.get("initial") is not None:
        return y
    missing = reductions.all(np.isnan(x), axis, keepdims=options.get("keepdims", False))
    return where(missing, math.nan, y)


@implements(np.nanmax)
def nanmax(a: Data, axis: Axes = None, **options: Data) -> Data:
    """`max` of the elements that are not NaN."""
    return _extreme(reductions.max, a, -math.inf, axis, options)


@implements(np.nanmin)
def nanmin(a: Data, axis: Axes = None, **options: Data) -> Data:
    """`min` of the elements that are not NaN."""
    return _extreme(reductions.min, a, math.inf, axis, options)


@implements(np.nanargmax)
def nanargmax(a: Data, axis: int | None = None, *, keepdims: bool = False) -> Data:
    """`argmax` of the elements that are not NaN; 0 if all are."""
    return reductions.argmax(_replace_nan(a, -math.inf), axis, keepdims=keepdims)


@implements(np.nanargmin)
def nanargmin(a: Data, axis: int | None = None, *, keepdims: bool = False) -> Data:
    """`argmin` of the elements that are not NaN; 0 if all are."""
    return reductions.argmin(_replace_nan(a, math.inf), axis, keepdims=keepdims)
