"""Stand-ins for a Series and a DataFrame that hold tracked values, and the ways to and from them.

The other modules of this package add pandas' methods. Every attribute of algrad's own starts with
an underscore, since any other name may be a column's.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable
from functools import wraps
from numbers import Number
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from algrad.algebra import views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value, refreshed, snapshot
from algrad.algebra.locks import cached_property
from algrad.backends.batch import Batch
from algrad.backends.forward import Forward
from algrad.backends.graph.record import Graph
from algrad.backends.plain import Plain
from algrad.errors import NeedsDataError, is_users
from algrad.numpy.operands import concrete, operand
from algrad.tables.labels import Labels, as_labels
from algrad.tables.refusals import KEEP_ROWS, refuse_by_name, unsupported, write_refusal

# One array, or for a frame whose columns differ in dtype, a list of columns. A column that does not
# hold numbers is a `Labels`.
Cells: TypeAlias = Data
F = TypeVar("F", bound=Callable[..., Data])
PANDAS = pd.Series, pd.DataFrame
PANDAS_2 = pd.__version__.startswith("2.")


class Table:
    """Labels that pandas made, around `cells` that algrad computes with."""

    __array_priority__ = 2000
    __pandas_priority__ = 6000  # so that pandas' operators defer to this class
    __hash__ = None  # type: ignore[assignment]
    _pandas_type: ClassVar[Any]
    _cells: Cells
    _rows: Labels
    _header: Any  # a frame's columns, or a Series' name

    def __init__(self, cells: Cells, rows: Labels, header: Any) -> None:
        vars(self).update(_cells=cells, _rows=rows, _header=header)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` in the user's code takes the branch that it takes in the plain call."""
        return self._pandas_type if is_users(sys._getframe(1)) else type(self)

    @property
    def index(self) -> pd.Index:
        return self._rows.read()

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), len(self._header)) if isinstance(self, Frame) else (len(self),)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def _positions(self) -> Data:
        """The real table in which each cell holds its own position, counted column by column."""
        cells = np.arange(np.prod(self.shape)).reshape(self.shape, order="F")
        return in_pandas(type(self)(cells, self._rows, self._header))

    def _become(self, new: Table) -> None:
        """Change in place."""
        check_write(self)
        vars(self).clear()
        vars(self).update(_cells=_copied(new._cells), _rows=new._rows, _header=new._header)

    def __len__(self) -> int:
        return len(self._rows)

    def __bool__(self) -> bool:
        return bool(self._pandas_type())  # which raises, as for any table

    def __iter__(self) -> Data:
        refuse_by_name()  # pandas would go on without the labels
        return iter(self._header if isinstance(self, Frame) else self._cells)

    def __contains__(self, label: Hashable) -> bool:
        return label in (self._header if isinstance(self, Frame) else self.index)

    def __array__(self, dtype: Data = None, copy: bool | None = None) -> Data:
        refuse_by_name()
        return np.array(array_of(self), dtype, copy=copy)

    def __getattr__(self, name: str) -> Data:
        if name.startswith("_"):
            raise AttributeError(name)
        if hasattr(self._pandas_type, name):
            if not is_tracked(self):
                return getattr(in_pandas(self), name)
            raise unsupported(f"{self._pandas_type.__name__}.{name}")
        of_arrays = hasattr(np.ndarray, name)
        if (isinstance(self, Frame) or not of_arrays) and name in self:
            return self[name]
        if of_arrays:  # the plain call fails here, but such code ran when a table became an array
            return getattr(array_of(self), name)
        raise AttributeError(f"{self._pandas_type.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, new: Data) -> None:
        if name in ("index", "columns" if isinstance(self, Frame) else "name"):
            relabelled = self._positions.copy(deep=False)
            setattr(relabelled, name, new)
            self._become(type(self)(self._cells, *labels_of(relabelled)))
        elif name in self:
            self[name] = new
        else:
            raise unsupported(f"{self._pandas_type.__name__}.{name} = ...")

    def __copy__(self) -> Table:
        return type(self)(_copied(self._cells), self._rows, self._header)

    def __deepcopy__(self, memo: object) -> Table:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<tracked {self._pandas_type.__name__} {self._header!r}: {self._cells!r}>"

    __getitem__: Callable[..., Data]
    __setitem__: Callable[..., None]


class Series(Table):
    _pandas_type = pd.Series

    @property
    def name(self) -> Hashable:
        return self._header  # type: ignore[no-any-return]


class Frame(Table):
    _pandas_type = pd.DataFrame

    @property
    def columns(self) -> pd.Index:
        return self._header


def method(*names: str, of: type[Table] = Table) -> Callable[[F], F]:
    """Make a function a method of tables, under its own name or the given ones."""

    def register(function: F) -> F:
        signature = inspect.signature(function)

        def define(name: str) -> None:
            @wraps(function)
            def checked(table: Table, *args: Data, **options: Data) -> Data:
                # NumPy's functions pass these two on to a method, even if they were not given.
                for keyword in {"out", "dtype"} & options.keys() - signature.parameters.keys():
                    if options[keyword] is None:
                        del options[keyword]
                try:
                    signature.bind(table, *args, **options)
                except TypeError as error:
                    what = f"{table._pandas_type.__name__}.{name} with these arguments ({error})"
                    raise unsupported(what) from None
                with np.errstate(all="ignore"):  # as in pandas
                    return function(table, *args, **options)

            setattr(of, name, function if name.startswith("__") else checked)

        for name in names or [function.__name__]:
            define(name)
        return function

    return register


def check_write(table: Table) -> None:
    if any(is_value(x) and x.origin is views.ARGUMENT for x in parts_of(table._cells)):
        raise write_refusal(table._pandas_type.__name__)


def new_table(cells: Cells, rows: Labels, header: Any, kind: type[Table]) -> Data:
    """A stand-in if any of the cells is tracked, and otherwise the real table."""
    table = kind(_copied(cells), rows, header)
    return table if is_tracked(table) else in_pandas(table)


def like(table: Table, cells: Cells) -> Data:
    """Other cells under the labels of `table`."""
    return new_table(cells, table._rows, table._header, type(table))


def labels_of(real: Data) -> tuple[Labels, Any]:
    """The rows and the header of a real table."""
    return Labels(real.index), real.name if real.ndim == 1 else real.columns


def as_table(x: Data) -> Table:
    """A stand-in for a real table, which may share its memory."""
    if isinstance(x, Table):
        return x
    if isinstance(x, pd.Series):
        return Series(_column(x), *labels_of(x))
    dtypes = set(x.dtypes)
    if len(dtypes) == 1 and _is_number_type(*dtypes):
        return Frame(x.to_numpy(), *labels_of(x))
    return Frame([_column(column) for _, column in x.items()], *labels_of(x))


def _is_number_type(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"


def _column(x: pd.Series) -> Data:
    if _is_number_type(x.dtype):
        return x.to_numpy()
    if _is_number_type(dtype := getattr(x.dtype, "numpy_dtype", None)) and not x.hasnans:
        return x.to_numpy(dtype)  # a nullable dtype follows NumPy's rules until it holds pd.NA
    # pandas keeps tracked scalars as objects, as in pd.Series([w[0], w[1]]).
    if x.dtype == object and len(x) and all(is_value(v) or isinstance(v, Number) for v in x):
        return operand(x.tolist())
    return as_labels(x)


def numbers_in(column: Data) -> Data:
    """A column or matrix as an operand of arithmetic."""
    if not isinstance(column, Labels):
        return column
    if isinstance(column.read().dtype, pd.SparseDtype | pd.CategoricalDtype):
        array = np.asarray(column.read())
        if _is_number_type(array.dtype):
            return array
    raise unsupported(
        f"column of dtype {column.read().dtype}",
        'Select the columns of numbers first, as in df[["a", "b"]], and turn any pd.NA into NaN '
        "with .astype(float).",
    )


def array_of(table: Table) -> Data:
    """The cells as one array."""
    cells = table._cells
    if not isinstance(cells, list):
        return numbers_in(cells)
    return np.stack(list(map(numbers_in, cells)), axis=1) if cells else np.empty(table.shape)


def columns_of(frame: Table) -> list[Data]:
    cells = frame._cells
    return list(cells) if isinstance(cells, list) else [cells[:, j] for j in range(frame.shape[1])]


def is_tracked(table: Table) -> bool:
    """Whether pandas could not hold the cells without losing something."""
    return any(is_value(_untracked(x)) for x in parts_of(table._cells))


def revealed(key: Data, use: str) -> Data:
    """A mask, position or label as pandas needs it: with its contents, if it was tracked."""
    if isinstance(key, Table):
        return like(key, revealed(array_of(key), use))
    try:
        return concrete(key, use)[()] if is_value(key) else key
    except NeedsDataError as error:
        error.advice = KEEP_ROWS
        raise


def _untracked(x: Data) -> Data:
    """`x` without the layers that add nothing to it."""
    while is_value(x) and refreshed(x).link is None:
        if not isinstance(x.algebra, Graph | Forward | Batch | Plain):
            break
        x = x.payload
    return x


def parts_of(cells: Cells) -> list[Data]:
    return cells if isinstance(cells, list) else [cells]


def _copied(cells: Cells) -> Cells:
    if isinstance(cells, list):
        return list(map(_copied, cells))
    return snapshot(cells) if is_value(cells) else cells


def in_pandas(table: Table) -> Data:
    def plain(x: Data) -> Data:
        return x.read() if isinstance(x, Labels) else _untracked(x)

    cells, index = table._cells, table.index
    if isinstance(table, Series):
        return pd.Series(plain(cells), index, name=table._header, copy=True)
    if not isinstance(cells, list):
        return pd.DataFrame(plain(cells), index, table._header, copy=True)
    return pd.DataFrame(dict(enumerate(map(plain, cells))), index).set_axis(table._header, axis=1)
