"""Reductions and running totals with pandas' defaults: by column, without NaN, and ddof=1."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import inexact
from algrad.tables.alignment import aligned, axis_number, cellwise, labels_on, taken
from algrad.tables.labels import Labels
from algrad.tables.refusals import unsupported
from algrad.tables.table import (
    PANDAS_2,
    Series,
    Table,
    array_of,
    as_table,
    like,
    method,
    new_table,
    revealed,
)

# For axis=None, pandas 2 still reduces these by column.
_BY_COLUMN_IN_2 = frozenset({"sum", "prod", "var", "std", "sem"})


def _count(x: Data, axis: int | None) -> Data:
    return np.sum(~np.isnan(x), axis)


def _total(function: Callable[..., Data], x: Data, axis: int | None, min_count: int = 0) -> Data:
    y = function(x, axis)
    return np.where(_count(x, axis) < min_count, np.nan, y)[()] if min_count else y


def _mean(x: Data, axis: int | None) -> Data:
    x = inexact(x)
    return np.nansum(x, axis) / _count(x, axis).astype(x.real.dtype)


def _var(x: Data, axis: int | None, ddof: int = 1) -> Data:
    x = inexact(x)
    mean = _mean(x, axis)
    deviations = np.where(
        np.isnan(x), 0, x - (mean if axis is None else np.expand_dims(mean, axis))
    )
    freedom = (_count(x, axis) - ddof).astype(x.real.dtype)
    squares = np.square(abs(deviations) if x.dtype.kind == "c" else deviations)
    return np.sum(squares, axis) / np.where(freedom > 0, freedom, np.nan)[()]


def _sem(x: Data, axis: int | None, ddof: int = 1) -> Data:
    variance = _var(x, axis, ddof)
    return np.sqrt(variance / _count(x, axis).astype(variance.dtype))


def _or_nan(function: Callable[..., Data], x: Data, axis: int | None) -> Data:
    """pandas gives NaN for no elements, where NumPy raises."""
    return function(x, axis) if x.size else np.sum(inexact(x), axis) * np.nan


# Each skips NaN, and its keywords beyond the axis are pandas' own.
_REDUCTIONS: dict[str, Callable[..., Data]] = {
    "sum": partial(_total, np.nansum),
    "prod": partial(_total, np.nanprod),
    "mean": _mean,
    "var": _var,
    "std": lambda x, axis, ddof=1: np.sqrt(_var(x, axis, ddof)),
    "sem": _sem,
    "min": partial(_or_nan, np.nanmin),
    "max": partial(_or_nan, np.nanmax),
    "median": partial(_or_nan, np.nanmedian),
    "count": _count,
    "any": lambda x, axis: np.any((x != 0) & ~np.isnan(x), axis),
    "all": lambda x, axis: np.all(x != 0, axis),
}
_KEYWORDS = {"sum": "min_count", "prod": "min_count", "var": "ddof", "std": "ddof", "sem": "ddof"}


def numeric_columns(frame: Table) -> Table:
    if not isinstance(frame._cells, list):
        return frame
    kept = np.flatnonzero(
        [not isinstance(x, Labels) or x.read().dtype.kind in "biufc" for x in frame._cells]
    )
    return taken(frame, 1, kept, Labels(frame._header[kept]))


def _labelled(table: Table, y: Data, axis: int | None, name: Data = None) -> Data:
    if axis is None or isinstance(table, Series):
        return y
    return new_table(y, labels_on(table, 1 - axis), name, Series)


def _define_reduction(name: str) -> None:
    @method(name, *["product"] * (name == "prod"))
    def reduce(
        table: Table,
        axis: Data = 0,
        *,
        skipna: bool = True,
        numeric_only: bool = False,
        **options: Data,
    ) -> Data:
        options = {key: x for key, x in options.items() if x is not None}
        if "keepdims" in options or isinstance(axis, tuple) or axis in (-1, -2):
            # pandas refuses these, but such code ran when a table became an array.
            return getattr(np, name)(array_of(table), axis, **options)
        if unknown := sorted(options.keys() - {_KEYWORDS.get(name)}):
            raise unsupported(f"{name} with {unknown[0]}=")
        table = numeric_columns(table) if numeric_only else table
        if axis is not None or (PANDAS_2 and name in _BY_COLUMN_IN_2):
            axis = axis_number(table, axis or 0)
        x = array_of(table)
        y = _REDUCTIONS[name](x, axis, **options)
        if not skipna and x.dtype.kind in "fc" and name != "all":
            has_nan = np.any(np.isnan(x), axis)
            y = y | has_nan if name == "any" else np.where(has_nan, np.nan, y)[()]
        return _labelled(table, y, axis)


for _name in _REDUCTIONS:
    _define_reduction(_name)


@method()
def quantile(
    table: Table, q: Data = 0.5, *, axis: Data = 0, interpolation: Data = "linear"
) -> Data:
    axis = axis_number(table, axis)
    y = np.nanquantile(array_of(table), q, axis, method=interpolation)
    if not np.ndim(q):
        return _labelled(table, y, axis, q)
    header = table._header if isinstance(table, Series) else labels_on(table, 1 - axis).read()
    return new_table(y, Labels(pd.Index(q, float)), header, type(table))


def _define_extreme(name: str, position: Callable[..., Data]) -> None:
    @method(f"arg{name}", of=Series)
    def place(series: Table, axis: Data = None) -> Data:
        return position(array_of(series))

    @method(f"idx{name}")
    def label(table: Table, axis: Data = 0) -> Data:
        axis = axis_number(table, axis)
        found = labels_on(table, axis).read()[
            revealed(position(array_of(table), axis), f"idx{name}")
        ]
        return found if table.ndim == 1 else pd.Series(found, labels_on(table, 1 - axis).read())


_define_extreme("min", np.nanargmin)
_define_extreme("max", np.nanargmax)


def _define_running(name: str, function: Callable[..., Data], neutral: float) -> None:
    @method(name)
    def running(table: Table, axis: Data = 0, skipna: bool = True) -> Data:
        def along(x: Data, axis: int = 0) -> Data:
            if not skipna or x.dtype.kind not in "fc":
                return function(x, axis)
            missing = np.isnan(x)
            return np.where(missing, np.nan, function(np.where(missing, neutral, x), axis))

        if axis_number(table, axis or 0):
            return like(table, along(array_of(table), 1))
        return cellwise(along, table, [table])


_define_running("cumsum", np.cumsum, 0)
_define_running("cumprod", np.cumprod, 1)
_define_running("cummax", np.maximum.accumulate, -np.inf)
_define_running("cummin", np.minimum.accumulate, np.inf)


def _complete_pairs(a: Table, b: Data) -> list[Data]:
    """The deviations of two Series from their means, with NaN wherever either has a gap."""
    x, y = (inexact(array_of(side)) for side in aligned(a, as_table(b)))
    gaps = np.isnan(x) | np.isnan(y)
    return [z - _mean(z, 0) for z in (np.where(gaps, np.nan, x), np.where(gaps, np.nan, y))]


@method(of=Series)
def cov(series: Table, other: Data, *, ddof: int = 1) -> Data:
    x, y = _complete_pairs(series, other)
    freedom = _count(x, 0) - ddof
    return np.nansum(x * y) / np.where(freedom > 0, freedom, np.nan)[()]


@method(of=Series)
def corr(series: Table, other: Data) -> Data:
    x, y = _complete_pairs(series, other)
    return np.nansum(x * y) / np.sqrt(np.nansum(x * x) * np.nansum(y * y))
