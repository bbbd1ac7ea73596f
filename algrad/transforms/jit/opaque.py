"""State among the arguments that a program cannot update, such as a set or an iterator."""

from __future__ import annotations

import array
import copy
import io
from collections.abc import Iterator
from contextlib import contextmanager

from algrad.algebra.arraytype import Data
from algrad.errors import PathVariesError
from algrad.transforms.jit.objects import ObjectState, put


@contextmanager
def opaque_state_kept(state: ObjectState) -> Iterator[None]:
    """A context that leaves such things in `state` as they were, and raises if code changes one.

    A file is taken to be for messages, which a trace writes once.
    """
    saved = [(x, copy.copy(x)) for x in state.others.values() if isinstance(x, _COPIED)]
    iterators = {
        place: _Withheld(x)
        for place, x in state.others.items()
        if isinstance(x, Iterator) and not isinstance(x, io.IOBase)
    }
    for place, stand_in in iterators.items():
        put(state.roots, place, stand_in)
    try:
        yield
    finally:
        errors = [x.refusal for x in iterators.values() if x.refusal]
        for place, stand_in in iterators.items():
            stand_in.is_released = True
            put(state.roots, place, stand_in.iterator)
        for x, before in saved:
            if _has_changed(x, before):
                _restore(x, before)
                errors.append(_refusal(x))
        if errors:
            raise errors[0]


_COPIED = set, bytearray, array.array


class _Withheld:
    """Stands for an iterator, which could not be put back once it had moved."""

    def __init__(self, iterator: Iterator[object]) -> None:
        self.iterator, self.is_released = iterator, False
        self.refusal: PathVariesError | None = None

    def _opened(self) -> Iterator[object]:
        if not self.is_released:
            self.refusal = _refusal(self.iterator)
            raise self.refusal
        return self.iterator

    def __iter__(self) -> Iterator[object]:
        return self._opened()

    def __next__(self) -> object:
        return next(self._opened())

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(self.iterator, name):
            raise AttributeError(name)
        return getattr(self._opened(), name)


def _has_changed(x: Data, before: Data) -> bool:
    if isinstance(x, set):
        return set(map(id, x)) != set(map(id, before))
    return bytes(x) != bytes(before)


def _restore(x: Data, before: Data) -> None:
    if isinstance(x, set):
        x.clear()
        x.update(before)
    else:
        x[:] = before


def _refusal(x: object) -> PathVariesError:
    return PathVariesError(
        f"it changes a {type(x).__name__} among its arguments, which a program cannot do",
        "Do that outside the function, and pass in the numbers that it gives.",
    )
