"""Writes index notation as SymPy's indexed sums, for what matrix notation cannot express."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias

import sympy as sp
from sympy.core.symbol import Str

from algrad.symbolic import array_functions, matrix_classes, sum_classes
from algrad.symbolic.index_notation import (
    ArrayNode,
    Delta,
    Entry,
    IndexSymbol,
    RavelIndex,
    UnravelIndex,
    unused_index,
)
from algrad.symbolic.let import SymmetricMatrix
from algrad.symbolic.matrices import inverse
from algrad.symbolic.numbers import Expr
from algrad.symbolic.piecewise import Choice, piecewise
from algrad.symbolic.step_functions import StepFunction, has_steps

Axis: TypeAlias = Expr  # an `IndexSymbol`, or 0 for an axis of size 1

_LETTERS = "ijlmpqrtuv"
_REDUCTIONS = {
    "sum": sum_classes.Sum,
    "prod": sum_classes.Product,
    "max": sum_classes.Maximum,
    "min": sum_classes.Minimum,
}
FACTORS = {
    "cholesky": array_functions.Cholesky,
    "eigenvalues": array_functions.Eigenvalues,
    "eigenvectors": array_functions.Eigenvectors,
    "singular values": array_functions.SingularValues,
    "left vectors": array_functions.LeftVectors,
    "right vectors": array_functions.RightVectors,
}


def size_of(axis: Axis) -> Expr:
    return axis.size if type(axis) is IndexSymbol else sp.S.One


class InlinedEntry(sp.Expr):
    """An entry of a node, to be spelled out although the node may have a name."""


class SumWriter:
    """Writes index notation as SymPy objects. `name_of` gives a node's name, or None to inline."""

    def __init__(self, name_of: Callable[[ArrayNode], Expr], taken: set[str]) -> None:
        self._name_of = name_of
        self._letters = [letter for letter in _LETTERS if letter not in taken] or ["i_"]
        self._serials, self._depth = count(1), 0

    def definition(self, node: ArrayNode) -> Expr:
        """What the name of a node stands for."""
        raise NotImplementedError

    def _value(self, node: ArrayNode) -> Expr:
        if node.role == "given":
            x = node.body
            return SymmetricMatrix(Str(x.name), *x.shape) if node.symmetric else x
        name = self._name_of(node)
        return self.definition(node) if name is None else name

    @contextmanager
    def _binding(self, x: Expr, axes: Sequence[Axis]) -> Iterator[tuple[Expr, list[Expr]]]:
        """Give `x` with a variable for each axis, whose letter no enclosing sum or array uses."""
        variables, outer = [], self._depth
        for axis in axes:
            turn, at = divmod(self._depth, len(self._letters))
            name = f"{self._letters[at]}{turn or ''}" if type(axis) is IndexSymbol else "o"
            self._depth += type(axis) is IndexSymbol
            variables.append(sp.Dummy(name, dummy_index=next(self._serials), integer=True))
        yield (
            x.xreplace({a: v for a, v in zip(axes, variables) if type(a) is IndexSymbol}),
            variables,
        )
        self._depth = outer

    def _scalar(self, x: Expr) -> Expr:
        if type(x) is InlinedEntry:
            return self._spelled_out(x.args[0], x.args[1:])
        if type(x) is Entry:
            return self._element(x.node, x.positions)
        if type(x) in (RavelIndex, UnravelIndex):
            return self._scalar(x.spelled_out())
        if type(x) is StepFunction and type(x.args[0]) is Delta:
            a, b, unequal, equal = map(self._scalar, (*x.args[0].args[:2], *x.args[2:]))
            if not (a - b).has(sp.Piecewise):
                y = sp.Piecewise((equal, sp.Eq(a, b)), (unequal, True))
                return y.xreplace({sp.zoo: sp.nan})
        args = [self._scalar(arg) for arg in x.args]
        if type(x) is Delta:
            return sp.KroneckerDelta(*args[:2])
        if type(x) is StepFunction:
            return (Choice if has_steps(x.args[0]) else piecewise)(*args)
        y = x.func(*args) if args else x
        if y is sp.zoo or isinstance(y, sp.Piecewise):
            return y.xreplace({sp.zoo: sp.nan})  # a pole in a branch, which `lambdify` cannot print
        return y

    def _element(self, node: ArrayNode, positions: Sequence[Expr]) -> Expr:
        if not positions:
            return self._value(node)
        is_whole = node.role in ("given", *FACTORS) or (
            node.role in ("inverse", "softmax") and len(positions) <= 2
        )
        if not is_whole and self._name_of(node) is None:
            return self._spelled_out(node, positions)
        array, at = self._value(node), [self._scalar(p) for p in positions]
        return (
            matrix_classes.MatrixElement(array, *(*at, 0)[:2])
            if len(at) <= 2
            else sp.Indexed(array, *at)
        )

    def _spelled_out(self, node: ArrayNode, positions: Sequence[Expr]) -> Expr:
        if node.role == "group":
            return self._scalar(node.at(positions))
        if node.role == "inverse":
            own = [unused_index(node.slots[-1].size, *positions)]
            own.append(unused_index(own[0].size, *positions, *own))
            matrix = inverse(self._entries(node.at([*positions[:-2], *own]), *own))
            return matrix_classes.MatrixElement(matrix, *map(self._scalar, positions[-2:]))
        if node.role == "softmax":
            k = unused_index(node.slots[-1].size, *positions)
            with self._binding(node.at([*positions[:-1], k]), [k]) as (score, (j,)):
                total = sum_classes.Sum(sp.exp(self._scalar(score)), (j, 0, k.size - 1))
            return sp.exp(self._scalar(node.at(positions))) / total
        if node.role == "det":
            return matrix_classes.Determinant(self._entries(node.at(positions), *node.bound))
        with self._binding(node.at(positions), node.bound) as (body, (k,)):
            return _REDUCTIONS[node.role](self._scalar(body), (k, 0, node.bound[0].size - 1))

    def _entries(self, x: Expr, r: Axis, c: Axis) -> Expr:
        with self._binding(x, (r, c)) as (body, variables):
            function = sp.Lambda(tuple(variables), self._scalar(body))
            return sum_classes.FunctionMatrix(size_of(r), size_of(c), function)

    def _explicit(self, x: Expr, r: Axis, c: Axis) -> Expr:
        def entry(*at: Expr) -> Expr:
            return self._scalar(
                x.xreplace({a: p for a, p in zip((r, c), at) if type(a) is IndexSymbol})
            )

        return sp.ImmutableMatrix(size_of(r), size_of(c), entry)
