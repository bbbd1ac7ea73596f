"""The gauge freedom of factorisations: the phase of a complex vector, and the rest of a basis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, shape_of
from algrad.algebra.operation import (
    RESULT,
    Args,
    Cotangents,
    Flags,
    Operation,
    Tangents,
    all_batched,
)
from algrad.algebra.operations.linalg.matrices import adjoint, positions
from algrad.algebra.operations.linalg.ties import nan_where

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def outside(g: Algebra[V], basis: V, x: V) -> V | None:
    """The part of `x` that orthonormal columns do not span; None if they span everything."""
    if shape_of(basis)[-2] == shape_of(basis)[-1]:
        return None
    return g.subtract(x, g.chain_matmul(basis, g.chain_matmul(adjoint(g, basis), x)))


def _real_row_reciprocals(g: Algebra[V], v: V, row: int) -> V:
    """1 / v in the row that LAPACK keeps real, and 0 elsewhere or where that vanishes."""
    sizeable = g.greater(g.abs(v), float(np.finfo(dtype_of(v)).eps) ** 0.5)
    chosen = g.equal(positions(g, v)[0], row if row >= 0 else shape_of(v)[-2] + row)
    return g.where(g.logical_and(chosen, sizeable), g.reciprocal(v), 0)


def gauge_phase(g: Algebra[V], v: V, dv: V, row: int = 0) -> V:
    """The multiple of each column to add to its tangent, so that one `row` stays real."""
    return g.multiply(
        -1j, g.imag(g.sum(g.chain(dv, _real_row_reciprocals(g, v, row)), -2, keepdims=True))
    )


def gauge_cotangent(g: Algebra[V], v: V, bases: Sequence[tuple[V, V]], row: int = 0) -> V:
    """The adjoint of `gauge_phase`, over pairs of a basis and its cotangent."""
    phase = g.add_all(g.sum(g.chain(c, g.conj(x)), -2, keepdims=True) for x, c in bases)
    return g.chain(g.multiply(-1j, g.imag(phase)), g.conj(_real_row_reciprocals(g, v, row)))


class Complement(Operation):
    """`rest`, which completes the orthonormal columns `basis`, with the derivative of its span.

    The span determines a single real column. Otherwise LAPACK chose one completion among many, and
    the derivative of anything that depends on its choice is NaN.
    """

    reads = (0, RESULT), ()

    def evaluate(self, xp: Namespace, basis: Data, rest: Data) -> Data:
        return rest

    def infer(self, basis: ArrayType, rest: ArrayType) -> ArrayType:
        return rest

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V | None:
        if tangents[0] is None:
            return None
        if shape_of(y)[-1] != 1 or dtype_of(y).kind == "c":
            return g.full(shape_of(y), np.nan, dtype_of(y))
        return g.negative(g.chain_matmul(args[0], g.chain_matmul(adjoint(g, tangents[0]), y)))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        rotation = g.chain_matmul(g.matrix_transpose(y), cotangent)
        asymmetry = g.sum(
            g.abs(g.subtract(rotation, adjoint(g, rotation))), (-2, -1), keepdims=True
        )
        noise = float(np.finfo(dtype_of(y)).eps) ** 0.5
        noise = g.multiply(noise, g.sum(g.abs(cotangent), (-2, -1), keepdims=True))
        leaving = g.chain_matmul(g.matrix_transpose(cotangent), args[0])
        for_basis = g.conj(g.chain_matmul(y, leaving))
        return g.subtract(nan_where(g, g.greater(asymmetry, noise), y), for_basis), None


COMPLEMENT = Complement()
