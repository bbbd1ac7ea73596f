"""Subscripts in interpreted code, where a position may be traced and the container may be plain."""

from __future__ import annotations

import operator

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data, dtype_of, is_weak, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.indices import Span
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.operations.guard import Guard
from algrad.algebra.questions import peek
from algrad.algebra.subscripts import entries_of
from algrad.algebra.trees import is_numeric
from algrad.backends.plain import PLAIN
from algrad.frontends.loops.merging import Shared
from algrad.frontends.loops.regions import REGION, NotKept, Region, change_error, combined
from algrad.numpy.operands import operand


def is_traced(x: Data) -> bool:
    if type(x) is slice:
        return is_traced(x.start) or is_traced(x.stop)
    return is_value(x) and peek(x) is None


def check_change(x: object, name: str) -> None:
    """Raise if a region is open, and `x` is a plain object that is older than it."""
    region = REGION.get()
    if region and not is_value(x) and id(x) not in region.fresh:
        raise change_error(name)


class Items:
    """Stands for `container` in `container[key]`."""

    def __init__(self, container: Data, name: str) -> None:
        self._container, self._name = container, name

    def __getitem__(self, key: Data) -> Data:
        x, entries = self._container, entries_of(key)
        if not any(map(is_traced, entries)):
            x, entries = _toward_root(x, entries) if is_value(x) else (x, ())
            return x[entries or key]
        if type(x) in (list, tuple) and is_value(key) and _are_alike(x):
            y = self._read_only(operand(x))[_own(key)]
            return AS_PYTHON(y) if all(map(is_weak, x)) else y
        if type(x) is np.ndarray and is_numeric(x):
            x = self._read_only(x)
        if not is_value(x):
            return x[key]
        x, entries = _toward_root(x, entries)
        if (picks := _windows(x, entries)) is not None:
            return views.as_view(views.DynamicallyIndexed, x, picks, x[picks])
        return x[tuple(map(_own, entries))]

    def __setitem__(self, key: Data, v: Data) -> None:
        x = self._container
        if is_value(x):
            x, entries = _toward_root(x, entries_of(key))
            key = _windows(x, entries) or tuple(map(_own, entries))
        x[key] = v

    def __delitem__(self, key: Data) -> None:
        del self._container[key]

    def _read_only(self, x: Data) -> Data:
        """A write through a view of it would not reach the original."""
        handle = x if is_value(x) else PLAIN.constant(x)
        handle.origin = Shared(self._name)
        return handle


def _are_alike(xs: Data) -> bool:
    kinds = {(shape_of(x), dtype_of(x), is_weak(x)) if is_numeric(x) else None for x in xs}
    return len(kinds) == 1 and None not in kinds


def _is_position(x: Data) -> bool:
    return is_numeric(x) and not shape_of(x) and dtype_of(x).kind in "iu"


def _own(entry: Data) -> Data:
    """A traced position as a value of the open region, so that it is used only if that runs."""
    region = REGION.get()
    is_older = region and is_traced(entry) and is_value(entry) and type(entry.algebra) is not Region
    return region.stop_gradient(entry) if region and is_older else entry


def _toward_root(x: Data, entries: tuple[Data, ...]) -> tuple[Data, tuple[Data, ...]]:
    """`a[i][j]` as `a[i, j]`, which reads and writes one element and not a whole row."""
    while isinstance(x.origin, views.Sliced | views.DynamicallyIndexed) and entries:
        base, step = x.origin.base, x.origin.step
        leading = [e for e, n in zip(step, base.shape) if not _takes_all(e, n)]
        is_row = all(map(_is_position, step[: len(leading)])) and len(step) <= base.ndim
        if not (is_row and all(map(_is_position, entries))):
            break
        x, entries = base, (*leading, *entries)
    return x, entries


def _takes_all(entry: Data, n: Data) -> bool:
    if type(entry) is slice:
        return entry.start is entry.stop is entry.step is None
    return type(entry) is Span and entry == Span(0, 1, n)


def _windows(x: Data, entries: tuple[Data, ...]) -> tuple[Data, ...] | None:
    """The key with each slice like `i : i + 3` as an array of positions, if it has any such."""
    region = REGION.get()
    moving = [i for i, e in enumerate(entries) if type(e) is slice and is_traced(e)]
    if not (region and moving):
        return None
    picked = [i for i, e in enumerate(entries) if i in moving or _is_position(e)]
    is_simple = all(type(e) is slice or _is_position(e) for e in entries)
    if not is_simple or picked[-1] - picked[0] >= len(picked):  # NumPy would move the axes
        return None
    key = list(map(_own, entries))
    for order, axis in enumerate(moving):
        start, width = entries[axis].start, _width(region, entries[axis])
        inside = region.logical_and(
            region.less_equal(0, start), region.less_equal(start, x.shape[axis] - width)
        )
        region.bind(Guard(NotKept("this slice is cut short by the end of its array")), inside)
        steps = np.arange(width).reshape(width, *[1] * (len(moving) - 1 - order))
        key[axis] = region.add(start, steps)
    return tuple(key)


def _width(region: Region, window: slice) -> int:
    if window.step is None and window.start is not None and window.stop is not None:
        form = combined(region.affine(window.stop), region.affine(window.start), -1)
        terms = [(n, 1 if key is None else region.terms[key]) for key, n in form.items()]
        if not any(is_value(x) and type(x.algebra) is Region for _, x in terms):
            return max(0, sum(n * operator.index(x) for n, x in terms))
    raise NotKept(
        "the length of this slice changes from pass to pass",
        "Write a loop over its elements, or a slice of fixed length such as x[i : i + 3].",
    )
