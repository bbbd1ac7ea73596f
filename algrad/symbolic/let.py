"""Let expressions, which name intermediate results: "..., where z1 = ..., z2 = ..."."""

from __future__ import annotations

from typing import Any

import sympy as sp
from sympy.core.symbol import Str

from algrad.errors import ArgumentError
from algrad.symbolic.matrix_classes import MatrixElement, Printer, evaluated
from algrad.symbolic.numbers import Expr

LONGEST_WRITTEN_OUT = 20_000


class NamedMatrix(sp.MatrixExpr):
    """The name of an intermediate matrix. It is no `MatrixSymbol`, since it is no input."""

    def __new__(cls, name: Str, rows: Expr, cols: Expr) -> Expr:
        return super().__new__(cls, name, rows, cols)

    @property
    def name(self) -> str:
        return self.args[0].name

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.args[1:]

    @property
    def free_symbols(self) -> set[Expr]:
        return {self}

    def _entry(self, i: Expr, j: Expr, **_: Any) -> Expr:
        return MatrixElement(self, i, j)

    def _sympystr(self, printer: Printer) -> str:
        return self.name

    _numpycode = _sympystr

    def _latex(self, printer: Printer) -> str:
        return str(printer._print(sp.Symbol(self.name)))


class _WithDefinitions:
    """The arguments are the result and then pairs of a name and its value, the earliest first."""

    args: tuple[Expr, ...]

    @property
    def result(self) -> Expr:
        return self.args[0]

    @property
    def definitions(self) -> dict[Expr, Expr]:
        return dict(self.args[1:])

    @property
    def free_symbols(self) -> set[Expr]:
        parts = self.result, *self.definitions.values()
        names = {str(name) for name in self.definitions}
        found = {symbol for part in parts for symbol in part.free_symbols}
        return {symbol for symbol in found if str(getattr(symbol, "base", symbol)) not in names}

    def doit(self, **hints: Any) -> Expr:
        """The result without names. Once inputs have numbers, each name is evaluated just once."""
        if (
            self.free_symbols
            and (size := length(self.result, self._lengths())) > LONGEST_WRITTEN_OUT
        ):
            raise ArgumentError(
                f"without its names this formula would have {size:,} parts, and the limit is "
                f"{LONGEST_WRITTEN_OUT:,}",
                "Put numbers for all its symbols first, or use sympy.lambdify.",
            )
        known: dict[Expr, Expr] = {}
        for name, value in self.definitions.items():
            value = value.xreplace(known)
            known[name] = evaluated(value, **hints) if value.is_Matrix else value.doit(**hints)
        return self.result.xreplace(known).doit(**hints)

    def _lengths(self) -> dict[Expr, int]:
        lengths: dict[Expr, int] = {}
        for name, value in self.definitions.items():
            lengths[name] = length(value, lengths)
        return lengths

    def _lines(self, printer: Printer, form: str) -> list[str]:
        return [form.format(*map(printer._print, pair)) for pair in self.definitions.items()]

    def _sympystr(self, printer: Printer) -> str:
        return "\n".join(
            [f"{printer._print(self.result)}, where", *self._lines(printer, "  {} = {}")]
        )

    def _latex(self, printer: Printer) -> str:
        first = rf"& {printer._print(self.result)}, \quad \text{{where}}"
        lines = r" \\ ".join([first, *self._lines(printer, "{} &= {}")])
        return rf"\begin{{aligned}} {lines} \end{{aligned}}"

    def _numpycode(self, printer: Printer) -> str:
        return (
            f"({', '.join(self._lines(printer, '({} := {})'))}, {printer._print(self.result)})[-1]"
        )


class Let(_WithDefinitions, sp.Expr):
    """A scalar, or an array with three axes or more, with definitions of the names that it uses."""

    is_commutative = True


class MatrixLet(_WithDefinitions, sp.MatrixExpr):
    """A matrix, with definitions of the names that it uses."""

    @property
    def shape(self) -> tuple[Expr, Expr]:
        rows, cols = self.result.shape
        return rows, cols

    def _entry(self, i: Expr, j: Expr, **_: Any) -> Expr:
        return MatrixElement(self, i, j)


def length(x: Expr, known: dict[Expr, int]) -> int:
    """The size of the tree of `x`, where each name in `known` counts as the size given there."""
    if x in known:
        return known[x]
    if isinstance(x, sp.MatrixSymbol | sp.IndexedBase | NamedMatrix):
        return 1
    return 1 + sum(length(arg, known) for arg in x.args)
