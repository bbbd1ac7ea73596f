"""A tuple, list or dict of formulas, which LaTeX and notebooks show as one display."""

from __future__ import annotations

from typing import Any

import sympy as sp

from algrad.algebra import trees
from algrad.algebra.trees import Tree
from algrad.symbolic.let import Let, MatrixLet
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.hooks import Printer, paper_printer, typeset
from algrad.symbolic.printing.latex_names import as_word, latex_name
from algrad.symbolic.printing.text import TextPrinter


class _Formulas:
    def _split(self) -> tuple[Tree, dict[Expr, Expr]]:
        """The tree without the definitions of its formulas, and those, each just once."""
        definitions: dict[Expr, Expr] = {}

        def result(y: Expr) -> Expr:
            # One that has been put in since may use a name for something else.
            if not isinstance(y, Let | MatrixLet) or any(
                definitions.get(name, x) != x for name, x in y.definitions.items()
            ):
                return y
            definitions.update(y.definitions)
            return y.result

        return trees.tree_map(result, plain(self)), definitions

    def __repr__(self) -> str:
        results, definitions = self._split()
        shown = trees.tree_map(lambda y: typeset(y) if isinstance(y, sp.Basic) else y, results)
        return TextPrinter().lines(repr(shown), definitions) if definitions else repr(plain(self))

    def _latex(self, printer: Printer) -> str:
        """A line for each formula, after its key or its place."""
        results, definitions = self._split()
        leaves, structure = trees.flatten(results)
        pairs = [(p, y) for p, y in zip(structure.paths(), leaves) if isinstance(y, sp.Basic)]
        if not pairs:
            return str(printer._print(results))
        paper = paper_printer(
            [*(y for _, y in pairs), *definitions, *definitions.values()], printer
        )
        return paper.lines([(rf"{_label(path)}{{:}} \quad", y) for path, y in pairs], definitions)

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
