"""The matrix product, as NumPy's `matmul` defines it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    broadcast_shapes,
    count,
    result_dtype,
    shape_of,
)
from algrad.algebra.operation import Args, Cotangents, Flags, Operation, Tangents, aligned
from algrad.algebra.operations.arithmetic import may_hold_nan, with_zero_winning
from algrad.errors import ShapeError
from algrad.shapes.constraints import unify

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Matmul(Operation):
    reads = (1,), (0,)

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        return xp.matmul(a, b)

    def infer(self, a: ArrayType, b: ArrayType) -> ArrayType:
        if not (a.shape and b.shape):
            raise ShapeError("matmul needs arrays, but one side is a scalar", "Scale with *.")
        inner = b.shape[-2:][0]
        try:
            unify(a.shape[-1], inner, "matmul needs equal inner sizes, but {a} is not {b}")
        except ShapeError as error:
            error.advice = error.advice or _transpose_that_fits(a, b)
            raise
        stack = broadcast_shapes(a.shape[:-2], b.shape[:-2], name="matmul over leading axes")
        columns = b.shape[-1:] if b.ndim > 1 else ()
        return ArrayType((*stack, *a.shape[-2:-1], *columns), result_dtype(a, b))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        pairs = (tangents[0], args[1]), (args[0], tangents[1])
        return g.add_all(
            [g.chain_matmul(a, b) for a, b in pairs if a is not None and b is not None]
        )

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        a, b = args
        return (
            _left_cotangent(g, cotangent, a, b) if wanted[0] else None,
            _right_cotangent(g, cotangent, a, b) if wanted[1] else None,
        )

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        a, b = args
        a_rank, b_rank = (len(shape_of(x)) - bool(flag) for x, flag in zip(args, batched))
        if not batched[1] and b_rank <= 2:
            return g.bind(self, a, b)
        if not batched[0] and a_rank <= 2 and b_rank == 1:
            return g.bind(self, b, g.matrix_transpose(a) if a_rank == 2 else a)
        a = g.expand_dims(a, -2) if a_rank == 1 else a
        b = g.expand_dims(b, -1) if b_rank == 1 else b
        y = g.bind(self, *aligned(g, (a, b), batched))
        *stack, rows, columns = shape_of(y)
        return g.reshape(y, (*stack, *[rows] * (a_rank > 1), *[columns] * (b_rank > 1)))


class ChainMatmul(Matmul):
    """The matrix product of the chain rule, in which zero times anything is zero."""

    def evaluate(self, xp: Namespace, a: Data, b: Data) -> Data:
        y = super().evaluate(xp, a, b)
        return with_zero_winning(xp, xp.matmul, a, b, y) if may_hold_nan(xp, y) else y

    def expand(self, g: Algebra[V], a: V, b: V) -> V:
        return g.matmul(a, b)


def _left_cotangent(g: Algebra[V], cotangent: V, a: V, b: V) -> V:
    """The cotangent of `a`; the sweep sums it over the axes that were broadcast."""
    a_rank, b_rank = len(shape_of(a)), len(shape_of(b))
    if b_rank == 1:
        return g.chain(g.expand_dims(cotangent, -1) if a_rank > 1 else cotangent, b)
    if a_rank == 1 and b_rank == 2:
        return g.chain_matmul(b, cotangent)
    if a_rank == 1:
        cotangent = g.expand_dims(cotangent, -2)
    return g.chain_matmul(cotangent, g.matrix_transpose(b))


def _right_cotangent(g: Algebra[V], cotangent: V, a: V, b: V) -> V:
    a_shape, b_shape = shape_of(a), shape_of(b)
    if len(a_shape) == 1:
        if len(b_shape) == 1:
            return g.chain(cotangent, a)
        rows = g.expand_dims(cotangent, -2) if len(b_shape) > 2 else cotangent
        return g.chain(g.expand_dims(a, -1), rows)
    if len(b_shape) <= 2 < len(a_shape):
        # Summing over the stack is part of one tall product.
        tall = count(a_shape[:-1])
        a = g.reshape(a, (tall, a_shape[-1]))
        cotangent = g.reshape(cotangent, (tall, *b_shape[1:]))
    return g.chain_matmul(g.matrix_transpose(a), cotangent)


def _transpose_that_fits(a: ArrayType, b: ArrayType) -> str:
    if b.ndim > 1 and a.shape[-1] == b.shape[-1]:
        return "It would fit with the last two axes of the right side swapped."
    if a.ndim > 1 and a.shape[-2] == b.shape[-2:][0]:
        return "It would fit with the last two axes of the left side swapped."
    return "The last axis on the left must match the rows on the right."


MATMUL, CHAIN_MATMUL = Matmul(), ChainMatmul()
