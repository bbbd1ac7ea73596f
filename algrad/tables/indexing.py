"""Reading and writing by label, position or mask: `[]`, `loc`, `iloc` and `assign`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data, dtype_of, result_dtype, shape_of
from algrad.algebra.dispatch import is_value
from algrad.numpy.operands import operand
from algrad.tables.alignment import (
    as_operand,
    conformed,
    gathered,
    numbered,
    positions_in,
    taken,
)
from algrad.tables.arithmetic import mask, where
from algrad.tables.labels import Labels
from algrad.tables.rearranging import column_at, followed, kept
from algrad.tables.refusals import unsupported
from algrad.tables.table import (
    PANDAS,
    PANDAS_2,
    Frame,
    Series,
    Table,
    array_of,
    as_table,
    check_write,
    columns_of,
    method,
    revealed,
)

_ALL = slice(None)
_NO_SUCH_KEY = KeyError, TypeError, ValueError, pd.errors.InvalidIndexError


def _plain_key(key: Data, table: Table) -> Data:
    """A key that pandas understands: a tracked mask or position gives up its contents."""
    if type(key) is tuple:
        return tuple(_plain_key(part, table) for part in key)
    key = key(table) if callable(key) else key
    return revealed(key, "selecting rows")


def _is_all(key: Data) -> bool:
    return isinstance(key, slice) and key == _ALL


def _is_for_arrays(key: Data, table: Table) -> bool:
    """Whether a key that pandas refused is NumPy's, and not a label that is missing."""
    if isinstance(key, Integral):
        return int(key) < 0 or isinstance(table, Frame) or table.index.dtype.kind not in "iuf"
    kinds = Integral, slice, np.ndarray, type(None), type(...)
    return key is None or (type(key) is tuple and all(isinstance(part, kinds) for part in key))


def _columns(frame: Table, found: Data) -> Data:
    """The columns that pandas `found` in a Series of their positions. No row label is read."""
    if not isinstance(found, pd.Series):
        return kept(column_at(frame, int(found)))
    return kept(taken(frame, 1, positions_in(found), Labels(found.index)))


def _is_mask(key: Data) -> bool:
    if isinstance(key, Frame | pd.DataFrame):
        return True
    if isinstance(key, list):
        return bool(key) and all(isinstance(x, bool | np.bool_) for x in key)
    return bool(shape_of(key)) and getattr(key.dtype, "kind", None) == "b"


def _selected(part: Data, table: Table) -> Data:
    """Before pandas 3, a write to a selection may reach the table, so it remembers that."""
    if PANDAS_2 and isinstance(part, Series):
        vars(part)["_source"] = weakref.ref(table)
    return part


def _check_item_write(table: Table) -> None:
    if (source := vars(table).get("_source")) and source() is not None:
        raise unsupported("write to a selection", "Write to the table by .loc, or to a .copy().")


@method("__getitem__")
def getitem(table: Table, key: Data) -> Data:
    return _selected(_item(table, key), table)


def _item(table: Table, key: Data) -> Data:
    if isinstance(key, Frame | pd.DataFrame):
        return where(table, key)
    key = _plain_key(key, table)
    try:
        is_simple = isinstance(table, Frame) and table._header.nlevels == 1
        if is_simple and not isinstance(key, slice) and not _is_mask(key):
            return _columns(
                table, numbered(table._header).loc[[key] if type(key) is tuple else key]
            )
        found = table._positions[key]
    except _NO_SUCH_KEY:
        if not _is_for_arrays(key, table):
            raise
        return array_of(table)[key]  # such code ran when a table became an array
    return followed(table, found)


@method("__setitem__")
def setitem(table: Table, key: Data, new: Data) -> None:
    _check_item_write(table)
    is_name = isinstance(key, str) or (isinstance(key, Integral) and not is_value(key))
    if isinstance(table, Frame) and is_name:
        table._become(_with_column(table, key, new))
    elif _is_mask(key) and len(shape_of(key)) == table.ndim and not shape_of(as_operand(new)):
        table._become(as_table(mask(table, key, new)))  # which needs no contents
    elif isinstance(table, Frame) and type(key) is tuple and _is_for_arrays(key, table):
        _write(table, lambda real: real.iloc, key, new)
    else:
        key = _plain_key(key, table)
        by_position = isinstance(key, Integral) and key not in table and _is_for_arrays(key, table)
        _write(table, lambda real: real.iloc if by_position else real, key, new)


