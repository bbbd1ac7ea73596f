"""A SymPy expression as a function on arrays, which any algebra can run."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import lifting
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.shapes.constraints import unify
from algrad.symbolic.containers import plain
from algrad.symbolic.numbers import Expr
from algrad.transforms.arguments import Function
from algrad.transforms.described import fresh_name
from algrad.transforms.sympy_reader import Reader

_FUNCTIONS = AppliedUndef | sp.Derivative


def from_sympy(expr: Tree, *symbols: Any) -> Function:
    """The function that computes `expr`, a SymPy expression or a tree of them.

    Named sizes are read from the arguments. A column stands for a vector, and so comes back as
    one, unless a column was passed with two axes.

    :param expr: what to compute. A tuple, list or dict of expressions gives one of results.
    :param symbols: the function's parameters, as symbols or their names. By default they are all
        the symbols, in alphabetical order. A function of time such as `q(t)`, or its derivative,
        may be listed. A list or a `Matrix` of symbols is one array, with an element for each.
    :returns: a function that every transform takes.

    >>> import algrad as ag, numpy as np, sympy
    >>> n = sympy.Symbol("n")
    >>> A, x = sympy.MatrixSymbol("A", n, n), sympy.MatrixSymbol("x", n, 1)
    >>> f = from_sympy(sympy.Trace(x.T * A * x) / n, x, A)
    >>> ag.grad(f)(np.array([1.0, 2.0]), np.eye(2))
    array([1., 2.])
    >>> q = sympy.Function("q")(t := sympy.Symbol("t"))
    >>> energy = from_sympy(q.diff(t) ** 2 / 2 + q**4, [q, q.diff(t)])
    >>> ag.grad(energy)(np.array([1.0, 3.0]))
    array([4., 3.])
    """
    leaves, structure = trees.flatten(plain(expr))
    listed = [_as_array(symbol) for symbol in symbols]
    flat = [symbol for group in listed for symbol in group.flat]
    leaves = _with_plain_symbols([_sympified(leaf) for leaf in leaves], flat)
    inputs, sizes = _inputs(leaves)
    listed = listed or [_as_array(name) for name in sorted(inputs.keys() - sizes)]
    names = [str(symbol) for group in listed for symbol in group.flat]
    if len(set(names)) < len(names):
        raise ArgumentError(f"a symbol is listed twice in {names}")
    if missing := sorted(inputs.keys() - sizes - set(names)):
        raise _not_listed(missing)
    signature = _signature(["_".join(map(_identifier, group.flat)) for group in listed])

    @lifting
    def function(*args: Data, **named: Data) -> Tree:
        given: dict[str, Data] = {}
        for group, x in zip(listed, signature.bind(*args, **named).args):
            given |= _unpacked(group, x)
        columns = [x for name, x in given.items() if _is_column(inputs.get(name))]
        as_vectors = all(len(shape_of(x)) == 1 for x in columns)
        reader = Reader(_bound(inputs, given))
        ys = [
            reader.read(y)[:, 0] if as_vectors and _is_column(y) else reader.read(y) for y in leaves
        ]
        return trees.unflatten(structure, ys)

    vars(function)["__signature__"] = signature
    return function


def _as_array(parameter: Any) -> Data:
    """The symbols of one parameter, in an ndarray that has the shape of its argument."""
    if isinstance(parameter, sp.MatrixBase):
        parameter = list(parameter) if 1 in parameter.shape else parameter.tolist()
    if isinstance(parameter, list | tuple | sp.Tuple | sp.NDimArray | np.ndarray):
        parts = [_as_array(part) for part in parameter]
        if len({part.shape for part in parts}) != 1:
            raise ArgumentError(
                f"the symbols {parameter} do not make an array",
                "List the elements of one vector, or the rows of one matrix.",
            )
        symbols = np.stack(parts)
        if not any(_shape(symbol) for symbol in symbols.flat):
            return symbols
    elif isinstance(parameter, str | sp.Symbol | sp.MatrixSymbol | sp.IndexedBase | _FUNCTIONS):
        symbols = np.empty((), object)
        symbols[()] = parameter
        return symbols
    raise UsageError(
        f"{parameter} cannot be a parameter of from_sympy",
        "Give a symbol, its name, a function such as q(t), its derivative, or a list of scalars.",
    )


def _with_plain_symbols(leaves: Sequence[Expr], listed: Sequence[Any]) -> list[Expr]:
    """The expressions, with a symbol for each function or derivative that is listed."""
    plain = {x: sp.Symbol(str(x)) for x in listed if isinstance(x, _FUNCTIONS)}
    if not plain:
        return list(leaves)
    leaves = [y.xreplace({d: d.doit() for d in y.atoms(sp.Derivative)}) for y in leaves]
    # Once q(t) is a symbol, a derivative of it that was not listed would be taken for zero.
    derivatives = {d for y in leaves for d in y.atoms(sp.Derivative)} - plain.keys()
    leaves = [y.xreplace(plain) for y in leaves]
    if others := derivatives or {f for y in leaves for f in y.atoms(AppliedUndef)}:
        raise _not_listed(sorted(map(str, others)))
    return leaves


def _not_listed(names: Sequence[str]) -> ArgumentError:
    return ArgumentError(
        f"the expression also depends on {', '.join(names)}", "List each of its symbols."
    )


def _identifier(symbol: Any) -> str:
    """The name of a parameter: `q` for `q(t)`, and `q_dot` for its derivative."""
    if isinstance(symbol, sp.Derivative):
        return f"{_identifier(symbol.expr)}_{'d' * symbol.derivative_count}ot"
    return str(symbol.func if isinstance(symbol, AppliedUndef) else symbol)


def _unpacked(symbols: Data, argument: Data) -> dict[str, Data]:
    """The value of each symbol. Further axes of the argument stay, as they do in `lambdify`."""
    x = NUMPY.asarray(argument)
    if not symbols.ndim:
        return {str(symbols[()]): x}
    if len(shape_of(x)) < symbols.ndim:
        raise ShapeError(
            f"{symbols.tolist()} needs an array of the shape {symbols.shape}, not {shape_of(x)}"
        )
    for n, wanted in zip(shape_of(x), symbols.shape):
        unify(n, wanted, "a list of {b} symbols needs as many numbers, not {a}")
    return {str(symbols[at]): x[at] for at in np.ndindex(symbols.shape)}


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
