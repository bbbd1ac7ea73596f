"""A sparse array with tracked entries: SciPy's operators and methods."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import optree

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, normal_axes, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Operation
from algrad.algebra.sparse_protocol import is_sparse
from algrad.errors import ArgumentError, MemberError, ShapeError, UnsupportedError
from algrad.numpy.matrix_value import MatrixValue
from algrad.numpy.operands import cast, operand, weak_operand
from algrad.scipy.sparse.formats import SparseKind, result_kind, to_scipy
from algrad.scipy.sparse.storage import Storage, dense_result
from algrad.shapes.constraints import unify
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.pattern import Pattern, add_at

# Those of NumPy's functions that are zero at zero, and that SciPy offers as methods.
_ELEMENTWISE = frozenset(
    {
        *("arcsin", "arcsinh", "arctan", "arctanh", "ceil", "deg2rad", "expm1", "floor", "log1p"),
        *("rad2deg", "rint", "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
    }
)
_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "matmul": "matmul",
}
_DENSE_ADVICE = "Use .toarray() if it is small, or work on the entries as .tocoo().data."


class SparseValue(Storage):
    """Stands for any of SciPy's sparse arrays and matrices, with entries that are a value."""

    __array_priority__: ClassVar[int] = 2000

    def _mapped(self, function: Callable[[Data], Data], is_linear: bool = True) -> Data:
        if not is_linear:
            self.sum_duplicates()
        return self.make(
            SparseMatrix(self.matrix.pattern, function(self.matrix.entries)), self.kind
        )

    def __getattr__(self, name: str) -> Data:
        if name in _ELEMENTWISE:
            return lambda: self._mapped(getattr(np, name), is_linear=False)
        raise MemberError(f"a sparse array with tracked entries has no .{name}", _DENSE_ADVICE)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Data, **options: Data) -> Data:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc.__name__ in _ELEMENTWISE or ufunc in (np.abs, np.negative, np.conjugate):
            return self._mapped(ufunc, is_linear=False)
        return _operate(ufunc.__name__, *args)

    def __neg__(self) -> Data:
        return self._mapped(operator.neg)

    def __abs__(self) -> Data:
        return self._mapped(abs, is_linear=False)

    def conj(self, copy: bool = True) -> Data:
        return self._mapped(np.conj)

    conjugate = conj

    @property
    def real(self) -> Data:
        return self._mapped(np.real)

    @property
    def imag(self) -> Data:
        return self._mapped(np.imag)

    def astype(self, dtype: Data, casting: str = "unsafe", copy: bool = True) -> Data:
        return self._mapped(lambda x: x.astype(dtype, casting=casting, copy=copy), is_linear=False)

    def power(self, n: Data, dtype: Data = None) -> Data:
        if np.ndim(n) or (not is_value(n) and n == 0):
            raise UnsupportedError("a sparse array has only scalar powers, and no zeroth")
        return self._mapped(lambda x: cast(x, dtype) ** n, is_linear=False)

    def __pow__(self, n: Data) -> Data:
        return matrix_power(self, n) if self.kind.is_matrix else self.power(n)

    @property
    def T(self) -> Data:
        return self.transpose()

    def transpose(self, axes: Data = None, copy: bool = False) -> Data:
        if self.ndim == 1 or (axes is not None and normal_axes(axes, 2) == (0, 1)):
            return self.copy() if copy else self
        matrix = (self._copied() if copy else self.matrix).T
        return self.make(matrix, result_kind(np.transpose, self.kind))

    def reshape(self, *shape: Data, **options: Data) -> Data:
        return self.rearranged(lambda numbers: numbers.reshape(*shape, **options), self)

    def toarray(self, order: str | None = None) -> Data:
        return self.matrix.dense().reshape(self.shape)

    def todense(self, order: str | None = None) -> Data:
        return dense_result(self.toarray(), self.kind.is_matrix)

    def diagonal(self, k: int = 0) -> Data:
        (rows, columns), pattern = self.shape, self.matrix.pattern
        on = self.matrix.select(pattern.columns - pattern.rows == k)
        length = max(min(rows + min(k, 0), columns - max(k, 0)), 0)
        return add_at(on.g, on.entries, on.pattern.rows + min(k, 0), length)

    def trace(self, offset: int = 0) -> Data:
        return self.diagonal(offset).sum()

    def sum(self, axis: Data = None, dtype: Data = None, out: None = None) -> Data:
        if out is not None:
            raise UnsupportedError("the sum of a sparse array with tracked entries takes no out=")
        axes, matrix = normal_axes(axis, self.ndim), self.matrix
        if len(axes) == self.ndim:
            return matrix.entries.sum(dtype=dtype)
        pattern = matrix.pattern if axes == (1,) else matrix.pattern.T
        y = add_at(matrix.g, cast(matrix.entries, dtype), pattern.rows, pattern.shape[0])
        return dense_result(np.expand_dims(y, axes), True) if self.kind.is_matrix else y

    def mean(self, axis: Data = None, dtype: Data = None, out: None = None) -> Data:
        count = np.prod([self.shape[i] for i in normal_axes(axis, self.ndim)])
        return (self / int(count)).sum(axis, dtype, out)

    def __iter__(self) -> Iterator[Data]:
        return map(self.__getitem__, range(self.shape[0]))

    def __add__(self, other: Data) -> Data:
        if is_sparse(other):
            other = self.of(other)
            if other.shape != self.shape:
                raise ShapeError(f"inconsistent shapes: {self.shape} and {other.shape}")
            kind = result_kind(operator.add, self.kind, other.kind)
            return self.ordered(self.matrix.joined(other.matrix), kind)
        other = operand(other.A if isinstance(other, MatrixValue | np.matrix) else other)
        if other.shape:
            total = self.toarray() + np.broadcast_to(other, self.shape)
            return dense_result(total, self.kind.is_matrix)
        if is_value(other) or other != 0:
            raise UnsupportedError("adding a nonzero scalar to a sparse array is not supported")
        return self.copy()

    __radd__ = __add__

    def __sub__(self, other: Data) -> Data:
        return self + -(other.A if isinstance(other, MatrixValue) else other)

    def __rsub__(self, other: Data) -> Data:
        return -self + other

    def multiply(self, other: Data) -> Data:
        """The elementwise product, with broadcasting."""
        other = self.of(other) if is_sparse(other) else weak_operand(other)
        if not shape_of(other):
            return self._mapped(lambda entries: entries * other)
        shape: Data = np.broadcast_shapes(self.shape, tuple(map(int, other.shape)))
        if len(shape) > 2:
            return self.toarray() * other
        matrix = self.matrix.broadcast_to(shape if len(shape) == 2 else (1, shape[0]))
        if is_sparse(other):
            kind = result_kind(_multiply, self.kind, other.kind)
            return self.ordered(matrix.multiply(other.matrix.broadcast_to(matrix.shape)), kind)
        entries = matrix.entries * matrix.gathered(np.atleast_2d(other))
        kind = result_kind(_multiply, self.kind, other.ndim)
        return self.ordered(SparseMatrix(matrix.pattern, entries), kind)

    def __mul__(self, other: Data) -> Data:
        return self @ other if self.kind.is_matrix and np.ndim(other) else self.multiply(other)

    def __rmul__(self, other: Data) -> Data:
        if is_sparse(other):
            return self.of(other) * self
        return self.__rmatmul__(other) if self.kind.is_matrix and np.ndim(other) else self * other

    def __truediv__(self, other: Data) -> Data:
        if is_sparse(other):
            raise UnsupportedError("the quotient of two sparse arrays is dense", _DENSE_ADVICE)
        return self.multiply(1 / weak_operand(other))

    def __imul__(self, other: Data) -> Data:
        if np.ndim(other):
            return NotImplemented
        if is_value(entries := self.matrix.entries):
            entries *= other  # a transpose shares them
        else:
            self._replace(SparseMatrix(self.matrix.pattern, entries * other))
        return self

    def __itruediv__(self, other: Data) -> Data:
        return NotImplemented if np.ndim(other) else self.__imul__(1 / other)

    def __iadd__(self, other: Data) -> Data:
        if self.format != "lil":  # the only one that SciPy changes in place
            return NotImplemented
        self._replace(self.of(self + other).matrix.canonical())
        return self

    def __isub__(self, other: Data) -> Data:
        return self.__iadd__(-other)

    def __matmul__(self, other: Data) -> Data:
        other = self.of(other) if is_sparse(other) else operand(other)
        if not other.shape:
            raise ArgumentError("Scalar operands are not allowed, use '*' instead")
        if other.ndim > 2:
            raise ShapeError(
                f"a sparse array multiplies a vector or a matrix, and not {other.ndim} axes",
                "Use ag.vmap for a stack of them.",
            )
        unify(self.shape[-1], other.shape[0], "matmul needs equal inner sizes, but {a} is not {b}")
        if not is_sparse(other):
            y = self.matrix.times(other)
            return y[0] if self.ndim == 1 else y
        product = self.matrix.product(other.matrix.T if other.ndim == 1 else other.matrix)
        if self.ndim == other.ndim == 1:
            return product.entries.sum()
        kind = result_kind(operator.matmul, self.kind, other.kind)
        product = product.T if kind.is_vector and other.ndim == 1 else product
        return self.ordered(product.canonical(), kind)

    def __rmatmul__(self, other: Data) -> Data:
        if is_sparse(other):
            return self.of(other) @ self
        return (self.of(self.T) @ operand(other).T).T

    def dot(self, other: Data) -> Data:
        return self @ other if np.ndim(other) else self * other

    def _compare(self, other: Data) -> Data:
        if other is None or isinstance(other, str):
            return NotImplemented
        raise UnsupportedError("the pattern of a comparison depends on the entries", _DENSE_ADVICE)

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare

    def __bool__(self) -> bool:
        raise ArgumentError("the truth value of a sparse array is ambiguous")


