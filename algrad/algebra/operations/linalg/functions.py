"""Functions of a whole matrix, and Sylvester's equation. SciPy evaluates them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import hooks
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
        return _corner(g, a, t, lambda block: g.bind(self, block))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return self._derivative_along(g, args[0], tangents[0])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (self._derivative_along(g, g.matrix_transpose(args[0]), cotangent),)


def _corner(g: Algebra[V], a: V, t: V, function: Callable[[V], V]) -> V:
    """The upper right block of a function of `[[a, t], [0, a]]`, which is linear in `t`."""
    # A direction much larger or smaller than the matrix would cost one of them its digits.
    scale, n = g.divide(_size(g, t), _size(g, a)), shape_of(a)[-1]
    y = function(_block_triangle(g, a, g.divide(t, scale)))
    return g.multiply(g.getitem(y, (..., slice(n), slice(n, None))), scale)


def _block_triangle(g: Algebra[V], a: V, t: V | None = None) -> V:
    zeros = g.full(shape_of(a), 0, g.type_of(a).dtype)
    return g.concat([g.concat([a, zeros if t is None else t], -1), g.concat([zeros, a], -1)], -2)


def _size(g: Algebra[V], x: V) -> V:
    """The Frobenius norm as a constant, or 1 where that is 0."""
    rank = len(shape_of(x))
    size = g.bind(Norm((rank - 2, rank - 1), keepdims=True), g.stop_gradient(x))
    return g.where(g.greater(size, 0), size, 1)


class Expm(MatrixFunction):
    def _derivative_along(self, g: Algebra[V], a: V, t: V) -> V:
        return g.bind(EXPM_FRECHET, a, t)


class ExpmFrechet(Stacked):
    """The derivative of `expm` at `a` along `t`. Machine code needs no larger matrix for it."""

    def evaluate(self, xp: Namespace, a: Data, t: Data) -> Data:
        return self.expand(hooks.default_algebra((a, t)), a, t)

    def infer(self, a: ArrayType, t: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, a, t), lapack_dtype(a, t))

    def expand(self, g: Algebra[V], a: V, t: V) -> V:
        of = self.infer(g.type_of(a), g.type_of(t))
        a, t = (g.broadcast_to(g.astype(x, of.dtype), of.shape) for x in (a, t))
        return _corner(g, a, t, lambda block: g.bind(EXPM, block))

    def _second(self, g: Algebra[V], *matrices: V) -> V:
        """The second derivative at the first matrix, along the other two."""
        a, t, u = (g.broadcast_to(x, square_stack(self.name, *matrices)) for x in matrices)
        return _corner(g, a, t, lambda block: g.bind(self, block, _block_triangle(g, u)))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        (da, dt), terms = tangents, []
        if da is not None:
            terms.append(self._second(g, *args, da))
        if dt is not None:
            terms.append(g.bind(self, args[0], dt))
        return g.add_all(terms)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        a, t = map(g.matrix_transpose, args)
        return (
            self._second(g, a, t, cotangent) if wanted[0] else None,
            g.bind(self, a, cotangent) if wanted[1] else None,
        )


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
EXPM_FRECHET = ExpmFrechet()
