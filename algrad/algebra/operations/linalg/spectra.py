"""What eigenvalues of Hermitian matrices and singular values share. See also `ties.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, result_dtype
from algrad.algebra.operation import (
    Args,
    Cotangents,
    Flags,
    Operation,
    Tangents,
    all_batched,
    or_zeros,
)
from algrad.algebra.operations.linalg.bases import outside
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    adjoint,
    as_column,
    as_row,
    check_shapes,
    diagonal,
    hermitian_part,
    mirrored,
    on_diagonal,
)
from algrad.algebra.operations.linalg.ties import (
    TIED,
    AcrossTies,
    ShareTies,
    Splitting,
    Untie,
    limits_in_ties,
    nan_where,
    tolerance,
)

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Spectral(Stacked):
    """The base of `Eigh` and `Svd`. Its results are a tuple, with the values first."""

    vectors: bool = True
    # The mode of the first derivative, if that is known. For either, the basis of each tie is put
    # in general position, and so differs from NumPy's.
    mode: Literal["reverse", "forward"] | None = None

    @property
    def _vectors_may_be_used(self) -> bool:
        """Whether the caller may use the vectors without this rule knowing.

        A tied vector's infinite tangent could then meet a zero and vanish, so the tied value gets
        a NaN tangent too.
        """
        return self.vectors and self.mode != "reverse"

    def _with_vectors(self, g: Algebra[V], a: V, y: Args[V]) -> Args[V]:
        if self.vectors:
            return y
        return g.bind(replace(self, vectors=True, mode="reverse"), a)  # type: ignore[return-value]

    def _values_tangent(self, g: Algebra[V], w: V, change: V, descending: bool) -> V:
        if self._vectors_may_be_used:
            return g.add(diagonal(g, change), g.sum(unknown_rotation(g, w, change), -2))
        if self.mode == "forward":
            return g.bind(ShareTies(singular=descending), w, g.real(diagonal(g, change)))
        # A Hessian needs the true slopes of tied values: see `Recompose`.
        turn = g.bind(Untie(descending), w, change)
        return g.sum(g.chain(g.conj(turn), g.chain_matmul(change, turn)), -2)

    def vjp(
        self,
        g: Algebra[V],
        cotangent: Cotangents[V],
        args: Args[V],
        y: Args[V],
        wanted: Flags,
        splittings: Sequence[Splitting] = (),
    ) -> Cotangents[V]:
        """With `splittings`, on NumPy, it also has the limits that the cotangent alone lacks."""
        raise NotImplementedError

    def _inside_ties(
        self,
        g: Algebra[V],
        y: Args[V],
        for_w: V | None,
        rotation: V,
        splittings: Sequence[Splitting],
    ) -> V:
        """The gradient in the eigenbasis, inside ties; its Hermitian part counts."""
        w, bases = y[0], y[1:3]
        across = AcrossTies(trusted=self.mode is not None or for_w is None)
        inside = g.bind(across, w, or_zeros(g, for_w, w), rotation)
        if splittings:
            slopes = [(dw, _rotation(g, bases, changes[1:])) for dw, changes in splittings]
            inside = g.where(
                g.not_equal(inside, inside), limits_in_ties(w, rotation, slopes), inside
            )
        return g.where(g.bind(TIED, w), inside, 0)


def _rotation(g: Algebra[V], bases: Args[V], cotangents: Cotangents[V]) -> V:
    return g.add_all(
        g.chain_matmul(adjoint(g, v), g.conj(or_zeros(g, c, v))) for v, c in zip(bases, cotangents)
    )


def _gaps(g: Algebra[V], w: V) -> tuple[V, V]:
    """Which pairs tie, and `w[j] - w[i]`, made infinite on the diagonal and in ties."""
    tied, gaps = g.bind(TIED, w), g.subtract(as_row(g, w), as_column(g, w))
    return tied, g.where(g.logical_or(tied, on_diagonal(g, gaps)), np.inf, gaps)


def same_tie(g: Algebra[V], w: V) -> V:
    """For each pair of positions, whether they are equal or tie."""
    tied = g.bind(TIED, w)
    return g.logical_or(tied, on_diagonal(g, tied))


def unknown_rotation(g: Algebra[V], w: V, change: V) -> V:
    """How tied vectors rotate into one another: NaN, unless the change does not couple them."""
    return g.chain(change, nan_where(g, g.bind(TIED, w), w))


def triple_product(g: Algebra[V], left: V, x: V, right: V) -> V:
    return g.chain_matmul(g.chain_matmul(left, x), right)


def pair_sums(g: Algebra[V], s: V) -> V:
    return g.add(as_row(g, s), as_column(g, s))


@dataclass(unsafe_hash=True)
class Recompose(Operation):
    """`u @ diag(c) @ v.H`, from `a`, its decomposition `s, u, v`, and the cotangent `c` of `s`.

    This is the gradient of a function of `s` alone. That is smooth at ties though the vectors
    are not, so its tangent is computed from that of `a`, and not from theirs.
    """

    hermitian: bool

    def evaluate(self, xp: Namespace, a: Data, s: Data, u: Data, v: Data, c: Data) -> Data:
        self.infer(a, s, u, v, c)
        return (u * c[..., None, :]) @ (xp.conj(v) if dtype_of(v).kind == "c" else v).mT

    def infer(
        self, a: ArrayType, s: ArrayType, u: ArrayType, v: ArrayType, c: ArrayType
    ) -> ArrayType:
        (*stack, m, n), k = a.shape, s.shape[-1]
        check_shapes(
            self.name, (s, (*stack, k)), (u, (*stack, m, k)), (v, (*stack, n, k)), (c, s.shape)
        )
        return ArrayType(a.shape, result_dtype(u, v, c))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))

    def expand(self, g: Algebra[V], a: V, s: V, u: V, v: V, c: V) -> V:
        return g.matmul(g.multiply(u, as_row(g, c)), adjoint(g, v))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        _, _, u, v, c = args
        left = g.chain_matmul(cotangent, g.conj(v))
        right = g.chain_matmul(adjoint(g, cotangent), g.conj(u))
        for_u, for_v = g.chain(left, as_row(g, c)), g.chain(right, as_row(g, c))
        return None, None, for_u, for_v, g.sum(g.chain(left, u), -2)

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        (a, s, u, v, c), dc = args, as_row(g, or_zeros(g, tangents[4], args[4]))
        t = or_zeros(g, tangents[0], a)
        t = mirrored(g, t) if self.hermitian else t
        moved = g.chain_matmul(t, v)
        change = g.chain_matmul(adjoint(g, u), moved)
        even = hermitian_part(g, change)
        (tied, gaps), steps = _gaps(g, s), g.subtract(as_row(g, c), as_column(g, c))
        # Tiny values count as tied, but a function such as log still tells them apart.
        noise = g.multiply(tolerance(s) ** 0.5, g.sum(g.abs(as_row(g, c)), -1, keepdims=True))
        uneven = g.logical_and(tied, g.greater(g.abs(steps), noise))
        slopes = g.where(uneven, np.nan, g.divide(steps, gaps))
        turn = g.bind(Untie(descending=not self.hermitian), s, even)
        inner = g.add(g.chain(even, slopes), g.chain_matmul(g.chain(turn, dc), adjoint(g, turn)))
        if self.hermitian:
            return triple_product(g, u, inner, adjoint(g, v))
        odd = g.chain(g.subtract(change, even), g.divide(pair_sums(g, c), pair_sums(g, s)))
        terms = [triple_product(g, u, g.add(inner, odd), adjoint(g, v))]
        ratios = as_row(g, g.divide(c, s))
        if (beyond := outside(g, u, moved)) is not None:
            terms.append(g.chain_matmul(g.chain(beyond, ratios), adjoint(g, v)))
        if (beyond := outside(g, v, g.chain_matmul(adjoint(g, t), u))) is not None:
            terms.append(g.chain_matmul(u, adjoint(g, g.chain(beyond, ratios))))
        return g.add_all(terms)
