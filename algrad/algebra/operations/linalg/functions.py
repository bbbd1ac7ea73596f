"""Functions of a whole matrix, and Sylvester's equation. SciPy evaluates them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    broadcast_shapes,
    shape_of,
)
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags, Tangents
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    lapack_dtype,
    rows_and_columns,
    side,
    square_stack,
)
from algrad.algebra.operations.linalg.norm import Norm
from algrad.shapes.constraints import unify

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class InScipy(Stacked):
    """The function of `scipy.linalg` that has the operation's name.

    The result is NaN where an argument is not finite, or where real ones have no real answer.
    """

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        from scipy import linalg

        of = self.infer(*args)
        stack, y = of.shape[:-2], np.full(of.shape, np.nan, of.dtype)
        arrays = [np.broadcast_to(x, (*stack, *x.shape[-2:])) for x in args]
        for place in np.ndindex(stack) if y.size else ():
            matrices = [x[place] for x in arrays]
            if all(np.isfinite(x).all() for x in matrices):
                found = getattr(linalg, self.name)(*matrices)
                if np.iscomplexobj(y) or np.abs(found.imag).max() <= 1e-6 * np.abs(found).max():
                    y[place] = found if np.iscomplexobj(y) else found.real
        return xp.asarray(y)


class MatrixFunction(InScipy):
    """Its derivative at `a` along `t` is the upper right block of its value at `[[a, t], [0, a]]`.

    That needs no eigenvectors, and so holds where eigenvalues coincide.
    """

    reads = ((0,),)

    def infer(self, a: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, a), lapack_dtype(a))

    def _derivative_along(self, g: Algebra[V], a: V, t: V) -> V:
        # A direction much larger or smaller than the matrix would cost one of them its digits.
        scale, n = g.divide(_size(g, t), _size(g, a)), shape_of(a)[-1]
        zeros = g.full(shape_of(a), 0, g.type_of(a).dtype)
        block = g.concat([g.concat([a, g.divide(t, scale)], -1), g.concat([zeros, a], -1)], -2)
        corner = g.getitem(g.bind(self, block), (..., slice(n), slice(n, None)))
        return g.multiply(corner, scale)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return self._derivative_along(g, args[0], tangents[0])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (self._derivative_along(g, g.matrix_transpose(args[0]), cotangent),)


def _size(g: Algebra[V], x: V) -> V:
    """The Frobenius norm as a constant, or 1 where that is 0."""
    rank = len(shape_of(x))
    size = g.bind(Norm((rank - 2, rank - 1), keepdims=True), g.stop_gradient(x))
    return g.where(g.greater(size, 0), size, 1)


class Expm(MatrixFunction): ...


class Logm(MatrixFunction): ...


class Sqrtm(MatrixFunction):
    reads = ((RESULT,),)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.bind(SOLVE_SYLVESTER, y, y, tangents[0])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (self.jvp(g, [cotangent], args, g.matrix_transpose(y)),)


class SolveSylvester(InScipy):
    """The `x` for which `a @ x + x @ b == q`."""

    reads = (0, 1, RESULT), (0, 1, RESULT), (0, 1)

    def infer(self, a: ArrayType, b: ArrayType, q: ArrayType) -> ArrayType:
        message = "a @ x + x @ b needs the shape of q, but {a} is not {b}"
        sizes = zip((side(a, self.name), side(b, self.name)), rows_and_columns(q, self.name))
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2], q.shape[:-2])
        return ArrayType(
            (*stack, *(unify(*pair, message) for pair in sizes)), lapack_dtype(a, b, q)
        )

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        da, db, dq = tangents
        pairs = [
            (left, right)
            for left, right in ((da, y), (y, db))
            if left is not None and right is not None
        ]
        terms = [g.negative(g.chain_matmul(*pair)) for pair in pairs]
        return g.bind(self, *args[:2], g.add_all(terms if dq is None else [*terms, dq]))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        for_q = g.bind(self, *map(g.matrix_transpose, args[:2]), cotangent)
        return (
            g.negative(g.chain_matmul(for_q, g.matrix_transpose(y))) if wanted[0] else None,
            g.negative(g.chain_matmul(g.matrix_transpose(y), for_q)) if wanted[1] else None,
            for_q,
        )


EXPM, LOGM, SQRTM, SOLVE_SYLVESTER = Expm(), Logm(), Sqrtm(), SolveSylvester()
