"""Leads `str`, `sympy.latex` and notebooks to algrad's printers, and changes nothing in SymPy."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import sympy as sp
from sympy.core.function import AppliedUndef

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.latex import PaperPrinter
from algrad.symbolic.printing.layout import Precedence, precedence_of
from algrad.symbolic.printing.text import TextPrinter

Printer: TypeAlias = Any


def paper_printer(formulas: Iterable[Expr], asked: Printer) -> PaperPrinter:
    """A printer that keeps the `symbol_names` and `mat_symbol_style` of the one `asked`."""

    def custom(symbol: Expr) -> str | None:
        if type(symbol) not in (sp.Symbol, sp.MatrixSymbol):
            return None
        text: str = asked._print(symbol)
        return None if text == sp.latex(symbol) else text

    return PaperPrinter(list(formulas), custom)


class Typeset:
    """A base for SymPy classes. `sympy.latex` looks for `_latex`, and `str` for `_sympystr`."""

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        text = paper_printer([self], printer)._print(self)
        if exp is not None:
            return rf"\left({text}\right)^{{{exp}}}"
        return rf"\left({text}\right)" if self._needs_parentheses(text, printer) else str(text)

    def _sympystr(self, printer: Printer) -> str:
        text = TextPrinter()._print(self)
        return f"({text})" if self._needs_parentheses(text, printer) else str(text)

    def _needs_parentheses(self, text: str, printer: Printer) -> bool:
        """Whether it is part of something that SymPy prints, and looser than SymPy takes it for."""
        if printer._print_level == 1 or isinstance(self, sp.Add | sp.Mul):
            return False
        return precedence_of(text) < Precedence.ATOM

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {sp.latex(self)}$"


class _Root(Typeset):
    """With one of SymPy's own classes, an expression that differs from it only in how it prints."""

    args: tuple[Expr, ...]

    @property
    def func(self) -> Any:
        return type(self).__bases__[1]

    @property
    def plain(self) -> Expr:
        return _remade(self, self.func)

    def __eq__(self, other: object) -> bool:
        return bool(self.plain == (other.plain if isinstance(other, _Root) else other))

    def __hash__(self) -> int:
        return hash(self.plain)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return typeset, (self.plain,)

    def _eval_subs(self, old: Expr, new: Expr) -> Expr:
        return self.plain.subs(old, new)

    def _sympystr(self, printer: Printer) -> str:
        """SymPy's own text is kept where it has scalars alone, since `sympify` can read it back."""
        if any(part.is_Matrix or part.is_Indexed for part in sp.preorder_traversal(self)):
            return super()._sympystr(printer)
        return str(printer._print(self.plain))


@cache
def _root_class(base: type) -> type:
    return type(base)(base.__name__, (_Root, base), {"__module__": __name__})


def _remade(x: Expr, kind: Any) -> Expr:
    if isinstance(x, sp.Function):  # the constructor of `Heaviside` cannot serve a subclass
        return sp.Function.__new__(kind, *x.args, evaluate=False)
    return kind(x.name, **x.assumptions0) if x.is_Symbol else kind(*x.args)


def typeset(x: Expr) -> Expr:
    """An expression that equals `x`, and that algrad's printers print.

    SymPy asks only the outermost object how to print, and a product such as `2 * lam * w` is none
    of algrad's classes.
    """
    if isinstance(x, Typeset | AppliedUndef) or not (x.args or x.is_Symbol):
        return x
    kind: type = type(x)
    root = _remade(x, _root_class(kind))
    return root if isinstance(root, _Root) and root == x else x
