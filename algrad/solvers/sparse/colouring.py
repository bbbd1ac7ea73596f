"""Compresses a sparse matrix: which few products with it give all its entries, and where.

Columns that share no row can be added up, and their sum still shows each entry (Curtis, Powell and
Reid). One dense row forbids that for all columns, so such rows are left to products from the left,
where they are grouped in the same way.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from algrad.algebra.arraytype import Data, DType
from algrad.algebra.protocols import Algebra
from algrad.errors import ArgumentError
from algrad.solvers.sparse.pattern import Indices, Pattern, take
from algrad.solvers.sparse.reachability import MOST_ENTRIES


def colour_columns(pattern: Pattern) -> Indices:
    """A colour for each column, such that two in one row never agree; -1 for an empty column.

    Each column in turn takes the lowest colour that is free. A row keeps its used colours as bits.
    """
    rows, starts = (x.tolist() for x in pattern.T.merged[0].compressed)
    used, colours = [0] * pattern.shape[0], []
    for start, stop in pairwise(starts):
        mine, taken = rows[start:stop], 0
        for row in mine:
            taken |= used[row]
        lowest = ~taken & (taken + 1)
        for row in mine:
            used[row] |= lowest
        colours.append(lowest.bit_length() - 1 if mine else -1)
    return np.array(colours, np.intp)


class Colouring:
    """How to find the entries of a matrix `A` from products `A @ seed` and `seed @ A`.

    The pattern has no duplicates. Without `from_left`, only the first kind of product is used.
    """

    def __init__(self, pattern: Pattern, from_left: bool = False) -> None:
        self.pattern = pattern
        lengths = np.bincount(pattern.rows, minlength=pattern.shape[0])[pattern.rows]
        longest = _longest_row_from_right(pattern, lengths) if from_left else lengths.max(initial=0)
        _check_size(pattern, longest)
        right = lengths <= longest
        self._columns = colour_columns(pattern.select(right))
        self._rows = colour_columns(pattern.select(~right).T)
        self.counts = [int(each.max(initial=-1)) + 1 for each in (self._columns, self._rows)]
        _check_size(pattern, sum(self.counts))
        (m, n), rows, columns = pattern.shape, pattern.rows, pattern.columns
        self._places = np.where(
            right,
            self._columns[columns] * m + rows,
            self.counts[0] * m + self._rows[rows] * n + columns,
        )

    def seeds(self, right: DType, left: DType) -> list[Data]:
        """The vectors to multiply by from the right, and from the left, as rows of two arrays."""
        sides = zip((self._columns, self._rows), self.counts, (right, left))
        return [(each == np.arange(count)[:, None]).astype(dtype) for each, count, dtype in sides]

    def entries(self, g: Algebra, *products: Data) -> Data:
        """The entries in the order of the pattern, from the stacked products with the seeds."""
        flat = [g.flat(each) for each in products]
        return take(g, g.concat(flat) if len(flat) > 1 else flat[0], self._places)


def _longest_row_from_right(pattern: Pattern, lengths: Indices) -> int:
    """The length of row above which it pays to multiply from the left.

    Each side needs at least as many colours as it has entries in a line. A product from the left
    is counted as two, since it takes a backward pass and its memory.
    """

    def cost(longest: int) -> int:
        return longest + 2 * int(np.bincount(pattern.columns[lengths > longest]).max(initial=0))

    found = np.flatnonzero(np.bincount(lengths))
    octaves = np.frexp(found)[1]
    candidates = found[np.diff(octaves, append=0) != 0]  # the longest of each power of two
    return min([*candidates[::-1].tolist(), 0], key=cost)


def _check_size(pattern: Pattern, colours: Data) -> None:
    if colours * max(pattern.shape) > 4 * MOST_ENTRIES:
        raise ArgumentError(
            f"this Jacobian, {pattern}, needs {colours:,} products or more, which would hold over "
            f"{4 * MOST_ENTRIES:,} numbers",
            'Dense rows need reverse mode and dense columns forward mode; mode="auto" uses both.',
        )
