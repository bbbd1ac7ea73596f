"""Linear systems whose matrix is stored by diagonals: `bands[upper + i - j, j]` is `a[i, j]`."""

from __future__ import annotations

from dataclasses import dataclass, replace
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
)
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents, or_zeros
from algrad.algebra.operations.linalg.matrices import as_row, lapack_dtype, rows_and_columns
from algrad.algebra.operations.linalg.solving import Solve
from algrad.shapes.constraints import unify

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class SolveBanded(Solve):
    """`Solve` for a matrix with `lower` diagonals below the main one, and `upper` above it."""

    lower: int
    upper: int

    def solution(self, xp: Namespace, a: Data, b: Data, *_: Data) -> Data:
        of: Data = self.infer(a, b)
        a, b = np.asarray(a, of.dtype), np.asarray(b, of.dtype)
        if 0 in of.shape:
            return np.zeros(of.shape, of.dtype)
        if a.ndim == b.ndim == 2:
            return self._by_lapack(a, b)
        a, b = np.broadcast_to(a, (*of.shape[:-2], *a.shape[-2:])), np.broadcast_to(b, of.shape)
        # A stack of systems is one block diagonal system, once the unused corners are zero.
        rows = np.arange(a.shape[-1]) + np.arange(-self.upper, self.lower + 1)[:, None]
        blocks = np.moveaxis(np.where((rows >= 0) & (rows < a.shape[-1]), a, 0), -2, 0)
        x = self._by_lapack(blocks.reshape(len(rows), -1), b.reshape(-1, b.shape[-1]))
        x = x.reshape(of.shape)
        if not np.isfinite(x).all():  # a NaN spreads from one block to the others
            for place in np.ndindex(of.shape[:-2]):
                x[place] = self._by_lapack(a[place], b[place])
        return x

    def _by_lapack(self, a: Data, b: Data) -> Data:
        """What `scipy.linalg.solve_banded` does, without checks that take longer than a solve."""
        from scipy.linalg import get_lapack_funcs

        if self.lower == self.upper == 1 < len(b):
            *_, x, status = get_lapack_funcs("gtsv", (a,))(a[2, :-1], a[1], a[0, 1:], b)
        else:
            padded = np.zeros((self.lower + len(a), len(b)), a.dtype, order="F")
            padded[self.lower :] = a  # pivoting fills in the rows above
            solve = get_lapack_funcs("gbsv", (a,))
            *_, x, status = solve(self.lower, self.upper, padded, b, overwrite_ab=True)
        if status:
            raise np.linalg.LinAlgError("singular matrix")
        return x

    def infer(self, a: ArrayType, b: ArrayType, *_: ArrayType) -> ArrayType:
        (bands, n), (rows, columns) = (rows_and_columns(x, self.name) for x in (a, b))
        message = "invalid values for the number of lower and upper diagonals: l+u+1 ({a}) does not"
        unify(self.lower + self.upper + 1, bands, message + " equal ab.shape[0] ({b})")
        n = unify(n, rows, "shapes of ab and b are not compatible: {a} is not {b}")
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2], name=f"{self.name} over leading axes")
        return ArrayType((*stack, n, columns), lapack_dtype(a, b))

    def _diagonals(self, g: Algebra[V], a: V) -> list[tuple[int, V]]:
        """Each row of `a`, with how far below the main diagonal it lies."""
        below = range(-self.upper, self.lower + 1)
        return [(k, g.getitem(a, (..., self.upper + k, slice(None)))) for k in below]

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        db, columns = or_zeros(g, tangents[1], y), g.matrix_transpose(y)
        if tangents[0] is not None:
            for k, diagonal in self._diagonals(g, tangents[0]):
                moved = _delayed(g, g.chain(as_row(g, diagonal), columns), k)
                db = g.subtract(db, g.matrix_transpose(moved))
        return g.bind(replace(self, chain=True), args[0], db)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        diagonals = self._diagonals(g, args[0])
        transpose = g.stack([_delayed(g, diagonal, k) for k, diagonal in diagonals[::-1]], -2)
        for_b = g.bind(SolveBanded(self.upper, self.lower, chain=True), transpose, cotangent)
        if not wanted[0]:
            return None, for_b
        left, right = g.matrix_transpose(g.negative(for_b)), g.matrix_transpose(y)
        bands = [g.sum(g.chain(_delayed(g, left, -k), right), -2) for k, _ in diagonals]
        return g.stack(bands, -2), for_b


def _delayed(g: Algebra[V], x: V, steps: int) -> V:
    """`x` moved along its last axis, with zeros moved in."""
    if steps == 0:
        return x
    zeros = g.full((*shape_of(x)[:-1], abs(steps)), 0, dtype_of(x))
    if steps > 0:
        return g.getitem(g.concat([zeros, x], -1), (..., slice(-steps)))
    return g.getitem(g.concat([x, zeros], -1), (..., slice(-steps, None)))
