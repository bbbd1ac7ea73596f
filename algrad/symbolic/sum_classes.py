"""Subclasses of SymPy's indexed sums and arrays, which work in `lambdify`, `doit` and `latex`."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any, ClassVar

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.tensor.array import array_comprehension

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, Typeset


class FunctionMatrix(Typeset, sp.FunctionMatrix):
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


class ArrayComprehension(Typeset, array_comprehension.ArrayComprehension):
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


def _loop(printer: Printer, body: str, limit: Any) -> str:
    i, start, stop = map(printer._print, (limit[0], limit[1], limit[2] + 1))
    return f"[{body} for {i} in range({start}, {stop})]"


def _array_code(printer: Printer, body: Expr, limits: Any) -> str:
    code = printer._print(body)
    for limit in reversed(limits):
        code = _loop(printer, code, limit)
    return f"{printer._module_format('numpy.array')}({code})"


class _OverIndex(Typeset):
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


class Minimum(Maximum):
    combine, numpy_name = sp.Min, "min"
