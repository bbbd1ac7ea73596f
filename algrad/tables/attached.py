"""The members of pandas and xarray that are wrapped while a transform runs.

pandas' operators defer to a value, but `df @ w`, `df.dot(w)` and the methods below call
`np.asarray` on their argument, and no protocol reaches them. Each wrapper leaves plain arguments to
the original, and the last transform to end puts the originals back.

A gradient loads this module whenever pandas is there, so it imports the rest only when needed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from threading import RLock
from types import TracebackType

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.locks import awaited_by_fork
from algrad.algebra.tables import is_tracked_table
from algrad.algebra.value import Value

Function = Callable[..., Data]
_lock = awaited_by_fork(RLock())
_transforms = 0


class _Members:
    """Members to wrap, as parallel lists: every gradient pays for these loops, so they run in C."""

    def __init__(self, members: list[tuple[Data, str, Function]]) -> None:
        self.owners, self.names, self.wraps = zip(*members)
        self.namespaces = list(map(vars, self.owners))
        self.originals: list[Data] = []

    def attach(self) -> None:
        originals = [found.get(name) for found, name in zip(self.namespaces, self.names)]
        if originals != self.originals:  # the first time, or somebody has replaced one since
            self.originals = originals
            self.wrappers = [wrap(*x) for wrap, *x in zip(self.wraps, self.names, originals)]
            members = list(zip(self.owners, self.names, originals))
            self.replaced = list(zip(*(x for x in members if x[2] is not None)))
            self.added = [x[:2] for x in members if x[2] is None]
        list(map(setattr, self.owners, self.names, self.wrappers))

    def detach(self) -> None:
        list(map(setattr, *self.replaced))
        for owner, name in self.added:
            delattr(owner, name)


_attached: list[_Members] = []


def attach() -> None:
    """Called as a transform starts, if pandas has been imported."""
    global _transforms
    members = _members("xarray" in sys.modules)
    with _lock:
        _transforms += 1
        if _transforms == 1:
            members.attach()
            _attached.append(members)


def detach(error: BaseException | None, traceback: TracebackType | None) -> None:
    """Called as that transform ends. Raises a refusal in place of an error that tracking caused."""
    global _transforms
    with _lock:
        _transforms -= 1
        if not _transforms:
            _attached.pop().detach()
    if error and (refusal := hooks.load("algrad.tables.refusals").explained(error, traceback)):
        raise refusal.with_traceback(traceback) from None


@cache
def _members(with_xarray: bool) -> _Members:
    pd = import_module("pandas")
    # The two private names are behind add, sub, mul and the like, which would be forty wrappers.
    names = ["dot", "where", "mask", "clip", "fillna", "_flex_method", "_flex_arith_method"]
    owners = {
        (owner, name): _diverted
        for kind in (pd.Series, pd.DataFrame)
        for name in names
        for owner in [cls for cls in kind.__mro__ if name in vars(cls)][:1]
    }
    members: list[tuple[Data, str, Function]] = [(*place, wrap) for place, wrap in owners.items()]
    members.append((pd.DataFrame, "assign", _assigning))
    for kind in pd.Series, pd.DataFrame:  # this one is behind sum, mean and the like
        members += [(kind, "_reduce", _reducing)] * ("_reduce" in vars(kind))
    missing = sys.modules.get("pandas.core.dtypes.missing")
    if hasattr(missing, "_isna_string_dtype"):  # and this one behind isna, count and dropna
        members.append((missing, "_isna_string_dtype", _finding_nan))
    if with_xarray:
        array = import_module("xarray").DataArray
        names = ["values", "to_numpy", "reshape", "ravel", "__array_function__"]
        members += [(array, name, _DataArrayMember) for name in names]
    return _Members(members)


def _is_tracked(x: Data) -> bool:
    if type(x) in (list, tuple, dict):
        return any(map(_is_tracked, x.values() if isinstance(x, dict) else x))
    return is_value(x) or is_tracked_table(x)


def _diverted(name: str, original: Function) -> Function:
    @wraps(original)
    def method(table: Data, *args: Data, **options: Data) -> Data:
        if not (_is_tracked(args) or _is_tracked(options)):
            return original(table, *args, **options)
        called = name
        if name.startswith("_flex"):
            other, operator = args
            called, args = operator.__name__, (other,)
        return getattr(hooks.as_node(table), called)(*args, **options)

    return method


def _assigning(name: str, original: Function) -> Function:
    @wraps(original)
    def assign(frame: Data, /, **columns: Data) -> Data:
        if not _is_tracked(columns) and not any(map(callable, columns.values())):
            return original(frame, **columns)
        # A function may give a tracked column, and the frame is a stand-in from then on.
        frame = original(frame)
        for label, column in columns.items():
            column = column(frame) if callable(column) else column
            if _is_tracked(column):
                frame = hooks.as_node(frame).assign(**{label: column})
            else:
                frame[label] = column
        return frame

    return assign


def _reducing(_: str, original: Function) -> Function:
    """`apply` leaves tracked scalars in a table as objects, among which pandas finds no NaN."""

    @wraps(original)
    def reduce(table: Data, op: Data, name: str = "", **options: Data) -> Data:
        if hooks.hides_value(table):
            return getattr(hooks.as_node(table), name)(**options)
        return original(table, op, name, **options)

    return reduce


def _finding_nan(_: str, original: Function) -> Function:
    @wraps(original)
    def is_missing(objects: Data, *args: Data, **options: Data) -> Data:
        found = original(objects, *args, **options)
        if objects.dtype.hasobject and Value in set(map(type, objects.flat)):
            for i, x in enumerate(objects.flat):
                found.flat[i] |= is_value(x) and not x.shape and bool(np.isnan(x))
        return found

    return is_missing


class _DataArrayMember:
    """A member that gives the value in a DataArray, where xarray would convert it to an ndarray."""

    def __init__(self, name: str, original: Data) -> None:
        self.name, self.original = name, original

    def __get__(self, array: Data, owner: type) -> Data:
        if self.name == "__array_function__":
            # NumPy looks at the class. xarray looks at the instance, which is still no duck array.
            if array is None:
                return _array_function
        elif array is not None and hooks.holds_value(array):
            if self.name == "to_numpy":
                return lambda: array.data
            return array.data if self.name == "values" else getattr(array.data, self.name)
        if self.original is None:
            raise AttributeError(self.name)
        return self.original.__get__(array, owner)

    def __set__(self, array: Data, new: Data) -> None:
        self.original.__set__(array, new)


def _array_function(
    array: Data, function: Function, types: Data, args: Data, options: Data
) -> Data:
    is_alone = all(issubclass(kind, type(array) | np.ndarray) for kind in types)
    if is_alone and not (_is_tracked(args) or _is_tracked(options)):
        return np.empty(0).__array_function__(function, (np.ndarray,), args, options)
    return hooks.function_on_tables(function, args, options)
