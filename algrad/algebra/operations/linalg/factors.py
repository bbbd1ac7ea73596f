"""The triangular factorisations: Cholesky and QR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, shape_of
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags, Tangents, or_zeros
from algrad.algebra.operations.linalg import blocked
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    adjoint,
    folded,
    half_lower,
    hermitian_part,
    lapack_dtype,
    mirrored,
    rows_and_columns,
    square_stack,
    triangle,
    zero_wins,
)
from algrad.algebra.operations.linalg.pivots import Pivots
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.shapes.constraints import smaller

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def _divide_left(g: Algebra[V], a: V, b: V, lower: bool) -> V:
    """`inv(a) @ b`."""
    return g.bind(SolveTriangular(lower, chain=True), a, b)


def _divide_right(g: Algebra[V], b: V, a: V, lower: bool) -> V:
    """`b @ inv(a)`."""
    flip = g.matrix_transpose
    return flip(_divide_left(g, flip(a), flip(b), not lower))


class Cholesky(Stacked):
    """The lower factor, from the lower triangle alone."""

    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        return xp.linalg.cholesky(a)

    def infer(self, a: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, a), lapack_dtype(a))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.chain_matmul(y, half_lower(g, _whitened(g, y, tangents[0])))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (g.bind(CHOLESKY_PULLBACK, g.conj(y), cotangent),)


class CholeskyPullback(Stacked):
    """The VJP of `Cholesky`. `expand` gives its closed form, and `evaluate` is faster."""

    def evaluate(self, xp: Namespace, low: Data, cotangent: Data) -> Data:
        self.infer(low, cotangent)
        y = blocked.pull_cholesky(
            np.asarray(low, lapack_dtype(low, cotangent)), np.asarray(cotangent)
        )
        return xp.asarray(zero_wins(y, np.asarray(cotangent)))

    def infer(self, low: ArrayType, cotangent: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, low, cotangent), lapack_dtype(low, cotangent))

    def expand(self, g: Algebra[V], low: V, cotangent: V) -> V:
        return folded(g, _sandwiched(g, low, low, cotangent))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        (low, cotangent), terms = args, []
        if tangents[0] is not None:
            t = triangle(g, tangents[0])
            outer = _divide_right(g, g.chain_matmul(g.add(y, adjoint(g, y)), t), low, lower=True)
            terms.append(folded(g, g.subtract(_sandwiched(g, low, t, cotangent), outer)))
        if tangents[1] is not None:
            terms.append(g.bind(self, low, tangents[1]))
        return g.add_all(terms)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        low, first = map(g.conj, args)
        white = _whitened(g, low, cotangent)
        half = half_lower(g, white)
        inner = _divide_left(g, adjoint(g, low), _middle(g, low, first), lower=False)
        for_low = g.chain_matmul(first, adjoint(g, half))
        for_low = g.subtract(for_low, g.multiply(2, g.chain_matmul(inner, white)))
        return triangle(g, for_low), g.chain_matmul(triangle(g, low), half)


def _whitened(g: Algebra[V], low: V, t: V) -> V:
    """`inv(low) @ mirrored(t) @ inv(low).H`."""
    left = _divide_left(g, low, mirrored(g, t), lower=True)
    return _divide_left(g, low, adjoint(g, left), lower=True)


def _middle(g: Algebra[V], factor: V, cotangent: V) -> V:
    product = g.chain_matmul(adjoint(g, triangle(g, factor)), cotangent)
    return hermitian_part(g, half_lower(g, product))


def _sandwiched(g: Algebra[V], low: V, factor: V, cotangent: V) -> V:
    left = _divide_left(g, adjoint(g, low), _middle(g, factor, cotangent), lower=False)
    return _divide_right(g, left, low, lower=True)


@dataclass(unsafe_hash=True)
class Qr(Stacked):
    """The reduced factors of a matrix that is not wide.

    With `complete`, a third result holds the remaining columns of Q, which carry no derivative.
    """

    complete: bool = False
    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        if not self.complete:
            return tuple(xp.linalg.qr(a))
        (q, r), n = xp.linalg.qr(a, mode="complete"), a.shape[-1]
        return q[..., :n], r[..., :n, :], q[..., n:]

    def infer(self, a: ArrayType) -> tuple[ArrayType, ...]:
        m, n = rows_and_columns(a, self.name)
        k = smaller(m, n)
        shapes = [(m, k), (k, n), (m, m - k)][: 2 + self.complete]
        return tuple(ArrayType((*a.shape[:-2], *shape), lapack_dtype(a)) for shape in shapes)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        (t,), (q, r), pivots = tangents, y[:2], _qr_pivots(g, *y[:2])
        moved = g.where(pivots.needed, _divide_right(g, t, pivots.divisor, lower=False), 0)
        # Split this into a skew part, which turns q, and an upper one with a real diagonal.
        inside = g.chain_matmul(adjoint(g, q), moved)
        dq = g.subtract(moved, g.chain_matmul(q, adjoint(g, folded(g, inside))))
        # In this form, a row of r does not depend on later pivots.
        half = half_lower(g, inside)
        turned = g.chain_matmul(g.subtract(half, adjoint(g, half)), r)
        dr = g.subtract(g.chain_matmul(adjoint(g, q), t), turned)
        unknown = pivots.nan_if_nonzero(t)
        dr = triangle(g, g.where(g.matrix_transpose(pivots.lost), unknown, dr), lower=False)
        return (g.where(pivots.lost, unknown, dq), dr, None)[: len(y)]

    def vjp(
        self, g: Algebra[V], cotangent: Cotangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Cotangents[V]:
        q, r = map(g.conj, y[:2])
        for_q, for_r = (or_zeros(g, c, x) for c, x in zip(cotangent, (q, r)))
        for_r, pivots = triangle(g, for_r, lower=False), _qr_pivots(g, q, r)
        # In this form, the columns past those that were used are exactly 0 before the division.
        product = g.chain_matmul(r, adjoint(g, for_r))
        inside = half_lower(g, g.subtract(product, adjoint(g, product)))
        inside = g.subtract(inside, mirrored(g, g.chain_matmul(adjoint(g, for_q), q)))
        moved = g.where(pivots.needed, g.add(for_q, g.chain_matmul(q, inside)), 0)
        gradient = _divide_right(g, moved, adjoint(g, pivots.divisor), lower=True)
        used = g.concat([for_q, g.matrix_transpose(for_r)], -2)
        unknown = pivots.nan_if_nonzero(g.where(pivots.lost, used, 0))
        return (g.add_all([gradient, g.chain_matmul(q, for_r), unknown]),)


def _qr_pivots(g: Algebra[V], q: V, r: V) -> Pivots[V]:
    """The other columns of a real square `q` determine its last, whatever the last pivot is."""
    return Pivots(g, r, shape_of(q)[-2] == shape_of(q)[-1] and dtype_of(q).kind == "f")


CHOLESKY, CHOLESKY_PULLBACK = Cholesky(), CholeskyPullback()
