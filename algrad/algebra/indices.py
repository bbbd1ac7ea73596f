"""NumPy's index expressions, brought into one normal form."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.errors import IndexShapeError
from algrad.shapes.constraints import at_most, is_negative, slice_bounds
from algrad.shapes.sizes import Dim, Shape, Size


class Span(NamedTuple):
    """`length` positions on an axis, from `start`, `step` apart."""

    start: Dim
    step: int
    length: Dim


# For each axis a span, or a position that is in range and not negative; None adds an axis.
Basic: TypeAlias = tuple[Span | Dim | None, ...]

_BOUNDS = frozenset({int, type(None)})


def whole(shape: Shape) -> Basic:
    """The index that selects every element."""
    return tuple(Span(0, 1, n) for n in shape)


def selected_shape(index: Basic) -> Shape:
    return tuple(
        [1 if entry is None else entry.length for entry in index if isinstance(entry, Span | None)]
    )


@lru_cache(maxsize=1024)
def numpy_key(index: Basic) -> tuple[Data, ...]:
    """The index as a tuple that an ndarray takes."""
    key: list[Data] = []
    for entry in index:
        if type(entry) is Span:
            start, step, length = entry if entry.length else (0, 1, 0)
            stop = start + step * (length - 1) + (1 if step > 0 else -1)
            key.append(slice(start, stop if stop >= 0 else None, step))
        else:
            key.append(entry)
    return tuple(key)


def is_basic(entry: object) -> bool:
    if type(entry) in (slice, int) or entry is None or entry is ...:
        return True
    return isinstance(entry, np.integer | Size)


def literal_key(key: object, shape: Shape) -> tuple[Data, ...] | None:
    """A basic index in a hashable form, if it and the shape hold only Python's integers."""
    literal = []
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            entry = start, stop, step = entry.start, entry.stop, entry.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
        elif type(entry) is not int and entry is not None and entry is not ...:
            return None
        literal.append(entry)
    for n in shape:
        if type(n) is not int:
            return None
    return tuple(literal)


def basic_index(entries: Sequence[Data], shape: Shape) -> Basic:
    """The normal form of slices, integers, None and an ellipsis."""
    index: list[Span | Dim | None] = []
    axis = 0
    for entry in with_full_slices(entries, len(shape)):
        if entry is None:
            index.append(None)
        elif entry is not ...:
            n = shape[axis]
            is_slice = type(entry) is slice
            index.append(Span(*slice_bounds(entry, n)) if is_slice else position(entry, n, axis))
            axis += 1
    return tuple(index)


def position(entry: Data, n: Dim, axis: int) -> Dim:
    """An integer index on an axis of size `n`, checked and made non-negative."""
    i: Dim = entry if isinstance(entry, Size) else operator.index(entry)
    if type(i) is int and type(n) is int and -n <= i < n:
        return i % n
    message = f"index {i} is out of range for axis {axis}, of size {{b}}"
    negative = is_negative(i)
    at_most(-i if negative else i + 1, n, message, error=IndexShapeError)
    return i + n if negative else i


def axes_taken(entry: object) -> int:
    """How many axes of the array one entry of an index consumes."""
    if entry is None or entry is ...:
        return 0
    if is_basic(entry):
        return 1
    return len(shape_of(entry)) if dtype_of(entry).kind == "b" else 1


def with_full_slices(entries: Sequence[Data], ndim: int) -> Sequence[Data]:
    """The entries with a full slice for each axis that they leave out.

    An ellipsis stays, taking no axis, since it still keeps index arrays apart.
    """
    missing, at = ndim, None
    for place, entry in enumerate(entries):
        missing -= 1 if type(entry) in (slice, int) else axes_taken(entry)
        if entry is ...:
            if at is not None:
                raise IndexShapeError("an index can hold only one ellipsis")
            at = place
    if missing < 0:
        raise IndexShapeError(f"the index takes {ndim - missing} axes, but the array has {ndim}")
    if not missing:
        return entries
    at = len(entries) if at is None else at
    return (*entries[:at], *[slice(None)] * missing, *entries[at:])


def composed(outer: Basic, inner: Basic) -> Basic | None:
    """The one index that selects `x[outer][inner]`, or None where there is none."""
    result: list[Span | Dim | None] = []
    rest = list(reversed(inner))
    for entry in outer:
        if not isinstance(entry, Span | None):
            result.append(entry)
            continue
        while (chosen := rest.pop()) is None:
            result.append(None)
        if entry is None:
            if isinstance(chosen, Span):
                if chosen.length != 1:
                    return None
                result.append(None)
        elif isinstance(chosen, Span):
            start = entry.start + entry.step * chosen.start
            result.append(Span(start, entry.step * chosen.step, chosen.length))
        else:
            result.append(entry.start + entry.step * chosen)
    return (*result, *rest)
