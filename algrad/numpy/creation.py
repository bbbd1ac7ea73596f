"""Making arrays. Inside a transform they are values, so that tracked elements can be written in."""

from __future__ import annotations

import math
from enum import Enum

import numpy as np

from algrad.algebra import views
from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import Data, dtype_of, padded
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.operations.layout import Broadcast
from algrad.backends.plain import PLAIN, running
from algrad.errors import ArgumentError, ShapeError, UnsupportedError
from algrad.numpy.layout import broadcast_arrays, moveaxis
from algrad.numpy.matrix_value import MatrixValue
from algrad.numpy.operands import (
    DTypeArg,
    ShapeLike,
    algebra_for_constant,
    algebra_stack,
    cast,
    concrete,
    inexact,
    iota,
    mark_contiguous,
    needs_handle,
    operand,
    owner,
    require_option,
    weak_operand,
)
from algrad.numpy.registry import implements
from algrad.shapes.constraints import larger
from algrad.shapes.sizes import Dim, Size


def _new_handle(y: Data, *like: Data) -> Data:
    """A new array as a handle that aliases nothing, in the algebra that owns `like`."""
    g = owner(*like)
    if not is_value(y):
        algebras = [*running(), *(h for x in like for h in algebra_stack(x))]
        if not needs_handle(dtype_of(y), algebras):
            return np.array(y)
        y = g.constant(y) if g.dispatch_level and dtype_of(y).kind in "fc" else y
        return y if is_value(y) else PLAIN.constant(np.array(y))
    return (
        g.constant(y)
        if g.dispatch_level > y.algebra.dispatch_level and not g.is_abstract
        else snapshot(y)
    )


def _full(
    name: str, shape: ShapeLike, fill: Data, dtype: DTypeArg, order: str, *like: Data
) -> Data:
    require_option(f"numpy.{name}", "order", order, "C", "F", "K", "A")
    target = as_shape(shape)
    if any(type(n) is int and n < 0 for n in target):
        raise ShapeError(f"a size cannot be negative, as in {target}")
    fill = cast(operand(fill), dtype)
    y = _new_handle(algebra_for_constant(*like, sizes=target).bind(Broadcast(target), fill), *like)
    return mark_contiguous(y) if order == "C" or len(target) < 2 else y


@implements(np.full, creates=True)
def full(
    shape: ShapeLike,
    fill_value: Data,
    dtype: DTypeArg = None,
    order: str = "C",
    *,
    device: object = None,
) -> Data:
    """An array with `fill_value` in every element."""
    return _full("full", shape, fill_value, dtype, order)


@implements(np.zeros, creates=True)
def zeros(
    shape: ShapeLike, dtype: DTypeArg = float, order: str = "C", *, device: object = None
) -> Data:
    """An array of zeros.

    >>> import algrad as ag, algrad.numpy as np
    >>> def total(x):
    ...     y = np.zeros(3)
    ...     y[1:] = x**2
    ...     return y.sum()
    >>> float(ag.grad(total)(3.0))
    12.0
    """
    return _full("zeros", shape, 0.0, dtype, order)


@implements(np.ones, creates=True)
def ones(
    shape: ShapeLike, dtype: DTypeArg = float, order: str = "C", *, device: object = None
) -> Data:
    """An array of ones."""
    return _full("ones", shape, 1.0, dtype, order)


@implements(np.empty, creates=True)
def empty(
    shape: ShapeLike, dtype: DTypeArg = float, order: str = "C", *, device: object = None
) -> Data:
    """An array to be filled."""
    return _full("empty", shape, 0.0, dtype, order)


@implements(np.full_like, creates=True)
def full_like(
    a: Data,
    fill_value: Data,
    dtype: DTypeArg = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: object = None,
) -> Data:
    """An array with `a`'s shape and dtype, and `fill_value` in every element."""
    x = operand(a)
    if order == "K" and is_value(x) and x.origin is views.CONTIGUOUS:
        order = "C"
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return _full("full_like", shape, fill_value, dtype, order, x)


@implements(np.zeros_like, creates=True)
def zeros_like(
    a: Data,
    dtype: DTypeArg = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: object = None,
) -> Data:
    """Zeros with `a`'s shape and dtype. If `a` is a value, values can be written into them."""
    return full_like(a, 0, dtype, order, subok, shape)


empty_like = implements(np.empty_like, creates=True)(zeros_like)


@implements(np.ones_like, creates=True)
def ones_like(
    a: Data,
    dtype: DTypeArg = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: object = None,
) -> Data:
    """Ones with `a`'s shape and dtype."""
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.array, view=True, creates=True)
def array(
    object: Data,
    dtype: DTypeArg = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Data:
    """An array from a value, or from nested lists of values and numbers."""
    if dtype is not None and np.dtype(dtype).kind not in "biufc":
        raise UnsupportedError(
            f"algrad's values hold numbers, so they cannot make an array of {np.dtype(dtype)}",
            "Leave out the dtype, or keep the values in a list.",
        )
    if isinstance(copy, Enum):  # NumPy's own modes, which array_api_compat passes
        copy = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}[copy.name]
    x = cast(operand(object.A if isinstance(object, MatrixValue) else object), dtype)
    if x is not object and copy is False:
        raise ArgumentError("this array cannot be made without a copy, and copy=False forbids one")
    if x is not object or copy or views.is_scalar(x):
        x = _new_handle(x)
        if order == "C" or x.ndim < 2 or (isinstance(object, list | tuple) and order != "F"):
            mark_contiguous(x)
    return x if x.ndim >= ndmin else x.reshape(padded(x.shape, ndmin))


