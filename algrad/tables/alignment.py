"""Alignment by label. pandas aligns tables of positions, and the cells then follow those."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data, shape_of
from algrad.errors import ArgumentError
from algrad.numpy.operands import operand, weak_operand
from algrad.tables.labels import Labels, as_labels
from algrad.tables.refusals import unsupported
from algrad.tables.table import (
    PANDAS,
    Cells,
    Frame,
    Series,
    Table,
    as_table,
    columns_of,
    like,
    numbers_in,
)

_AXES = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}


def axis_number(table: Table, axis: Data) -> int:
    if _AXES.get(axis, 2) >= table.ndim:
        raise ArgumentError(f"a {table._pandas_type.__name__} has no axis {axis!r}")
    return _AXES[axis]


def labels_on(table: Table, axis: int) -> Labels:
    return Labels(table._header) if axis else table._rows


def as_operand(x: Data) -> Data:
    """A stand-in for any table, and an array or a number for anything else."""
    if type(x) is np.ndarray and x.dtype.hasobject:  # as from a frame of floats and booleans
        return operand(x.tolist())
    return as_table(x) if isinstance(x, (Table, *PANDAS)) else weak_operand(x)


def numbered(index: pd.Index) -> pd.Series:
    return pd.Series(np.arange(len(index)), index)


def positions_in(real: Data) -> Data:
    """The cells of a table of positions, with -1 where pandas found none."""
    cells = real.to_numpy()
    return np.where(pd.isna(cells), -1, cells).astype(np.intp)


def gathered(x: Data, positions: Data, axis: int = 0, fill: Data = np.nan) -> Data:
    """The elements of an array or a column at `positions`, with `fill` for each -1."""
    if isinstance(x, Labels):
        return as_labels(pd.Series(x.read(), dtype=x.read().dtype).reindex(positions))
    before, missing = (slice(None),) * axis, positions < 0
    if missing.any():
        mask = missing.reshape(missing.shape + (1,) * (x.ndim - 1 - axis))
        if not x.shape[axis]:
            return np.full((*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :]), fill)
        return np.where(mask, fill, x[(*before, np.where(missing, 0, positions))])
    if positions.ndim == 1 and len(positions) and (np.diff(positions) == 1).all():
        return x[(*before, slice(int(positions[0]), int(positions[-1]) + 1))]
    return x[(*before, positions)]


def taken(table: Table, axis: int, positions: Data, labels: Labels, fill: Data = np.nan) -> Table:
    """The rows or columns at `positions`, under new labels."""
    cells = table._cells
    if not isinstance(cells, list):
        cells = gathered(cells, positions, axis, fill)
    elif axis:
        cells = [cells[j] if j >= 0 else np.full(len(table), fill) for j in positions]
    else:
        cells = [gathered(column, positions, 0, fill) for column in cells]
    if axis:
        return Frame(cells, table._rows, labels.read())
    return type(table)(cells, labels, table._header)


def have_same_labels(a: Labels, b: Labels) -> bool:
    return a is b or bool(a.read().equals(b.read()))


def _shared_axes(a: Table, b: Table, axis: int) -> list[tuple[int, int]]:
    """The pairs of axes that meet. A Series meets the given `axis` of a frame."""
    if a.ndim == b.ndim:
        return [(i, i) for i in range(a.ndim)]
    return [(axis, 0) if a.ndim == 2 else (0, axis)]


def aligned(a: Table, b: Table, axis: int = 1, level: Data = None) -> tuple[Table, Table]:
    """Two tables on the union of their labels, with NaN where one has no cell."""
    for i, j in _shared_axes(a, b, axis):
        first, second = labels_on(a, i), labels_on(b, j)
        if not have_same_labels(first, second):
            left, right = numbered(first.read()).align(numbered(second.read()), level=level)
            union = Labels(left.index)
            a, b = taken(a, i, positions_in(left), union), taken(b, j, positions_in(right), union)
    return a, b


def conformed(x: Data, table: Table, axis: int, fill: Data = np.nan) -> Data:
    """`x` as an operand with the labels of `table`. If `fill` is None, it must have them all."""
    x = as_operand(x)
    if not isinstance(x, Table):
        return x
    if x.ndim > table.ndim:
        raise unsupported("Series with a DataFrame as its argument")
    for i, j in _shared_axes(table, x, axis):
        wanted, own = labels_on(table, i), labels_on(x, j)
        if not have_same_labels(wanted, own):
            if not own.read().is_unique:
                raise ArgumentError("an argument with repeated labels cannot be aligned here")
            positions = positions_in(numbered(own.read()).reindex(wanted.read()))
            if fill is None and (positions < 0).any():
                raise unsupported("argument that lacks some labels", "Reindex it first.")
            x = taken(x, j, positions, wanted, fill)
    return x


def fits(x: Data, table: Table) -> bool:
    """Whether `x` broadcasts to the shape of `table`."""
    shape = shape_of(x)
    sizes = zip(reversed(shape), reversed(table.shape))
    return len(shape) <= table.ndim and all(m == n or n != 1 for m, n in sizes)


def cellwise(
    function: Callable[..., Data], table: Table, operands: Sequence[Data], axis: int = 1
) -> Data:
    """An elementwise function of aligned operands, under the labels of `table`."""

    def cells_of(x: Data) -> Cells:
        cells = x._cells if isinstance(x, Table) else x
        is_column = isinstance(table, Frame) and axis == 0 and len(shape_of(x)) == 1
        return numbers_in(cells)[:, None] if is_column else numbers_in(cells)

    def columns(x: Cells) -> list[Data]:
        if not isinstance(x, list) and not shape_of(x):
            return [x] * table.shape[1]
        cells = x if isinstance(x, list) else np.broadcast_to(x, table.shape)
        return list(map(numbers_in, columns_of(Frame(cells, table._rows, table._header))))

    arrays = list(map(cells_of, operands))
    with np.errstate(all="ignore"):
        if not any(isinstance(x, list) for x in arrays):
            y = function(*arrays)
            return tuple(like(table, part) for part in y) if type(y) is tuple else like(table, y)
        ys = [function(*row) for row in zip(*map(columns, arrays))]
    if ys and type(ys[0]) is tuple:
        return tuple(like(table, list(part)) for part in zip(*ys))
    return like(table, ys)


def combined(
    function: Callable[..., Data], operands: Sequence[Data], axis: int = 1, level: Data = None
) -> Data:
    """An elementwise function of one or two tables, aligned first, and of any bare arrays."""
    operands = list(map(as_operand, operands))
    places = [i for i, x in enumerate(operands) if isinstance(x, Table)]
    if len(places) > 2:
        raise unsupported("function of three tables")
    first, last = operands[places[0]], operands[places[-1]]
    if len(places) == 2:
        operands[places[0]], operands[places[1]] = first, last = aligned(first, last, axis, level)
    table = first if first.ndim >= last.ndim else last
    if isinstance(table, Series) and first._header != last._header:
        table = Series(table._cells, table._rows, None)
    return cellwise(function, table, operands, axis)