def _multiply(a: Data, b: Data) -> Data:
    return a.multiply(b)


def matrix_power(A: Data, power: int) -> Data:
    """The product of `power` copies of a square matrix."""
    if A.shape != A.shape[::-1] or operator.index(power) < 0:
        raise ArgumentError("matrix_power needs a square matrix, and a power that is not negative")
    if power == 0:
        return SparseValue.ordered(SparseMatrix.diagonal_of(np.ones(A.shape[0], A.dtype)), A.kind)
    if power == 1:
        return A.copy()
    half = matrix_power(A, power // 2)
    return A @ half @ half if power % 2 else half @ half


def sparse_operator(op: Operation, *args: Data) -> Data:
    """The result of an operation that met a sparse array among its arguments."""
    return _operate(op.name, *args)


def _operate(name: str, *args: Data) -> Data:
    if name not in _OPERATORS or (name == "divide" and not is_sparse(args[0])):
        raise UnsupportedError(f"{name} does not take a sparse array", _DENSE_ADVICE)
    a, b = args
    if is_sparse(a):
        return getattr(SparseValue.of(a), f"__{_OPERATORS[name]}__")(b)
    return getattr(SparseValue.of(b), f"__r{_OPERATORS[name]}__")(a)


def as_sparse_node(x: Data) -> SparseValue:
    """One of SciPy's sparse arrays as a node of a tree, whose one leaf is its entries."""
    return SparseValue.of(x)


def _flatten(x: SparseValue) -> tuple[list[Data], tuple[Pattern, SparseKind]]:
    return [x.matrix.entries], (x.matrix.pattern, x.kind)


def _unflatten(layout: tuple[Pattern, SparseKind], leaves: Data) -> Data:
    (pattern, kind), (entries,) = layout, leaves
    if trees.is_numeric(entries) and shape_of(entries) != (len(pattern),):
        raise UnsupportedError(
            "a sparse array cannot be stacked or mapped over, nor have a dense Jacobian",
            "Pass or return its entries, .data, which are an ordinary array.",
        )
    if type(entries) is np.ndarray:
        return to_scipy(pattern, np.require(entries, requirements="W"), kind)
    return SparseValue(SparseMatrix(pattern, entries), kind)


optree.register_pytree_node(SparseValue, _flatten, _unflatten, namespace=trees.NAMESPACE)  # type: ignore[arg-type]
