"""Eigenvalues and eigenvectors of a Hermitian matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents
from algrad.algebra.operations.linalg.bases import gauge_cotangent, gauge_phase
from algrad.algebra.operations.linalg.matrices import (
    adjoint,
    as_row,
    folded,
    lapack_dtype,
    mirrored,
    real_dtype,
    side,
)
from algrad.algebra.operations.linalg.resolvent import HERMITIAN, resolve
from algrad.algebra.operations.linalg.spectra import (
    Recompose,
    Spectral,
    same_tie,
    unknown_rotation,
)
from algrad.algebra.operations.linalg.ties import (
    ShareTies,
    Splitting,
    in_general_position,
)

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Eigh(Spectral):
    """`(w, v)`, or `(w,)`, from one triangle alone."""

    upper: bool = False

    def _as_lower(self, g: Algebra[V], x: V) -> V:
        return adjoint(g, x) if self.upper else x

    @property
    def _real_row(self) -> int:
        return -1 if self.upper else 0

    def _resolved(self, g: Algebra[V], a: V, w: V, v: V, b: V, c: V) -> V:
        a, own = self._as_lower(g, a), same_tie(g, w)
        return resolve(g, HERMITIAN, a, as_row(g, w), own, v, adjoint(g, v), b, c)[0]

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        options = {"UPLO": "U"} if self.upper else {}
        if not self.vectors:
            return (xp.linalg.eigvalsh(a, **options),)
        w, v = xp.linalg.eigh(a, **options)
        if self.mode:
            in_general_position(np.asarray(w), np.asarray(v), real_row=self._real_row)
        return w, v

    def infer(self, a: ArrayType) -> tuple[ArrayType, ...]:
        shape, dtype = (*a.shape[:-2], side(a, self.name)), lapack_dtype(a)
        types = ArrayType(shape, real_dtype(dtype)), ArrayType((*shape, shape[-1]), dtype)
        return types[: 1 + self.vectors]

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        w, v = self._with_vectors(g, args[0], y)
        moved = g.chain_matmul(mirrored(g, self._as_lower(g, tangents[0])), v)
        change = g.chain_matmul(adjoint(g, v), moved)
        dw = self._values_tangent(g, w, change, descending=False)
        if not self.vectors:
            return (dw,)
        dv = self._resolved(g, args[0], w, v, moved, change)
        dv = g.add(dv, g.chain_matmul(v, unknown_rotation(g, w, change)))
        if dtype_of(v).kind == "c":
            dv = g.add(dv, g.chain(gauge_phase(g, v, dv, self._real_row), v))
        return dw, dv

    def vjp(
        self,
        g: Algebra[V],
        cotangent: Cotangents[V],
        args: Args[V],
        y: Args[V],
        wanted: Flags,
        splittings: Sequence[Splitting] = (),
    ) -> Cotangents[V]:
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
            rotation = g.chain_matmul(adjoint(g, v), for_v)
            inside = g.chain_matmul(v, self._inside_ties(g, y, for_w, rotation, splittings))
            moved = g.add(self._resolved(g, args[0], w, v, for_v, rotation), inside)
            terms.append(g.chain_matmul(moved, adjoint(g, v)))
        return (g.conj(self._as_lower(g, folded(g, g.add_all(terms)))),)
