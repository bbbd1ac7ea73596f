"""Methods that move cells. pandas acts on a table of positions, and the cells follow."""

from __future__ import annotations

import operator

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data
from algrad.tables.alignment import (
    axis_number,
    gathered,
    positions_in,
    taken,
)
from algrad.tables.labels import Labels
from algrad.tables.refusals import refuse_by_name, unsupported
from algrad.tables.table import (
    PANDAS,
    PANDAS_2,
    Frame,
    Series,
    Table,
    array_of,
    as_table,
    columns_of,
    labels_of,
    like,
    method,
    new_table,
    revealed,
)

# The methods that only move cells, by their labels or positions.
_MOVES = """add_prefix add_suffix drop droplevel filter head reindex rename rename_axis repeat
reorder_levels sample set_axis sort_index squeeze stack swaplevel tail take to_frame truncate
unstack xs"""
_CHANGING_KEYWORDS = frozenset({"inplace", "fill_value", "weights"})


def kept(table: Table) -> Data:
    return like(table, table._cells)


def column_at(frame: Table, j: int) -> Series:
    cells = frame._cells[j] if isinstance(frame._cells, list) else frame._cells[:, j]
    return Series(cells, frame._rows, frame._header[j])


def _cells_at(table: Table, positions: Data) -> Data:
    """The cells at positions that are counted as in `Table._positions`."""
    if isinstance(table, Series):
        return gathered(table._cells, positions)
    sources, rows = np.divmod(positions, max(len(table), 1))
    found = np.unique(sources[positions >= 0])
    if len(found) == 1:  # so that it keeps the dtype of its column
        column = column_at(table, int(found[0]))._cells
        return gathered(column, np.where(positions < 0, -1, rows))
    if not len(found):
        return np.full(positions.shape, np.nan)
    if isinstance(table._cells, list):
        columns = [gathered(table._cells[j], rows) for j in found]
        parts = array_of(Frame(columns, Labels(pd.RangeIndex(len(rows))), found))
        picked = parts[np.arange(len(rows)), np.searchsorted(found, sources)]
    else:
        picked = table._cells[rows, sources]
    return np.where(positions < 0, np.nan, picked) if (positions < 0).any() else picked


def followed(table: Table, real: Data) -> Data:
    """What became of `table`, given what became of its positions."""
    if not isinstance(real, PANDAS):
        cell = _cells_at(table, np.array([real]))
        return cell.read()[0] if isinstance(cell, Labels) else cell[0]
    positions = positions_in(real)
    if real.ndim == 1:
        return new_table(_cells_at(table, positions), *labels_of(real), Series)
    if isinstance(table._cells, list | Labels):
        return new_table([_cells_at(table, p) for p in positions.T], *labels_of(real), Frame)
    flat = _cells_at(table, positions.ravel())
    return new_table(flat.reshape(positions.shape), *labels_of(real), Frame)


def _define_move(name: str) -> None:
    @method(name)
    def move(table: Table, *args: Data, **options: Data) -> Data:
        refuse_by_name()
        if refused := sorted(_CHANGING_KEYWORDS & options.keys()):
            raise unsupported(f"{name} with {refused[0]}=")
        # Positions could not tell a fill_value from a position, nor which cells are NaN.
        drops_nan = name == "stack" and PANDAS_2 and not options.get("future_stack")
        if drops_nan or (name == "unstack" and len(args) > 1):
            raise unsupported(f"{name} that fills or drops cells")
        return followed(table, getattr(table._positions, name)(*args, **options))


for _name in _MOVES.split():
    _define_move(_name)


@method()
def reset_index(table: Table, *, drop: bool = False) -> Data:
    if not drop:
        raise unsupported("reset_index without drop=True")
    return new_table(table._cells, Labels(pd.RangeIndex(len(table))), table._header, type(table))


@method()
def transpose(table: Table, axes: None = None) -> Data:
    if isinstance(table, Series):
        return table
    return new_table(array_of(table).T, Labels(table._header), table.index, Frame)


@method()
def align(table: Table, other: Data, join: str = "outer", axis: Data = None) -> Data:
    other = as_table(other)
    left, right = table._positions.align(other._positions, join=join, axis=axis)
    return followed(table, left), followed(other, right)


@method()
def reindex_like(table: Table, other: Data) -> Data:
    return followed(table, table._positions.reindex_like(as_table(other)._positions))


@method()
def shift(table: Table, periods: int = 1, *, axis: Data = 0, fill_value: Data = np.nan) -> Data:
    axis = axis_number(table, axis)
    size = table.shape[axis]
    positions = np.arange(size) - operator.index(periods)
    positions[(positions < 0) | (positions >= size)] = -1
    labels = Labels(table._header) if axis else table._rows
    return kept(taken(table, axis, positions, labels, np.nan if fill_value is None else fill_value))


@method()
def diff(table: Table, periods: int = 1, axis: Data = 0) -> Data:
    return table - shift(table, periods, axis=axis)


@method()
def dropna(table: Table, **options: Data) -> Data:
    if "inplace" in options:
        raise unsupported("dropna with inplace=")
    columns = columns_of(table) if isinstance(table, Frame) else [table._cells]
    missing = [
        x.read().isna() if isinstance(x, Labels) else revealed(np.isnan(x), "dropna")
        for x in columns
    ]
    holes = table._positions.mask(np.stack(missing, axis=-1).reshape(table.shape))
    return followed(table, holes.dropna(**options))
