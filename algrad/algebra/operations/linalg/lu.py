"""The LU factorisation of a square matrix, in LAPACK's packed form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import BOOL, ArrayType, Data, Namespace, V, dtype_of
from algrad.algebra.operation import RESULT, Args, Flags, Operation, Tangents
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    lapack_dtype,
    square_stack,
    triangle,
)
from algrad.algebra.operations.linalg.pivots import Pivots
from algrad.algebra.operations.linalg.solving import SolveTriangular

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Lu(Stacked):
    """Both triangles in one matrix, and for each row in turn, the row that it was swapped with."""

    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        from scipy.linalg import lu_factor

        packed, swaps = (np.empty(of.shape, of.dtype) for of in self.infer(a))
        for place in np.ndindex(a.shape[:-2]):
            packed[place], swaps[place] = lu_factor(
                np.asarray(a, packed.dtype)[place], check_finite=False
            )
        return xp.asarray(packed), xp.asarray(swaps)

    def infer(self, a: ArrayType) -> tuple[ArrayType, ArrayType]:
        shape = square_stack(self.name, a)
        return ArrayType(shape, lapack_dtype(a)), ArrayType(shape[:-1], np.dtype(np.int32))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        (packed, swaps), flip = y, g.matrix_transpose
        swapped = g.chain_matmul(
            g.astype(g.bind(PERMUTATION, swaps), dtype_of(packed)), tangents[0]
        )
        # inv(L) @ t @ inv(U) is the relative change in L below its diagonal, and in U elsewhere.
        left = g.bind(SolveTriangular(unit=True, chain=True), packed, swapped)
        pivots = Pivots(g, packed, skip_last=True)
        both = flip(g.bind(SolveTriangular(chain=True), flip(pivots.divisor), flip(left)))
        lower, low = triangle(g, both, strict=True), triangle(g, packed, strict=True)
        below = g.add(lower, g.chain_matmul(low, lower))
        # In this form, a row of U does not depend on later pivots.
        above = g.subtract(left, g.chain_matmul(lower, triangle(g, packed, lower=False)))
        lost = g.logical_and(pivots.lost, flip(pivots.lost))
        tangent = g.add(below, triangle(g, above, lower=False))
        return g.where(lost, pivots.nan_if_nonzero(tangents[0]), tangent), None


class Permutation(Operation):
    """The matrix that makes a series of row swaps."""

    differentiable = False

    def evaluate(self, xp: Namespace, swaps: Data) -> Data:
        swaps = np.asarray(swaps)
        order = np.empty_like(swaps)
        for place in np.ndindex(swaps.shape[:-1]):
            rows = list(range(swaps.shape[-1]))
            for i, j in enumerate(swaps[place].tolist()):
                rows[i], rows[j] = rows[j], rows[i]
            order[place] = rows
        return xp.asarray(order[..., None] == np.arange(swaps.shape[-1]))

    def infer(self, swaps: ArrayType) -> ArrayType:
        return ArrayType((*swaps.shape, swaps.shape[-1]), BOOL)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *args)


LU, PERMUTATION = Lu(), Permutation()
