"""Where a sparse matrix has its entries. With the entries as a dense vector, that is the matrix.

The pattern is plain data, fixed when a function is traced. So a product is a gather and a
scatter-add, which every algebra has already.
"""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.buffers import same_bits
from algrad.algebra.operations.indexing import Gather, Scatter
from algrad.algebra.protocols import Algebra

Indices: TypeAlias = NDArray[np.intp]

_FROZEN: WeakValueDictionary[object, Data] = WeakValueDictionary()


def frozen(x: Data, dtype: Data = np.intp) -> Data:
    """A read-only copy of a vector, shared with any equal copy that is still in use.

    A graph or a trace then holds one copy of a matrix, however often a loop multiplies by it.
    """
    x = np.asarray(x, dtype)
    key = x.dtype, x.size, x[:: x.size // 61 + 1].tobytes()
    kept = _FROZEN.get(key)
    if kept is None or not (kept is x or same_bits(kept, x)):
        _FROZEN[key] = kept = x.copy()
        kept.flags.writeable = False
    return kept


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, joined."""
    ends = np.cumsum(lengths)
    joined: Indices = np.arange(lengths.sum()) + np.repeat(starts - ends + lengths, lengths)
    return joined


def take(g: Algebra, x: Data, places: Indices) -> Data:
    """`x[places]`."""
    if shape_of(x)[0] == len(places) and np.array_equal(places, np.arange(len(places))):
        return g.copy(x)
    return g.bind(Gather(0), x, frozen(places))


def add_at(g: Algebra, x: Data, places: Indices, size: int) -> Data:
    """For each place below `size`, the sum of the rows of `x` that `places` sends there."""
    zeros = g.full((size, *shape_of(x)[1:]), 0, dtype_of(x))
    return g.bind(Scatter(0, add=True), zeros, x, frozen(places))


class Pattern:
    """The row and the column of each entry, in any order. Entries at one position add up."""

    def __init__(self, rows: Data, columns: Data, shape: tuple[int, int]) -> None:
        self.rows: Indices = frozen(rows)
        self.columns: Indices = frozen(columns)
        self.shape = shape

    @classmethod
    def of(cls, matrix: Data) -> Pattern:
        """The positions that a SciPy matrix stores, in the order of its `tocoo()`."""
        coo = matrix.tocoo(copy=False)
        return cls(coo.row, coo.col, (coo.shape[0] if coo.ndim == 2 else 1, coo.shape[-1]))

    def __len__(self) -> int:
        return len(self.rows)

    def __hash__(self) -> int:
        return hash((self.shape, len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pattern) or self.shape != other.shape:
            return False
        pairs = (self.rows, other.rows), (self.columns, other.columns)
        return all(a is b or np.array_equal(a, b) for a, b in pairs)

    def __repr__(self) -> str:
        return f"{self.shape[0]}x{self.shape[1]} with {len(self)} entries"

    @property
    def T(self) -> Pattern:
        return Pattern(self.columns, self.rows, self.shape[::-1])

    @property
    def keys(self) -> Indices:
        """Each entry's position in the flattened matrix."""
        return self.rows * self.shape[1] + self.columns

    def select(self, places: Data) -> Pattern:
        return Pattern(self.rows[places], self.columns[places], self.shape)

    @cached_property
    def compressed(self) -> tuple[Data, Data]:
        """The `indices` and `indptr` of the CSR format, for a pattern that is sorted by row."""
        dtype = scipy.sparse.get_index_dtype(maxval=max(len(self), *self.shape))
        starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        return self.columns.astype(dtype), starts.astype(dtype)

    @cached_property
    def _blank_csr(self) -> Data:
        return scipy.sparse.csr_array((np.zeros(len(self), bool), *self.compressed), self.shape)

    def csr(self, entries: Data) -> Data:
        """SciPy's CSR array with indices of its own, for a pattern that is sorted by row.

        SciPy checks the structure only once: that takes as long as a small compiled Jacobian.
        """
        matrix = copy(self._blank_csr)
        matrix.data, (matrix.indices, matrix.indptr) = entries, map(np.copy, self.compressed)
        return matrix

    @cached_property
    def merged(self) -> tuple[Pattern, Indices]:
        """The distinct positions, by row and then by column; and which of them each entry has."""
        keys = self.keys
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-1) != 0
        places = np.empty_like(order)
        places[order] = np.cumsum(is_first) - 1
        return self.select(order[is_first]), places

    def matrix(self, entries: Data) -> Data:
        """SciPy's COO array, with indices of its own."""
        dtype = scipy.sparse.get_index_dtype(maxval=max(self.shape))
        where = self.rows.astype(dtype), self.columns.astype(dtype)
        return scipy.sparse.coo_array((entries, where), shape=self.shape)

    def times(self, g: Algebra, entries: Data, x: Data) -> Data:
        """The product of the matrix with `x`, along the first axis of that."""
        weights = g.reshape(entries, (len(self), *[1] * (len(shape_of(x)) - 1)))
        terms = g.multiply(weights, g.bind(Gather(0), x, self.columns))
        return add_at(g, terms, self.rows, self.shape[0])
