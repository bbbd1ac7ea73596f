"""How a transform takes its arguments apart, and what its function gets in their place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np

from algrad.algebra import hooks, trees, views
from algrad.algebra.arraytype import Data, dtype_of, is_inexact, is_weak
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.algebra.trees import Tree
from algrad.algebra.value import read_only
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.errors import ArgumentError, UsageError

Function: TypeAlias = Callable[..., Tree]
Argnums: TypeAlias = int | Sequence[int]

_ONE_ARRAY = trees.flatten((0,))[1]


class Inputs:
    """The leaves of the arguments that are differentiated, and which of them are `active`."""

    def __init__(self, args: Sequence[Tree], argnums: Argnums) -> None:
        self.args, self.single = args, not hasattr(argnums, "__len__")
        self.places = places(argnums, len(args))
        self.tables: dict[int, Data] = {}  # by their places among the leaves
        first = args[self.places[0]] if self.single else None
        if is_one_array(first):
            self.leaves, self.structure, self.active = [first], _ONE_ARRAY, [True]
            return
        chosen = trees.opened(tuple(_floating(args[i]) for i in self.places))
        leaves, self.structure = trees.flatten_to_tables(chosen)
        if any(map(is_sparse, leaves)):
            leaves, self.structure = trees.flatten_to_tables(trees.with_sparse_nodes(chosen))
        self.tables = {i: x for i, x in enumerate(leaves) if is_table(x)}
        self.leaves = [unboxed(NUMPY.asarray(x)) for x in leaves]
        self.active = [trees.is_numeric(x) and is_inexact(x) for x in self.leaves]
        if not any(self.active):
            raise UsageError(
                f"there is nothing to differentiate in {chosen[0] if self.single else chosen!r}",
                "Inside a list, dict or other tree only floating leaves count: write 1.0 for 1, "
                "or pass an array. To make a class of yours a tree, make it a dataclass.",
            )

    def call(self, f: Function, values: Args, options: dict[str, Tree]) -> Tree:
        """`f` on the arguments, with `values` in place of the leaves."""
        for value, leaf, is_active in zip(values, self.leaves, self.active):
            if is_active:
                mark_as_argument(value, leaf)
        if self.tables:
            values = list(values)
            for i, table in self.tables.items():
                values[i] = hooks.relabelled(table, values[i]) if is_value(values[i]) else table
        args = list(self.args)
        for i, arg in zip(self.places, self._trees(values)):
            args[i] = arg
        return f(*args, **options)

    def shaped(self, found: Args) -> Tree:
        """A result for each active leaf, as a tree like the arguments with None elsewhere."""
        rest = iter(found)
        leaves = [next(rest) if is_active else None for is_active in self.active]
        return self._trees(leaves)[0] if self.single else self._trees(leaves)

    def _trees(self, leaves: Args) -> Tree:
        return leaves if self.structure is _ONE_ARRAY else trees.unflatten(self.structure, leaves)


def is_one_array(arg: Tree) -> bool:
    """Whether the fast path applies that skips flattening and rebuilding a tree."""
    return type(arg) is np.ndarray and arg.dtype.kind == "f"


def places(argnums: Argnums, count: int, name: str = "argnums") -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    numbers = argnums if isinstance(argnums, Sequence) else [argnums]
    for i in numbers:
        if not isinstance(i, Integral):
            raise UsageError(f"{name} holds positions of arguments, not {argnums!r}")
        if not -count <= i < count:
            raise UsageError(
                f"{name} names argument {i}, but the call has {count} positional arguments",
                "Pass that argument by position.",
            )
    found = [i % count for i in numbers]
    if len(set(found)) != len(found):
        raise ArgumentError(f"{name} names an argument twice in {argnums}")
    return found


def _floating(arg: Tree) -> Tree:
    """A bare integer or array of them as float64."""
    if is_table(arg):
        array = hooks.unlabelled(arg)
        is_integral = trees.is_numeric(array) and dtype_of(array).kind in "iu"
        return hooks.relabelled(arg, NUMPY.astype(array, float)) if is_integral else arg
    arg = NUMPY.asarray(arg) if hasattr(arg, "to_numpy") else arg
    if not trees.is_numeric(arg) or dtype_of(arg).kind not in "iu":
        return arg
    return float(arg) if type(arg) is int else NUMPY.astype(arg, float)


def mark_as_argument(value: Data, original: Data) -> Data:
    """Have writes to `value` refused, if the caller would have seen them in `original`."""
    if is_value(value) and (type(original) is np.ndarray or not views.is_scalar(original)):
        value.origin = views.ARGUMENT
    return value


def protected(x: Data) -> Data:
    """`x` for a user's rule, which must not change what the backward pass has saved."""
    return mark_as_argument(snapshot(x), x) if is_value(x) else read_only(x)


def split_aux(result: Tree, has_aux: bool) -> tuple[Tree, Tree]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise UsageError("with has_aux=True, the function must return a pair: (result, aux)")
    return result[0], result[1]


def result_leaves(result: Tree) -> tuple[list[Data], trees.Structure]:
    """The arrays in a result. A table counts as its array, since derivatives have no labels."""
    leaves, structure = trees.flatten(trees.without_labels(trees.opened(result)))
    for leaf in leaves:
        if not trees.is_numeric(leaf):
            raise UsageError(
                f"the function must return numbers or arrays, but its result holds {leaf!r}",
                "Return anything else beside the result, with has_aux=True.",
            )
    return leaves, structure


def as_result(g: Algebra, y: Data) -> Data:
    """A result for the caller: never a Python scalar, and sharing no memory with the graph."""
    if type(y) is np.float64:
        return y
    if is_weak(y):
        return g.astype(y, dtype_of(y))
    return y[()].copy() if isinstance(y, np.ndarray) else g.copy(y)
