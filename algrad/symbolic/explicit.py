"""The interpreter whose numbers are SymPy expressions, one for each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanAtom

from algrad.algebra.arraytype import BOOL, COMPLEX, ArrayType, Data, count, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Operation, infer_types
from algrad.algebra.operations import (
    arithmetic,
    comparison,
    conversion,
    indexing,
    layout,
    products,
    reductions,
)
from algrad.algebra.operations.conversion import CONJ, REAL
from algrad.algebra.operations.linalg import determinants, solving
from algrad.algebra.operations.linalg.factors import Cholesky
from algrad.backends.eval import NUMPY
from algrad.errors import ArgumentError, NeedsDataError, UsageError
from algrad.symbolic.closed_forms import FORMS, PREDICATES, Form, Forms, piecewise_forms, truncated
from algrad.symbolic.numbers import Expr, exact
from algrad.symbolic.piecewise import piecewise
from algrad.symbolic.sympy_algebra import Rules, SympyAlgebra

MOST_ELEMENTS, LONGEST_EXPRESSION, LARGEST_MATRIX = 10_000, 100_000, 6

_CONTAINERS = sp.MatrixBase, sp.MatrixExpr, sp.NDimArray
# Marks a complex result that happens to be real, as exp(0 i) is: its derivative need not be.
_COMPLEX = np.dtype(object, metadata={"complex": True})


def _is_truth(x: Data) -> bool:
    return isinstance(x, Boolean) and not isinstance(x, sp.Expr)  # a Symbol is both


def _truth(x: Expr) -> Expr:
    return x if _is_truth(x) else sp.Ne(x, 0)


def _number(x: Expr) -> Expr:
    return sp.Piecewise((1, x), (0, True)) if _is_truth(x) else x


def _chain(a: Expr, b: Expr) -> Expr:
    """A product in which zero times anything is zero, also inside a `Piecewise`."""
    if a == 0 or b == 0:
        return sp.S.Zero
    for x, other in (a, b), (b, a):
        factors = sp.Mul.make_args(x)
        for k, factor in enumerate(factors):
            if isinstance(factor, sp.Piecewise) and any(value == 0 for value, _ in factor.args):
                rest = sp.Mul(*factors[:k], *factors[k + 1 :], other)
                return sp.Piecewise(*((0 if v == 0 else v * rest, c) for v, c in factor.args))
    return a * b


def _where(condition: Expr, a: Expr, b: Expr) -> Expr:
    if _is_truth(a) and _is_truth(b):
        return sp.ITE(_truth(condition), a, b)
    rest = b.args if isinstance(b, sp.Piecewise) else [(_number(b), True)]
    return sp.Piecewise((_number(a), _truth(condition)), *rest)


_ON_TRUTHS: Forms = {
    comparison.LogicalAnd: lambda a, b: sp.And(_truth(a), _truth(b)),
    comparison.LogicalOr: lambda a, b: sp.Or(_truth(a), _truth(b)),
    comparison.LogicalNot: lambda x: sp.Not(_truth(x)),
    comparison.Where: _where,
}
_ON_NUMBERS: Forms = {
    comparison.Less: sp.Lt,
    comparison.LessEqual: sp.Le,
    comparison.Greater: sp.Gt,
    comparison.GreaterEqual: sp.Ge,
    comparison.Equal: sp.Eq,
    comparison.NotEqual: sp.Ne,
    arithmetic.Chain: _chain,
    arithmetic.ChainDivide: lambda a, b: _chain(a, 1 / b),
}


class _SympyContainers(SympyAlgebra):
    """Returns a transform's results in the kind of SymPy container that its inputs came in."""

    def export_result(self, data: Data, inputs: Sequence[Data]) -> Data:
        if not (isinstance(data, np.ndarray) and data.dtype == object):
            return data
        if not data.ndim:
            return data[()]
        if any(isinstance(x, np.ndarray) for x in inputs):
            return data
        if data.ndim > 2 or any(isinstance(x, sp.NDimArray) for x in inputs):
            return sp.Array(data.ravel().tolist(), data.shape)
        return sp.Matrix(*(*data.shape, 1)[:2], [_number(x) for x in data.flat])