def _with_column(frame: Table, name: Data, new: Data) -> Frame:
    header, columns = frame._header, columns_of(frame)
    if header.nlevels > 1 or not header.is_unique or not len(frame):
        raise unsupported("assignment to a frame with no rows, or nested or repeated columns")
    if isinstance(new, Table) or is_value(new):
        column = conformed(new, Series(None, frame._rows, None), 0)
        column = column._cells if isinstance(column, Table) else column
        column = column if isinstance(column, Labels) else np.broadcast_to(column, frame.shape[:1])
    else:
        index = frame.index if isinstance(new, PANDAS) else pd.RangeIndex(len(frame))
        column = as_table(pd.DataFrame(index=index).assign(new=new)["new"].copy())._cells
    if name in header:
        columns[header.get_loc(name)] = column
        return Frame(columns, frame._rows, header)
    return Frame([*columns, column], frame._rows, header.insert(len(header), name))


@method(of=Frame)
def assign(frame: Table, /, **columns: Data) -> Data:
    for name, new in columns.items():
        frame = _with_column(frame, name, new(kept(frame)) if callable(new) else new)
    return kept(frame)


def _write(table: Table, indexer: Callable[[Data], Data], key: Data, new: Data) -> None:
    """`indexer(table)[key] = new`."""
    check_write(table)
    try:
        found = indexer(table._positions)[key]
    except KeyError:
        raise unsupported("assignment to a new label", "Use .reindex or .assign first.") from None
    new, cells = as_operand(new), table._cells
    keeps_type = is_value(cells) and result_dtype(cells, new) == dtype_of(cells)
    if keeps_type and not isinstance(found, PANDAS):  # in place, so that a loop of these is linear
        cells[np.unravel_index(found, table.shape, order="F")] = new
        return
    start = table._positions.size
    if isinstance(new, Table):
        source, marks = array_of(new).T.flatten(), new._positions + start
    else:
        source = np.ravel(operand(new))
        marks = (start + np.arange(source.size).reshape(shape_of(new)))[()]
    written = table._positions.astype(float)
    indexer(written)[key] = marks
    positions = positions_in(written).reshape(len(table), -1)
    columns = columns_of(table) if isinstance(table, Frame) else [cells]
    for j, column in enumerate(positions.T):
        if (changed := (column >= start) | (column < 0)).any():
            news = gathered(source, np.where(column < 0, -1, np.maximum(column - start, 0)))
            old = array_of(Series(columns[j], table._rows, None))
            merged: Data = np.where(changed, news, old)
            columns[j] = merged.astype(result_dtype(old, news if shape_of(new) else new))
    table._become(
        type(table)(columns if table.ndim == 2 else columns[0], table._rows, table._header)
    )


class _Indexer:
    """`.loc`, `.iloc`, `.at` or `.iat`."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name

    def __getitem__(self, key: Data) -> Data:
        return _selected(self._item(key), self.table)

    def _item(self, key: Data) -> Data:
        table, by_position = self.table, self.name.startswith("i")
        rows, *columns = key if type(key) is tuple and table.ndim == len(key) else [key]
        # These two cases read no row label, and the second takes a traced position.
        if columns and _is_all(rows) and table._header.nlevels == 1:
            return _columns(table, getattr(numbered(table._header), self.name)[columns[0]])
        if by_position and _is_position(rows) and all(isinstance(j, Integral) for j in columns):
            column = column_at(table, columns[0]) if columns else table
            if isinstance(column, Series) and not isinstance(column._cells, Labels):
                return np.take(column._cells, rows) if is_value(rows) else column._cells[rows]
        return followed(table, getattr(table._positions, self.name)[_plain_key(key, table)])

    def __setitem__(self, key: Data, new: Data) -> None:
        _check_item_write(table := self.table)
        rows, *columns = key if type(key) is tuple and table.ndim == len(key) else [key]
        is_masked = self.name == "loc" and _is_mask(rows) and not shape_of(as_operand(new))
        if is_masked and isinstance(table, Series):
            table[rows] = new
        elif is_masked and columns and isinstance(columns[0], str) and columns[0] in table:
            table[columns[0]] = mask(as_table(table[columns[0]]), rows, new)
        else:
            _write(table, lambda real: getattr(real, self.name), _plain_key(key, table), new)


def _is_position(key: Data) -> bool:
    return isinstance(key, Integral) or (is_value(key) and not key.shape)


def _define_indexer(name: str) -> None:
    setattr(Table, name, property(lambda table: _Indexer(table, name)))


for _name in "loc", "iloc", "at", "iat":
    _define_indexer(_name)
