"""The data that `fit` takes: arrays that it cuts into batches, or batches from any iterable."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.tables import is_table
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UsageError
from algrad.nn.data import batches, count_rows
from algrad.nn.diagnosis import Loss
from algrad.nn.weights import contents, is_on_device

Batch = tuple[Data, ...]


class Rows:
    """Arrays with a row for each example."""

    def __init__(self, data: Sequence[Data], name: str, size: int, drop_last: bool) -> None:
        self._arrays = tuple(owner().asarray(contents(x)) for x in data)
        self._size, self._drop_last, n = size, drop_last, count_rows(self._arrays)
        if not n:
            raise ArgumentError(f"{name} has no examples")
        self.count: int | None = n // size if drop_last else math.ceil(n / size)
        if not self.count:
            raise ArgumentError(f"with drop_last, {n} examples make no batch of {size}")

    def sample(self) -> tuple[Batch, list[int]]:
        """Arrays like those of a batch, and each number of rows that is known to occur."""
        n, size = count_rows(self._arrays), self._size
        has_rest = n > size and n % size and not self._drop_last
        return self._arrays, [min(size, n), *([n % size] if has_rest else [])]

    def epoch(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        return batches(*self._arrays, size=self._size, rng=rng, drop_last=self._drop_last)


class Stream:
    """Batches from an iterable, or from a function that gives one for each epoch."""

    def __init__(self, data: Data, name: str, passes: int, keeps_device: bool) -> None:
        if isinstance(data, Iterator) and passes > 1:
            raise UsageError(
                f"{name} is an iterator, which would be empty after one pass",
                "Pass the function that makes it, without calling it, or a list of its batches.",
            )
        self._data, self._name, self._keeps_device = data, name, keeps_device
        self.count = len(data) if isinstance(data, Sized) and _has_length(data) else None
        self._begun: Iterator[Batch] | None = None

    def sample(self) -> tuple[Batch, list[int]]:
        first = next(rest := self.epoch())
        self._begun = chain([first], rest)
        return first, [count_rows(first)]

    def epoch(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        begun, self._begun = self._begun, None
        return begun or self._batches()

    def _batches(self) -> Iterator[Batch]:
        item = None
        for item in self._data if isinstance(self._data, Iterable) else self._data():
            parts = item if isinstance(item, tuple | list) else [item]
            count_rows(batch := tuple(map(self._array, parts)))
            yield batch
        if item is None:
            raise ArgumentError(f"{self._name} gave no batches")

    def _array(self, x: Data) -> Data:
        if is_on_device(x) and not self._keeps_device:  # as from PyTorch's DataLoader
            return np.asarray(x)
        return owner().asarray(contents(x))


def _has_length(data: Sized) -> bool:
    try:
        return len(data) >= 0
    except TypeError:  # a DataLoader over a stream
        return False


def holds_rows(data: Data, name: str, loss: Loss) -> bool:
    """Whether `data` is a tuple or list of arrays, and not an iterable of batches."""
    is_array = hasattr(data, "shape") or is_table(data) or isinstance(data, dict | str)
    if is_array or not (isinstance(data, Iterable) or callable(data)):
        raise UsageError(
            f"{name} must be a tuple of arrays, such as (x, y) or (x,), or an iterable of batches"
        )
    if not isinstance(data, list) or not data or not all(type(x) is tuple for x in data):
        return isinstance(data, tuple | list)
    # Each tuple is an array's rows if they are alike, and the loss takes that many arrays.
    try:
        inspect.signature(loss).bind(None, *data)
    except TypeError:
        return False
    return all(len(set(map(shape_of, x))) == 1 for x in data)
