"""`groupby`, with sums and what follows from them. pandas forms the groups from plain keys."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import inexact
from algrad.tables.alignment import cellwise, gathered, numbered, positions_in
from algrad.tables.labels import Labels
from algrad.tables.reductions import numeric_columns
from algrad.tables.refusals import unsupported
from algrad.tables.table import Frame, Series, Table, array_of, as_table, like, method, revealed

_STATISTICS = "sum", "mean", "count", "var", "std"


class Groups:
    """`codes` has the group of each row, or -1 for a row whose key is missing."""

    def __init__(self, chosen: Table | None, whole: Table, codes: Data, keys: pd.Index) -> None:
        self._chosen, self._whole, self._codes, self._keys = chosen, whole, codes, keys

    @property
    def _table(self) -> Table:
        if self._chosen is None:
            advice = 'Give the key by its name, or select columns: df.groupby(key)[["a", "b"]].'
            raise unsupported("groupby by a Series with the name of a column", advice)
        return self._chosen

    def __getitem__(self, columns: Data) -> Groups:
        return Groups(as_table(self._whole[columns]), self._whole, self._codes, self._keys)

    def __getattr__(self, name: str) -> Data:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _STATISTICS:
            return lambda **options: self.agg(name, **options)
        is_column = isinstance(self._whole, Frame) and name in self._whole
        if is_column and not hasattr(pd.api.typing.DataFrameGroupBy, name):
            return self[name]
        raise unsupported(f"groupby(...).{name}", f"Groups have {', '.join(_STATISTICS)}.")

    def __iter__(self) -> Data:
        raise unsupported("loop over groups", "Select each group with a mask: df[df.key == k].")

    def size(self) -> pd.Series:
        name = self._table.name if isinstance(self._table, Series) else None
        return pd.Series(self._sum(np.ones(len(self._codes), int)), self._keys, name=name)

    def agg(self, name: str, *, numeric_only: bool = False, ddof: int = 1) -> Data:
        table = numeric_columns(self._table) if numeric_only else self._table
        by_group = type(table)(None, Labels(self._keys), table._header)
        statistic = self._statistic(name, ddof)
        if isinstance(table._cells, list):
            columns = [array_of(Series(x, table._rows, None)) for x in table._cells]
            return like(by_group, list(map(statistic, columns)))
        return like(by_group, statistic(array_of(table)))

    aggregate = agg

    def transform(self, name: str) -> Data:
        statistic = self._statistic(name, 1)
        return cellwise(lambda x: gathered(statistic(x), self._codes), self._table, [self._table])

    def _statistic(self, name: str, ddof: int) -> Callable[[Data], Data]:
        def count(x: Data) -> Data:
            return self._sum(~np.isnan(x))

        def total(x: Data) -> Data:
            return self._sum(np.where(np.isnan(x), 0, x))

        def mean(x: Data) -> Data:
            return total(x) / count(x).astype(inexact(x).dtype)

        def var(x: Data) -> Data:
            freedom = (count(x) - ddof).astype(inexact(x).dtype)
            squares = total(np.square(x - gathered(mean(x), self._codes)))
            return squares / np.where(freedom > 0, freedom, np.nan)

        if not isinstance(name, str) or name not in _STATISTICS:
            raise unsupported(f"groupby with {name!r}", f"Groups have {', '.join(_STATISTICS)}.")
        found = dict(zip(_STATISTICS, (total, mean, count, var, lambda x: np.sqrt(var(x)))))
        return np.errstate(all="ignore")(found[name])

    def _sum(self, x: Data) -> Data:
        # The code -1 sends the rows without a group to one more row, which is dropped.
        shape = len(self._keys) + 1, *x.shape[1:]
        sums = np.zeros_like(x, int if x.dtype == bool else x.dtype, shape=shape)
        np.add.at(sums, self._codes, x)
        return sums[:-1]


@method()
def groupby(
    table: Table,
    by: Data = None,
    *,
    level: Data = None,
    sort: bool = True,
    dropna: bool = True,
    **options: Data,
) -> Groups:
    if unknown := sorted(options.keys() - {"observed"}):
        raise unsupported(f"groupby with {unknown[0]}=")
    given = by if isinstance(by, list) else [by]
    keys = [revealed(table[key] if _is_column(key, table) else key, "groupby") for key in given]
    keys = keys if isinstance(by, list) else keys[0]
    groups = numbered(table.index).groupby(keys, level=level, sort=sort, dropna=dropna, **options)
    # A group is known by its first row, since pandas' own numbers skip empty categories.
    firsts = groups.min()
    group_at = np.full(len(table) + 1, -1)
    group_at[positions_in(firsts)] = np.arange(len(firsts))
    group_at[-1] = -1
    codes = group_at[positions_in(groups.transform("min"))]
    return Groups(_without_keys(table, given), table, codes, firsts.index)


def _is_column(key: Data, table: Table) -> bool:
    return isinstance(table, Frame) and isinstance(key, str | int) and key in table


def _without_keys(table: Table, keys: list[Data]) -> Table | None:
    """The columns to aggregate; None if that depends on whether a key shares a column's memory."""
    if any(isinstance(key, Series | pd.Series) and _is_column(key.name, table) for key in keys):
        return None
    names = [key for key in keys if _is_column(key, table)]
    return as_table(table[table.columns.drop(names)]) if names else table
