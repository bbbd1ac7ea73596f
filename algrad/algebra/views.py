"""Views and writes. Contents never change: a write points the handle, and its base, at new ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import subscripts
from algrad.algebra.arrays import resolved_shape
from algrad.algebra.arraytype import Data, check_broadcasts, dtype_of, shape_of
from algrad.algebra.buffers import layers_exclusive
from algrad.algebra.dispatch import EPOCH, Handle, Origin, is_value, new_level, refreshed, snapshot
from algrad.algebra.indices import (
    Basic,
    Span,
    basic_index,
    composed,
    is_basic,
    literal_key,
    selected_shape,
)
from algrad.algebra.operations.indexing import Slice, Update
from algrad.algebra.operations.layout import Permute, Reshape
from algrad.errors import Location, UsageError, user_location
from algrad.shapes.sizes import Shape

if TYPE_CHECKING:
    from algrad.algebra.value import Value

_ticks = count(1)
_last_write = 0  # the tick of the latest write to any value; a view is fresh if it has seen it


class Journal:
    """Remembers the older handles that change while it is in `JOURNAL`, so as to put them back."""

    def __init__(self) -> None:
        EPOCH[0] = self.epoch = new_level()
        self._before: dict[int, tuple[Value, Value, Origin | None]] = {}

    def note(self, value: Value) -> None:
        if value.epoch < self.epoch and id(value) not in self._before:
            old = type(value)(value.algebra, value.payload, value.link, value.shape, value.dtype)
            self._before[id(value)] = value, old, value.origin

    def written(self) -> list[Value]:
        """The arrays whose contents have changed. Their views are left out."""
        return [
            value
            for value, old, origin in self._before.values()
            if value.payload is not old.payload and not isinstance(origin, View)
        ]

    def undo(self) -> None:
        for value, old, origin in self._before.values():
            if value.payload is not old.payload:
                note_write(value)
                if isinstance(origin, View):
                    origin.seen = origin.checked = -1
            value.algebra, value.payload, value.link = old.algebra, old.payload, old.link
            value.origin = origin


JOURNAL: ContextVar[Journal | None] = ContextVar("journal", default=None)


class Argument(Origin):
    """Marks an argument of a transform. Writes are refused, as the caller would not see them."""

    def check_write(self) -> None:
        raise UsageError(
            "this writes to an argument of the transformed function, or to a view of one, and "
            "the caller would not see it",
            "Start with x = x.copy(), or write x = x + v in place of x += v.",
        )


class Contiguous(Origin):
    """Marks an array that NumPy would certainly lay out in row-major order."""


ARGUMENT, CONTIGUOUS = Argument(), Contiguous()


@dataclass
class Ambiguous(Origin):
    """Marks an array that a write may or may not have reached, depending on memory layout."""

    write: Location | None

    def refresh(self, value: Value) -> None:
        raise UsageError(
            "whether this array sees an earlier write depends on NumPy's memory layout, as "
            "reshape and ravel give sometimes a view and sometimes a copy",
            (f"The write: {self.write}\n  " if self.write else "")
            + "Write to the array itself, or call .copy() on the reshaped one.",
        )


class View(Origin):
    """A function of another handle, `base`, that follows writes to it. This kind is read-only."""

    __slots__ = ("base", "checked", "context", "seen", "step")

    def __init__(self, base: Value, step: Data) -> None:
        self.base, self.step = base, step
        self.seen, self.checked = base._version, _last_write
        self.context = copy_context()  # so that a later read is tracked just as the first was

    def read(self) -> Data:
        return self.step(self.base)

    def write(self, view: Value, content: Data) -> None:
        raise UsageError("this view is read-only, as it is in NumPy", "Write to a .copy() of it.")

    def refresh(self, value: Value) -> None:
        if self.checked == _last_write:
            return
        now, chain, origin = _last_write, [], value.origin
        while isinstance(origin, View) and origin.checked != now:
            chain.append((value, origin))
            value, origin = origin.base, origin.base.origin
        refreshed(value)
        for value, view in reversed(chain):
            if view.seen != view.base._version:
                _repoint(value, view.context.copy().run(view.read))
                value._version += 1
                view.seen = view.base._version
            view.checked = now


class Sliced(View):
    __slots__ = ()

    def read(self) -> Data:
        return _sliced(self.base, self.step)

    def write(self, view: Value, content: Data) -> None:
        _update(self.base, self.step, content)


class DynamicallyIndexed(View):
    """A view selected by a traced integer."""

    __slots__ = ()

    def read(self) -> Data:
        return subscripts.read(self.base.algebra, self.base, self.step)

    def write(self, view: Value, content: Data) -> None:
        assign(self.base, self.step, content)


class Permuted(View):
    __slots__ = ()

    def read(self) -> Data:
        return self.base.algebra.bind(self.step, self.base)

    def write(self, view: Value, content: Data) -> None:
        overwrite(self.base, view.algebra.bind(self.step.inverse, content))


class Reshaped(View):
    """NumPy's reshape gives a view or a copy, depending on the memory layout.

    Where the layout is unknown, a write to one side makes the other `Ambiguous`.
    """

    __slots__ = ()

    def read(self) -> Data:
        if not self.is_certain():
            Ambiguous(None).refresh(self.base)
        return self.base.algebra.bind(self.step, self.base)

    def write(self, view: Value, content: Data) -> None:
        if self.is_certain():
            return overwrite(self.base, view.algebra.bind(Reshape(self.base.shape), content))
        root = root_of(self.base)
        _check_write(root)
        # The base is usually a temporary, so the error waits until somebody reads it.
        root.origin, view.origin = Ambiguous(user_location()), None
        overwrite(view, content)

    def is_certain(self) -> bool:
        def without_ones(shape: Shape) -> Shape:
            return tuple(n for n in shape if n != 1)

        before, after = without_ones(self.base.shape), without_ones(self.step.shape)
        if len(before) <= 1 or before == after:
            return True
        return _is_contiguous(self.base)


class ComplexPart(View):
    """The real or imaginary part of a complex array."""

    __slots__ = ()

    def read(self) -> Data:
        return getattr(self.base.algebra, self.step)(self.base)

    def write(self, view: Value, content: Data) -> None:
        z = self.base
        real, imag = (content, z.imag) if self.step == "real" else (z.real, content)
        overwrite(z, z.algebra.astype(real + 1j * imag, z.dtype))


def root_of(value: Value) -> Value:
    while isinstance(value.origin, View):
        value = value.origin.base
    return value


def _is_contiguous(value: Value) -> bool:
    origin = value.origin
    if isinstance(origin, Sliced):
        # A slice is contiguous if it takes consecutive whole rows.
        taken = [
            (e, n) for e, n in zip((e for e in origin.step if e is not None), origin.base.shape)
        ]
        spans = [i for i, (entry, _) in enumerate(taken) if isinstance(entry, Span)]
        first = spans[0] if spans else len(taken)
        rows = all(entry == Span(0, 1, n) for entry, n in taken[first + 1 :])
        return rows and (not spans or taken[first][0].step == 1) and _is_contiguous(origin.base)
    if isinstance(origin, Reshaped):
        return _is_contiguous(origin.base)
    return origin is CONTIGUOUS or (len(value.shape) <= 1 and not isinstance(origin, View))


def as_view(kind: type[View], base: Value, step: Data, content: Data) -> Data:
    if isinstance(content, Handle):
        content = snapshot(base) if content is base else content
        # NumPy makes a new array from a scalar, and no view.
        content.origin = kind(base, step) if base.shape or not is_scalar(base) else CONTIGUOUS
    return content


def read_only_view(base: Data, function: Callable[[Data], Data]) -> Data:
    """`function(base)`, where NumPy gives a view that cannot be written to."""
    content = function(base)
    return as_view(View, base, function, content) if is_value(base) else content


def permuted(base: Value, axes: tuple[int, ...]) -> Data:
    if is_scalar(base):
        return snapshot(base)
    return as_view(Permuted, base, Permute(axes), base.algebra.permute_dims(base, axes))


def reshaped(base: Value, shape: Shape) -> Data:
    op = Reshape(resolved_shape(shape, base.shape))
    content = base if op.shape == base.shape else base.algebra.bind(op, base)
    if is_scalar(base):
        return base.algebra.copy(content)
    return as_view(Reshaped, base, op, content)


def complex_part(base: Value, part: str) -> Data:
    content = getattr(base.algebra, part)(base)
    return content if is_scalar(base) else as_view(ComplexPart, base, part, content)


def is_scalar(x: Data) -> bool:
    """Whether NumPy would have a scalar here, on which `+=` rebinds, and not a 0-d array."""
    if not is_value(x):
        return not isinstance(x, np.ndarray) and not shape_of(x)
    return not x.shape and not isinstance(x.origin, View | Argument | Contiguous | Mirror)


def select(value: Value, key: Data) -> Data:
    """`value[key]`."""
    if (literal := literal_key(key, value.shape)) is not None:
        op, is_view = _literal_slice(literal, value.shape)
    else:
        entries = subscripts.entries_of(key)
        if not all(map(is_basic, entries)):
            return _gathered(value, entries)
        op, is_view = _basic_slice(entries, value.shape)
    if value._version or (isinstance(value.origin, View) and value.origin.checked != _last_write):
        value, index = _toward_root(value, op.index)  # avoids refreshing a stale view
        content = _sliced(value, index)
    else:
        index, content = op.index, value.algebra.bind(op, value)
    return as_view(Sliced, value, index, content) if is_view else content


def _gathered(value: Value, entries: tuple[Data, ...]) -> Data:
    content = subscripts.read(value.algebra, value, entries)
    if shape_of(content) and all(is_basic(e) or (is_value(e) and not e.shape) for e in entries):
        return as_view(DynamicallyIndexed, value, tuple(map(value.algebra.copy, entries)), content)
    return content


def _basic_slice(entries: Sequence[Data], shape: Shape) -> tuple[Slice, bool]:
    """The operation, and whether NumPy gives a view and not a scalar."""
    index = basic_index(entries, shape)
    return Slice(index), bool(selected_shape(index)) or any(entry is ... for entry in entries)


@lru_cache(maxsize=1024)
def _literal_slice(literal: tuple[Data, ...], shape: Shape) -> tuple[Slice, bool]:
    return _basic_slice([slice(*e) if type(e) is tuple else e for e in literal], shape)


def _sliced(value: Value, index: Basic) -> Data:
    # A slice that some rule saves would pin the whole buffer, and each write would copy that.
    return value.algebra.bind(Slice(index, value._version > 0), value)


def _toward_root(value: Value, index: Basic) -> tuple[Value, Basic]:
    """The same elements in the same order, as an index into the furthest base that allows it."""
    while True:
        origin = value.origin
        if isinstance(origin, Sliced) and (merged := composed(origin.step, index)) is not None:
            value, index = origin.base, merged
        elif isinstance(origin, Permuted) and None not in index and len(selected_shape(index)) < 2:
            value, index = origin.base, tuple(index[axis] for axis in origin.step.inverse.axes)
        else:
            return value, index


def assign(value: Value, key: Data, v: Data, add: bool = False) -> None:
    """`value[key] = v`, or `np.add.at(value, key, v)`."""
    entries = subscripts.entries_of(key)
    if all(map(is_basic, entries)) and not add:
        return _update(value, basic_index(entries, value.shape), v)
    reuse = _may_reuse(value, v)
    overwrite(value, subscripts.write(value.algebra, value, entries, v, add, reuse))


def _update(value: Value, index: Basic, v: Data) -> None:
    v = subscripts.assignable(value.algebra, v, value, len(selected_shape(index)))
    value, index = _toward_root(value, index)
    op = Update(index, in_place=_may_reuse(value, v))
    overwrite(value, value.algebra.bind(op, value, v))


def _may_reuse(value: Value, v: Data) -> bool:
    _check_write(value)
    if is_value(v):
        refreshed(v)  # it may be about to become a view of the buffer
    return v is not value and value.origin in (None, CONTIGUOUS) and layers_exclusive(value)


def store(value: Value, result: Data) -> Value:
    """Put a ufunc's result into its `out`, as `+=` does."""
    if not np.can_cast(dtype_of(result), value.dtype, "same_kind"):
        raise UsageError(
            f"a result of {dtype_of(result)} cannot be written into an array of {value.dtype}",
            "Write y = y + v, or make the array with the wider dtype.",
        )
    check_broadcasts(shape_of(result), value.shape, "writing in place")
    g = value.algebra
    overwrite(value, g.broadcast_to(g.astype(result, value.dtype), value.shape))
    return value


def _check_write(value: Value) -> None:
    if value.origin is not None:
        value.origin.check_write()
    if journal := JOURNAL.get():
        journal.note(value)
    value.algebra.check_write(value)


def overwrite(value: Value, content: Data) -> None:
    """Give `value` new contents of the same shape and dtype."""
    origin = value.origin
    if isinstance(origin, View):
        return origin.write(value, content)
    _check_write(refreshed(value))
    value.algebra.overwrite(value, _as_value(value, content))
    if value.origin is origin and not isinstance(origin, Contiguous | Mirror):
        value.origin = None
    note_write(value)


def note_write(value: Value) -> None:
    global _last_write
    value._version += 1
    _last_write = next(_ticks)


def version_of(value: Value) -> int:
    """The number of writes to it so far."""
    return value._version


class Mirror(Origin):
    """Marks a handle whose contents the user holds as a writable ndarray, and so may change."""


def _as_value(like: Value, content: Data) -> Value:
    value: Value = refreshed(content) if is_value(content) else like.algebra.constant(content)
    return value


def _repoint(view: Value, content: Data) -> None:
    if journal := JOURNAL.get():
        journal.note(view)
    new = _as_value(view, content)
    view.algebra, view.payload, view.link = new.algebra, new.payload, new.link
