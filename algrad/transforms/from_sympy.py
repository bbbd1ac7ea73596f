"""A SymPy expression as a function on arrays, which any algebra can run."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import sympy as sp

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import lifting
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.shapes.constraints import unify
from algrad.symbolic.numbers import Expr
from algrad.transforms.arguments import Function
from algrad.transforms.described import fresh_name
from algrad.transforms.sympy_reader import Reader


def from_sympy(expr: Tree, *symbols: Any) -> Function:
    """The function that computes `expr`, a SymPy expression or a tree of them.

    Its parameters are the `symbols`, or their names; by default, all of them in alphabetical
    order. Named sizes are read from the arguments. A column stands for a vector, and so comes
    back as one, unless a column was passed with two axes.

    >>> import algrad as ag, numpy as np, sympy
    >>> n = sympy.Symbol("n")
    >>> A, x = sympy.MatrixSymbol("A", n, n), sympy.MatrixSymbol("x", n, 1)
    >>> f = from_sympy(sympy.Trace(x.T * A * x) / n, x, A)
    >>> ag.grad(f)(np.array([1.0, 2.0]), np.eye(2))
    array([1., 2.])
    """
    leaves, structure = trees.flatten(expr)
    leaves = [_sympified(leaf) for leaf in leaves]
    inputs, sizes = _inputs(leaves)
    names = [str(symbol) for symbol in symbols] or sorted(inputs.keys() - sizes)
    if len(set(names)) < len(names):
        raise ArgumentError(f"a symbol is listed twice in {names}")
    if missing := sorted(inputs.keys() - sizes - set(names)):
        raise ArgumentError(
            f"the expression also depends on {', '.join(missing)}", "List each of its symbols."
        )
    signature = _signature(names)

    @lifting
    def function(*args: Data, **named: Data) -> Tree:
        given = dict(zip(names, map(NUMPY.asarray, signature.bind(*args, **named).args)))
        columns = [x for name, x in given.items() if _is_column(inputs.get(name))]
        as_vectors = all(len(shape_of(x)) == 1 for x in columns)
        reader = Reader(_bound(inputs, given))
        ys = [
            reader.read(y)[:, 0] if as_vectors and _is_column(y) else reader.read(y) for y in leaves
        ]
        return trees.unflatten(structure, ys)

    vars(function)["__signature__"] = signature
    return function


def _sympified(leaf: Any) -> Expr:
    try:
        return sp.sympify(leaf, strict=True)
    except sp.SympifyError:
        raise UsageError(
            f"from_sympy takes SymPy expressions, not {type(leaf).__name__}",
            "Text is never evaluated here; sympy.parse_expr will do that, if you trust it.",
        ) from None


def _inputs(leaves: Sequence[Expr]) -> tuple[dict[str, Expr], set[str]]:
    """The symbols by name, and the names of those that are sizes."""
    free = {symbol.name for y in leaves for symbol in y.free_symbols if not symbol.is_Indexed}
    found: dict[str, Expr] = {}
    for kind in sp.IndexedBase, sp.MatrixSymbol, sp.Symbol:
        for symbol in {s for y in leaves for s in y.atoms(kind) if s.name in free}:
            known = found.setdefault(symbol.name, symbol)
            if isinstance(known, kind) and known != symbol and symbol in _free(leaves):
                raise ArgumentError(
                    f"two different symbols are called {symbol.name}", "Rename one."
                )
    shapes = [n for symbol in found.values() for n in _shape(symbol) or ()]
    return found, {n.name for n in shapes if n.is_Symbol}


def _free(leaves: Sequence[Expr]) -> set[Expr]:
    return {symbol for y in leaves for symbol in y.free_symbols}


def _shape(symbol: Expr) -> Sequence[Expr] | None:
    return getattr(symbol, "shape", None)


def _is_column(x: Expr) -> bool:
    return bool(getattr(x, "is_Matrix", False) and x.shape[1] == 1)


def _signature(names: Sequence[str]) -> inspect.Signature:
    identifiers: list[str] = []
    for name in names:
        identifiers.append(fresh_name(name, set(identifiers)))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in identifiers])


def _bound(inputs: dict[str, Expr], given: dict[str, Data]) -> dict[str, Data]:
    """The arguments with vectors as columns, and the sizes that their shapes give."""
    values, axes = dict(given), []
    for name, x in given.items():
        if (shape := _shape(inputs.get(name))) is None:
            continue
        if _is_column(inputs[name]) and len(shape_of(x)) == 1:
            values[name] = x = x[:, None]
        if len(shape_of(x)) != len(shape):
            raise ShapeError(f"{name} has the shape {shape}, but its argument has {shape_of(x)}")
        axes += [(name, wanted, n) for wanted, n in zip(shape, shape_of(x))]
    values = {wanted.name: n for _, wanted, n in reversed(axes) if wanted.is_Symbol} | values
    for name, wanted, n in axes:
        if all(symbol.name in values for symbol in wanted.free_symbols):
            complaint = f"{name} needs an axis of size {wanted}, but {{a}} is not {{b}}"
            unify(n, Reader(values).read(wanted), complaint)
    return values
