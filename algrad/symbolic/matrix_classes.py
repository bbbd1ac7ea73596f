"""Subclasses of SymPy's matrix classes that fill their gaps in `lambdify`, `doit` and `latex`.

Each has the name of its base, which printers go by. `_numpycode` is the method that
`lambdify`'s printers look for, as `_latex` is for `latex` and `_sympystr` for `str`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import sympy as sp
from sympy.matrices.expressions import applyfunc, matexpr

from algrad.symbolic.numbers import Expr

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


def in_parentheses(text: str) -> str:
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
        inner = in_parentheses(printer._print(self.arg))
        return inner if self.arg.shape == (1, 1) else rf"\operatorname{{tr}}{inner}"


class Determinant(_OfMatrix, sp.Determinant):
    numpy_name = "linalg.det"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.det()

    def _latex(self, printer: Printer) -> str:
        return rf"\det{in_parentheses(printer._print(self.arg))}"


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
        return rf"\operatorname{{diag}}{in_parentheses(printer._print(self.args[0]))}"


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
        parent = parent if str(self.parent).isidentifier() else in_parentheses(parent)
        positions = self.args[1:2] if self.parent.cols == 1 else self.args[1:]
        return f"{{{parent}}}_{{{','.join(map(printer._print, positions))}}}"


class MatrixSlice(_OfMatrix, sp.MatrixSlice):
    """Skips SymPy's slow check of the bounds, which are known to be in range."""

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
        holders = body.atoms(sp.Function, sp.Max, sp.Min)
        signs = [sign for f in holders for sign in (1, -1) if sign * z in f.args]
        if body.count(z) != 1 or not signs:
            function, matrix = printer._print(self.function), printer._print(self.expr)
            return rf"{function}_{{\circ}}{in_parentheses(matrix)}"
        argument = self.expr if signs == [1] else MatMul(-1, self.expr)
        body = body.xreplace({signs[0] * z: Typeset(printer._print(argument))})
        text: str = printer._print(body)
        return in_parentheses(text) if body.is_Add or body.could_extract_minus_sign() else text


class Typeset(sp.Symbol):
    """A symbol whose name is LaTeX already."""

    def _latex(self, printer: Printer) -> str:
        return str(self.name)


class MatMul(sp.MatMul):
    """With a minus sign in front, SymPy's own drops parentheses that the factors need."""

    def _latex(self, printer: Printer) -> str:
        scale, matrices = self.as_coeff_matrices()
        sign = -1 if scale.could_extract_minus_sign() else 1
        shown = [f for f in (sign * scale, *matrices) if f != 1]
        texts = [
            in_parentheses(printer._print(f))
            if isinstance(f, sp.Add | sp.HadamardProduct)
            else printer._print(f)
            for f in shown
        ]
        return " ".join(["-"] * (sign < 0) + texts)


class MatAdd(sp.MatAdd):
    """SymPy's own evaluates a negative term in order to print it."""

    def _latex(self, printer: Printer) -> str:
        terms = sorted(map(printer._print, self.args), key=lambda text: text.startswith("-"))
        return " + ".join(terms).replace(" + -", " -")
