"""The methods that hand out a table's cells or describe it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from algrad.algebra import views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.tables.labels import Labels
from algrad.tables.refusals import refuse_by_name
from algrad.tables.table import Frame, Series, Table, array_of, columns_of, like, method


def _attribute(*names: str, of: type[Table] = Table) -> Callable[[Callable[..., Data]], None]:
    def register(getter: Callable[..., Data]) -> None:
        for name in names:
            setattr(of, name, property(getter))

    return register


@method()
def to_numpy(table: Table, dtype: Data = None, copy: bool = False) -> Data:
    array = array_of(table)
    if dtype is not None and dtype != array.dtype:
        return array.astype(dtype)
    # pandas 3 makes it read-only. Before that, a write would have had to reach the table.
    return array.copy() if copy else views.read_only_view(array, _unchanged)


def _unchanged(x: Data) -> Data:
    return x.algebra.copy(x) if is_value(x) else x


def _dtype(column: Data) -> Data:
    return column.read().dtype if isinstance(column, Labels) else column.dtype


_attribute("values")(to_numpy)
_attribute("size")(lambda table: math.prod(table.shape))
_attribute("empty")(lambda table: not table.size)
_attribute("T")(lambda table: table.transpose())
_attribute("dtype", "dtypes", of=Series)(lambda series: _dtype(series._cells))
_attribute("nbytes", of=Series)(lambda series: array_of(series).nbytes)
_attribute("dtypes", of=Frame)(
    lambda frame: pd.Series(list(map(_dtype, columns_of(frame))), frame.columns, object)
)


@method()
def copy(table: Table, deep: bool = True) -> Data:
    return like(table, table._cells)


@method()
def pipe(table: Table, function: Callable[..., Data], *args: Data, **options: Data) -> Data:
    return function(table, *args, **options)


@method()
def items(table: Table) -> Iterator[tuple[Data, Data]]:
    if isinstance(table, Series):
        return zip(table.index, table)
    return ((name, table.iloc[:, j]) for j, name in enumerate(table.columns))


@method(of=Series)
def to_dict(series: Table) -> dict[Data, Data]:
    return dict(items(series))


@method("tolist", "to_list", of=Series)
def as_list(series: Table) -> list[Data]:
    return list(series)


@method(of=Series)
def item(series: Table) -> Data:
    return array_of(series).item()


@method(of=Series)
def searchsorted(series: Table, value: Data, side: Data = "left", sorter: Data = None) -> Data:
    return np.searchsorted(array_of(series), value, side, sorter)


@method(of=Series)
def argsort(
    series: Table, axis: int = 0, kind: Data = None, order: None = None, stable: Data = None
) -> Data:
    return like(series, np.argsort(array_of(series), kind=kind, stable=stable))


@method()
def keys(table: Table) -> pd.Index:
    refuse_by_name()  # pandas would take the table for a dict
    return table.columns if isinstance(table, Frame) else table.index


@method()
def get(table: Table, key: Data, default: Data = None) -> Data:
    if key not in table:
        return default
    return table[key]


if hasattr(pd.Series, "ravel"):  # before pandas 3
    method("ravel", of=Series)(lambda series, order="C": to_numpy(series))
