"""What the operations on matrices share: their types, their batching and a few small formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import FLOAT, Data, DType, broadcast_shapes, dtype_of, shape_of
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

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return g.bind(self, *aligned(g, args, batched))


def rows_and_columns(a: Data, name: str) -> tuple[Dim, Dim]:
    shape = shape_of(a)
    if len(shape) < 2:
        raise MatrixShapeError(f"{name} needs a matrix, but its argument has shape {shape}")
    return shape[-2], shape[-1]


def side(a: Data, name: str) -> Dim:
    """The size of a matrix that must be square."""
    complaint = f"{name} needs a square matrix, but {{a}} is not {{b}}"
    return unify(*rows_and_columns(a, name), complaint, MatrixShapeError)


def square_stack(name: str, *xs: Data) -> Shape:
    """The common shape of stacks of square matrices, which must all have one size."""
    n = side(xs[0], name)
    for x in xs[1:]:
        n = unify(n, side(x, name), f"{name} needs matrices of one size, but {{a}} is not {{b}}")
    return (*broadcast_shapes(*(shape_of(x)[:-2] for x in xs)), n, n)


def check_shapes(name: str, *pairs: tuple[Data, Shape]) -> None:
    """Demand that each argument has just the shape that goes with it."""
    for x, shape in pairs:
        if shape_of(x) != shape:
            complaint = f"{name} needs the shape {shape}, not {shape_of(x)}"
            unify(len(shape_of(x)), len(shape), complaint)
            for sizes in zip(shape_of(x), shape):
                unify(*sizes, complaint)


def lapack_dtype(*xs: Data) -> DType:
    """The dtype in which `numpy.linalg` answers: integers count as float64."""
    dtypes = [dtype_of(x) if dtype_of(x).kind in "fc" else FLOAT for x in xs]
    for dtype in dtypes:
        if dtype.char not in "fdFD":
            raise UsageError(f"linear algebra is not done in {dtype}", "Use float32 or float64.")
    return np.result_type(*dtypes)


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def adjoint(g: Algebra, x: Data) -> Data:
    """The conjugate transpose."""
    return g.conj(g.matrix_transpose(x))


def hermitian_part(g: Algebra, x: Data) -> Data:
    return g.divide(g.add(x, adjoint(g, x)), 2)


def positions(g: Algebra, x: Data) -> tuple[Data, Data]:
    """The row and the column of each entry of a matrix, ready to broadcast."""
    rows, columns = shape_of(x)[-2:]
    return g.expand_dims(g.arange(rows), 1), g.arange(columns)


def on_diagonal(g: Algebra, x: Data) -> Data:
    return g.equal(*positions(g, x))


def diagonal(g: Algebra, x: Data) -> Data:
    steps = g.arange(shape_of(x)[-1])
    return g.getitem(x, (..., steps, steps))


def triangle(g: Algebra, x: Data, lower: bool = True, strict: bool = False) -> Data:
    """`x` with zeros outside one triangle."""
    row, column = positions(g, x)
    inside = g.greater if strict else g.greater_equal
    return g.where(inside(row, column) if lower else inside(column, row), x, 0)


def half_lower(g: Algebra, x: Data) -> Data:
    """The lower triangle with its diagonal halved: of a Hermitian `x`, one half."""
    return g.where(on_diagonal(g, x), g.divide(x, 2), triangle(g, x))


def mirrored(g: Algebra, x: Data) -> Data:
    """The Hermitian matrix that LAPACK sees in the lower triangle of `x`."""
    half = half_lower(g, x)
    return g.add(half, adjoint(g, half))


def folded(g: Algebra, x: Data) -> Data:
    """The adjoint of `mirrored`."""
    return half_lower(g, g.add(x, adjoint(g, x)))


def as_row(g: Algebra, x: Data) -> Data:
    return g.expand_dims(x, -2)


def as_column(g: Algebra, x: Data) -> Data:
    return g.expand_dims(x, -1)


def per_matrix(g: Algebra, x: Data) -> Data:
    """One number for each matrix of a stack, ready to broadcast against it."""
    return g.reshape(x, (*shape_of(x), 1, 1)) if shape_of(x) else x


def zero_wins(y: Data, factor: Data, axis: int | tuple[int, ...] = (-2, -1)) -> Data:
    """An ndarray that is linear in `factor`, made zero where that is zero all along `axis`."""
    if not may_hold_nan(np, y):
        return y
    return np.where(np.any(factor, axis, keepdims=True), y, 0)
