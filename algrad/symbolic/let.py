"""Let expressions, which name intermediate results: "..., where P = ..., alpha = ..."."""

from __future__ import annotations

from typing import Any

import sympy as sp
from sympy.core.symbol import Str

from algrad.errors import ArgumentError
from algrad.symbolic.matrix_classes import MatrixElement, evaluated
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, Typeset

LONGEST_WRITTEN_OUT = 20_000


class NamedMatrix(Typeset, sp.MatrixExpr):
    """The name of an intermediate matrix. It is no `MatrixSymbol`, since it is no input."""

    is_symbol = True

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

    def _numpycode(self, printer: Printer) -> str:
        return self.name


class SymmetricMatrix(NamedMatrix):
    """Stands for a symmetric input or intermediate matrix, while a formula is being written."""


def name_like(name: str, x: Expr) -> Expr:
    """A name for something of the kind and shape of `x`, which may be another name."""
    if x.is_Matrix:
        return NamedMatrix(Str(name), *map(sp.sympify, x.shape))
    return sp.IndexedBase(name, shape=x.shape) if hasattr(x, "shape") else sp.Symbol(name)


class _WithDefinitions(Typeset):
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

    def _eval_derivative(self, x: Expr) -> Expr:
        return self.doit().diff(x)

    def _numpycode(self, printer: Printer) -> str:
        # In code, a name such as `mean` or `exp` would hide NumPy's function.
        safe = {name: name_like(f"_{name.name}", name) for name in self.definitions}
        *values, result = (
            printer._print(x.xreplace(safe)) for x in (*self.definitions.values(), self.result)
        )
        steps = [f"({name.name} := {value})" for name, value in zip(safe.values(), values)]
        return f"({', '.join(steps)}, {result})[-1]"

    _pythoncode = _mpmathcode = _numpycode


class Let(_WithDefinitions, sp.Expr):
    """A scalar, or an array with three axes or more, with definitions of the names that it uses."""

    is_commutative = True

    def _eval_evalf(self, bits: int) -> Expr:
        return None if self.free_symbols else self.doit().evalf(bits // 3)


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
