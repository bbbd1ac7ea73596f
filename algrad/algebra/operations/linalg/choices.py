"""Choices that LAPACK makes, and that no formula gives: an order of columns, or of eigenvalues.

A choice has no derivative. A function follows it with operations that have one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, type_of
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents, all_batched
from algrad.algebra.operations.linalg.eig import EIG
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    check_shapes,
    lapack_dtype,
    rows_and_columns,
    square_stack,
)

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class QrPivots(Stacked):
    """The order in which a QR factorisation with pivoting takes the columns."""

    differentiable = False

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        from scipy.linalg import qr

        order, a = np.empty(self.infer(a).shape, np.int32), np.asarray(a, lapack_dtype(a))
        for place in np.ndindex(a.shape[:-2]):
            order[place] = qr(a[place], mode="r", pivoting=True, check_finite=False)[1]
        return order

    def infer(self, a: ArrayType) -> ArrayType:
        lapack_dtype(a)
        return ArrayType((*a.shape[:-2], rows_and_columns(a, self.name)[1]), np.dtype(np.int32))


class Eigensystem(Stacked):
    """The homogeneous eigenvalues, left vectors and right vectors of one matrix or of a pair."""

    differentiable = False

    def evaluate(self, xp: Namespace, *matrices: Data) -> Data:
        from scipy.linalg import eig

        w, left, right = (np.empty(of.shape, of.dtype) for of in self.infer(*matrices))
        dtype = lapack_dtype(*matrices)
        stacks = [np.broadcast_to(np.asarray(x, dtype), left.shape) for x in matrices]
        for place in np.ndindex(left.shape[:-2]):
            w[place], left[place], right[place] = eig(
                *(x[place] for x in stacks), left=True, homogeneous_eigvals=True
            )
        return w, left, right

    def infer(self, *matrices: ArrayType) -> tuple[ArrayType, ArrayType, ArrayType]:
        shape, dtype = square_stack("eig", *matrices), np.result_type(lapack_dtype(*matrices), 1j)
        vectors = ArrayType(shape, dtype)
        return ArrayType((*shape[:-2], 2, shape[-1]), dtype), vectors, vectors


class EigAsGiven(Stacked):
    """`Eig` of its first argument, whose answer is known: a row of values, and the vectors.

    Each vector has length 1, and its largest entry is real.
    """

    def evaluate(self, xp: Namespace, a: Data, w: Data, v: Data) -> Data:
        dtype = self.infer(*map(type_of, (a, w, v)))[0].dtype
        return xp.astype(w[..., 0, :], dtype), xp.astype(v, dtype)

    def infer(self, a: ArrayType, w: ArrayType, v: ArrayType) -> tuple[ArrayType, ArrayType]:
        types = EIG.infer(a)
        check_shapes(self.name, (w, (*a.shape[:-2], 1, a.shape[-1])), (v, a.shape))
        return types

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        return (None, None) if tangents[0] is None else EIG.jvp(g, tangents, args, y)

    def vjp(
        self, g: Algebra[V], cotangent: Cotangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Cotangents[V]:
        return *EIG.vjp(g, cotangent, args, y, wanted), None, None

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))


QR_PIVOTS, EIGENSYSTEM, EIG_AS_GIVEN = QrPivots(), Eigensystem(), EigAsGiven()
