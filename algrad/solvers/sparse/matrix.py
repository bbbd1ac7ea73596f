"""Arithmetic on sparse matrices. NumPy works out the pattern, and the entries follow by indexing.

No result's pattern depends on the entries, so one that happens to be zero is kept: its derivative
need not be.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.protocols import Algebra
from algrad.backends.plain import owner
from algrad.solvers.sparse.pattern import Indices, Pattern, add_at, frozen, ranges, take


@dataclass(frozen=True)
class SparseMatrix:
    """`entries` is an ndarray or a value, with one element for each position of the pattern."""

    pattern: Pattern
    entries: Data

    @classmethod
    def of(cls, matrix: Data) -> SparseMatrix:
        """From one of SciPy's, whose later changes it does not see."""
        coo = matrix.tocoo(copy=False)
        return cls(Pattern.of(coo), frozen(coo.data, coo.dtype))

    @classmethod
    def full(cls, x: Data) -> SparseMatrix:
        """From a dense matrix, with an entry at every position."""
        shape: Data = tuple(map(int, x.shape))
        rows, columns = np.indices(shape).reshape(2, -1)
        return cls(Pattern(rows, columns, shape), owner(x).flat(x))

    @classmethod
    def diagonal_of(cls, entries: Data) -> SparseMatrix:
        steps = np.arange(len(entries))
        return cls(Pattern(steps, steps, (len(steps), len(steps))), entries)

    @property
    def g(self) -> Algebra:
        return owner(self.entries)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.pattern.T, self.entries)

    def canonical(self) -> SparseMatrix:
        """With its entries sorted by row and column, and no duplicates."""
        merged, places = self.pattern.merged
        if merged == self.pattern:
            return SparseMatrix(self.pattern, self.g.copy(self.entries))
        return SparseMatrix(merged, add_at(self.g, self.entries, places, len(merged)))

    def select(self, kept: Data) -> SparseMatrix:
        """With only the entries for which `kept` is true."""
        return SparseMatrix(
            self.pattern.select(kept), take(self.g, self.entries, np.flatnonzero(kept))
        )

    def joined(self, other: SparseMatrix) -> SparseMatrix:
        """The sum, as the entries of both side by side."""
        a, b = self.pattern, other.pattern
        pattern = Pattern(np.append(a.rows, b.rows), np.append(a.columns, b.columns), a.shape)
        g = owner(self.entries, other.entries)
        return SparseMatrix(pattern, g.concat([self.entries, other.entries]))

    def times(self, x: Data) -> Data:
        """The product with a dense array, along the first axis of that."""
        return self.pattern.times(owner(self.entries, x), self.entries, x)

    def product(self, other: SparseMatrix) -> SparseMatrix:
        """The matrix product, with a duplicate for each of its terms."""
        other = other.canonical()
        starts = other.pattern.compressed[1]
        lengths = np.diff(starts)[self.pattern.columns]
        left = np.repeat(np.arange(len(lengths)), lengths)
        right = ranges(starts[self.pattern.columns], lengths)
        shape = self.shape[0], other.shape[1]
        pattern = Pattern(self.pattern.rows[left], other.pattern.columns[right], shape)
        return SparseMatrix(pattern, _products(self, left, other, right))

    def multiply(self, other: SparseMatrix) -> SparseMatrix:
        """The elementwise product of two matrices of one shape."""
        a, b = self.canonical(), other.canonical()
        _, left, right = np.intersect1d(a.pattern.keys, b.pattern.keys, True, return_indices=True)
        return SparseMatrix(a.pattern.select(left), _products(a, left, b, right))

    def kron(self, other: SparseMatrix) -> SparseMatrix:
        a, b = self.pattern, other.pattern
        rows = np.add.outer(a.rows * b.shape[0], b.rows).ravel()
        columns = np.add.outer(a.columns * b.shape[1], b.columns).ravel()
        g = owner(self.entries, other.entries)
        entries = g.flat(g.multiply(g.expand_dims(self.entries, 1), other.entries))
        shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
        return SparseMatrix(Pattern(rows, columns, shape), entries)

    def broadcast_to(self, shape: tuple[int, int]) -> SparseMatrix:
        if shape == self.shape:
            return self
        return self.kron(SparseMatrix.full(np.ones(np.floor_divide(shape, self.shape), bool)))

    def gathered(self, x: Data) -> Data:
        """What a dense matrix that broadcasts to this shape has at each entry."""
        pairs = zip(shape_of(x), (self.pattern.rows, self.pattern.columns))
        return owner(x).getitem(x, tuple(0 if n == 1 else places for n, places in pairs))

    def dense(self) -> Data:
        rows, columns = self.shape
        flat = add_at(self.g, self.entries, self.pattern.keys, rows * columns)
        return self.g.reshape(flat, self.shape)


def _products(a: SparseMatrix, left: Indices, b: SparseMatrix, right: Indices) -> Data:
    g = owner(a.entries, b.entries)
    return g.multiply(take(a.g, a.entries, left), take(b.g, b.entries, right))


def by_numbering(move: Callable[..., Data], *arrays: Data) -> tuple[Data, Callable[[Data], Data]]:
    """Learn what a function that only moves elements does, by giving it their numbers.

    Returns its result for arrays that count from 1, and a function from an ndarray of such numbers
    to the elements that they stand for, with zero for 0. So SciPy itself decides what an index, an
    offset or a block layout means, and reports what is wrong with one.
    """
    sizes = [int(x.size) for x in arrays]
    numbers = np.split(np.arange(1.0, sum(sizes) + 1), np.cumsum(sizes)[:-1])
    moved = move(*(each.reshape(tuple(map(int, x.shape))) for each, x in zip(numbers, arrays)))
    g = owner(*arrays)
    flat = [g.flat(x) for x in arrays]
    source = g.concat(flat) if len(flat) > 1 else flat[0]

    def elements(numbers: Data) -> Data:
        places = np.asarray(numbers, np.intp)
        if places.all():
            return g.reshape(take(g, source, places.ravel() - 1), places.shape)
        padded = g.concat([np.zeros(1, dtype_of(source)), source])
        return g.reshape(take(g, padded, places.ravel()), places.shape)

    return moved, elements
