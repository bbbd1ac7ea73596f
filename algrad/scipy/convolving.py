"""Direct convolution along any number of axes, for `signal` and `ndimage`."""

from __future__ import annotations

import math

import numpy as np

from algrad.algebra.arraytype import Data, result_dtype
from algrad.algebra.operations.convolution import Convolve
from algrad.backends.trace import Trace
from algrad.numpy.operands import algebra_stack, cast, full_constant, owner
from algrad.numpy.padding import sliding_window_view

# The most taps for which a sum of shifted copies is used. The compiler fuses it into one loop, but
# NumPy makes two passes for each tap.
_MOST_COMPILED_TAPS, _MOST_TAPS = 49, 3


def convolve_valid(x: Data, kernel: Data) -> Data:
    """The convolution at the places where `kernel`, which has as many axes, lies within `x`."""
    dtype, g = result_dtype(x, kernel), owner(x, kernel)
    x, kernel = cast(x, dtype), cast(kernel, dtype)
    shape = [n - k + 1 for n, k in zip(x.shape, kernel.shape)]
    if 0 in shape:
        return full_constant(shape, 0, dtype, x, kernel)
    if not all(type(k) is int for k in kernel.shape):
        # A loop cannot run over named sizes.
        if x.ndim == 1:
            return g.bind(Convolve(kernel.size - 1, shape[0]), x, kernel)
        return np.tensordot(sliding_window_view(x, kernel.shape), np.flip(kernel), x.ndim)

    def under(tap: tuple[int, ...]) -> Data:
        """The part of `x` that an index into the leading axes of the kernel multiplies."""
        starts = (k - 1 - i for k, i in zip(kernel.shape, tap))
        return x[tuple(slice(start, start + n) for start, n in zip(starts, shape))]

    compiled = any(isinstance(each, Trace) for z in (x, kernel) for each in algebra_stack(z))
    if kernel.size <= (_MOST_COMPILED_TAPS if compiled else _MOST_TAPS):
        return g.add_all([kernel[tap] * under(tap) for tap in np.ndindex(kernel.shape)])
    if (longest := int(np.argmax(kernel.shape[::-1]))) != 0:
        x, kernel = (np.swapaxes(z, -1, -1 - longest) for z in (x, kernel))
        return np.swapaxes(convolve_valid(x, kernel), -1, -1 - longest)
    # Each row of the kernel passes over all the rows of `x` end to end. Where it straddles two of
    # them, the result is dropped.
    wide, y = (*shape[:-1], x.shape[-1]), None
    along = Convolve(kernel.shape[-1] - 1, math.prod(wide))
    for row in np.ndindex(kernel.shape[:-1]):
        term = g.bind(along, np.ravel(under(row)), kernel[row])
        y = term if y is None else y + term
    return g.reshape(y, wide)[..., : shape[-1]]
