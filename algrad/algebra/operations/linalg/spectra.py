"""Eigenvalues of Hermitian matrices, and singular values. `ties.py` has the hard cases."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, dtype_of, shape_of
from algrad.algebra.constraints import smaller
from algrad.algebra.operation import Args, Flags, Operation, all_batched, or_zeros
from algrad.algebra.operations.linalg.bases import gauge_cotangent, gauge_turn, outside
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    adjoint,
    as_column,
    as_row,
    folded,
    hermitian_part,
    lapack_dtype,
    mirrored,
    on_diagonal,
    real_dtype,
    rows_and_columns,
    side,
)
from algrad.algebra.operations.linalg.ties import (
    TIED,
    AcrossTies,
    ShareTies,
    Untie,
    in_general_position,
    nan_where,
)

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Spectral(Stacked):
    """Its results are a tuple, with the values first."""

    vectors: bool = True
    # Whether the basis of each tie is put in general position, and so differs from NumPy's.
    generic: bool = False
    # Whether tied values have NaN as their tangent. The infinite one of their vectors might
    # otherwise meet a zero and vanish. Reverse mode sees whether the vectors are used.
    strict: bool = False

    def _with_vectors(self, g: Algebra, a: Data, y: Data) -> Data:
        return y if self.vectors else g.bind(replace(self, vectors=True, generic=True), a)

    def _values_tangent(self, g: Algebra, w: Data, change: Data, descending: bool) -> Data:
        turn = g.bind(Untie(descending), w, change)
        dw = g.sum(g.chain(g.conj(turn), g.chain_matmul(change, turn)), -2)
        if self.strict:
            return g.add(dw, g.sum(g.chain(change, nan_where(g, g.bind(TIED, w), w)), -2))
        return dw

    def _pull_turning(self, g: Algebra, w: Data, for_w: Data, turning: Data) -> Data:
        """The gradient in the eigenbasis, off the diagonal; its Hermitian part counts."""
        tied, gaps = _gaps(g, w)
        across = AcrossTies(trusted=self.generic or for_w is None)
        inside = g.bind(across, w, or_zeros(g, for_w, w), turning)
        return g.where(tied, inside, g.chain_divide(turning, gaps))


def _gaps(g: Algebra, w: Data) -> tuple[Data, Data]:
    """Which pairs tie, and `w[j] - w[i]`, made infinite on the diagonal and in ties."""
    tied, gaps = g.bind(TIED, w), g.subtract(as_row(g, w), as_column(g, w))
    return tied, g.where(g.logical_or(tied, on_diagonal(g, gaps)), np.inf, gaps)


def _turning(g: Algebra, w: Data, change: Data) -> Data:
    """How the vectors turn into one another, for a Hermitian change in their own basis."""
    tied, gaps = _gaps(g, w)
    return g.chain_divide(change, g.where(tied, np.nan, gaps))


def _between(g: Algebra, left: Data, x: Data, right: Data) -> Data:
    return g.chain_matmul(g.chain_matmul(left, x), right)


@dataclass(unsafe_hash=True)
class Eigh(Spectral):
    """`(w, v)`, or `(w,)`, from one triangle alone."""

    upper: bool = False

    def _as_lower(self, g: Algebra, x: Data) -> Data:
        return adjoint(g, x) if self.upper else x

    @property
    def _real_row(self) -> int:
        return -1 if self.upper else 0

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        options = {"UPLO": "U"} if self.upper else {}
        if not self.vectors:
            return (xp.linalg.eigvalsh(a, **options),)
        w, v = xp.linalg.eigh(a, **options)
        if self.generic:
            in_general_position(np.asarray(w), np.asarray(v), real_row=self._real_row)
        return w, v

    def infer(self, a: ArrayType) -> tuple[ArrayType, ...]:
        shape, dtype = (*a.shape[:-2], side(a, self.name)), lapack_dtype(a)
        types = ArrayType(shape, real_dtype(dtype)), ArrayType((*shape, shape[-1]), dtype)
        return types[: 1 + self.vectors]

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        w, v = self._with_vectors(g, args[0], y)
        change = _between(g, adjoint(g, v), mirrored(g, self._as_lower(g, tangents[0])), v)
        dw = self._values_tangent(g, w, change, descending=False)
        if not self.vectors:
            return (dw,)
        dv = g.chain_matmul(v, _turning(g, w, change))
        if dtype_of(v).kind == "c":
            dv = g.add(dv, g.chain(gauge_turn(g, v, dv, self._real_row), v))
        return dw, dv

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        w, v = self._with_vectors(g, args[0], y)
        for_w, for_v, terms = cotangent[0], cotangent[1] if self.vectors else None, []
        if for_w is not None:
            shared = g.bind(ShareTies(singular=False), w, for_w) if for_v is None else for_w
            a = self._as_lower(g, args[0])
            terms.append(g.bind(Recompose(hermitian=True), a, w, v, v, shared))
        if for_v is not None:
            for_v = g.conj(for_v)
            if dtype_of(v).kind == "c":
                for_v = g.add(for_v, gauge_cotangent(g, v, [(v, for_v)], self._real_row))
            inner = self._pull_turning(g, w, for_w, g.chain_matmul(adjoint(g, v), for_v))
            terms.append(_between(g, v, inner, adjoint(g, v)))
        return (g.conj(self._as_lower(g, folded(g, g.add_all(terms)))),)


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
        if self.generic:
            bases = (u, v) if _is_wide(a) else (v, u)
            in_general_position(np.asarray(s), *map(np.asarray, bases))
        return (s, u[..., :k], v[..., :k], u[..., k:], v[..., k:]) if self.full else (s, u, v)

    def infer(self, a: ArrayType) -> tuple[ArrayType, ...]:
        m, n = rows_and_columns(a, self.name)
        stack, k, dtype = a.shape[:-2], smaller(m, n), lapack_dtype(a)
        bases = [(m, k), (n, k)] * self.vectors + [(m, m - k), (n, n - k)] * self.full
        s = ArrayType((*stack, k), real_dtype(dtype))
        return s, *(ArrayType((*stack, *shape), dtype) for shape in bases)

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        (t,), (s, u, v, *rest) = tangents, self._with_vectors(g, args[0], y)
        moved = g.chain_matmul(t, v)
        change = g.chain_matmul(adjoint(g, u), moved)
        even = hermitian_part(g, change)
        ds = self._values_tangent(g, s, even, descending=True)
        if not self.vectors:
            return (ds,)
        together = _turning(g, s, even)
        apart = g.chain_divide(g.subtract(change, even), _sums(g, s))
        du = _spread(g, u, g.add(together, apart), moved, s)
        dv = _spread(g, v, g.subtract(together, apart), g.chain_matmul(adjoint(g, t), u), s)
        if dtype_of(u).kind == "c":
            turn = gauge_turn(g, u, du) if _is_wide(t) else gauge_turn(g, v, dv)
            du, dv = g.add(du, g.chain(turn, u)), g.add(dv, g.chain(turn, v))
        if self.strict and _needs_positive_values(t):
            ds = g.add(ds, nan_where(g, g.equal(s, 0), s))
        return ds, du, dv, *[None] * len(rest)

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        (a,), (s, u, v, *_) = args, self._with_vectors(g, args[0], y)
        for_s, turns, terms = cotangent[0], any(c is not None for c in cotangent[1:3]), []
        if for_s is not None:
            shared = for_s if turns else g.bind(ShareTies(singular=True), s, for_s)
            terms.append(g.bind(Recompose(hermitian=False), a, s, u, v, shared))
        if turns:
            for_u, for_v = (g.conj(or_zeros(g, c, x)) for c, x in zip(cotangent[1:], (u, v)))
            if dtype_of(a).kind == "c":
                extra = gauge_cotangent(g, u if _is_wide(a) else v, [(u, for_u), (v, for_v)])
                for_u, for_v = (for_u + extra, for_v) if _is_wide(a) else (for_u, for_v + extra)
            terms.append(self._pull_vectors(g, s, u, v, for_s, for_u, for_v))
            if for_s is not None:
                terms.append(_lost_at_zero(g, a, s, for_s))
        return (g.conj(g.add_all(terms)) if terms else None,)

    def _pull_vectors(
        self, g: Algebra, s: Data, u: Data, v: Data, for_s: Data, for_u: Data, for_v: Data
    ) -> Data:
        left, right = g.chain_matmul(adjoint(g, u), for_u), g.chain_matmul(adjoint(g, v), for_v)
        together = hermitian_part(g, self._pull_turning(g, s, for_s, g.add(left, right)))
        apart = g.subtract(left, right)
        apart = g.chain_divide(g.subtract(apart, hermitian_part(g, apart)), _sums(g, s))
        gradient = g.chain_matmul(_spread(g, u, g.add(together, apart), for_u, s), adjoint(g, v))
        if (beyond := outside(g, v, for_v)) is None:
            return gradient
        return g.add(gradient, g.chain_matmul(u, adjoint(g, g.chain_divide(beyond, as_row(g, s)))))


def _is_wide(a: Data) -> bool:
    m, n = shape_of(a)[-2:]
    return smaller(m, n) != n


def _needs_positive_values(a: Data) -> bool:
    """Whether a single singular value of zero leaves its vectors undetermined."""
    return shape_of(a)[-2] != shape_of(a)[-1] or dtype_of(a).kind == "c"


def _lost_at_zero(g: Algebra, a: Data, s: Data, for_s: Data) -> Data:
    """NaN where a function uses a zero singular value with its vectors, whose share is 0 / 0."""
    if not _needs_positive_values(a):
        return 0
    return as_column(g, g.sum(g.chain(for_s, nan_where(g, g.equal(s, 0), s)), -1, keepdims=True))


def _sums(g: Algebra, s: Data) -> Data:
    return g.add(as_row(g, s), as_column(g, s))


def _spread(g: Algebra, basis: Data, inside: Data, x: Data, s: Data) -> Data:
    """`basis @ inside`, plus the part of `x / s` that the basis does not span."""
    y, beyond = g.chain_matmul(basis, inside), outside(g, basis, x)
    return y if beyond is None else g.add(y, g.chain_divide(beyond, as_row(g, s)))


@dataclass(unsafe_hash=True)
class Recompose(Operation):
    """`u @ diag(c) @ v.H`, from `a`, its decomposition `s, u, v`, and the cotangent `c` of `s`.

    This is the gradient of a function of `s` alone. That is smooth at ties though the vectors
    are not, so its tangent is computed from that of `a`, and not from theirs.
    """

    hermitian: bool

    def evaluate(self, xp: Namespace, a: Data, s: Data, u: Data, v: Data, c: Data) -> Data:
        return (u * c[..., None, :]) @ (xp.conj(v) if dtype_of(v).kind == "c" else v).mT

    def infer(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return a

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return g.bind(self, *all_batched(g, args, batched))

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        _, _, u, v, c = args
        left = g.chain_matmul(cotangent, g.conj(v))
        right = g.chain_matmul(adjoint(g, cotangent), g.conj(u))
        for_u, for_v = g.chain(left, as_row(g, c)), g.chain(right, as_row(g, c))
        return None, None, for_u, for_v, g.sum(g.chain(left, u), -2)

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        (a, s, u, v, c), dc = args, as_row(g, or_zeros(g, tangents[4], args[4]))
        t = or_zeros(g, tangents[0], a)
        t = mirrored(g, t) if self.hermitian else t
        moved = g.chain_matmul(t, v)
        change = g.chain_matmul(adjoint(g, u), moved)
        even = hermitian_part(g, change)
        slopes = g.divide(g.subtract(as_row(g, c), as_column(g, c)), _gaps(g, s)[1])
        turn = g.bind(Untie(descending=not self.hermitian), s, even)
        inner = g.add(g.chain(even, slopes), g.chain_matmul(g.chain(turn, dc), adjoint(g, turn)))
        if self.hermitian:
            return _between(g, u, inner, adjoint(g, v))
        odd = g.chain(g.subtract(change, even), g.divide(_sums(g, c), _sums(g, s)))
        terms = [_between(g, u, g.add(inner, odd), adjoint(g, v))]
        ratios = as_row(g, g.divide(c, s))
        if (beyond := outside(g, u, moved)) is not None:
            terms.append(g.chain_matmul(g.chain(beyond, ratios), adjoint(g, v)))
        if (beyond := outside(g, v, g.chain_matmul(adjoint(g, t), u))) is not None:
            terms.append(g.chain_matmul(u, adjoint(g, g.chain(beyond, ratios))))
        return g.add_all(terms)
