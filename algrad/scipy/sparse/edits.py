"""Assignments to a sparse matrix. They are logged, so that assembly in a loop takes linear time."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of
from algrad.backends.plain import owner
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.pattern import Indices, Pattern, take

SMALL = 4096  # positions, up to which a read looks in the log and does not apply it


class EditLog:
    """A matrix and the writes to it. A position is a key, as in `Pattern.keys`."""

    def __init__(self, base: SparseMatrix) -> None:
        base = base.canonical()
        self.shape, self.dtype = base.shape, dtype_of(base.entries)
        self._keys, self._entries = [base.pattern.keys], [base.entries]
        # For the positions of the writes before `_indexed`: the last write, and the place in that.
        self._latest: dict[int, tuple[int, int]] = {}
        self._indexed = 1

    def write(self, keys: Indices, entries: Data) -> None:
        g = owner(entries)
        self._keys.append(keys)
        self._entries.append(g.copy(g.astype(entries, self.dtype)))

    def read(self, keys: Indices) -> SparseMatrix:
        """The matrix with only its entries at these distinct positions."""
        for i in range(self._indexed, len(self._keys)):
            self._latest.update((key, (i, k)) for k, key in enumerate(self._keys[i].tolist()))
        self._indexed, base = len(self._keys), self._keys[0]
        found: dict[int, list[int]] = defaultdict(list)
        for key, place in zip(keys.tolist(), np.searchsorted(base, keys).tolist()):
            if key in self._latest:
                write, place = self._latest[key]
                found[write].append(place)
            elif place < len(base) and base[place] == key:
                found[0].append(place)
        picks = [(i, np.array(places, np.intp)) for i, places in (found or {0: []}).items()]
        return self._matrix(
            [self._keys[i][places] for i, places in picks],
            [take(owner(self._entries[i]), self._entries[i], places) for i, places in picks],
        )

    def applied(self) -> SparseMatrix:
        """The matrix after all the writes, with its entries sorted by row and column."""
        every = self._matrix(self._keys, self._entries)
        merged, places = every.pattern.merged
        last = np.zeros(len(merged), np.intp)
        np.maximum.at(last, places, np.arange(len(places)))
        return SparseMatrix(merged, take(every.g, every.entries, last))

    def _matrix(self, keys: list[Indices], entries: list[Data]) -> SparseMatrix:
        rows, columns = np.divmod(np.concatenate(keys), self.shape[1])
        joined = owner(*entries).concat(entries) if len(entries) > 1 else entries[0]
        return SparseMatrix(Pattern(rows, columns, self.shape), joined)


def selected_keys(key: Data, shape: tuple[int, ...]) -> Data:
    """The key of each position that an index selects, in the shape that NumPy would give."""
    if type(key) is tuple and len(key) == len(shape) == 2 and all(map(is_position, key)):
        return np.intp(range(shape[0])[key[0]] * shape[1] + range(shape[1])[key[1]])
    *rows, columns = (np.broadcast_to(x, shape)[key] for x in np.indices(shape, sparse=True))
    return rows[0] * shape[1] + columns if rows else columns


def is_position(part: object) -> bool:
    return type(part) is int or isinstance(part, np.integer)


def is_small(key: Data, shape: tuple[int, ...]) -> bool:
    """Whether an index plainly selects few positions."""
    if type(key) is not tuple or len(key) != len(shape):
        return False
    sizes = [len(range(n)[x]) if type(x) is slice else np.size(x) for x, n in zip(key, shape)]
    return bool(np.prod(sizes) <= SMALL) and not any(x is ... or x is None for x in key)
