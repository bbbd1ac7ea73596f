"""From index notation to matrix notation, with indexed sums where that runs out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import sympy as sp

from algrad.symbolic import objects, sums
from algrad.symbolic.contraction import Nodes
from algrad.symbolic.cores import Z, as_function, by_core, is_affine
from algrad.symbolic.entries import (
    Delta,
    Entry,
    Index,
    Node,
    Pack,
    Part,
    indices,
    weight,
)
from algrad.symbolic.entrywise import Axis, Entrywise, Unnamed, size_of
from algrad.symbolic.matrices import (
    diagonal,
    hadamard,
    inverse,
    product,
    total,
    trace,
    transpose,
)
from algrad.symbolic.numbers import Expr

_NONE = sp.S.Zero  # the axis of size 1 that makes a vector a column
_MOST_EXPLICIT = 16  # entries of a matrix that is written out


class Notation(Entrywise):
    """Writes with matrices whatever it can."""

    def __init__(self, nodes: Nodes, name_of: Callable[[Node], Expr], taken: set[str]) -> None:
        super().__init__(name_of, taken)
        self._nodes = nodes

    def array(self, x: Expr, axes: Sequence[Axis]) -> Expr:
        """A scalar, a column, a matrix or an array given entry by entry, as suits the `axes`."""
        if len(axes) > 2:
            with self._binding(x, axes) as (body, variables):
                limits = [(v, 0, size_of(axis) - 1) for v, axis in zip(variables, axes)]
                return sums.ArrayComprehension(self._scalar(body), *limits)
        return self._matrix(x, *(*axes, _NONE)[:2]) if axes else self._scalar(x)

    def definition(self, node: Node) -> Expr:
        if node.role == "inverse" and len(node.slots) == 2:
            return inverse(self._matrix(node.body, *node.slots))
        if node.role == "det" and not node.slots:
            return objects.Determinant(self._matrix(node.body, *node.bound))
        if node.role == "group":
            return self.array(node.body, node.slots)
        if node.role == "sum" and len(node.slots) <= 2:
            found = self._contraction(node.body, node.bound[0], *node.slots)
            if found is not None:
                return found
        spelled = Unnamed(node, *node.slots)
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
            return product(self._scalar(x), objects.OneMatrix(size_of(r), size_of(c)))
        if r != _NONE and r not in used:
            return product(objects.OneMatrix(r.size, 1), self._matrix(x, _NONE, c))
        if c != _NONE and c not in used:
            return product(self._matrix(x, r, _NONE), objects.OneMatrix(1, c.size))
        if r == _NONE:
            return transpose(self._matrix(x, c, _NONE))
        if type(x) in (Entry, Delta):
            return self._part(x, r, c)
        core, function = as_function(x)
        if x.is_Mul:
            return self._product(x, r, c)
        if x.is_Add and (core is None or is_affine(function)):
            return self._total(x, r, c)
        return self._applied(x, r, c)

    def _applied(self, x: Expr, r: Axis, c: Axis) -> Expr:
        core, function = as_function(x)
        if core is None or not any(map(indices, core.atoms(Entry))):
            return self._entries(x, r, c)
        named = core if type(core) is Entry else self._nodes.define("group", core)
        matrix, function = self._matrix(named, r, c), self._scalar(function)
        scale, function = function.as_independent(Z, as_Add=False)
        if function.is_Pow and function.base == Z and not function.exp.has(Z):
            return product(scale, objects.HadamardPower(matrix, function.exp))
        if function == Z:
            return product(scale, matrix)
        return product(scale, objects.ElementwiseApplyFunction(sp.Lambda(Z, function), matrix))

    def _total(self, x: Expr, r: Axis, c: Axis) -> Expr:
        arrays, scalars = sp.sift(x.args, lambda term: bool(indices(term)), binary=True)
        terms = []
        for group in by_core(arrays, sp.Add):
            core, function = as_function(group)
            if core is None or is_affine(function):
                terms += sp.Add.make_args(group)
            else:
                terms.append(group + sp.Add(*scalars))
                scalars = []
        terms.append(sp.Add(*scalars))
        return total(*(self._matrix(term, r, c) for term in terms if term != 0))

    def _product(self, x: Expr, r: Axis, c: Axis) -> Expr:
        parts = x.args
        for factor in parts:
            if factor.is_Add and c != _NONE and factor.has(Delta(r, c, r.size)):
                return total(*(self._matrix(x / factor * term, r, c) for term in factor.args))
        if c != _NONE and r.size == c.size and (delta := Delta(r, c, r.size)) in parts:
            rest = (x / delta).xreplace({c: r})
            if not indices(rest):
                return product(self._scalar(rest), objects.Identity(r.size))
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
        """The elementwise product of the parts in a list, which is empty if they are."""
        matrices = [
            self._applied(group, r, c) if group.is_Mul else self._matrix(group, r, c)
            for group in by_core(parts, sp.Mul)
        ]
        return [hadamard(*matrices)] if matrices else []

    def _part(self, x: Expr, r: Axis, c: Axis) -> Expr:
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
        turns: list[Callable[[Expr], Expr]] = [product, transpose, _diagonal_of]
        for axes, turn in zip([(r, c), (c, r), (r, r)], turns):
            starts = [p - axis for p, axis in zip(positions, axes)]
            if not any(indices(s) or s.has(Entry) for s in starts):
                whole = objects.Identity(sizes[0]) if type(x) is Delta else self._value(x.node)
                spans = [(s, s + size_of(axis)) for s, axis in zip(starts, axes)]
                is_whole = spans == [(0, n) for n in sizes]
                return turn(whole if is_whole else objects.MatrixSlice(whole, *spans))
        return self._entries(x, r, c)

    def _contraction(self, x: Expr, k: Index, r: Axis = _NONE, c: Axis = _NONE) -> Expr:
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

    def _full_contraction(self, x: Expr, k: Index) -> Expr:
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
        len(entry.positions) <= 2 and not any(p.has(Entry, Part, Pack) for p in entry.positions)
        for entry in x.atoms(Entry)
    )


def _diagonal_of(matrix: Expr) -> Expr:
    n = matrix.rows
    return product(hadamard(matrix, objects.Identity(n)), objects.OneMatrix(n, 1))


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
