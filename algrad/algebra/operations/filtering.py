"""A recursive filter with constant coefficients. Its derivatives are such filters too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    broadcast_shapes,
    dtype_of,
    shape_of,
    type_of,
)
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags, Tangents
from algrad.algebra.operations.accumulations import backwards
from algrad.algebra.operations.convolution import ChainConvolve
from algrad.algebra.operations.linalg.matrices import Stacked, lapack_dtype, rows_and_columns
from algrad.shapes.constraints import at_most, unify
from algrad.shapes.sizes import Dim

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class LinearFilter(Stacked):
    """The `y` for which `convolve(a, y)` starts as `convolve(b, x)` does, for each row of `x`.

    `b` and `a` are matrices with one row, which all the rows of `x` share.
    """

    reads = (1, 2), (1, RESULT), (0, 1)

    def evaluate(self, xp: Namespace, b: Data, a: Data, x: Data) -> Data:
        from scipy.signal import lfilter

        of: Data = self.infer(*map(type_of, (b, a, x)))
        b, a, x = args = [np.asarray(each, of.dtype) for each in (b, a, x)]
        if not a[..., 0].all():
            raise np.linalg.LinAlgError("a filter's first coefficient a[0] must not be zero")
        if 0 in of.shape:
            return np.zeros(of.shape, of.dtype)
        if b.ndim == a.ndim == 2:
            return lfilter(b[0], a[0], x)
        b, a, x = (np.broadcast_to(each, of.shape[:-2] + each.shape[-2:]) for each in args)
        y = np.empty(of.shape, of.dtype)
        for place in np.ndindex(of.shape[:-2]):
            y[place] = lfilter(b[place][0], a[place][0], x[place])
        return y

    def infer(self, b: ArrayType, a: ArrayType, x: ArrayType) -> ArrayType:
        for rows, taps in (rows_and_columns(each, self.name) for each in (b, a)):
            unify(rows, 1, "a filter has one row of coefficients, not {a}")
            at_most(1, taps, "a filter needs a coefficient in both b and a, but one has {b}")
        stack = broadcast_shapes(b.shape[:-2], a.shape[:-2], x.shape[:-2], name=self.name)
        return ArrayType((*stack, *rows_and_columns(x, self.name)), lapack_dtype(b, a, x))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        (db, da, dx), (b, a, x) = tangents, args
        terms = (db, x), (None if da is None else g.negative(da), y), (b, dx)
        return g.add_all([g.bind(self, c, a, z) for c, z in terms if not (c is None or z is None)])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        b, a, x = args

        def in_reverse(numerator: V) -> V:
            return backwards(g, g.bind(self, numerator, a, backwards(g, cotangent)))

        for_b = for_a = None
        if wanted[0] or wanted[1]:
            adjoint = in_reverse(g.full((1, 1), 1, dtype_of(y)))
            if wanted[0]:
                for_b = _lagged_products(g, adjoint, x, shape_of(b)[-1])
            if wanted[1]:
                for_a = g.negative(_lagged_products(g, adjoint, y, shape_of(a)[-1]))
        return for_b, for_a, in_reverse(b) if wanted[2] else None


def _lagged_products(g: Algebra[V], u: V, x: V, lags: Dim) -> V:
    """For each lag k, the sum of `u[i, n] * x[i, n - k]` over the rows i and the times n."""
    *stack, rows, n = shape = shape_of(u)
    if rows == 0:
        return g.full((*stack, 1, lags), 0, dtype_of(u))
    # With zeros between them, all the rows make one long one.
    gap, length = g.full((*stack, rows, lags), 0, dtype_of(u)), rows * (n + lags)
    u, x = (
        g.reshape(g.concat([g.broadcast_to(z, shape), gap], -1), (*stack, 1, length))
        for z in (u, x)
    )
    return g.bind(ChainConvolve(length - 1, lags), u, backwards(g, x))


LINEAR_FILTER = LinearFilter()
