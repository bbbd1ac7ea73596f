"""SymPy's matrix classes, taught what `lambdify`, `doit` and `latex` miss in them.

Each is a subclass of the SymPy class of the same name. `_numpycode` is the method that
`lambdify`'s printers look for, as `_latex` is for `latex` and `_sympystr` for `str`.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any, ClassVar, TypeAlias

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.matrices.expressions import applyfunc, matexpr
from sympy.tensor.array import array_comprehension

from algrad.backends.symbolic.numbers import Expr

Printer: TypeAlias = Any


def evaluated(matrix: Expr, **hints: Any) -> Expr:
    """`matrix.doit()`, as an explicit matrix if no matrix symbol or named size is left in it."""
    matrix = matrix.doit(**hints)
    if all(sp.sympify(n).is_Integer for n in matrix.shape) and not any(
        symbol.is_Matrix for symbol in matrix.free_symbols
    ):
        matrix = matrix.as_explicit()
        return matrix.evalf() if matrix.has(sp.Float) else matrix
    return matrix


def _call(printer: Printer, function: str, *args: Expr) -> str:
    """Code that calls a function of a module, which `lambdify` will import."""
    return f"{printer._module_format(function)}({', '.join(map(printer._print, args))})"


def _in_parentheses(text: str) -> str:
    return rf"\left({text}\right)"


class _OfMatrix:
    """A function of one matrix, which is its first argument."""

    args: tuple[Expr, ...]
    func: Callable[..., Expr]
    numpy_name: ClassVar[str]

    def _of_explicit(self, matrix: Expr) -> Expr:
        raise NotImplementedError

    def doit(self, **hints: Any) -> Expr:
        matrix = evaluated(self.args[0], **hints)
        if isinstance(matrix, sp.MatrixBase):
            return self._of_explicit(matrix).doit(**hints)
        return self.func(matrix, *self.args[1:])

    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, f"numpy.{self.numpy_name}", *self.args)


class Trace(_OfMatrix, sp.Trace):
    numpy_name = "trace"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.trace()

    def _latex(self, printer: Printer) -> str:
        inner = _in_parentheses(printer._print(self.arg))
        return inner if self.arg.shape == (1, 1) else rf"\operatorname{{tr}}{inner}"


class Determinant(_OfMatrix, sp.Determinant):
    numpy_name = "linalg.det"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.det()

    def _latex(self, printer: Printer) -> str:
        return rf"\det{_in_parentheses(printer._print(self.arg))}"


class Inverse(_OfMatrix, sp.Inverse):
    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.inv()

    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, "numpy.linalg.inv", self.arg)


class DiagMatrix(_OfMatrix, sp.DiagMatrix):
    numpy_name = "diagflat"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return sp.ImmutableMatrix(sp.diag(*matrix))

    def _latex(self, printer: Printer) -> str:
        return rf"\operatorname{{diag}}{_in_parentheses(printer._print(self.args[0]))}"


class HadamardPower(_OfMatrix, sp.HadamardPower):
    numpy_name = "float_power"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.applyfunc(lambda x: x**self.exp)


class MatrixElement(_OfMatrix, matexpr.MatrixElement):
    """SymPy's own multiplies its matrix out when it is printed."""

    def _of_explicit(self, matrix: Expr) -> Expr:
        i, j = self.i.doit(), self.j.doit()
        return matrix[i, j] if i.is_Integer and j.is_Integer else self.func(matrix, i, j)

    def _sympystr(self, printer: Printer) -> str:
        parent, i, j = map(printer._print, self.args)
        return f"{parent if parent.isidentifier() else f'({parent})'}[{i}, {j}]"

    _numpycode = _sympystr

    def _latex(self, printer: Printer) -> str:
        parent = printer._print(self.parent)
        parent = parent if str(self.parent).isidentifier() else _in_parentheses(parent)
        positions = self.args[1:2] if self.parent.cols == 1 else self.args[1:]
        return f"{{{parent}}}_{{{','.join(map(printer._print, positions))}}}"


class MatrixSlice(_OfMatrix, sp.MatrixSlice):
    """Its bounds are known to be in range, which SymPy's own is slow to find out."""

    def __new__(cls, matrix: Expr, rows: Any, columns: Any) -> Expr:
        spans = (sp.Tuple(start, stop, 1) for start, stop, *_ in (rows, columns))
        return sp.MatrixExpr.__new__(cls, matrix, *spans)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(stop - start for start, stop, _ in self.args[1:])

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix[slice(*self.rowslice), slice(*self.colslice)]

    def _numpycode(self, printer: Printer) -> str:
        spans = (":".join(map(printer._print, span)) for span in (self.rowslice, self.colslice))
        return f"({printer._print(self.parent)})[{', '.join(spans)}]"


class Identity(sp.Identity):
    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, "numpy.eye", self.rows)

    def _latex(self, printer: Printer) -> str:
        return "I"


class OneMatrix(sp.OneMatrix):
    """SymPy's own prints as 1 whatever its shape."""

    def _latex(self, printer: Printer) -> str:
        rows, cols = (rf"\mathbf{{1}}_{{{printer._print(n)}}}" for n in self.shape)
        return " ".join([rows] * (self.rows != 1) + [f"{cols}^{{T}}"] * (self.cols != 1))

    def _sympystr(self, printer: Printer) -> str:
        return f"OneMatrix({printer._print(self.rows)}, {printer._print(self.cols)})"


