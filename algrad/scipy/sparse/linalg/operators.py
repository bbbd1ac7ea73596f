"""`LinearOperator`, whose functions may be given values and may capture them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import Data, DType, dtype_of
from algrad.algebra.operations.linalg.matrices import MatrixShapeError
from algrad.algebra.sparse_protocol import is_sparse
from algrad.backends.plain import running
from algrad.errors import ShapeError, UnsupportedError
from algrad.numpy.operands import cast, operand
from algrad.scipy.sparse.construction import DropInClass, is_tracked
from algrad.scipy.sparse.value import SparseValue
from algrad.solvers.sparse.operators import Bound, OpaqueOperator, SparseOperator

if TYPE_CHECKING:
    SciPyOperator = object
else:
    SciPyOperator = scipy.sparse.linalg.LinearOperator


def is_operator(x: object) -> bool:
    return hasattr(x, "matvec")


class LinearOperator(SciPyOperator, metaclass=DropInClass):
    """SciPy's class, with products that take values. Subclass it, or give it functions."""

    shape: tuple[int, int]
    dtype: DType

    @staticmethod
    def construct(*args: Data, **options: Data) -> Data:
        return _FromFunctions(*args, **options)

    @staticmethod
    def includes(x: object) -> bool:
        return False

    def matvec(self, x: Data) -> Data:
        return _checked(self._matvec, x, self.shape)

    def rmatvec(self, x: Data) -> Data:
        return _checked(self._rmatvec, x, self.shape[::-1])

    def matmat(self, X: Data) -> Data:
        if is_sparse(X) or not (running() or is_tracked([X])):
            return super().matmat(X)  # type: ignore[misc]
        return self._matmat(operand(X))

    if TYPE_CHECKING:

        def _matvec(self, x: Data) -> Data: ...

        def _rmatvec(self, x: Data) -> Data: ...

        def _matmat(self, X: Data) -> Data: ...

    def dot(self, x: Data) -> Data:
        if is_operator(x):
            other = aslinearoperator(x)
            if self.shape[1] != other.shape[0]:
                raise ShapeError(f"cannot multiply {self} and {other}: shape mismatch")
            return _FromFunctions(
                (self.shape[0], other.shape[1]),
                lambda v: self.matvec(other.matvec(v)),
                lambda v: other.rmatvec(self.rmatvec(v)),
                dtype=np.result_type(self.dtype, other.dtype),
            )
        if np.ndim(x):
            return self.matvec(x) if np.ndim(x) == 1 else self.matmat(x)
        return _FromFunctions(
            self.shape,
            lambda v: x * self.matvec(v),
            lambda v: np.conj(x) * self.rmatvec(v),
            dtype=np.result_type(self.dtype, dtype_of(x)),
        )

    def __rmul__(self, x: Data) -> Data:
        return self._transpose().dot(operand(x).T).T if np.ndim(x) else self.dot(x)

    def __add__(self, x: Data) -> Data:
        if not is_operator(x):
            return NotImplemented
        other = aslinearoperator(x)
        if self.shape != other.shape:
            raise ShapeError(f"cannot add {self} and {other}: shape mismatch")
        return _FromFunctions(
            self.shape,
            lambda v: self.matvec(v) + other.matvec(v),
            lambda v: self.rmatvec(v) + other.rmatvec(v),
            dtype=np.result_type(self.dtype, other.dtype),
        )

    def __neg__(self) -> Data:
        return self.dot(-1)

    def _adjoint(self) -> Data:
        return _FromFunctions(self.shape[::-1], self.rmatvec, self.matvec, dtype=self.dtype)

    def _transpose(self) -> Data:
        return _FromFunctions(
            self.shape[::-1],
            lambda v: self.rmatvec(v.conj()).conj(),
            lambda v: self.matvec(v.conj()).conj(),
            dtype=self.dtype,
        )


def _checked(function: Callable[[Data], Data], x: Data, shape: tuple[int, int]) -> Data:
    x = operand(np.asarray(x) if isinstance(x, np.matrix) else x)
    if x.shape not in ((shape[1],), (shape[1], 1)):
        raise ShapeError(f"dimension mismatch: an operator of shape {shape} was given {x.shape}")
    y = function(x)
    return operand(np.asarray(y) if isinstance(y, np.matrix) else y).reshape(shape[0], *x.shape[1:])


class _FromFunctions(LinearOperator):
    def __init__(
        self,
        shape: Data,
        matvec: Data,
        rmatvec: Data = None,
        matmat: Data = None,
        dtype: Data = None,
        rmatmat: Data = None,
    ) -> None:
        super().__init__(dtype, shape)  # type: ignore[call-arg]
        self._functions = {"matvec": matvec, "rmatvec": rmatvec, "matmat": matmat}
        if dtype is None:
            self.dtype = self._inferred_dtype()

    def _inferred_dtype(self) -> Data:
        """That of the product with the narrowest integers, as in SciPy."""
        if running():  # a trace gives it without any work, or any derivative
            with suppress(TypeError, ValueError, AttributeError):
                operator: Data = Bound.tracing(self.matvec, self.shape[1], np.dtype(np.int8))[0]
                return operator.dtype
        return self.matvec(np.zeros(self.shape[1], np.int8)).dtype

    def _matvec(self, x: Data) -> Data:
        return self._functions["matvec"](x)

    def _rmatvec(self, x: Data) -> Data:
        if self._functions["rmatvec"] is None:
            raise UnsupportedError("rmatvec is not defined", "Give the LinearOperator an rmatvec.")
        return self._functions["rmatvec"](x)

    def _matmat(self, X: Data) -> Data:
        if self._functions["matmat"] is not None:
            return self._functions["matmat"](X)
        return np.stack([self.matvec(column) for column in X.T], 1)


def aslinearoperator(A: Data) -> LinearOperator:
    """A dense or sparse matrix, or an object with a `matvec`, as a `LinearOperator`."""
    if LinearOperator in type(A).__mro__:
        return A  # type: ignore[no-any-return]
    if not is_operator(A):
        A = A if is_sparse(A) else np.atleast_2d(operand(A))
        functions = (lambda v: A @ v), (lambda v: A.T.conj() @ v), (lambda v: A @ v)
        return _FromFunctions(A.shape, *functions, A.dtype)
    # SciPy's `matvec` converts its argument to an ndarray. The hook for subclasses does not.
    matvec = A._matvec if isinstance(A, scipy.sparse.linalg.LinearOperator) else A.matvec
    dtype = getattr(A, "dtype", None)
    return _FromFunctions(A.shape, matvec, getattr(A, "rmatvec", None), dtype=dtype)


def square_size(A: Data) -> int:
    shape = np.shape(A)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise MatrixShapeError(f"expected square matrix, but got shape {shape}")
    return int(shape[0])


def as_bound(A: Data, dtype: DType, is_hermitian: bool) -> Bound:
    """A square matrix or operator as an argument of an operation that works in `dtype`."""
    if is_sparse(A):
        matrix = SparseValue.of(A).matrix
        entries = matrix.g.copy(cast(matrix.entries, dtype))
        return Bound(SparseOperator(matrix.pattern), [entries])
    op = aslinearoperator(A)
    try:
        return Bound.tracing(lambda v: cast(op.matvec(v), dtype), square_size(op), dtype)
    except (TypeError, ValueError, AttributeError) as error:
        # Code that needs real arrays will do, if nothing that it computes is tracked.
        probe = op.matvec(np.ones(op.shape[1], dtype))
        try:
            np.asarray(probe)
        except TypeError:
            raise error from None
    return Bound(OpaqueOperator(op, is_hermitian), [])
