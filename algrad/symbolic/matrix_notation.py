"""Writes index notation as matrix notation, and falls back on indexed sums where it must."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import sympy as sp

from algrad.symbolic import array_functions, matrix_classes, sum_classes
from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.index_notation import (
    ArrayNode,
    Delta,
    Entry,
    IndexSymbol,
    Position,
    RavelIndex,
    UnravelIndex,
    indices,
    unused_index,
    weight,
)
from algrad.symbolic.matrices import (
    diagonal,
    elementwise,
    hadamard,
    inverse,
    power,
    product,
    total,
    trace,
    transpose,
    triangle,
)
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import sigmoid_argument
from algrad.symbolic.scalar_functions import Z, as_function
from algrad.symbolic.step_functions import StepFunction
from algrad.symbolic.sum_notation import FACTORS, Axis, InlinedEntry, SumWriter, size_of

_NONE = sp.S.Zero  # the axis of size 1 that makes a vector a column
_MOST_EXPLICIT = 16  # entries of a matrix that is written out


class MatrixWriter(SumWriter):
    """Writes with matrices whatever it can. `r` and `c` are the indices of rows and columns."""

    def __init__(
        self, nodes: NodeTable, name_of: Callable[[ArrayNode], Expr], taken: set[str]
    ) -> None:
        super().__init__(name_of, taken)
        self._nodes = nodes

    def array(self, x: Expr, axes: Sequence[Axis]) -> Expr:
        """A scalar, a column, a matrix or an array given entry by entry, as suits the `axes`."""
        if len(axes) > 2:
            with self._binding(x, axes) as (body, variables):
                limits = [(v, 0, size_of(axis) - 1) for v, axis in zip(variables, axes)]
                return sum_classes.ArrayComprehension(self._scalar(body), *limits)
        return self._matrix(x, *(*axes, _NONE)[:2]) if axes else self._scalar(x)

    def definition(self, node: ArrayNode) -> Expr:
        if node.role == "inverse" and len(node.slots) == 2:
            return inverse(self._matrix(node.body, *node.slots))
        if node.role == "det" and not node.slots:
            return matrix_classes.Determinant(self._matrix(node.body, *node.bound))
        if node.role in FACTORS:
            return FACTORS[node.role](self._matrix(node.body, *node.bound))
        if node.role == "softmax" and len(node.slots) <= 2:
            scores = self.array(node.body, node.slots)
            return array_functions.Softmax(scores, len(node.slots) - 1)
        if node.role == "group":
            return self.array(node.body, node.slots)
        if node.role == "sum" and len(node.slots) <= 2:
            found = self._contraction(node.body, node.bound[0], *node.slots)
            if found is not None:
                return found
        spelled = InlinedEntry(node, *node.slots)
        if len(node.slots) in (1, 2):
            return self._entries(spelled, *(*node.slots, _NONE)[:2])
        return self.array(spelled, node.slots)

    def _matrix(self, x: Expr, r: Axis, c: Axis) -> Expr:
        """`x` as a matrix whose rows go with `r` and whose columns go with `c`."""
        size, used = size_of(r) * size_of(c), indices(x)
        if x == 0:
            return sp.ZeroMatrix(size_of(r), size_of(c))
        if size == 1 or (size.is_Integer and size <= _MOST_EXPLICIT and _picks_entries(x)):
            return self._explicit(x, r, c)
        if not used:
            return product(self._scalar(x), matrix_classes.OneMatrix(size_of(r), size_of(c)))
        if r != _NONE and r not in used:
            return product(matrix_classes.OneMatrix(r.size, 1), self._matrix(x, _NONE, c))
        if c != _NONE and c not in used:
            return product(self._matrix(x, r, _NONE), matrix_classes.OneMatrix(1, c.size))
        if r == _NONE:
            return transpose(self._matrix(x, c, _NONE))
        if (labels := _labels(x, r, c)) is not None:
            return array_functions.OneHot(self._matrix(labels, r, _NONE), c.size)
        if (labels := _labels(x, c, r)) is not None:
            return transpose(self._matrix(x, c, r))
        if type(x) is Entry and (picked := self._picked_by_labels(x, r, c)) is not None:
            return picked
        if type(x) in (Entry, Delta):
            return self._entry_as_matrix(x, r, c)
        if x.is_Add:
            arrays, scalars = sp.sift(x.args, lambda term: bool(indices(term)), binary=True)
            terms = [*arrays, sp.Add(*scalars)]
            return total(*(self._matrix(term, r, c) for term in terms if term != 0))
        if x.is_Mul or _triangles(x, r, c):
            return self._product(x, r, c)
        return self._applied(x, r, c)

    def _applied(self, x: Expr, r: Axis, c: Axis) -> Expr:
        """A function of each element of one matrix, if `x` is that."""
        operand, function = _outermost_function(x)
        if operand is None or not any(map(indices, operand.atoms(Entry))):
            return self._entries(x, r, c)
        named = operand if type(operand) is Entry else self._nodes.define("group", operand)
        matrix, function = self._matrix(named, r, c), self._scalar(function)
        if function.is_Pow and function.base == Z:
            return power(matrix, function.exp)
        if sigmoid_argument(function) is not None:
            return power(elementwise(1 / function.base, matrix), -function.exp)
        return elementwise(function, matrix)

    def _product(self, x: Expr, r: Axis, c: Axis) -> Expr:
        parts = sp.Mul.make_args(x)
        for factor in parts:
            if triangles := _triangles(factor, r, c):
                whole = self._matrix(x / factor, r, c)
                return total(
                    *(product(scale, triangle(kind, whole, k)) for scale, kind, k in triangles)
                )
            if factor.is_Add and c != _NONE and _has_mask(factor, r, c):
                return total(*(self._matrix(x / factor * term, r, c) for term in factor.args))
        if c != _NONE and r.size == c.size and (delta := Delta(r, c, r.size)) in parts:
            rest = (x / delta).xreplace({c: r})
            if not indices(rest):
                return product(self._scalar(rest), matrix_classes.Identity(r.size))
            return diagonal(self._matrix(rest, r, _NONE))
        by_axes = defaultdict(list)
        for factor in parts:
            by_axes[r in indices(factor), c in indices(factor)].append(factor)
        scale = self._scalar(sp.Mul(*by_axes[False, False]))
        both = self._hadamard(by_axes[True, True], r, c)
        rows = self._hadamard(by_axes[True, False], r, _NONE)
        columns = self._hadamard(by_axes[False, True], c, _NONE)
        if not both:
            return product(scale, *rows, *map(transpose, columns))
        if rows and columns:
            return product(scale, hadamard(product(*rows, transpose(*columns)), *both))
        return product(scale, *map(diagonal, rows), *both, *map(diagonal, columns))

    def _hadamard(self, parts: Sequence[Expr], r: Axis, c: Axis) -> list[Expr]:
        """A list that holds the elementwise product of the parts, or nothing if there are none."""
        matrices = [self._matrix(part, r, c) for part in parts]
        return [hadamard(*matrices)] if matrices else []

    def _picked_by_labels(self, x: Entry, r: Axis, c: Axis) -> Expr:
        """`W[labels]` as `onehot(labels) W`, or None."""
        labels = [place for place, p in enumerate(x.positions) if p.has(Entry) and indices(p)]
        if len(labels) != 1 or not _is_matrix_like(x):
            return None
        at = list(x.positions)
        k = unused_index(size_of(x.node.slots[labels[0]]), x)
        label, at[labels[0]] = at[labels[0]], k
        if k == _NONE:
            return None
        return self._contraction(Delta(k, label, k.size) * Entry(x.node, *at), k, r, c)

    def _entry_as_matrix(self, x: Expr, r: Axis, c: Axis) -> Expr:
        """An entry or a delta as its matrix, or as a transpose, slice or diagonal of that."""
        if type(x) is Delta:
            positions, sizes = x.args[:2], (x.args[2],) * 2
        else:
            positions, sizes = x.positions, tuple(map(size_of, x.node.slots))
        if type(x) is Delta or x.node.symmetric:
            positions = sorted(positions, key=lambda p: r not in indices(p))
        if len(positions) > 2:
            return self._entries(x, r, c)
        positions, sizes = (*positions, _NONE)[:2], (*sizes, sp.S.One)[:2]
        views: list[Callable[[Expr], Expr]] = [product, transpose, matrix_classes.DiagonalOf]
        for axes, view in zip([(r, c), (c, r), (r, r)], views):
            starts = [p - axis for p, axis in zip(positions, axes)]
            if not any(indices(s) or s.has(Entry) for s in starts):
                whole = (
                    matrix_classes.Identity(sizes[0]) if type(x) is Delta else self._value(x.node)
                )
                spans = [(s, s + size_of(axis)) for s, axis in zip(starts, axes)]
                is_whole = spans == [(0, n) for n in sizes]
                return view(whole if is_whole else matrix_classes.MatrixSlice(whole, *spans))
        return self._entries(x, r, c)

    def _contraction(self, x: Expr, k: IndexSymbol, r: Axis = _NONE, c: Axis = _NONE) -> Expr:
        """The sum of `x` over `k` as a product of matrices, or None."""
        if not _is_matrix_like(x):
            return None
        if type(x) is Entry and x.node.role == "sum" and not _is_matrix_like(x.node.body):
            return None
        if r == _NONE:
            return self._full_contraction(x, k)
        left, middle, right = _sides(x, r, c)
        if c in indices(left):
            return None
        if c == _NONE:
            return product(self._matrix(left, r, k), self._matrix(middle, k, _NONE))
        scaling = [] if middle == 1 else [diagonal(self._matrix(middle, k, _NONE))]
        return product(self._matrix(left, r, k), *scaling, self._matrix(right, k, c))

    def _full_contraction(self, x: Expr, k: IndexSymbol) -> Expr:
        """A trace, a quadratic form or an inner product."""
        if type(x) is Entry and all(size_of(slot) == k.size for slot in x.node.slots):
            if x.positions == (k, k):
                return trace(self._value(x.node))
            if x.positions == (k,) and x.node.role == "sum":
                (i,), (j,), (a, b) = x.node.slots, x.node.bound, _halves(x.node.body)
                if indices(a) == indices(b) == {i, j}:
                    return trace(product(self._matrix(a, j, i), self._matrix(b, i, j)))
        a, b = _halves(x)
        return trace(product(self._matrix(a, _NONE, k), self._matrix(b, k, _NONE)))


def _is_matrix_like(x: Expr) -> bool:
    return all(
        len(entry.positions) <= 2
        and not any(p.has(UnravelIndex, RavelIndex) for p in entry.positions)
        and not any(p.has(Entry) and len(indices(p)) != 1 for p in entry.positions)
        for entry in x.atoms(Entry)
    )


def _outermost_function(x: Expr) -> tuple[Expr, Expr]:
    """As `as_function`, but it takes off just one function wherever it can."""
    if (u := sigmoid_argument(x)) is not None:
        return u, (1 + sp.exp(-Z)) ** x.exp
    if type(x) is StepFunction and x.args[1:] == (1, sp.S.Half, 0):
        x = StepFunction(-x.args[0], *x.args[:0:-1])
    arrays = [arg for arg in x.args if indices(arg)]
    if len(arrays) != 1 or isinstance(x, Position):
        return as_function(x)
    operand, argument = arrays[0], Z
    if type(x) is StepFunction and operand == x.args[0] and x.args[1:] != (0, sp.S.Half, 1):
        bound, operand = operand.as_independent(*indices(operand), as_Add=True)
        argument += bound  # so that it reads x > 1, and not x - 1 > 0
    return operand, x.func(*(argument if indices(arg) else arg for arg in x.args))


def _labels(x: Expr, r: Axis, c: Axis) -> Expr:
    """The labels, if `x` tests whether the label of row `r` is `c`, and otherwise None."""
    if type(x) is Delta:
        gap = x.args[0] - x.args[1]
    elif type(x) is StepFunction and x.args[1:] == (0, 1, 0):
        gap = x.args[0]
    else:
        return None
    found = (y for y in (c + gap, c - gap) if indices(y) == {r} and y.has(Entry))
    return next(found, None) if c != _NONE else None


def _triangles(x: Expr, r: Axis, c: Axis) -> list[tuple[Expr, type, int]]:
    """If `x` is a mask by triangles, then each triangle's weight, function and first diagonal."""
    if type(x) is not StepFunction or not x.is_mask or _NONE in (r, c):
        return []
    offset, gap = x.args[0].as_coeff_Add()
    if gap not in (r - c, c - r) or not offset.is_Integer:
        return []
    sign = 1 if gap == r - c else -1
    (upper, diagonal, lower), k = x.args[1:][::sign], sign * offset
    tril, triu = array_functions.Tril, array_functions.Triu
    if abs(diagonal - lower) <= abs(diagonal - upper):
        terms = [(diagonal, tril, k), (lower - diagonal, tril, k - 1), (upper, triu, k + 1)]
    else:
        terms = [(diagonal, triu, k), (upper - diagonal, triu, k + 1), (lower, tril, k - 1)]
    return [term for term in terms if term[0]]


def _has_mask(x: Expr, r: Axis, c: Axis) -> bool:
    return x.has(Delta(r, c, r.size)) or any(_triangles(s, r, c) for s in x.atoms(StepFunction))


def _picks_entries(x: Expr) -> bool:
    return any(d.args[0].is_Integer or d.args[1].is_Integer for d in x.atoms(Delta))


def _sides(x: Expr, r: Axis, c: Axis) -> tuple[Expr, Expr, Expr]:
    """The factors that have `r`, those with neither index, and those with just `c`."""
    sides = sp.sift(sp.Mul.make_args(x), lambda f: 0 if r in indices(f) else 1 + (c in indices(f)))
    return sp.Mul(*sides[0]), sp.Mul(*sides[1]), sp.Mul(*sides[2])


def _halves(x: Expr) -> tuple[Expr, Expr]:
    """Two factors whose product is `x`; the first is an input, if any is."""
    if x.is_Pow and x.exp == 2:
        return x.base, x.base
    for factor in sorted(sp.Mul.make_args(x), key=weight) if x.is_Mul else ():
        if type(factor) is Entry or factor.is_Add:
            return factor, x / factor
    return sp.S.One, x
