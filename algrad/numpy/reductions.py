"""Sums, products and extremes over axes, and their running forms."""

from __future__ import annotations

import builtins
import math

import numpy as np

from algrad.algebra.arrays import reduce_axes
from algrad.algebra.arraytype import Axes, Data, count, normal_axes, normal_axis
from algrad.algebra.operations.accumulations import Prod
from algrad.algebra.operations.ordering import SORT
from algrad.algebra.operations.reductions import All, Any, Argmax, Argmin, Max, Min, Reduction, Sum
from algrad.errors import ArgumentError
from algrad.numpy.operands import DTypeArg, cast, full_constant, inexact, operand, owner
from algrad.numpy.registry import implements, involves_algrad
from algrad.shapes.sizes import Shape, Size


def flatten_axes(x: Data, axis: Axes, keepdims: bool) -> tuple[Data, Shape]:
    """`x` with the reduced axes merged into one last axis, and the shape of the result."""
    axes, g = normal_axes(axis, x.ndim), owner(x)
    kept = [i for i in range(x.ndim) if i not in axes]
    shape = tuple(x.shape[i] for i in kept)
    rows = g.reshape(g.permute_dims(x, [*kept, *axes]), (*shape, count(x.shape[i] for i in axes)))
    return rows, tuple(1 if i in axes else n for i, n in enumerate(x.shape)) if keepdims else shape


def masked(x: Data, where: Data, neutral: Data) -> Data:
    """`x`, with `neutral` wherever `where` is false."""
    if where is True:
        return x
    g = owner(x, where)
    return g.where(g.broadcast_to(operand(where), x.shape), x, cast(neutral, x.dtype))


def count_terms(x: Data, axis: Axes, keepdims: bool, where: Data) -> Data:
    """How many elements go into each result of a reduction."""
    if where is True:
        return count(x.shape if axis is None else [x.shape[i] for i in normal_axes(axis, x.ndim)])
    chosen = owner(x, where).broadcast_to(operand(where), x.shape)
    return cast(sum(chosen, axis, keepdims=keepdims), np.finfo(x.dtype).dtype)


def _reduce(kind: type[Reduction], x: Data, axis: Axes, keepdims: bool) -> Data:
    if not x.shape and axis in (0, -1):  # NumPy accepts these axes for a scalar
        axis = None
    return reduce_axes(owner(x), kind, x, axis, keepdims)


@implements(np.sum)
def sum(
    a: Data,
    axis: Axes = None,
    dtype: DTypeArg = None,
    *,
    keepdims: bool = False,
    initial: Data = None,
    where: Data = True,
) -> Data:
    """The sum over the given axes, or all."""
    if dtype is None and initial is None and where is True:
        return _reduce(Sum, operand(a), axis, keepdims)
    y = cast(_reduce(Sum, masked(cast(operand(a), dtype), where, 0), axis, keepdims), dtype)
    return y if initial is None else y + cast(initial, y.dtype)


def _are_sizes(a: Data) -> bool:
    is_whole = isinstance(a, tuple | list) and builtins.all(isinstance(n, int | Size) for n in a)
    return is_whole and involves_algrad(a)


@implements(np.prod)
def prod(
    a: Data,
    axis: Axes = None,
    dtype: DTypeArg = None,
    *,
    keepdims: bool = False,
    initial: Data = None,
    where: Data = True,
) -> Data:
    """The product over the given axes, or all. Its derivatives are right at zeros."""
    if _are_sizes(a) and not keepdims and where is True and axis is dtype is initial is None:
        return count(a)  # still a size, as in x.reshape(-1, np.prod(x.shape[1:]))
    y = cast(_reduce(Prod, masked(cast(operand(a), dtype), where, 1), axis, keepdims), dtype)
    return y if initial is None else y * cast(initial, y.dtype)


@implements(np.mean)
def mean(
    a: Data,
    axis: Axes = None,
    dtype: DTypeArg = None,
    *,
    keepdims: bool = False,
    where: Data = True,
) -> Data:
    """The average over the given axes, or all."""
    x = inexact(a if dtype is None else cast(operand(a), dtype))
    if x.dtype.char == "e":  # float16, whose sums overflow
        return cast(mean(x.astype(np.float32), axis, keepdims=keepdims, where=where), x.dtype)
    total = _reduce(Sum, masked(x, where, 0), axis, keepdims)
    return cast(total / count_terms(x, axis, keepdims, where), dtype)


def _extreme(
    kind: type[Reduction], a: Data, axis: Axes, keepdims: bool, initial: Data, where: Data
) -> Data:
    x = operand(a)
    if initial is None and where is not True:
        raise ArgumentError(f"{kind.name} with where= needs initial=, in case none is chosen")
    if initial is None and x.dtype.kind != "c":
        return _reduce(kind, x, axis, keepdims)
    rows, shape = flatten_axes(masked(x, where, initial), axis, keepdims)
    g = owner(rows, initial)
    if initial is not None:
        rows = g.concat([g.broadcast_to(cast(initial, x.dtype), (*rows.shape[:-1], 1)), rows], -1)
    if x.dtype.kind == "c":  # ordered by real part and then by imaginary part, with NaN last
        rows = g.bind(SORT, rows) if kind is Max else -g.bind(SORT, -rows)
        return g.reshape(g.getitem(rows, (..., -1)), shape)
    return g.reshape(_reduce(kind, rows, -1, False), shape)


