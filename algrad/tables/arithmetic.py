"""Operators, and the methods that work cell by cell."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.dispatch import is_value
from algrad.errors import ShapeError
from algrad.tables.alignment import (
    as_operand,
    axis_number,
    cellwise,
    combined,
    conformed,
    fits,
    have_same_labels,
    labels_on,
)
from algrad.tables.labels import Labels
from algrad.tables.refusals import unsupported
from algrad.tables.table import (
    Frame,
    Series,
    Table,
    array_of,
    as_table,
    columns_of,
    like,
    method,
    new_table,
)

Function: TypeAlias = Callable[..., Data]


def _on_nonzero(function: Function) -> Function:
    """pandas turns integers into floats where it meets a zero divisor, so it must see them all."""

    def divide(a: Data, b: Data) -> Data:
        are_integers = dtype_of(a).kind in "biu" and dtype_of(b).kind in "biu"
        if are_integers and (is_value(b) or not np.all(b)):
            raise unsupported("// or % of integers by what may be 0", "Use .astype(float) first.")
        return function(a, b)

    return divide


ARITHMETIC: dict[str, Function] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": _on_nonzero(operator.floordiv),
    "mod": _on_nonzero(operator.mod),
    "pow": operator.pow,
    "divmod": _on_nonzero(divmod),
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
LOGICAL = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
OPERATORS = ARITHMETIC | COMPARISONS | LOGICAL
_ALIASES = {"sub": ["subtract"], "mul": ["multiply"], "truediv": ["div", "divide"]}


def elementwise(function: Function, *operands: Data) -> Data:
    """An operator or a ufunc, of which some operand is a table."""
    operands = tuple(map(as_operand, operands))
    table = max((x for x in operands if isinstance(x, Table)), key=lambda x: x.ndim)
    if all(isinstance(x, Table) or fits(x, table) for x in operands):
        return combined(function, operands)
    # pandas refuses to broadcast a table, but such code ran when a table became an array.
    return function(*(array_of(x) if isinstance(x, Table) else x for x in operands))


def operate(name: str, a: Data, b: Data) -> Data:
    """The binary operator with this name in the module `operator`."""
    if any(isinstance(x, str | pd.Timestamp | pd.Timedelta | None) for x in (a, b)):
        raise unsupported("operator between numbers and text, dates or None")
    a, b = as_operand(a), as_operand(b)
    if name not in ARITHMETIC and isinstance(a, Table) and isinstance(b, Table):
        pairs = zip(*(reversed([labels_on(x, i) for i in range(x.ndim)]) for x in (a, b)))
        if not all(have_same_labels(*pair) for pair in pairs):
            if name in LOGICAL:
                raise unsupported("&, | or ^ of tables with different labels", "Reindex one first.")
            raise ShapeError("only tables with the same labels can be compared", "Use .align.")
    return elementwise(OPERATORS[name], a, b)


def flexible(
    table: Table, name: str, other: Data, axis: Data = None, level: Data = None, fill: Data = None
) -> Data:
    """A method such as `add` or `rsub`, which always aligns and can fill gaps."""
    reflected = name not in OPERATORS
    function = OPERATORS[name[1:] if reflected else name]

    def filled(a: Data, b: Data) -> Data:
        a_missing, b_missing = np.isnan(a), np.isnan(b)
        return function(
            np.where(a_missing & ~b_missing, fill, a), np.where(b_missing & ~a_missing, fill, b)
        )

    other = as_operand(other)
    if fill is not None and not isinstance(other, Table) and shape_of(other) != table.shape:
        table, fill = as_table(fillna(table, fill)), None
    axis = table.ndim - 1 if axis is None else axis_number(table, axis)
    operands = (other, table) if reflected else (table, other)
    return combined(function if fill is None else filled, operands, axis, level)


def _define_operator(name: str) -> None:
    method(f"__{name}__")(lambda table, other: operate(name, table, other))
    if name in COMPARISONS:
        return
    method(f"__r{name}__")(lambda table, other: operate(name, other, table))

    @method(f"__i{name}__")
    def in_place(table: Table, other: Data) -> Table:
        result = conformed(operate(name, table, other), table, 0)
        table._become(type(table)(result._cells, table._rows, table._header))
        return table


def _define_method(name: str, *aliases: str) -> None:
    @method(name, *aliases, of=Series)
    def of_series(
        table: Table, other: Data, level: Data = None, fill_value: Data = None, axis: Data = 0
    ) -> Data:
        return flexible(table, name, other, axis, level, fill_value)

    @method(name, *aliases, of=Frame)
    def of_frame(
        table: Table, other: Data, axis: Data = 1, level: Data = None, fill_value: Data = None
    ) -> Data:
        return flexible(table, name, other, axis, level, fill_value)


for _name in OPERATORS:
    _define_operator(_name)
for _name in ARITHMETIC | COMPARISONS:
    _define_method(_name, *_ALIASES.get(_name, ()))
for _name in ARITHMETIC:
    _define_method(f"r{_name}", *["rdiv"] * (_name == "truediv"))


def _define_unary(function: Function, *names: str) -> None:
    method(*names)(lambda table: cellwise(function, table, [table]))


_define_unary(lambda x: ~x if x.dtype == bool else -x, "__neg__")
_define_unary(lambda x: x, "__pos__")
_define_unary(operator.invert, "__invert__")
_define_unary(operator.abs, "__abs__", "abs")
_define_unary(np.isnan, "isna", "isnull")
_define_unary(lambda x: ~np.isnan(x), "notna", "notnull")


@method("round", "__round__")
def rounded(table: Table, decimals: int = 0) -> Data:
    return cellwise(lambda x: x if x.dtype == bool else np.round(x, decimals), table, [table])


@method()
def astype(table: Table, dtype: Data, copy: bool = True) -> Data:
    if isinstance(dtype, Mapping) or not isinstance(pd.api.types.pandas_dtype(dtype), np.dtype):
        raise unsupported(f"astype({dtype!r})", "Give one of NumPy's dtypes.")
    return cellwise(lambda x: x.astype(dtype), table, [table])


@method(of=Series)
def between(table: Table, left: Data, right: Data) -> Data:
    return operate("ge", table, left) & operate("le", table, right)


def _called(x: Data, table: Table) -> Data:
    return x(table) if callable(x) else x


def _axis_of(argument: Data, table: Table, axis: Data) -> int:
    """The axis of `table` along which a one-dimensional argument lies."""
    if axis is None and table.ndim == 2 and isinstance(as_operand(argument), Series):
        raise ShapeError("a Series could lie along either axis of a DataFrame", "Give the axis.")
    return table.ndim - 1 if axis is None else axis_number(table, axis)


@method()
def where(table: Table, cond: Data, other: Data = np.nan, *, axis: Data = None) -> Data:
    keep = conformed(_called(cond, table), table, 0, fill=False)
    if isinstance(keep, Series) and isinstance(table, Frame):
        keep = array_of(keep)[:, None]
    other = np.nan if other is None else _called(other, table)
    axis = _axis_of(other, table, axis)
    return cellwise(np.where, table, [keep, table, conformed(other, table, axis)], axis)


@method()
def mask(table: Table, cond: Data, other: Data = np.nan, *, axis: Data = None) -> Data:
    return where(table, np.logical_not(_called(cond, table)), other, axis=axis)


@method()
def clip(table: Table, lower: Data = None, upper: Data = None, *, axis: Data = None) -> Data:
    def limit(bound: Data, unlimited: float) -> Data:
        """A bound of NaN is no bound."""
        if bound is None or dtype_of(bound).kind != "f":
            return bound
        if type(bound) is float:
            return unlimited if np.isnan(bound) else bound
        return np.where(np.isnan(bound), unlimited, bound)

    def clipped(x: Data, low: Data, high: Data) -> Data:
        low, high = limit(low, -np.inf), limit(high, np.inf)
        if low is None or high is None or shape_of(low) or shape_of(high):
            return np.clip(x, low, high)
        # pandas puts two scalar bounds in order.
        if is_value(low) or is_value(high):
            return np.clip(x, np.minimum(low, high), np.maximum(low, high))
        return np.clip(x, min(low, high), max(low, high))

    given = [bound for bound in (lower, upper) if bound is not None]
    along = min((_axis_of(bound, table, axis) for bound in given), default=0)

    def of_given(x: Data, *bounds: Data) -> Data:
        return clipped(x, *(None if b is None else bounds[i] for i, b in ((0, lower), (-1, upper))))

    bounds = [conformed(bound, table, along, fill=None) for bound in given]
    return cellwise(of_given, table, [table, *bounds], along)


@method()
def fillna(table: Table, value: Data) -> Data:
    def filled(x: Data, fill: Data) -> Data:
        return np.where(np.isnan(x), fill, x) if x.dtype.kind in "fc" else x

    if not isinstance(value, Mapping):
        return cellwise(filled, table, [table, conformed(value, table, 1)])
    if isinstance(table, Series):
        return fillna(table, pd.Series(value))
    columns = [Series(x, table._rows, None) for x in columns_of(table)]
    for j, name in enumerate(table._header):
        if name in value:
            columns[j] = as_table(fillna(columns[j], value[name]))  # type: ignore[call-overload]
    return like(table, [column._cells for column in columns])


@method("dot", "__matmul__")
def product(a: Data, b: Data) -> Data:
    """`a @ b`, where the labels of the inner axes must agree, in any order."""
    a, b = as_operand(a), as_operand(b)
    if isinstance(a, Table) and isinstance(b, Table):
        inner = Series(None, labels_on(a, a.ndim - 1), None)
        if not have_same_labels(inner._rows, b._rows):
            union = inner.index.union(b.index)
            if len(union) > min(len(inner), len(b)):
                raise ShapeError("the inner labels of a product must agree", "Reindex one side.")
            b = conformed(b, inner, 0) if b.ndim == 1 else _rows_as(b, inner)
    x, y = (array_of(side) if isinstance(side, Table) else side for side in (a, b))
    result = np.dot(x, y) if not (shape_of(x) and shape_of(y)) else x @ y
    if not (isinstance(a, Frame) or isinstance(b, Frame)) or {x.ndim, y.ndim} - {1, 2}:
        return result
    sides = [(side, axis) for axis, side in enumerate((a, b)) if side.ndim == 2]
    rows, *columns = (
        labels_on(side, axis)
        if isinstance(side, Table)
        else Labels(pd.RangeIndex(side.shape[axis]))
        for side, axis in sides
    )
    if columns:
        return new_table(result, rows, columns[0].read(), Frame)
    return new_table(result, rows, a.name if isinstance(a, Series) else None, Series)


def _rows_as(frame: Table, series: Table) -> Data:
    return conformed(frame, Frame(None, series._rows, frame._header), 0)


method("__rmatmul__")(lambda table, other: product(other, table))
