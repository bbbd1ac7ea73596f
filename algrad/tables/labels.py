"""The parts of a table that are not numbers: its row labels, and columns of text or dates."""

from __future__ import annotations

import pandas as pd


class Labels:
    """A pandas Index that notes whether it was read.

    Those of `jit`'s arguments have a `place`, and select the program only once they have been read.
    """

    def __init__(self, index: pd.Index, place: tuple[object, int] | None = None) -> None:
        self._index, self.place, self.was_read = index, place, place is None

    def read(self) -> pd.Index:
        """The labels, on which the result may now depend."""
        if not self.was_read:  # a cache is about to keep them, and the caller may edit the table
            self._index, self.was_read = self._index.copy(deep=True), True
        return self._index

    def __len__(self) -> int:
        return len(self._index)

    def __hash__(self) -> int:
        return len(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels) or len(self) != len(other):
            return False
        if self.place is None or other.place is None:
            return are_identical(self.read(), other.read())
        if self.place != other.place:
            return False
        return not (self.was_read or other.was_read) or are_identical(self._index, other._index)

    def __repr__(self) -> str:
        return f"<{len(self)} labels>"


def are_identical(a: pd.Index, b: pd.Index) -> bool:
    """Whether no program could tell two indexes apart."""
    if a is b:
        return True
    if a.dtype != b.dtype or not a.identical(b):
        return False
    # Unordered categories are equal in any order, but their order sets that of groups.
    return not isinstance(a, pd.CategoricalIndex) or bool(a.categories.equals(b.categories))


def as_labels(column: pd.Series) -> Labels:
    """A column that does not hold numbers. An Index keeps any dtype, and cannot be changed."""
    return Labels(pd.Index(column.array, dtype=column.dtype, copy=False, tupleize_cols=False))
