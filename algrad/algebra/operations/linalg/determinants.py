"""The determinant, whose derivatives of every order exist at singular matrices too."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of
from algrad.algebra.operation import Args, Cotangents, Flags, Tangents
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    lapack_dtype,
    per_matrix,
    real_dtype,
    side,
    square_stack,
    zero_wins,
)
from algrad.algebra.operations.linalg.solving import Inv, inverse_or_nan

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Det(Stacked):
    reads = ((0,),)

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        return xp.linalg.det(a)

    def infer(self, a: ArrayType) -> ArrayType:
        side(a, self.name)
        return ArrayType(a.shape[:-2], lapack_dtype(a))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.sum(g.chain(tangents[0], g.bind(COFACTORS, *args)), (-2, -1))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        # The textbook's det(a) * inv(a).T is 0 times infinity where `a` is singular.
        return (g.chain(per_matrix(g, cotangent), g.bind(COFACTORS, *args)),)


class Slogdet(Stacked):
    """The sign of the determinant, and the logarithm of its absolute value."""

    inverse = Inv(chain=True)

    def evaluate(self, xp: Namespace, a: Data, *_: Data) -> Data:
        return tuple(xp.linalg.slogdet(a))

    def infer(self, a: ArrayType, *_: ArrayType) -> tuple[ArrayType, ArrayType]:
        side(a, self.name)
        dtype = lapack_dtype(a)
        return ArrayType(a.shape[:-2], dtype), ArrayType(a.shape[:-2], real_dtype(dtype))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: Args[V]) -> Tangents[V]:
        change = g.sum(g.chain(tangents[0], self.slope(g, *args)), (-2, -1))
        if dtype_of(change).kind != "c":
            return None, change
        return g.chain(g.multiply(1j, g.imag(change)), y[0]), change

    def vjp(
        self, g: Algebra[V], cotangent: Cotangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Cotangents[V]:
        for_sign, weight = cotangent
        if for_sign is not None and dtype_of(for_sign).kind == "c":
            phase = g.multiply(1j, g.imag(g.chain(for_sign, y[0])))
            weight = phase if weight is None else g.add(weight, phase)
        for_a = None if weight is None else g.chain(per_matrix(g, weight), self.slope(g, *args))
        return (for_a, None)[: len(args)]

    def slope(self, g: Algebra[V], *args: V) -> V:
        return g.matrix_transpose(g.bind(self.inverse, *args))


class Cofactors(Stacked):
    """The gradient of the determinant at `a`, differentiated along each further argument.

    Mixed derivatives commute, so this one operation is its own derivative.
    """

    def evaluate(self, xp: Namespace, a: Data, *directions: Data) -> Data:
        dtype = self.infer(a, *directions).dtype
        with np.errstate(all="ignore"):
            y = _cofactor_derivative(np.asarray(a, lapack_dtype(a)), *map(np.asarray, directions))
        for direction in directions:
            y = zero_wins(y, direction)
        return xp.asarray(y.astype(dtype, copy=False))

    def infer(self, *types: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, *types), lapack_dtype(*types))

    def _derivative_along(self, g: Algebra[V], i: int, t: V, args: Args[V]) -> V:
        return g.bind(self, *(x for j, x in enumerate(args) if j == 0 or j != i), t)

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        return g.add_all(
            self._derivative_along(g, i, t, args) for i, t in enumerate(tangents) if t is not None
        )

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return [
            self._derivative_along(g, i, cotangent, args) if w else None
            for i, w in enumerate(wanted)
        ]

    def expand(self, g: Algebra[V], a: V, *directions: V) -> V:
        if directions:
            return NotImplemented  # type: ignore[no-any-return]
        return g.multiply(per_matrix(g, g.bind(DET, a)), SLOGDET.slope(g, a))


def _cofactor_derivative(a: Data, *directions: Data) -> Data:
    n = a.shape[-1]
    if n <= len(directions):  # the cofactors have degree n - 1
        return np.zeros(np.broadcast_shapes(a.shape, *(t.shape for t in directions)), a.dtype)
    if len(directions) < 2:
        return _by_inverse(a, *directions)
    # The determinant is linear in each row, so a derivative replaces one row at a time.
    total: Data = 0
    for row in np.eye(n, dtype=bool)[:, :, None]:
        others = (np.where(row, 0, t) for t in directions[1:])
        total += np.where(row, 0, _cofactor_derivative(np.where(row, directions[0], a), *others))
    return total


def _by_inverse(a: Data, t: Data = None) -> Data:
    det, slope = np.linalg.det(a)[..., None, None], inverse_or_nan(a).mT
    limits = np.finfo(a.dtype)
    condition = np.abs(a).max((-2, -1)) * np.abs(slope).max((-2, -1))
    ordinary = np.all((limits.tiny < np.abs(det)) & (np.abs(det) < limits.max))
    if not (ordinary and np.all(condition < limits.eps**-0.25)):
        return _by_singular_values(a, t)
    if t is None:
        return det * slope
    return det * slope * np.sum(slope * t, (-2, -1), keepdims=True) - (det * slope) @ t.mT @ slope


def _by_singular_values(a: Data, t: Data) -> Data:
    """By the SVD, in whose bases each cofactor is a product of all singular values but a few."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    a = np.where(finite, a, 0).astype(np.result_type(a, float))
    # Small singular values are accurate only beside the largest, so equilibrate the matrix first.
    rows = _scale(a, -1)
    columns = _scale(a / rows, -2)
    u, s, vh = np.linalg.svd(a / rows / columns)
    logs, zero = np.log(np.where(s == 0, 1, s)), (s == 0).astype(int)
    top = logs.sum(-1, keepdims=True) - logs[..., -2:].min(-1, keepdims=True)
    zeros_left, rest = zero.sum(-1, keepdims=True) - zero, logs.sum(-1, keepdims=True) - logs - top
    if t is None:
        inner = np.where(zeros_left, 0, np.exp(rest))[..., None] * np.eye(s.shape[-1])
    else:
        pairs = np.exp(rest[..., None] - logs[..., None, :]) * (1 - np.eye(s.shape[-1]))
        pairs = np.where(zeros_left[..., None] - zero[..., None, :], 0, pairs)
        b = u.conj().mT @ (t / rows / columns) @ vh.conj().mT
        inner = (pairs @ np.diagonal(b, 0, -2, -1)[..., None]) * np.eye(s.shape[-1]) - pairs * b.mT
    sign = np.linalg.det(u @ vh)[..., None, None]
    scales = [np.log(x).sum((-2, -1), keepdims=True) - np.log(x) for x in (rows, columns)]
    unscaled = sign * u.conj() @ inner @ vh.conj()
    y = np.where(unscaled == 0, 0, unscaled * np.exp(top[..., None] + scales[0] + scales[1]))
    return np.where(finite, y, np.nan)


def _scale(a: Data, axis: int) -> Data:
    largest = np.abs(a).max(axis, keepdims=True)
    return np.where(largest == 0, 1, largest)


DET, SLOGDET, COFACTORS = Det(), Slogdet(), Cofactors()
