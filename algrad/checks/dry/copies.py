"""Gives each run a copy of the model whose stored arrays are dry, and leaves the model as it was.

What the model and its arguments own is copied. What its code captures cannot be, since other code
refers to it too: there the arrays are swapped for the length of the run, and all is put back.
"""

from __future__ import annotations

import copy
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import MethodType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.locks import per_process_lock
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.checks.dry.holdings import MISSING, Binding, Holdings, Reach, parts_of
from algrad.tensors import Tensor
from algrad.transforms.holders import are_same, is_ordinary, set_children

# Held while anything is swapped, so that a check in another thread never takes it for the original.
swapping_lock = per_process_lock()
_CONTAINERS = dict, list, deque, set
_GENERATORS = np.random.Generator | np.random.RandomState | np.random.BitGenerator | random.Random


def is_stored_array(x: object) -> bool:
    return isinstance(x, Tensor) or (type(x) is np.ndarray and x.dtype.kind in "biufc")


def look_into(f: Data, leaves: Iterable[Data]) -> Holdings:
    with swapping_lock():
        return Holdings(f, leaves)


def stored_arrays(holdings: Holdings, *reaches: Reach) -> list[Data]:
    """The arrays that are reached in one of these ways, or by default in any."""
    found = (holdings.found[r] for r in reaches or (Reach.OWNED, Reach.CAPTURED, Reach.WRAPPED))
    return list({id(x): x for xs in found for x in xs.values() if is_stored_array(x)}.values())


@contextmanager
def copied(holdings: Holdings, convert: Callable[[Data], Data]) -> Iterator[Copies]:
    """Gives the copies for one run, in which each stored array is `convert`ed."""
    with swapping_lock(), ExitStack() as undo:
        found = holdings.found
        holders = {**found[Reach.OWNED], **found[Reach.CAPTURED], **found[Reach.WRAPPED]}
        saved = {key: items for key, x in holders.items() if (items := _mutable(x)) is not None}
        _undo_changes_to_code(holdings, undo)
        copies = Copies(convert)
        for key, x in found[Reach.OWNED].items():
            if key in saved and key not in found[Reach.WRAPPED]:
                copies.add_empty(x, saved[key])
        for key, items in saved.items():
            x, new = holders[key], copies.of_items(holders[key], items)
            is_log = isinstance(x, _CONTAINERS) and key not in holdings.held_by_objects
            undo.callback(_restore, x, items, is_log and are_same(items, new))
            if (target := copies.of(x)) is not x or not are_same(items, new):
                _fill(target, new)
        for place, binding in holdings.bindings.items():
            old = binding.get()
            if (new := copies.of(old)) is not old or place in holdings.assigned:
                undo.callback(_rebind, binding, old)
                _rebind(binding, new)
        yield copies


class Copies:
    def __init__(self, convert: Callable[[Data], Data]) -> None:
        self._convert = convert
        self._made: dict[int, tuple[Data, Data]] = {}  # the original too, to keep its id in use

    def add_empty(self, x: Data, items: dict[Data, Data]) -> None:
        """Make a copy for `_fill`, unless `x` must keep its identity."""
        if isinstance(x, _CONTAINERS):
            self._made[id(x)] = x, copy.copy(x)
        # An object with no arrays and no call may be a marker that code tells apart with `is`.
        elif callable(x) or any(map(is_stored_array, items.values())):
            with suppress(TypeError):  # its base class is written in C
                if not hasattr(type(x), "__del__"):
                    self._made[id(x)] = x, object.__new__(type(x))

    def of(self, x: Data) -> Data:
        if type(x) in (float, int, str):
            return x
        if id(x) not in self._made:
            self._made[id(x)] = x, self._new(x)
        return self._made[id(x)][1]

    def original(self, y: Data) -> Data:
        """What `y` is the copy of, or else `y`."""
        return next((x for x, made in self._made.values() if made is y), y)

    def of_items(self, x: Data, items: dict[Data, Data]) -> dict[Data, Data]:
        def key(k: Data) -> Data:
            by_identity: object = type(k).__hash__
            return self.of(k) if by_identity is object.__hash__ else k

        convert = key if isinstance(x, set) else self.of
        return {key(k): convert(item) for k, item in items.items()}

    def _new(self, x: Data) -> Data:
        if is_stored_array(x):
            return self._convert(x)
        kind = type(x)
        if issubclass(kind, _GENERATORS) and kind is not random.SystemRandom:
            return copy.deepcopy(x)
        if issubclass(kind, np.ndarray | bytearray) or is_table(x) or is_sparse(x):
            return x.copy()
        if kind is partial:
            parts = self.of(x.func), self.of(x.args), self.of(x.keywords)
            is_same = all(a is b for a, b in zip(parts, (x.func, x.args, x.keywords)))
            return x if is_same else partial(parts[0], *parts[1], **parts[2])
        if kind is MethodType:
            return (
                x
                if self.of(x.__self__) is x.__self__
                else MethodType(x.__func__, self.of(x.__self__))
            )
        if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            items = tuple(map(self.of, x))
            return (
                x if all(a is b for a, b in zip(items, x)) else getattr(kind, "_make", tuple)(items)
            )
        return x


def _mutable(x: Data) -> dict[Data, Data] | None:
    return parts_of(x) if issubclass(type(x), _CONTAINERS) or is_ordinary(type(x)) else None


def _fill(x: Data, items: dict[Data, Data]) -> None:
    if isinstance(x, deque | set):
        x.clear()
        (x.extend if isinstance(x, deque) else x.update)(items.values())
    elif not are_same(parts_of(x) or {}, items):  # a frozen dict may refuse
        set_children(x, items)


def _restore(x: Data, items: dict[Data, Data], is_log: bool) -> None:
    """A captured list or dict of plain things keeps its news, unless arrays are among them."""
    now = parts_of(x) or {}
    if not are_same(now, items) and (not is_log or _holds_arrays(now, 4)):
        _fill(x, items)


def _holds_arrays(x: Data, depth: int) -> bool:
    if issubclass(type(x), Handle | np.ndarray):
        return True
    return depth > 0 and any(_holds_arrays(y, depth - 1) for y in (parts_of(x) or {}).values())


def _rebind(binding: Binding, x: Data) -> None:
    if binding.get() is not x:
        binding.set(x)


def _undo_changes_to_code(holdings: Holdings, undo: ExitStack) -> None:
    """Arrange to restore classes, caches and the global random generators."""
    for kind in holdings.classes:
        undo.callback(_restore_class, kind, dict(vars(kind)))
    for cache in holdings.caches:
        undo.callback(_clear_if_grown, cache, cache.cache_info().misses)
    undo.callback(np.random.set_state, np.random.get_state(legacy=False))
    undo.callback(random.setstate, random.getstate())


def _restore_class(kind: type, saved: dict[str, Data]) -> None:
    for name in {*saved, *vars(kind)}:
        if not name.startswith("__"):
            _rebind(Binding(kind, name), saved.get(name, MISSING))


def _clear_if_grown(cache: Data, misses: int) -> None:
    """What it has computed during the run may be dry."""
    if cache.cache_info().misses != misses:
        cache.cache_clear()
