"""What a traced `for` can run over: something with a length, and an item for each position."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from algrad.algebra.arraytype import INT, Data, dtype_of, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.operations.guard import Guard
from algrad.algebra.questions import peek
from algrad.backends.plain import owner
from algrad.frontends.loops.items import Items
from algrad.shapes.sizes import Size, proves


@dataclass(frozen=True)
class Counted:
    """`length` may be traced, and may be negative for no items."""

    length: Data
    at: Callable[[Data], Data]

    def __iter__(self) -> Iterator[Data]:
        return map(self.at, range(self.length))


def counted(x: Data) -> Counted | None:
    if isinstance(x, Counted):
        return x
    if type(x) is range:
        return Counted(len(x), lambda k: _position(x.start, x.step, k))
    if is_value(x) or type(x) is np.ndarray:
        is_rows = shape_of(x) and (is_value(x) or x.dtype.kind in "biufc")
        return Counted(shape_of(x)[0], Items(x, "the array").__getitem__) if is_rows else None
    if type(x) is tuple and len(set(map(type, x))) == 1 and type(x[0]) in (int, float):
        return Counted(len(x), Items(x, "the tuple").__getitem__)
    # A list may grow or shrink while Python runs over it, so only a long one is worth the risk.
    is_long_list = type(x) is list and len(x) > 64
    return counted(tuple(x)) if is_long_list else None


def _known(x: Data) -> Data:
    return x if not is_value(x) or (found := peek(x)) is None else found


def _range(*args: Data) -> Data:
    args = tuple(map(_known, args))
    if not any(is_value(x) or isinstance(x, Size) for x in args):
        return counted(range(*args))
    for x in args:
        if is_value(x) and (x.shape or dtype_of(x).kind not in "biu"):
            range(np.zeros(x.shape, x.dtype)[()])  # raises Python's own error
    start, stop, step = (0, *args, 1)[:3] if len(args) == 1 else (*args, 1)[:3]
    if is_value(step):
        owner(step).bind(Guard(ValueError("range() arg 3 must not be zero")), np.not_equal(step, 0))
    span = _strong(stop) if type(start) is int and start == 0 else _strong(stop) - start
    length = span if type(step) is int and step == 1 else -(-span // step)
    return Counted(length, lambda k: _position(start, step, k))


def _strong(x: Data) -> Data:
    """NumPy's integers need no checks for overflow, and a position in a range cannot overflow."""
    return x.astype(INT) if is_value(x) else x


def _position(start: Data, step: Data, k: Data) -> Data:
    if type(step) is not int or step != 1:
        k = _strong(k) * step
    if type(start) is not int or start != 0:
        k = _strong(k) + start
    return AS_PYTHON(k) if is_value(k) and not k.weak else k


def _enumerate(iterable: Data, start: Data = 0) -> Data:
    if (inner := counted(iterable)) is None:
        return enumerate(iterable, start)
    return Counted(inner.length, lambda k: (_position(start, 1, k), inner.at(k)))


def _zip(*iterables: Data, strict: bool = False) -> Data:
    parts = [part for part in map(counted, iterables) if part]
    lengths = [part.length for part in parts]
    is_even = all(type(n) is int for n in lengths) and len(set(lengths)) == 1
    if not parts or len(parts) < len(iterables) or (strict and not is_even):
        return zip(*iterables, strict=strict)
    return Counted(reduce(_shorter, lengths), lambda k: tuple(part.at(k) for part in parts))


def _shorter(a: Data, b: Data) -> Data:
    if not (is_value(a) or is_value(b)) and (proves(b - a) or proves(a - b)):
        return a if proves(b - a) else b
    return np.minimum(a, b)


def _reversed(sequence: Data) -> Data:
    if (inner := counted(sequence)) is None:
        return reversed(sequence)
    return Counted(inner.length, lambda k: inner.at(_position(inner.length - 1, -1, k)))


ITERABLES: dict[object, Callable[..., Data]] = {
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
}
