"""The singular value decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, shape_of
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents, or_zeros
from algrad.algebra.operations.linalg.bases import gauge_cotangent, gauge_phase
from algrad.algebra.operations.linalg.matrices import (
    adjoint,
    as_column,
    as_row,
    hermitian_part,
    lapack_dtype,
    real_dtype,
    rows_and_columns,
)
from algrad.algebra.operations.linalg.resolvent import SINGULAR, resolve
from algrad.algebra.operations.linalg.spectra import (
    Recompose,
    Spectral,
    pair_sums,
    same_tie,
    unknown_rotation,
)
from algrad.algebra.operations.linalg.ties import (
    ShareTies,
    Splitting,
    in_general_position,
    in_general_position_at_zero,
    nan_where,
    rounding_error,
)
from algrad.shapes.constraints import smaller

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Svd(Spectral):
    """`(s, u, v)` of the reduced decomposition `u @ diag(s) @ v.H`, or `(s,)`.

    With `full`, the remaining columns of each basis follow, and carry no derivative.
    """

    full: bool = False

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        if not self.vectors:
            return (xp.linalg.svdvals(a),)
        u, s, vh = xp.linalg.svd(a, full_matrices=self.full)
        v, k = xp.conj(vh.mT) if dtype_of(a).kind == "c" else vh.mT, s.shape[-1]
        if self.mode:
            bases = (u, v) if _is_wide(a) else (v, u)
            in_general_position(np.asarray(s), *map(np.asarray, bases))
            if _needs_positive_values(a):
                in_general_position_at_zero(np.asarray(s), np.asarray(bases[1]))
        return (s, u[..., :k], v[..., :k], u[..., k:], v[..., k:]) if self.full else (s, u, v)

    def infer(self, a: ArrayType) -> tuple[ArrayType, ...]:
        m, n = rows_and_columns(a, self.name)
        stack, k, dtype = a.shape[:-2], smaller(m, n), lapack_dtype(a)
        bases = [(m, k), (n, k)] * self.vectors + [(m, m - k), (n, n - k)] * self.full
        s = ArrayType((*stack, k), real_dtype(dtype))
        return s, *(ArrayType((*stack, *shape), dtype) for shape in bases)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        (t,), (s, u, v, *rest) = tangents, self._with_vectors(g, args[0], y)
        moved = g.chain_matmul(t, v)
        change = g.chain_matmul(adjoint(g, u), moved)
        even = hermitian_part(g, change)
        ds = self._values_tangent(g, s, even, descending=True)
        if not self.vectors:
            return (ds,)
        back = g.chain_matmul(adjoint(g, t), u)
        du, dv = _resolved(g, args[0], s, u, v, (moved, change), (back, adjoint(g, change)))
        together, apart = unknown_rotation(g, s, even), _apart_in_ties(g, s, change)
        du = g.add(du, g.chain_matmul(u, g.add(together, apart)))
        dv = g.add(dv, g.chain_matmul(v, g.subtract(together, apart)))
        if dtype_of(u).kind == "c":
            turn = gauge_phase(g, u, du) if _is_wide(t) else gauge_phase(g, v, dv)
            du, dv = g.add(du, g.chain(turn, u)), g.add(dv, g.chain(turn, v))
        if self._vectors_may_be_used and _needs_positive_values(t):
            ds = g.add(ds, nan_where(g, g.equal(s, 0), s))
        return ds, du, dv, *[None] * len(rest)

    def vjp(
        self,
        g: Algebra[V],
        cotangent: Cotangents[V],
        args: Args[V],
        y: Args[V],
        wanted: Flags,
        splittings: Sequence[Splitting] = (),
    ) -> Cotangents[V]:
        (a,), (s, u, v, *_) = args, self._with_vectors(g, args[0], y)
        for_s, uses_vectors, terms = cotangent[0], any(c is not None for c in cotangent[1:3]), []
        if for_s is not None:
            shared = for_s if uses_vectors else g.bind(ShareTies(singular=True), s, for_s)
            terms.append(g.bind(Recompose(hermitian=False), a, s, u, v, shared))
        if uses_vectors:
            for_u, for_v = (g.conj(or_zeros(g, c, x)) for c, x in zip(cotangent[1:], (u, v)))
            if dtype_of(a).kind == "c":
                extra = gauge_cotangent(g, u if _is_wide(a) else v, [(u, for_u), (v, for_v)])
                if _is_wide(a):
                    for_u = g.add(for_u, extra)
                else:
                    for_v = g.add(for_v, extra)
            terms.append(self._vectors_cotangent(g, a, y, for_s, (for_u, for_v), splittings))
            if for_s is not None:
                terms.append(_nan_at_zero(g, a, s, for_s))
        return (g.conj(g.add_all(terms)) if terms else None,)

    def _vectors_cotangent(
        self,
        g: Algebra[V],
        a: V,
        y: Args[V],
        for_s: V | None,
        for_bases: Args[V],
        splittings: Sequence[Splitting],
    ) -> V:
        (s, u, v, *_), (for_u, for_v) = y, for_bases
        left, right = g.chain_matmul(adjoint(g, u), for_u), g.chain_matmul(adjoint(g, v), for_v)
        if splittings and _ties_at_zero(s):  # where the sums of pairs vanish too
            splittings = ()
        together = hermitian_part(g, self._inside_ties(g, y, for_s, g.add(left, right), splittings))
        inside = g.add(together, _apart_in_ties(g, s, g.subtract(left, right)))
        du, dv = _resolved(g, a, s, u, v, (for_u, left), (for_v, right))
        gradient = g.chain_matmul(g.add(du, g.chain_matmul(u, inside)), adjoint(g, v))
        return g.add(gradient, g.chain_matmul(u, adjoint(g, dv)))


def _resolved(g: Algebra[V], a: V, s: V, u: V, v: V, left: Args[V], right: Args[V]) -> Args[V]:
    sides = u, adjoint(g, u), *left, v, adjoint(g, v), *right
    return resolve(g, SINGULAR, a, as_row(g, s), same_tie(g, s), *sides)


def _apart_in_ties(g: Algebra[V], s: V, change: V) -> V:
    """How the left and right vectors of one value, or of one tie, turn against each other."""
    skew = g.subtract(change, hermitian_part(g, change))
    return g.chain_divide(g.where(same_tie(g, s), skew, 0), pair_sums(g, s))


def _ties_at_zero(s: Data) -> bool:
    return bool((s[..., -2] <= rounding_error(s) * s[..., 0]).any())


def _is_wide(a: object) -> bool:
    m, n = shape_of(a)[-2:]
    return smaller(m, n) != n


def _needs_positive_values(a: object) -> bool:
    """Whether a single singular value of zero leaves its vectors undetermined."""
    return shape_of(a)[-2] != shape_of(a)[-1] or dtype_of(a).kind == "c"


def _nan_at_zero(g: Algebra[V], a: V, s: V, for_s: V) -> V:
    """NaN where a function uses a zero singular value with its vectors, whose share is 0 / 0."""
    if not _needs_positive_values(a):
        return 0  # type: ignore[return-value]  # only ever added to a value
    return as_column(g, g.sum(g.chain(for_s, nan_where(g, g.equal(s, 0), s)), -1, keepdims=True))
