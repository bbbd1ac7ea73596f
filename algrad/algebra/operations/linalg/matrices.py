"""What the operations on matrices share: their types, their batching and a few small formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import (
    FLOAT,
    Data,
    DType,
    V,
    broadcast_shapes,
    dtype_of,
    shape_of,
)
from algrad.algebra.operation import Args, Flags, Operation, aligned
from algrad.algebra.operations.arithmetic import may_hold_nan
from algrad.errors import ShapeError, UsageError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim, Shape

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class MatrixShapeError(ShapeError, np.linalg.LinAlgError):
    """An argument is not the kind of matrix needed; NumPy's callers expect a LinAlgError."""


class Stacked(Operation):
    """An operation on the last two axes of its arguments, which broadcasts over the others."""

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V | Args[V]:
        return g.bind(self, *aligned(g, args, batched))


def rows_and_columns(a: object, name: str) -> tuple[Dim, Dim]:
    shape = shape_of(a)
    if len(shape) < 2:
        raise MatrixShapeError(f"{name} needs a matrix, but its argument has shape {shape}")
    return shape[-2], shape[-1]


def side(a: object, name: str) -> Dim:
    """The size of a matrix that must be square."""
    message = f"{name} needs a square matrix, but {{a}} is not {{b}}"
    return unify(*rows_and_columns(a, name), message, MatrixShapeError)


def square_stack(name: str, *xs: object) -> Shape:
    """The common shape of stacks of square matrices, which must all have one size."""
    n = side(xs[0], name)
    for x in xs[1:]:
        n = unify(n, side(x, name), f"{name} needs matrices of one size, but {{a}} is not {{b}}")
    return (*broadcast_shapes(*(shape_of(x)[:-2] for x in xs)), n, n)


def check_shapes(name: str, *pairs: tuple[object, Shape]) -> None:
    """Raise unless each argument has the shape that it is paired with."""
    for x, shape in pairs:
        if shape_of(x) != shape:
            message = f"{name} needs the shape {shape}, not {shape_of(x)}"
            unify(len(shape_of(x)), len(shape), message)
            for sizes in zip(shape_of(x), shape):
                unify(*sizes, message)


def lapack_dtype(*xs: object) -> DType:
    """The dtype in which `numpy.linalg` answers: integers count as float64."""
    dtypes = [dtype_of(x) if dtype_of(x).kind in "fc" else FLOAT for x in xs]
    for dtype in dtypes:
        if dtype.char not in "fdFD":
            raise UsageError(f"linear algebra is not done in {dtype}", "Use float32 or float64.")
    return np.result_type(*dtypes)


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def adjoint(g: Algebra[V], x: V) -> V:
    """The conjugate transpose."""
    return g.conj(g.matrix_transpose(x))


def hermitian_part(g: Algebra[V], x: V) -> V:
    return g.divide(g.add(x, adjoint(g, x)), 2)


def positions(g: Algebra[V], x: V) -> tuple[V, V]:
    """The row and the column of each entry of a matrix, ready to broadcast."""
    rows, columns = shape_of(x)[-2:]
    return g.expand_dims(g.arange(rows), 1), g.arange(columns)


def on_diagonal(g: Algebra[V], x: V) -> V:
    return g.equal(*positions(g, x))


def diagonal(g: Algebra[V], x: V) -> V:
    steps = g.arange(shape_of(x)[-1])
    return g.getitem(x, (..., steps, steps))


def triangle(g: Algebra[V], x: V, lower: bool = True, strict: bool = False) -> V:
    """`x` with zeros outside one triangle."""
    row, column = positions(g, x)
    inside = g.greater if strict else g.greater_equal
    return g.where(inside(row, column) if lower else inside(column, row), x, 0)


def half_lower(g: Algebra[V], x: V) -> V:
    """The lower triangle of `x`, with its diagonal halved."""
    return g.where(on_diagonal(g, x), g.divide(x, 2), triangle(g, x))


def mirrored(g: Algebra[V], x: V) -> V:
    """The Hermitian matrix that LAPACK sees in the lower triangle of `x`."""
    half = half_lower(g, x)
    return g.add(half, adjoint(g, half))


def folded(g: Algebra[V], x: V) -> V:
    """The adjoint of `mirrored`."""
    return half_lower(g, g.add(x, adjoint(g, x)))


def as_row(g: Algebra[V], x: V) -> V:
    return g.expand_dims(x, -2)


def as_column(g: Algebra[V], x: V) -> V:
    return g.expand_dims(x, -1)


def per_matrix(g: Algebra[V], x: V) -> V:
    """One number for each matrix of a stack, ready to broadcast against it."""
    return g.reshape(x, (*shape_of(x), 1, 1)) if shape_of(x) else x


def zero_wins(y: Data, factor: Data, axis: int | tuple[int, ...] = (-2, -1)) -> Data:
    """The ndarray `y`, which is linear in `factor`, zeroed where that is all zero along `axis`."""
    if not may_hold_nan(np, y):
        return y
    return np.where(np.any(factor, axis, keepdims=True), y, 0)
