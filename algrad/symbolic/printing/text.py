"""A formula as plain text. As in SymPy `*` is the matrix product, and `.*` is taken by element."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar

import sympy as sp
from sympy.printing.str import StrPrinter

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import Layout, Precedence, Printed


class TextPrinter(Layout, StrPrinter):
    _forms: ClassVar[Mapping[str, str]] = {
        "group": "({})",
        "power": "{}**{}",
        "power by element": "{}.**{}",
        "times by element": " .* ",
        "over by element": " ./ ",
        "transpose": "{}.T",
        "mod": "{} % {}",
        "indicator": "({})",
        "cases": "{}",
        "case": "{} if {} else",
        "otherwise": "{}",
        "next case": " ",
    }

    def _call(self, name: str, *args: Expr) -> str:
        return f"{name}({', '.join(map(self._print, args))})"

    def _juxtaposed(self, factors: Sequence[str]) -> str:
        return Printed("*".join(factors), Precedence.PRODUCT)

    def _quotient(self, above: Sequence[str], below: Sequence[str], matrices: Sequence[str]) -> str:
        top = self._within(self._joined(above), Precedence.PRODUCT)
        bottom = self._within(self._joined(below), Precedence.POWER)
        return self._joined([Printed(f"{top}/{bottom}", Precedence.PRODUCT), *matrices])

    def _decimal(self, x: Decimal) -> str:
        return repr(float(x)) if float(x) else str(x)

    def _name(self, symbol: Expr) -> str:
        return symbol.name

    def _raised(self, form: str, base: str, exponent: Expr) -> str:
        if exponent == sp.S.Half:
            return f"sqrt({base})"
        parts = (self._within(part, Precedence.ATOM) for part in (base, exponent))
        return self._form(form, Precedence.POWER, *parts)

    def _print_Relational(self, x: Expr) -> str:
        return Printed(f"{self._print(x.lhs)} {x.rel_op} {self._print(x.rhs)}", Precedence.SUM)

    def _print_KroneckerDelta(self, x: Expr) -> str:
        return "({} == {})".format(*map(self._print, x.args[:2]))

    def _print_Max(self, x: Expr) -> str:
        return self._call(type(x).__name__.lower(), *sp.ordered(x.args))

    _print_Min = _print_Abs = _print_Max

    def _loops(self, axes: Any) -> str:
        return "".join(f" for {self._print(i)} < {self._print(n)}" for i, n in axes)

    def _by_entries(self, entry: str, axes: Any) -> str:
        return f"[{entry}{self._loops(axes)}]"

    def _print_Sum(self, x: Expr) -> str:
        if type(x) in (sp.Sum, sp.Product):  # the user's own, whose limits may be anything
            return sp.sstr(x)
        body, (i, _, last) = x.args
        return f"{x.numpy_name}({self._print(body)}{self._loops([(i, last + 1)])})"

    _print_Product = _print_Maximum = _print_Sum

    def _subscripted(self, array: Expr, at: Sequence[str]) -> str:
        return f"{self._within(array, Precedence.POWER)}[{', '.join(at)}]"

    def _print_Inverse(self, x: Expr) -> str:
        return self._call("inv", x.arg)

    def _print_Trace(self, x: Expr) -> str:
        first, *rest = x.arg.args if isinstance(x.arg, sp.MatMul) else [x.arg]
        if x.arg.shape != (1, 1) or not isinstance(first, sp.OneMatrix) or not rest:
            return super()._print_Trace(x)
        if len(rest) > 1 and isinstance(rest[-1], sp.OneMatrix):
            rest.pop()
        return f"sum({self._joined([*map(self._print, rest)])})"

    def _print_Identity(self, x: Expr) -> str:
        return self._call("eye", x.rows)

    def _print_OneMatrix(self, x: Expr) -> str:
        if x.rows == 1 != x.cols:
            return f"{self._call('ones', x.cols)}.T"
        return self._call("ones", *x.shape[: 1 + (x.cols != 1)])

    def _print_ZeroMatrix(self, x: Expr) -> str:
        return self._call("zeros", *x.shape[: 1 + (x.cols != 1)])

    def _print_MatrixBase(self, x: Expr) -> str:
        return f"Matrix({self._print(x.tolist())})"

    def _print_Let(self, x: Expr) -> str:
        return Printed(self.lines(self._print(x.result), x.definitions), Precedence.SUM)

    _print_MatrixLet = _print_Let

    def lines(self, result: str, definitions: Mapping[Expr, Expr]) -> str:
        lines = [f"  {name} = {value}" for name, value in self._definitions(definitions)]
        return "\n".join([f"{result}, where", *lines])
