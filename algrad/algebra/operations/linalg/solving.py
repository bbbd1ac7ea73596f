"""Linear systems and inverses."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    broadcast_shapes,
    shape_of,
)
from algrad.algebra.operation import RESULT, Args, Cotangents, Flags, Reads, Tangents, or_zeros
from algrad.algebra.operations.linalg import blocked
from algrad.algebra.operations.linalg.matrices import (
    Stacked,
    adjoint,
    lapack_dtype,
    on_diagonal,
    rows_and_columns,
    side,
    square_stack,
    triangle,
    zero_wins,
)
from algrad.shapes.constraints import unify

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Solve(Stacked):
    """The `x` for which `a @ x == b`. Both are matrices, of one floating dtype.

    Here and in `Inv` and `Slogdet`, a further argument is the factor of `definite.py`.
    """

    # In a derivative rule, a column of zeros gives zeros whatever the matrix holds.
    chain: bool = field(default=False, kw_only=True, repr=False)
    reads: ClassVar[Reads] = (0, RESULT), (0,)

    def evaluate(self, xp: Namespace, a: Data, b: Data, *factor: Data) -> Data:
        x = self.solution(xp, a, b, *factor)
        return zero_wins(x, b, axis=-2) if self.chain and xp is np else x

    def solution(self, xp: Namespace, a: Data, b: Data, *_: Data) -> Data:
        if xp is np and a.shape[-1] == a.shape[-2] == b.shape[-2] > 2 * blocked.BLOCK:
            # NumPy has no other way to use a Cholesky factor, and would factorise it again.
            for lower in (True, False):
                if blocked.is_lower_triangular(a if lower else a.mT):
                    return blocked.substitute(a, b, lower)
        return xp.linalg.solve(a, b)

    def infer(self, a: ArrayType, b: ArrayType, *_: ArrayType) -> ArrayType:
        rows, columns = rows_and_columns(b, self.name)
        message = f"{self.name} needs as many rows on each side, but {{a}} is not {{b}}"
        n = unify(side(a, self.name), rows, message)
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2], name=f"{self.name} over leading axes")
        return ArrayType((*stack, n, columns), lapack_dtype(a, b))

    def transposed(self) -> Solve:
        """The operation for a rule that solves with the transpose."""
        return replace(self, chain=True)

    def part_read(self, g: Algebra[V], a: V) -> V:
        """`a` with zeros where the operation does not look."""
        return a

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        da, db = tangents[:2]
        if da is not None:
            moved = g.chain_matmul(self.part_read(g, da), y)
            db = g.negative(moved) if db is None else g.subtract(db, moved)
        return g.bind(replace(self, chain=True), args[0], or_zeros(g, db, y), *args[2:])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        for_b = g.bind(self.transposed(), g.matrix_transpose(args[0]), cotangent, *args[2:])
        outer = g.chain if shape_of(cotangent)[-1] == 1 else g.chain_matmul
        for_a = (
            self.part_read(g, outer(g.negative(for_b), g.matrix_transpose(y)))
            if wanted[0]
            else None
        )
        return (for_a, for_b, None)[: len(args)]

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V | Args[V]:
        if batched[0]:
            return super().batch(g, args, batched)
        # More columns share one factorisation.
        size, *stack, n, columns = shape_of(args[1])
        wide = g.reshape(g.moveaxis(args[1], 0, -2), (*stack, n, size * columns))
        x = g.bind(self, args[0], wide, *args[2:])
        return g.moveaxis(g.reshape(x, (*shape_of(x)[:-1], size, columns)), -2, 0)


@dataclass(unsafe_hash=True)
class SolveTriangular(Solve):
    """`Solve` that reads one triangle of `a`, and with `unit` takes its diagonal to be 1."""

    lower: bool = True
    unit: bool = False

    def solution(self, xp: Namespace, a: Data, b: Data, *_: Data) -> Data:
        if xp is np:
            if not a.shape[-1] == a.shape[-2] == b.shape[-2]:
                raise ValueError  # `Eval` asks `infer` what is wrong
            return blocked.substitute(a, b, self.lower, self.unit)
        a = xp.tril(a, k=-self.unit) if self.lower else xp.triu(a, k=int(self.unit))
        return xp.linalg.solve(a + xp.eye(a.shape[-1], dtype=a.dtype) if self.unit else a, b)

    def transposed(self) -> Solve:
        return replace(self, lower=not self.lower, chain=True)

    def part_read(self, g: Algebra[V], a: V) -> V:
        return triangle(g, a, self.lower, strict=self.unit)

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.bind(
            SOLVE, g.where(on_diagonal(g, a), 1 if self.unit else a, self.part_read(g, a)), b
        )


@dataclass(unsafe_hash=True)
class Inv(Stacked):
    # In a derivative rule, a singular matrix gives NaN, which a zero cotangent may yet remove.
    chain: bool = field(default=False, kw_only=True, repr=False)
    reads = ((RESULT,),)

    def evaluate(self, xp: Namespace, a: Data, *_: Data) -> Data:
        return inverse_or_nan(a) if self.chain and xp is np else xp.linalg.inv(a)

    def infer(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return ArrayType(square_stack(self.name, a), lapack_dtype(a))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.negative(g.chain_matmul(g.chain_matmul(y, tangents[0]), y))

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (self.jvp(g, [cotangent], args, g.matrix_transpose(y)), None)[: len(args)]


def inverse_or_nan(a: Data) -> Data:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        with np.errstate(all="ignore"):
            singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        stand_in = np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)
        return np.where(singular, np.nan, np.linalg.inv(stand_in))


@dataclass(unsafe_hash=True)
class Pinv(Stacked):
    """The pseudo-inverse. Its derivative is that among matrices of the same rank."""

    rtol: float | None
    reads = ((0, RESULT),)

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        return xp.linalg.pinv(a, rtol=self.rtol)

    def infer(self, a: ArrayType) -> ArrayType:
        rows, columns = rows_and_columns(a, self.name)
        return ArrayType((*a.shape[:-2], columns, rows), lapack_dtype(a))

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return _pinv_tangent(g, args[0], y, tangents[0])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (_pinv_tangent(g, g.matrix_transpose(args[0]), g.matrix_transpose(y), cotangent),)


def _pinv_tangent(g: Algebra[V], a: V, p: V, t: V) -> V:
    """Golub and Pereyra's formula, bracketed so that no square of the longer side appears."""
    rows, columns = shape_of(a)[-2:]
    if type(rows) is type(columns) is int and rows < columns:
        flipped = map(g.matrix_transpose, (a, p, t))
        return g.matrix_transpose(_pinv_tangent(g, *flipped))
    times, p_h, t_h = g.chain_matmul, adjoint(g, p), adjoint(g, t)
    past_columns = g.subtract(t_h, times(times(t_h, a), p))
    past_rows = times(t_h, p_h)
    past_rows = g.subtract(past_rows, times(times(p, a), past_rows))
    within = times(g.subtract(past_rows, times(p, t)), p)
    return g.add(within, times(times(p, p_h), past_columns))


SOLVE, INV = Solve(), Inv()