@implements(np.asarray, view=True, creates=True)
def asarray(
    a: Data,
    dtype: DTypeArg = None,
    order: str | None = None,
    *,
    device: object = None,
    copy: bool | None = None,
) -> Data:
    """As `array`, but a value that already has the dtype is returned itself."""
    return array(a, dtype, copy=copy, order=order)


asanyarray = implements(np.asanyarray, view=True, creates=True)(asarray)


@implements(np.ascontiguousarray, view=True, creates=True)
def ascontiguousarray(a: Data, dtype: DTypeArg = None) -> Data:
    """As `asarray`, with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, view=True, creates=True)
def asfortranarray(a: Data, dtype: DTypeArg = None) -> Data:
    """As `asarray`, with at least one axis; a value's layout in memory is algrad's to choose."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.asarray_chkfinite, view=True, creates=True)
def asarray_chkfinite(a: Data, dtype: DTypeArg = None, order: str | None = None) -> Data:
    """As `asarray`, but NaN and infinities are refused, for which it needs the contents."""
    x = asarray(a, dtype, order)
    if not np.all(np.isfinite(x)):
        raise ArgumentError("the array must not contain infinities or NaN")
    return x


@implements(np.copy, creates=True)
def copy(a: Data, order: str = "K", subok: bool = False) -> Data:
    """A copy, which later writes to `a` do not change."""
    return array(a, order=order)


@implements(np.arange, creates=True)
def arange(
    start: Data, stop: Data = None, step: Data = 1, dtype: DTypeArg = None, *, device: object = None
) -> Data:
    """Evenly spaced numbers. Their count needs the bounds' contents, unless those are sizes."""
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    if isinstance(step, int) and step and all(isinstance(n, int | Size) for n in (start, stop)):
        span = stop - start if step > 0 else start - stop
        n = larger((span + abs(step) - 1) // abs(step), 0)
    else:
        bounds = (concrete(x, "arange") if is_value(x) else float(x) for x in (start, stop, step))
        n = len(np.arange(*bounds))
    zero = np.result_type(*map(dtype_of, (start, stop, step))).type(0)
    steps = iota(n) if isinstance(n, Size) else operand(step) * 0 + np.arange(n)
    return _new_handle(cast(cast(steps, zero.dtype) * step + start, dtype))


@implements(np.linspace, creates=True)
def linspace(
    start: Data,
    stop: Data,
    num: Dim = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeArg = None,
    axis: int = 0,
    *,
    device: object = None,
) -> Data:
    """`num` evenly spaced numbers, differentiable in both ends."""
    (num,), ends = as_shape(num), [weak_operand(start), weak_operand(stop)]
    if type(num) is int and num < 0:
        raise ArgumentError(f"linspace cannot give {num} numbers")
    common = np.result_type(*(x if type(x) in (int, float) else dtype_of(x) for x in ends), 1.0)
    first, last = broadcast_arrays(*(cast(operand(x), common) for x in ends))
    gaps = num - 1 if endpoint else num
    step = (last - first) / (gaps if gaps != 0 else math.nan)
    i = np.reshape(iota(num, first, last), (num, *[1] * first.ndim))
    y = cast(i, common) * (step if gaps != 0 else 0) + first
    if endpoint and gaps != 0:
        y = owner(y, last).where(i == gaps, last, y)
    y = moveaxis(np.floor(y) if dtype and np.dtype(dtype).kind in "iu" else y, 0, axis)
    return (_new_handle(cast(y, dtype)), step) if retstep else _new_handle(cast(y, dtype))


@implements(np.logspace, creates=True)
def logspace(
    start: Data,
    stop: Data,
    num: Dim = 50,
    endpoint: bool = True,
    base: Data = 10.0,
    dtype: DTypeArg = None,
    axis: int = 0,
) -> Data:
    """Powers of `base` with evenly spaced exponents."""
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    return cast(moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements(np.geomspace, creates=True)
def geomspace(
    start: Data,
    stop: Data,
    num: Dim = 50,
    endpoint: bool = True,
    dtype: DTypeArg = None,
    axis: int = 0,
) -> Data:
    """`num` numbers with a constant ratio."""
    first, last = inexact(start), inexact(stop)
    sign = np.sign(first)
    low, high = (np.log10(cast(x / sign, np.result_type(x.dtype, float))) for x in (first, last))
    return cast(moveaxis(sign * logspace(low, high, num, endpoint), 0, axis), dtype)


@implements(np.eye, creates=True)
def eye(
    N: Dim,
    M: Dim | None = None,
    k: int = 0,
    dtype: DTypeArg = float,
    order: str = "C",
    *,
    device: object = None,
) -> Data:
    """Ones on a diagonal, and zeros elsewhere."""
    rows, columns = iota(N), iota(N if M is None else M)
    return _new_handle(cast(rows[:, None] + k == columns, dtype or float))


@implements(np.identity, creates=True)
def identity(n: Dim, dtype: DTypeArg = None) -> Data:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@implements(np.tri, creates=True)
def tri(N: Dim, M: Dim | None = None, k: int = 0, dtype: DTypeArg = float) -> Data:
    """Ones on and below a diagonal, and zeros above."""
    rows, columns = iota(N), iota(N if M is None else M)
    return _new_handle(cast(rows[:, None] + k >= columns, dtype or float))


@implements(np.meshgrid, creates=True)
def meshgrid(
    *xi: Data, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Data, ...]:
    """The coordinates of a grid, from those along each axis."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    shapes = [[-1 if i == axis else 1 for i in range(len(xi))] for axis in axes]
    grids = [np.reshape(operand(x), shape) for x, shape in zip(xi, shapes)]
    return tuple(x.copy() for x in (grids if sparse else broadcast_arrays(*grids)))
