"""`scipy.signal`: convolutions and linear filters, with derivatives in every array.

>>> import algrad as ag, numpy as np
>>> ag.grad(lambda pole: lfilter([1.0], [1.0, -pole], [1.0, 0.0, 0.0, 0.0])[-1])(0.5)
np.float64(0.75)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.fft
import scipy.signal

from algrad.algebra.arraytype import (
    Axes,
    Data,
    broadcast_shapes,
    check_broadcasts,
    count,
    normal_axes,
    result_dtype,
)
from algrad.algebra.operations.filtering import LINEAR_FILTER
from algrad.algebra.operations.linalg.matrices import lapack_dtype
from algrad.errors import ArgumentError, UnsupportedError
from algrad.numpy.operands import cast, full_constant, inexact, iota, operand, owner
from algrad.numpy.registry import implements
from algrad.scipy.convolving import convolve_valid
from algrad.scipy.refusals import fallback_getattr
from algrad.shapes.constraints import at_most, smaller, unify
from algrad.shapes.sizes import Dim

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "lfilter"]

_PADDINGS = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_PADDINGS |= {"symm": "symmetric", "symmetric": "symmetric"}


def _operands(in1: Data, in2: Data, mode: str) -> tuple[Data, Data]:
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"mode is 'full', 'same' or 'valid', not {mode!r}")
    x, kernel = operand(in1), operand(in2)
    unify(x.ndim, kernel.ndim, "a convolution needs as many axes in each array, not {a} and {b}")
    for n in (*x.shape, *kernel.shape):
        at_most(1, n, "a convolution needs an element along each axis, but one has {b}")
    return x, kernel


def _larger_first(x: Data, kernel: Data, axes: Sequence[int]) -> tuple[Data, Data]:
    """The arguments of a valid convolution, in the order in which the second fits in the first."""
    if any(smaller(x.shape[i], kernel.shape[i]) == x.shape[i] != kernel.shape[i] for i in axes):
        x, kernel = kernel, x
    for i in axes:
        message = "in mode 'valid', one array must be at least as large as the other on every axis"
        at_most(kernel.shape[i], x.shape[i], message + ", but {a} is more than {b}")
    return x, kernel


def _has_names(*xs: Data) -> bool:
    return not all(type(n) is int for x in xs for n in x.shape)


def _direct(
    x: Data, kernel: Data, mode: str, padding: str = "constant", fill: Data = None, lean: int = 0
) -> Data:
    """A convolution by sums. With `lean` 1, mode "same" takes the later of two middle places."""
    if mode == "valid":
        return convolve_valid(*_larger_first(x, kernel, range(x.ndim)))
    # These are the start and the length of the result within the full convolution.
    windows: list[tuple[Dim, Dim]] = [
        (0, n + k - 1) if mode == "full" else ((k - 1 + lean) // 2, n)
        for n, k in zip(x.shape, kernel.shape)
    ]
    commutes = padding == "constant" and fill is None
    if commutes and not _has_names(x, kernel) and kernel.size > x.size:
        x, kernel = kernel, x
    options = {} if fill is None else {"constant_values": fill}
    x = cast(x, result_dtype(x, kernel))
    padded = np.pad(x, [(k - 1, k - 1) for k in kernel.shape], padding, **options)  # type: ignore[call-overload]
    needed = (slice(start, start + n + k - 1) for (start, n), k in zip(windows, kernel.shape))
    return convolve_valid(padded[tuple(needed)], kernel)


def _reversed_conjugate(x: Data) -> Data:
    x = operand(x)
    return owner(x).conj(np.flip(x))


@implements(scipy.signal.convolve)
def convolve(in1: Data, in2: Data, mode: str = "full", method: str = "auto") -> Data:
    """The convolution of two arrays, directly or by Fourier transforms."""
    if method not in ("auto", "direct", "fft"):
        raise ArgumentError(f"method is 'auto', 'direct' or 'fft', not {method!r}")
    x, kernel = _operands(in1, in2, mode)
    if x.ndim == 0:
        return x * kernel
    if mode == "valid":
        x, kernel = _larger_first(x, kernel, range(x.ndim))
    dtype = result_dtype(x, kernel)
    if method == "auto" and dtype.kind in "fc" and not _has_names(x, kernel):
        # The methods differ in how far a NaN spreads, so the choice is left to SciPy.
        blanks = (np.broadcast_to(np.zeros((), dtype), z.shape) for z in (x, kernel))
        method = scipy.signal.choose_conv_method(*blanks, mode)
    if method == "fft":
        y = fftconvolve(x, kernel, mode)
        return cast(np.rint(y) if dtype.kind in "iu" else y, dtype)
    return _direct(x, kernel, mode)


@implements(scipy.signal.correlate)
def correlate(in1: Data, in2: Data, mode: str = "full", method: str = "auto") -> Data:
    """The cross-correlation of two arrays."""
    return convolve(in1, _reversed_conjugate(in2), mode, method)


def _convolve2d(in1: Data, in2: Data, mode: str, boundary: str, fill: Data, lean: int) -> Data:
    x, kernel = _operands(in1, in2, mode)
    unify(x.ndim, 2, "a 2-D convolution needs matrices, not arrays with {a} axes")
    if boundary not in _PADDINGS:
        raise ArgumentError(f"boundary is 'fill', 'wrap' or 'symm', not {boundary!r}")
    padding = _PADDINGS[boundary]
    if padding != "constant" or (type(fill) in (int, float) and fill == 0):
        return _direct(x, kernel, mode, padding, None, lean)
    fill = operand(fill)
    unify(fill.size, 1, "fillvalue must be one number, not {a}")
    if fill.dtype.kind == "c" != result_dtype(x, kernel).kind:
        raise ArgumentError("fillvalue is complex, but the arrays are real")
    return _direct(x, kernel, mode, padding, fill.reshape(()), lean)


@implements(scipy.signal.convolve2d)
def convolve2d(
    in1: Data, in2: Data, mode: str = "full", boundary: str = "fill", fillvalue: Data = 0
) -> Data:
    """The convolution of two matrices, with the first extended as `boundary` says."""
    return _convolve2d(in1, in2, mode, boundary, fillvalue, lean=0)


@implements(scipy.signal.correlate2d)
def correlate2d(
    in1: Data, in2: Data, mode: str = "full", boundary: str = "fill", fillvalue: Data = 0
) -> Data:
    """The cross-correlation of two matrices, with the first extended as `boundary` says."""
    x, kernel = _operands(in1, _reversed_conjugate(in2), mode)
    y = _convolve2d(x, kernel, mode, boundary, fillvalue, lean=1)
    # Where SciPy swaps the matrices to make them fit, it conjugates the other one.
    is_swapped = mode == "valid" and _larger_first(x, kernel, (0, 1))[0] is not x
    return owner(y).conj(y) if is_swapped else y


@implements(scipy.signal.fftconvolve)
def fftconvolve(in1: Data, in2: Data, mode: str = "full", axes: Axes = None) -> Data:
    """The convolution along `axes`, by Fourier transforms. The other axes broadcast."""
    x, kernel = _operands(in1, in2, mode)
    chosen = normal_axes(axes, x.ndim)
    if x.ndim and not chosen:
        raise ArgumentError("axes cannot be empty")
    along = [i for i in chosen if x.shape[i] != 1 and kernel.shape[i] != 1]
    if mode == "valid":
        x, kernel = _larger_first(x, kernel, along)
    full = [
        n + k - 1 if i in along else broadcast_shapes((n,), (k,), name="fftconvolve")[0]
        for i, (n, k) in enumerate(zip(x.shape, kernel.shape))
    ]
    if along:
        is_real = result_dtype(x, kernel).kind != "c"
        there, back = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
        sizes: Data = [full[i] for i in along]
        sizes = [scipy.fft.next_fast_len(n, is_real) if type(n) is int else n for n in sizes]
        y = back(
            there(inexact(x), sizes, along) * there(inexact(kernel), sizes, along), sizes, along
        )
    else:
        y = x * kernel
    shape = list(x.shape if mode == "same" else full)
    for i in along if mode == "valid" else ():
        shape[i] = x.shape[i] - kernel.shape[i] + 1
    return y[tuple(slice((m - n) // 2, (m - n) // 2 + n) for m, n in zip(full, shape))]


@implements(scipy.signal.lfilter)
def lfilter(b: Data, a: Data, x: Data, axis: int = -1, zi: Data = None) -> Data:
    """`x` through the filter `b / a`. Given the initial state `zi`, also the final one."""
    given = [np.atleast_1d(operand(b)), np.atleast_1d(operand(a)), operand(x)]
    given += [] if zi is None else [operand(zi)]
    dtype = result_dtype(*given)
    if dtype.kind not in "fc" and given[1].size != 1:
        raise UnsupportedError(f"lfilter cannot compute in {dtype}", "Make x an array of floats.")
    dtype = lapack_dtype(np.zeros(0, dtype))
    b, a, x, *state = (cast(z, dtype) for z in given)
    for z in b, a:
        unify(z.ndim, 1, "lfilter needs vectors for b and a, not {a} axes")
    at_most(1, x.ndim, "lfilter needs an axis to filter along, but x has {b}")
    x = np.moveaxis(x, axis, -1)
    y = _filtered(b, a, x)
    if not state:
        return np.moveaxis(y, -1, axis)
    order = a.size + b.size - smaller(a.size, b.size) - 1
    unify(state[0].ndim, x.ndim, "lfilter needs {b} axes in zi, as in x, not {a}")
    zi = np.moveaxis(state[0], axis, -1)
    unify(zi.shape[-1], order, "this filter's state has {b} elements, but zi has {a}")
    check_broadcasts(zi.shape[:-1], x.shape[:-1], "zi")
    # The initial state acts as an input that only the denominator filters.
    n, pulse = x.shape[-1], _with_zeros(zi, 0, x.shape[-1])
    y = y + _filtered(a[:1], a, pulse[..., :n])
    zf = (_overhang(b, x, order) - _overhang(a, y, order)) / a[0] + pulse[..., n:]
    return np.moveaxis(y, -1, axis), np.moveaxis(zf, -1, axis)


def _filtered(b: Data, a: Data, x: Data) -> Data:
    rows = x.reshape(count(x.shape[:-1]), x.shape[-1])
    return LINEAR_FILTER(b[None], a[None], rows).reshape(x.shape)


def _with_zeros(x: Data, before: Dim, after: Dim) -> Data:
    ends = [full_constant((*x.shape[:-1], n), 0, x.dtype, x) for n in (before, after)]
    return owner(x, *ends).concat([ends[0], x, ends[1]], -1)


def _overhang(taps: Data, x: Data, order: Dim) -> Data:
    """The `order` elements of `convolve(taps, x)` that come after the end of `x`."""
    last = _with_zeros(x, order, 0)[..., x.shape[-1] :]
    taps, steps = _with_zeros(taps, 0, 2 * order), iota(order, taps, x)
    weights = owner(taps, steps).getitem(taps, steps + 1 + steps[::-1, None])
    return owner(last, weights).chain_matmul(last, weights)


__getattr__ = fallback_getattr(
    scipy.signal,
    "scipy.signal",
    f"These functions of algrad.scipy.signal take values:\n  {', '.join(__all__)}.",
)
