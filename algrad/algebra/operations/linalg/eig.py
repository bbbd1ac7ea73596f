"""Eigenvalues and eigenvectors of a general matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, shape_of
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    as_column,
    as_row,
    diagonal,
    lapack_dtype,
    on_diagonal,
    side,
)
from algrad.algebra.operations.linalg.norm import Norm
from algrad.algebra.operations.linalg.resolvent import GENERAL, LEFT_VECTORS, resolve
from algrad.algebra.operations.linalg.solving import Inv
from algrad.algebra.operations.linalg.ties import nan_where, tolerance

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Eig(Stacked):
    """`(w, v)`, always complex. NumPy's own dtype would depend on the contents."""

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        dtype = np.result_type(lapack_dtype(a), 1j)
        return tuple(xp.asarray(x.astype(dtype)) for x in np.linalg.eig(np.asarray(a)))

    def infer(self, a: ArrayType) -> tuple[ArrayType, ArrayType]:
        shape, dtype = (*a.shape[:-2], side(a, self.name)), np.result_type(lapack_dtype(a), 1j)
        return ArrayType(shape, dtype), ArrayType((*shape, shape[-1]), dtype)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        (w, v), basis = y, _Eigenbasis(g, args[0], *y)
        moved, inverse = g.chain_matmul(tangents[0], v), g.matrix_transpose(basis.left)
        change = g.chain_matmul(inverse, moved)
        unknown = g.chain(change, nan_where(g, basis.tied, w))
        dw = g.add(diagonal(g, change), g.sum(g.add(unknown, nan_where(g, basis.defective, w)), -2))
        (dv,) = resolve(g, GENERAL, args[0], as_row(g, w), basis.own, v, inverse, moved, change)
        dv = g.add(dv, g.chain_matmul(v, unknown))
        # LAPACK keeps each vector's length 1, and its largest entry real.
        longer = g.real(g.sum(g.chain(dv, g.conj(v)), -2, keepdims=True))
        phase = g.imag(g.sum(g.chain(dv, basis.real_reciprocals()), -2, keepdims=True))
        return dw, g.subtract(dv, g.chain(g.add(longer, g.multiply(1j, phase)), v))

    def vjp(
        self, g: Algebra[V], cotangent: Cotangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Cotangents[V]:
        (for_w, for_v), (w, v), basis = cotangent, y, _Eigenbasis(g, args[0], *y)
        flip, terms = g.matrix_transpose, []
        unknown = basis.defective
        if for_w is not None:
            row = as_row(g, for_w)
            terms.append(g.chain(basis.left, row))
            # At a tie, only a function of the values alone that treats them alike is smooth.
            spread = g.abs(g.subtract(row, as_column(g, for_w)))
            uneven = for_v is not None or g.greater(spread, g.multiply(tolerance(w), g.abs(row)))
            unknown = g.logical_or(unknown, g.logical_and(basis.tied, uneven))
        if for_v is not None:
            used = g.not_equal(g.sum(g.abs(for_v), -2, keepdims=True), 0)
            unknown = g.logical_or(unknown, g.logical_and(basis.tied, used))
            along = g.sum(g.chain(for_v, v), -2, keepdims=True)
            for_v = g.subtract(for_v, g.chain(g.real(along), g.conj(v)))
            for_v = g.subtract(
                for_v, g.chain(g.multiply(1j, g.imag(along)), basis.real_reciprocals())
            )
            side = basis.left, flip(v), for_v, g.chain_matmul(flip(v), for_v)
            terms += resolve(g, GENERAL, flip(args[0]), as_row(g, w), basis.own, *side)
        terms.append(g.chain_matmul(basis.left, nan_where(g, unknown, w)))
        return (g.chain_matmul(g.add_all(terms), flip(v)),)


class _Eigenbasis(Generic[V]):
    """What `jvp` and `vjp` share. Two eigenvalues tie if their gap is within rounding."""

    def __init__(self, g: Algebra[V], a: V, w: V, v: V) -> None:
        self.g, self.v, inverse = g, v, g.bind(Inv(chain=True), g.stop_gradient(v))
        last = len(shape_of(v)) - 1
        sensitivity = g.bind(Norm((last,), keepdims=True), inverse)
        sensitivity = g.minimum(sensitivity, g.matrix_transpose(sensitivity))
        size = g.bind(Norm((last - 1, last), keepdims=True), g.stop_gradient(a))
        gaps, itself = g.subtract(as_row(g, w), as_column(g, w)), on_diagonal(g, v)
        apart = g.greater(g.abs(gaps), g.multiply(g.multiply(tolerance(w), size), sensitivity))
        self.tied = g.logical_not(g.logical_or(apart, itself))
        parallel = g.logical_not(g.less(sensitivity, tolerance(w) ** -0.4))
        self.defective = g.logical_and(self.tied, parallel)
        self.own = g.logical_or(itself, self.tied)
        self.left = g.bind(LEFT_VECTORS, a, as_row(g, w), self.own, v, g.matrix_transpose(inverse))

    def real_reciprocals(self) -> V:
        """1 / v at the real entry of each column that is the largest, and 0 elsewhere."""
        g, v = self.g, self.v
        sizes = g.where(g.equal(g.imag(v), 0), g.abs(v), 0)
        largest = g.astype(g.equal(sizes, g.max(sizes, -2, keepdims=True)), dtype_of(sizes))
        return g.chain_divide(g.divide(largest, g.sum(largest, -2, keepdims=True)), v)


EIG = Eig()
