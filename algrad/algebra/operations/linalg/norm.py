"""The Euclidean norm, rescaled where the sum of squares would overflow or underflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Data, DType, Namespace, V, dtype_of
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags
from algrad.algebra.operations.linalg.matrices import real_dtype
from algrad.algebra.operations.reductions import Reduction, Sum

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Norm(Reduction):
    """The norm of floating or complex numbers. Its slope at 0 is 0."""

    reads = ((0, RESULT),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if xp is not np:
            return xp.linalg.vector_norm(x, axis=self.axes, keepdims=self.keepdims)
        limits = np.finfo(dtype_of(x))
        safe = (limits.tiny / limits.eps) ** 0.5
        if len(self.axes) == np.ndim(x) and not self.keepdims:
            y = np.sqrt(np.vdot(x, x).real)
            if safe < y < np.inf:
                return y
        with np.errstate(over="ignore", under="ignore"):
            y = self._unscaled(x)
            if np.all((safe < y) & (y < np.inf)):
                return y
            scale = np.max(np.abs(x), self.axes, keepdims=True, initial=0)
            scale = np.where((scale > 0) & (scale < np.inf), scale, 1)
            return self._unscaled(np.abs(x) / scale) * scale.reshape(y.shape)

    def _unscaled(self, x: Data) -> Data:
        return np.sqrt((np.conj(x) * x).real.sum(self.axes, keepdims=self.keepdims))

    def result_dtype(self, dtype: DType) -> DType:
        return real_dtype(dtype)

    def square(self, g: Algebra[V], x: V) -> V:
        squares = g.square(g.abs(x)) if dtype_of(x).kind == "c" else g.square(x)
        return g.bind(Sum(self.axes, self.keepdims), squares)

    def expand(self, g: Algebra[V], x: V) -> V:
        return g.sqrt(self.square(g, x))

    def _slope(self, g: Algebra[V], x: V, y: V) -> V:
        return g.chain_divide(g.conj(x), self.restored(g, y, x))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        terms = g.chain(tangents[0], self._slope(g, args[0], y))
        return g.bind(Sum(self.axes, self.keepdims), terms)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (g.chain(self.restored(g, cotangent, args[0]), self._slope(g, args[0], y)),)
