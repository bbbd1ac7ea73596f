"""Helpers that convert and check the arguments of the linear algebra functions."""

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.operations.linalg.matrices import lapack_dtype, rows_and_columns
from algrad.backends.batch import Batch
from algrad.numpy.operands import algebra_stack, cast, operand, owner


def as_lapack_dtype(*xs: Data) -> list[Data]:
    """The arguments as operands, in the dtype that LAPACK would return."""
    arrays = [operand(x) for x in xs]
    dtype = lapack_dtype(*arrays)
    return [cast(x, dtype) for x in arrays]


def as_matrix(a: Data, name: str) -> Data:
    """`a` as a floating matrix, or a stack of them."""
    (a,) = as_lapack_dtype(a)
    rows_and_columns(a, name)
    return a


def conjugate_transpose(a: Data) -> Data:
    """The conjugate transpose."""
    g = owner(a)
    return g.conj(g.matrix_transpose(a))


def bind_solver(op: Operation, a: Data, b: Data, *more: Data) -> Data:
    """`op(a, b, *more)` for an operation on two matrices, where `b` may be one vector."""
    a, b = as_lapack_dtype(a, b)
    g = owner(a, b)
    if b.ndim != 1:
        return g.bind(op, a, b, *more)
    x = g.bind(op, a, g.expand_dims(b, -1), *more)
    return g.reshape(x, x.shape[:-1])


def has_contents(x: Data) -> bool:
    """Whether Python may branch on `x`, which `jit`, `vmap` and dry runs do not allow."""
    return not any(g.is_abstract or isinstance(g, Batch) for g in algebra_stack(x))