@implements(np.max)
def max(
    a: Data, axis: Axes = None, *, keepdims: bool = False, initial: Data = None, where: Data = True
) -> Data:
    """The maximum. Elements that tie for it share its derivative equally."""
    return _extreme(Max, a, axis, keepdims, initial, where)


@implements(np.min)
def min(
    a: Data, axis: Axes = None, *, keepdims: bool = False, initial: Data = None, where: Data = True
) -> Data:
    """The minimum. Elements that tie for it share its derivative equally."""
    return _extreme(Min, a, axis, keepdims, initial, where)


amax, amin = implements(np.amax)(max), implements(np.amin)(min)


@implements(np.ptp)
def ptp(a: Data, axis: Axes = None, *, keepdims: bool = False) -> Data:
    """The maximum less the minimum."""
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


@implements(np.any)
def any(a: Data, axis: Axes = None, *, keepdims: bool = False, where: Data = True) -> Data:
    """Whether some element is true."""
    return _reduce(Any, masked(operand(a), where, False), axis, keepdims)


@implements(np.all)
def all(a: Data, axis: Axes = None, *, keepdims: bool = False, where: Data = True) -> Data:
    """Whether every element is true."""
    return _reduce(All, masked(operand(a), where, True), axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Data, axis: Axes = None, *, keepdims: bool = False) -> Data:
    """How many elements are not zero."""
    return sum(operand(a) != 0, axis, keepdims=keepdims)


def _arg_extreme(kind: type[Reduction], a: Data, axis: int | None, keepdims: bool) -> Data:
    x = operand(a)
    if axis is not None and x.shape:
        return _reduce(kind, x, normal_axis(axis, x.ndim), keepdims)
    rows, shape = flatten_axes(x, None, keepdims)
    y = _reduce(kind, rows, 0, False)
    return owner(y).reshape(y, shape)


@implements(np.argmax)
def argmax(a: Data, axis: int | None = None, *, keepdims: bool = False) -> Data:
    """The position of the first maximum."""
    return _arg_extreme(Argmax, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Data, axis: int | None = None, *, keepdims: bool = False) -> Data:
    """The position of the first minimum."""
    return _arg_extreme(Argmin, a, axis, keepdims)


def finite_shift(top: Data) -> Data:
    """The shift of the log-sum-exp trick: `top` where that is finite, else 0.

    It cancels, but its derivative is worth keeping. The winner's slope is then minus the sum of
    the others', and not `1 - share`, which rounds to 0.
    """
    return owner(top).where(np.isfinite(top), top, 0)


def logaddexp_reduce(
    a: Data, axis: Axes, *, keepdims: bool = False, initial: Data = None, where: Data = True
) -> Data:
    """`np.logaddexp.reduce`."""
    rows, shape = flatten_axes(masked(inexact(a), where, -math.inf), axis, keepdims)
    g = owner(rows)
    top = finite_shift(max(rows, -1, keepdims=True, initial=-math.inf))
    with np.errstate(divide="ignore"):
        y = g.reshape(np.log(g.sum(np.exp(rows - top), -1, keepdims=True)) + top, shape)
    return y if initial is None else np.logaddexp(y, initial)


def _accumulate(ufunc: np.ufunc, a: Data, axis: int | None, dtype: DTypeArg, initial: bool) -> Data:
    x = operand(a)
    if axis is None or not x.shape:
        x, axis = owner(x).flat(x), axis or 0
    y = ufunc.accumulate(x, axis, dtype)
    if not initial:
        return y
    shape = [1 if i == axis % y.ndim else n for i, n in enumerate(y.shape)]
    return owner(y).concat([full_constant(shape, ufunc.identity, y.dtype, y), y], axis)


@implements(np.cumsum)
def cumsum(a: Data, axis: int | None = None, dtype: DTypeArg = None) -> Data:
    """The running sum."""
    return _accumulate(np.add, a, axis, dtype, False)


@implements(np.cumprod)
def cumprod(a: Data, axis: int | None = None, dtype: DTypeArg = None) -> Data:
    """The running product. Its derivatives are right at zeros."""
    return _accumulate(np.multiply, a, axis, dtype, False)


def _require_axis(x: Data, axis: int | None) -> Data:
    x = operand(x)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"say along which of the {x.ndim} axes to accumulate")
    return x


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Data, /, *, axis: int | None = None, dtype: DTypeArg = None, include_initial: bool = False
) -> Data:
    """The Array API's running sum."""
    return _accumulate(np.add, _require_axis(x, axis), axis, dtype, include_initial)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Data, /, *, axis: int | None = None, dtype: DTypeArg = None, include_initial: bool = False
) -> Data:
    """The Array API's running product."""
    return _accumulate(np.multiply, _require_axis(x, axis), axis, dtype, include_initial)
