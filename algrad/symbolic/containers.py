"""A tuple, list or dict of formulas, which LaTeX and notebooks show as one display."""

from __future__ import annotations

from typing import Any

import sympy as sp

from algrad.algebra import trees
from algrad.algebra.trees import Tree
from algrad.symbolic.let import Let, MatrixLet
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, paper_printer
from algrad.symbolic.printing.latex_names import as_word, latex_name


class _Formulas:
    def _latex(self, printer: Printer) -> str:
        """A line for each formula, after its key or place. The definitions follow, once."""
        leaves, structure = trees.flatten(plain(self))
        found = [(p, y) for p, y in zip(structure.paths(), leaves) if isinstance(y, sp.Basic)]
        definitions: dict[Expr, Expr] = {}
        lines = []
        for path, y in found:
            if isinstance(y, Let | MatrixLet):
                # One that has been put in since may use a name for something else.
                if all(definitions.get(k, x) == x for k, x in y.definitions.items()):
                    y, definitions = y.result, definitions | y.definitions
            lines.append((rf"{_label(path)}: \quad", y))
        return paper_printer((y for _, y in found), printer).lines(lines, definitions)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {sp.latex(self)}$"


def _label(path: tuple[Any, ...]) -> str:
    texts = map(str, path)
    return r"{.}".join(latex_name(text) if text.isidentifier() else as_word(text) for text in texts)


class FormulaTuple(_Formulas, tuple[Any, ...]): ...


class FormulaList(_Formulas, list[Any]): ...


class FormulaDict(_Formulas, dict[Any, Any]): ...


_KINDS: dict[type, type] = {tuple: FormulaTuple, list: FormulaList, dict: FormulaDict}


def as_display(tree: Tree) -> Tree:
    """`tree`, with its outermost container made into one that is typeset, if it is Python's own."""
    return _KINDS[type(tree)](tree) if type(tree) in _KINDS else tree


def plain(tree: Tree) -> Tree:
    return type(tree).__bases__[1](tree) if isinstance(tree, _Formulas) else tree


for _kind in _KINDS.values():  # whatever is mapped over them gives plain containers
    trees.register_node(_kind, lambda x: ([plain(x)], None), lambda _, children: children[0])
