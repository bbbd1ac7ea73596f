"""Subclasses of SymPy's matrix classes that fill their gaps in `lambdify`, `doit` and printing.

Each has the name of its base, which printers go by. `_numpycode` is the method that
`lambdify`'s printers look for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import sympy as sp
from sympy.matrices.expressions import applyfunc, matexpr

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, Typeset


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


class OfMatrix(Typeset):
    """A function of one matrix, which is its first argument."""

    args: tuple[Expr, ...]
    func: Callable[..., Expr]
    numpy_name: ClassVar[str]

    def _of_explicit(self, matrix: Expr) -> Expr:
        """The value for a matrix that is written out, or None if that is not enough."""
        raise NotImplementedError

    def doit(self, **hints: Any) -> Expr:
        matrix = evaluated(self.args[0], **hints)
        if isinstance(matrix, sp.MatrixBase) and (y := self._of_explicit(matrix)) is not None:
            return y.doit(**hints)
        return self.func(matrix, *self.args[1:])

    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, f"numpy.{self.numpy_name}", *self.args)


class Trace(OfMatrix, sp.Trace):
    numpy_name = "trace"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.trace()


class Determinant(OfMatrix, sp.Determinant):
    numpy_name = "linalg.det"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.det()


class Inverse(OfMatrix, sp.Inverse):
    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.inv()

    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, "numpy.linalg.inv", self.arg)


class DiagMatrix(OfMatrix, sp.DiagMatrix):
    numpy_name = "diagflat"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return sp.ImmutableMatrix(sp.diag(*matrix))


class DiagonalOf(OfMatrix, sp.DiagonalOf):
    @property
    def shape(self) -> tuple[Expr, ...]:
        return sp.sympify(self.arg.rows), sp.S.One

    def _of_explicit(self, matrix: Expr) -> Expr:
        return sp.ImmutableMatrix(matrix.diagonal().T)

    def _numpycode(self, printer: Printer) -> str:
        return f"({printer._print(self.arg)}).diagonal()[:, None]"


class HadamardPower(OfMatrix, sp.HadamardPower):
    numpy_name = "float_power"

    def _of_explicit(self, matrix: Expr) -> Expr:
        return matrix.applyfunc(lambda x: x**self.exp)


class MatrixElement(OfMatrix, matexpr.MatrixElement):
    """SymPy's own multiplies its matrix out when it is printed."""

    def _of_explicit(self, matrix: Expr) -> Expr:
        i, j = self.i.doit(), self.j.doit()
        return matrix[i, j] if i.is_Integer and j.is_Integer else self.func(matrix, i, j)

    def _numpycode(self, printer: Printer) -> str:
        parent, i, j = map(printer._print, self.args)
        return f"{parent if parent.isidentifier() else f'({parent})'}[{i}, {j}]"


class MatrixSlice(OfMatrix, sp.MatrixSlice):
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


class Identity(Typeset, sp.Identity):
    def _numpycode(self, printer: Printer) -> str:
        return _call(printer, "numpy.eye", self.rows)


class OneMatrix(Typeset, sp.OneMatrix):
    """SymPy's own prints as 1 whatever its shape."""


class ElementwiseApplyFunction(Typeset, applyfunc.ElementwiseApplyFunction):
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


class MatMul(Typeset, sp.MatMul):
    """With a minus sign in front, SymPy's own drops parentheses that the factors need."""


class MatAdd(Typeset, sp.MatAdd):
    """SymPy's own evaluates a negative term in order to print it."""

    def could_extract_minus_sign(self) -> bool:
        """Otherwise `Abs` and `simplify` would turn it into a scalar product with -1."""
        return False