class Symbolic(_SympyContainers):
    """Computes with SymPy expressions: a scalar is one, and an array is an ndarray of them.

    Floats become exact numbers, and symbols stand for real ones. A column `sympy.Matrix` is a
    vector. For arrays of named sizes, see `formula`.

    >>> import algrad as ag, sympy
    >>> g = ag.Graph(ag.Symbolic())
    >>> x = g.variable(sympy.Symbol("x"))
    >>> g.gradients(0.25 * g.sin(x) ** 2, x)
    sin(x)*cos(x)/2
    """

    _forms: ClassVar[Forms] = (
        FORMS | piecewise_forms(piecewise) | PREDICATES | _ON_TRUTHS | _ON_NUMBERS
    )
    _title = "the algebra Symbolic"

    def __init__(self) -> None:
        self._measures: dict[Expr, tuple[int, bool]] = {}

    def constant(self, x: Data) -> Data:
        if is_value(x):
            return x
        x = self.asarray(x)
        if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biu" and x.ndim:
            return x
        if isinstance(x, np.ndarray) and x.dtype.metadata:
            return x
        return _unwrapped(self._elements(x))

    def type_of(self, x: Data) -> ArrayType:
        if isinstance(x, _CONTAINERS):
            x = self._elements(x)
        if not (isinstance(x, sp.Basic) or getattr(x, "dtype", None) == np.dtype(object)):
            return type_of(x)
        if isinstance(x, np.ndarray) and x.dtype.metadata:
            return ArrayType(x.shape, COMPLEX)
        elements = x.ravel() if isinstance(x, np.ndarray) else [x]
        if len(elements) and all(map(_is_truth, elements)):
            return ArrayType(np.shape(x), BOOL)
        is_complex = any(self._measure(e)[1] for e in elements if isinstance(e, sp.Basic))
        return ArrayType(np.shape(x), COMPLEX if is_complex else np.dtype(float))

    def apply(self, op: Operation, *args: Data) -> Data:
        if not isinstance(op, Call) and all(map(_is_integral, args)):
            types = infer_types(op, [type_of(x) for x in args])
            if all(of.dtype.kind in "biu" for of in (types if type(types) is tuple else [types])):
                return NUMPY.apply(op, *args)
        args = tuple(self.constant(x) if isinstance(x, _CONTAINERS) else x for x in args)
        y, types = super().apply(op, *args), [self.type_of(x) for x in args]
        if type(y) is tuple or not (
            type(op) is conversion.Astype or any(of.dtype.kind == "c" for of in types)
        ):
            return y
        looks_real = op.infer(*types).dtype.kind == "c" != self.type_of(y).dtype.kind
        return _array(list(np.ravel(y)), np.shape(y), _COMPLEX) if looks_real else y

    def real(self, x: Data) -> Data:
        return self.bind(REAL, x) if self.type_of(x).dtype.kind == "c" else self.copy(x)

    def conj(self, x: Data) -> Data:
        return self.bind(CONJ, x) if self.type_of(x).dtype.kind == "c" else x

    def _elements(self, x: Data) -> Data:
        """Convert a number, an array or a SymPy container to an ndarray of expressions."""
        if isinstance(x, sp.MatrixBase | sp.MatrixExpr):
            if not all(sp.sympify(n).is_Integer for n in x.shape):
                raise UsageError(
                    f"Symbolic writes out every element, but {x} has the shape {x.shape}",
                    "For named sizes, use ag.formula.",
                )
            _check_size(x.shape)
            rows = np.array(sp.Matrix(x).tolist(), object).reshape(x.shape)
            return rows[:, 0] if x.shape[1] == 1 else rows
        x = np.array(x.tolist(), object) if isinstance(x, sp.NDimArray) else np.asarray(x)
        _check_size(x.shape)
        convert = sp.sympify if x.dtype.kind == "b" else exact
        return _array([convert(item) for item in x.flat], x.shape)

    def _measure(self, x: Expr) -> tuple[int, bool]:
        """The size of the expression's tree, and whether it is complex."""
        if (found := self._measures.get(x)) is None:
            parts = [self._measure(arg) for arg in x.args]
            is_real = isinstance(x, sp.re | sp.im | sp.Abs | sp.arg | Boolean)
            is_complex = x is sp.I or (not is_real and any(c for _, c in parts))
            digits = (x.p * x.q).bit_length() // 4 if x.is_Rational else 0
            found = self._measures[x] = 1 + digits + sum(n for n, _ in parts), is_complex
        return found

    def _result(self, y: Data) -> Data:
        y = self._elements(y)
        if y.size and all(isinstance(e, BooleanAtom) for e in y.flat):
            return y.astype(bool)[()]
        if max((self._measure(e)[0] for e in y.flat), default=0) > LONGEST_EXPRESSION:
            raise ArgumentError(
                f"an expression has grown past {LONGEST_EXPRESSION:,} parts",
                "Use ag.formula, which names intermediate results.",
            )
        return _unwrapped(y)

    def _map(self, kind: type[Operation], form: Form, args: Args, result: ArrayType) -> Data:
        _check_size(result.shape)
        arrays = np.broadcast_arrays(*map(self._elements, args))
        convert: Callable[[Expr], Expr] = (lambda x: x) if kind in _ON_TRUTHS else _number
        ys = [sp.sympify(form(*map(convert, xs))) for xs in zip(*(x.flat for x in arrays))]
        return self._result(_array(ys, result.shape))

    def _numbers(self, x: Data) -> Data:
        x = self._elements(x)
        return _array([_number(e) for e in x.flat], x.shape)

    def _apply_astype(self, op: conversion.Astype, x: Data) -> Data:
        of = ArrayType(self.type_of(x).shape, op.dtype)
        if op.dtype.kind == "b":
            return self.not_equal(x, 0)
        y = self._map(type(op), truncated if op.dtype.kind in "iu" else (lambda e: e), [x], of)
        if op.dtype.kind in "iu" and all(e.is_Integer for e in np.ravel(y)):
            return np.asarray(y).astype(op.dtype)[()]
        return y

    def _by_numpy(self, op: Operation, *args: Data, arrays: int | None = None) -> Data:
        """Run `op` on ndarrays of objects. Arguments after the first `arrays` are indices."""
        indices = args[len(args) if arrays is None else arrays :]
        if not all(map(_is_integral, indices)):
            raise NeedsDataError("an index depends on symbols", "Choose with np.where instead.")
        _check_size(infer_types(op, [self.type_of(x) for x in args]).shape)
        convert = self._numbers if type(op) in (reductions.Sum, products.Matmul) else self._elements
        return self._result(op.evaluate(np, *map(convert, args[:arrays]), *indices))

    def _apply_matmul(self, op: Operation, a: Data, b: Data) -> Data:
        terms = infer_types(op, [self.type_of(a), self.type_of(b)]).size * np.shape(a)[-1]
        _check_size((terms // 10,))
        return self._by_numpy(op, a, b)

    def _apply_gather(self, op: Operation, *args: Data) -> Data:
        return self._by_numpy(op, *args, arrays=1)

    def _apply_scatter(self, op: Operation, *args: Data) -> Data:
        return self._by_numpy(op, *args, arrays=2)

    def _apply_extreme(self, op: reductions.Extreme, x: Data) -> Data:
        infer_types(op, [self.type_of(x)])
        pick = np.frompyfunc(sp.Max if type(op) is reductions.Max else sp.Min, 2, 1)
        y = self._numbers(x)
        for axis in reversed(op.axes):
            y = pick.reduce(y, axis, keepdims=op.keepdims)
        return self._result(y)

    def _on_matrices(self, op: Operation, a: Data, function: Callable[[Expr], Expr]) -> Data:
        shape, a = infer_types(op, [self.type_of(a)]).shape, self._numbers(a)
        if a.shape[-1] > LARGEST_MATRIX and any(e.free_symbols for e in a.flat):
            raise ArgumentError(
                f"{op.name} of symbols has up to {LARGEST_MATRIX} rows, not {a.shape[-1]}",
                "Use ag.formula, which keeps matrices whole.",
            )
        ys = [function(sp.Matrix(a[at])) for at in np.ndindex(a.shape[:-2])]
        return self._result(np.array([y.tolist() if y.is_Matrix else y for y in ys]).reshape(shape))

    def _apply_det(self, op: Operation, a: Data) -> Data:
        return self._on_matrices(op, a, _determinant)

    def _apply_cofactors(self, op: Operation, a: Data, *directions: Data) -> Data:
        if directions:
            return super()._apply_cofactors(op, a, *directions)
        return self._on_matrices(op, a, _cofactors)

    def _apply_inv(self, op: Operation, a: Data) -> Data:
        def inverse(matrix: Expr) -> Expr:
            if (det := _determinant(matrix)).is_zero:
                raise np.linalg.LinAlgError("Singular matrix")
            return _cofactors(matrix).T / det

        return self._on_matrices(op, a, inverse)

    def _apply_cholesky(self, op: Operation, a: Data) -> Data:
        def factor(matrix: Expr) -> Expr:
            lower = matrix.lower_triangular(-1)
            return (matrix.lower_triangular() + lower.T).cholesky(hermitian=False)

        return self._on_matrices(op, a, factor)

    _rules: ClassVar[Rules] = {
        **SympyAlgebra._rules,
        **dict.fromkeys(
            (layout.Reshape, layout.Permute, layout.Broadcast, layout.Concat), _by_numpy
        ),
        **dict.fromkeys((indexing.Slice, indexing.Update, reductions.Sum), _by_numpy),
        **dict.fromkeys((reductions.Max, reductions.Min), _apply_extreme),
        conversion.Astype: _apply_astype,
        indexing.Gather: _apply_gather,
        indexing.Scatter: _apply_scatter,
        products.Matmul: _apply_matmul,
        determinants.Det: _apply_det,
        determinants.Cofactors: _apply_cofactors,
        solving.Inv: _apply_inv,
        Cholesky: _apply_cholesky,
    }


def _determinant(matrix: Expr) -> Expr:
    """Expand by minors if there are symbols, since elimination would divide by them."""
    return matrix.det("laplace" if matrix.free_symbols else "bareiss")


def _cofactors(matrix: Expr) -> Expr:
    def entry(i: int, j: int) -> Expr:
        return (-1) ** (i + j) * _determinant(matrix.minor_submatrix(i, j))

    return sp.Matrix(*matrix.shape, entry)


def _is_integral(x: Data) -> bool:
    return type(x) in (int, bool) or (
        isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biu"
    )


def _array(items: list[Expr], shape: Data, dtype: Data = object) -> Data:
    return np.fromiter(items, dtype, len(items)).reshape(shape)


def _unwrapped(y: Data) -> Data:
    return y if y.ndim else y[()]


def _check_size(shape: Data) -> None:
    if count(shape) > MOST_ELEMENTS:
        raise ArgumentError(
            f"Symbolic writes out at most {MOST_ELEMENTS:,} elements, not {int(count(shape)):,}",
            "Use smaller arrays, or ag.formula, which keeps matrices whole.",
        )