class ElementwiseApplyFunction(applyfunc.ElementwiseApplyFunction):
    def __new__(cls, function: Expr, matrix: Expr) -> Expr:
        # SymPy's own takes a function of a 1 by 1 matrix for a matrix function.
        return sp.MatrixExpr.__new__(cls, function, matrix)

    def doit(self, **hints: Any) -> Expr:
        function, matrix = self.function.doit(**hints), evaluated(self.expr, **hints)
        if isinstance(matrix, sp.MatrixBase):
            return matrix.applyfunc(function)
        return self.func(function, matrix)

    def _numpycode(self, printer: Printer) -> str:
        z, body, matrix = map(
            printer._print, (*self.function.variables, self.function.expr, self.expr)
        )
        return f"(lambda {z}: {body})({matrix})"

    def _latex(self, printer: Printer) -> str:
        """`tanh(X w)` as on the board, where that cannot be taken for a product of matrices."""
        (z,), body = self.function.variables, self.function.expr
        inside = [f for f in body.atoms(sp.Function) if f.args in ((z,), (-z,))]
        if body.count(z) != 1 or not inside:
            function, matrix = printer._print(self.function), printer._print(self.expr)
            return rf"{function}_{{\circ}}{_in_parentheses(matrix)}"
        argument = self.expr if inside[0].args == (z,) else sp.MatMul(-1, self.expr)
        body = body.xreplace({inside[0]: inside[0].func(Typeset(printer._print(argument)))})
        text: str = printer._print(body)
        return _in_parentheses(text) if body.is_Add or body.could_extract_minus_sign() else text


class Typeset(sp.Symbol):
    """A symbol whose name is LaTeX already."""

    def _latex(self, printer: Printer) -> str:
        return str(self.name)


class FunctionMatrix(sp.FunctionMatrix):
    """A matrix given entry by entry."""

    def doit(self, **hints: Any) -> Expr:
        if not (self.rows.is_Integer and self.cols.is_Integer):
            return self
        return sp.ImmutableMatrix(*self.shape, lambda i, j: self.lamda(i, j).doit(**hints))

    @property
    def _limits(self) -> list[tuple[Expr, Expr, Expr]]:
        return [(i, 0, n - 1) for i, n in zip(self.lamda.variables, self.shape)]

    def _numpycode(self, printer: Printer) -> str:
        return _array_code(printer, self.lamda.expr, self._limits)

    def _latex(self, printer: Printer) -> str:
        return _array_latex(printer, self.lamda.expr, self._limits)


class ArrayComprehension(array_comprehension.ArrayComprehension):
    """An array with three axes or more, given entry by entry."""

    def doit(self, **hints: Any) -> Expr:
        if not self.is_shape_numeric:
            return self
        entries = [
            self.function.xreplace(dict(zip(self.variables, map(sp.Integer, at)))).doit(**hints)
            for at in product(*map(range, self.shape))
        ]
        return sp.ImmutableDenseNDimArray(entries, self.shape)

    def _numpycode(self, printer: Printer) -> str:
        return _array_code(printer, self.function, self.limits)

    def _latex(self, printer: Printer) -> str:
        return _array_latex(printer, self.function, self.limits)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {sp.latex(self)}$"


def _loop(printer: Printer, body: str, limit: Any) -> str:
    i, start, stop = map(printer._print, (limit[0], limit[1], limit[2] + 1))
    return f"[{body} for {i} in range({start}, {stop})]"


def _array_code(printer: Printer, body: Expr, limits: Any) -> str:
    code = printer._print(body)
    for limit in reversed(limits):
        code = _loop(printer, code, limit)
    return f"{printer._module_format('numpy.array')}({code})"


def _array_latex(printer: Printer, body: Expr, limits: Any) -> str:
    subscripts = ",".join(printer._print(i) for i, _, last in limits if last != 0)
    return rf"\left[{printer._print(body)}\right]_{{{subscripts}}}"


class _OverIndex:
    """A reduction over one index. Within known limits, `doit` visits each term and no more."""

    args: tuple[Expr, ...]
    combine: ClassVar[Callable[..., Expr]]
    numpy_name: ClassVar[str]

    def __new__(cls, body: Expr, limit: Any) -> Any:
        reduction = sp.Expr.__new__(cls, body, sp.Tuple(*limit))
        reduction.is_commutative = True
        return reduction

    def doit(self, **hints: Any) -> Expr:
        body, (i, first, last) = self.args
        if not (first.is_Integer and last.is_Integer):
            return self
        terms = (body.xreplace({i: sp.Integer(k)}).doit(**hints) for k in range(first, last + 1))
        return type(self).combine(*terms)

    def _numpycode(self, printer: Printer) -> str:
        terms = _loop(printer, printer._print(self.args[0]), self.args[1])
        return f"{printer._module_format(f'numpy.{self.numpy_name}')}({terms})"


class Sum(_OverIndex, sp.Sum):
    combine, numpy_name = sp.Add, "sum"


class Product(_OverIndex, sp.Product):
    combine, numpy_name = sp.Mul, "prod"


class Maximum(_OverIndex, ExprWithLimits):
    """The largest value of an expression over an index."""

    combine, numpy_name = sp.Max, "max"

    def _latex(self, printer: Printer) -> str:
        body, i = printer._print(self.args[0]), printer._print(self.args[1][0])
        return rf"\{self.numpy_name}_{{{i}}}{_in_parentheses(body)}"


class Minimum(Maximum):
    combine, numpy_name = sp.Min, "min"
