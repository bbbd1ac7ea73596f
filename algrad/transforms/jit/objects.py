"""What ordinary objects hold, such as `self`: their arrays are inputs, and the rest is a key."""

from __future__ import annotations

import array
import hashlib
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

import numpy as np
import optree

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.records import is_dataclass_instance, set_attribute
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.algebra.trees import NAMESPACE
from algrad.backends.foreign import DEVICE, kind_of
from algrad.transforms.holders import are_same, children, is_ordinary, set_children

Place: TypeAlias = tuple[Data, ...]  # the keys and attributes that lead to something

_SCALARS = frozenset({float, int, complex, np.float64, np.float32, np.int64})


def holds_objects(x: object) -> bool:
    """Whether `x` is an ordinary object, or a method or partial function that is bound to one."""
    if is_ordinary(type(x)):
        return True
    return any(map(holds_objects, (children(x) or {}).values()))


def is_mutable(x: object) -> bool:
    return isinstance(x, dict | list | deque) or is_ordinary(type(x))


def find(root: Data, place: Place) -> Data:
    for key in place:
        root = root[key] if isinstance(root, dict | list | tuple | deque) else getattr(root, key)
    return root


def put(root: Data, place: Place, x: Data) -> None:
    """Store `x` at a place. A tuple on the way is replaced by a new one."""
    holder, key = find(root, place[:-1]), place[-1]
    if isinstance(holder, tuple):
        items = (*holder[:key], x, *holder[key + 1 :])
        put(root, place[:-1], getattr(holder, "_make", tuple)(items))
    elif isinstance(holder, dict | list | deque):
        holder[key] = x
    elif type(holder) is partial:
        state: Data = holder.__reduce__()[2]
        holder.__setstate__((state[0], x, *state[2:]))  # type: ignore[attr-defined]
    else:
        set_attribute(holder, key, x)


class Watch:
    """What a compiled function has learned about the objects that it is given."""

    def __init__(self) -> None:
        self.names: set[str] | None = set()  # the attributes that it may read; None means all
        # Numbers are constants of a program, until the same attribute is seen with another one.
        self.varying: set[object] = set()
        # The objects that it also captures, by id. It may tell these from others with `is`.
        self.captured: dict[int, object] = {}
        self._seen: dict[Place, Data] = {}

    def of_everything(self) -> Watch:
        """A watch on all attributes, for a trace, which may read any of them."""
        other = Watch()
        other.names, other.varying, other.captured = None, self.varying, self.captured
        return other

    def note_changes(self, numbers: dict[Place, Data]) -> None:
        for place, x in numbers.items():
            if self._seen.setdefault(place, x) != x:
                self.varying.add(place[-1])


class ObjectState:
    """One look into `roots`, at the attributes that are watched, or else at all of them."""

    def __init__(self, roots: Sequence[object], watch: Watch | None = None) -> None:
        self.roots, self._watch = list(roots), watch or Watch().of_everything()
        self.key: list[object] = []
        self.leaves: dict[Place, Data] = {}  # arrays, generators and the numbers that vary
        self.numbers: dict[Place, Data] = {}  # those that are in the key, and could be leaves
        self.nodes: dict[Place, Data] = {}  # whatever is mutable
        self.others: dict[Place, Data] = {}  # what is in the key whole, and is not looked into
        self.aliases: dict[Place, Place] = {}  # where an array is met again, and where it was first
        self._places: dict[int, Place] = {}
        self._visit(self.roots, (), False)

    def _visit(self, x: Data, place: Place, may_vary: bool) -> None:
        kind = type(x)
        if kind in _SCALARS:
            if may_vary and place[-1] in self._watch.varying:
                self.leaves[place] = x
            else:
                self.key.append(static_key(x))
                self.numbers |= {place: x} if may_vary else {}
        elif (first := self._places.get(id(x))) is not None:
            self.key.append(first)
            self.aliases |= {place: first} if first in self.leaves else {}
        elif _is_leaf(x):
            self.leaves[place], self._places[id(x)] = x, place
        elif (items := children(x)) is None:
            self.key.append(comparable(x))
            self.others[place] = x
        else:
            self._visit_items(x, items, place)

    def _visit_items(self, x: Data, items: dict[Data, Data], place: Place) -> None:
        is_object, count = is_ordinary(type(x)), len(self.leaves)
        if is_mutable(x):
            self.nodes[place], self._places[id(x)] = x, place
        # algrad reads every attribute of a tree, and a layer has a record of its numbers.
        is_layer = is_object and not optree.tree_is_leaf(x, namespace=NAMESPACE)
        names = self._watch.names
        if is_object and names is not None and not (is_layer or is_dataclass_instance(x)):
            items = {name: item for name, item in items.items() if name in names}
        self.key += type(x), *(map(static_key, items) if isinstance(x, dict) else items)
        may_vary = (is_object and not is_layer) or isinstance(x, dict)
        for key, item in items.items():
            self._visit(item, (*place, key), may_vary)
        # An object with no numbers may be a marker that the function tells apart with `is`.
        equality: object = type(x).__eq__
        is_marker = len(self.leaves) == count and equality is object.__eq__
        if is_object and (is_marker or id(x) in self._watch.captured):
            self.key.append(_SameObject(x))
        self.key.append(None)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """After the block, every mutable thing holds again what it holds now."""
        saved = [(x, children(x) or {}) for x in self.nodes.values()]
        try:
            yield
        finally:
            for x, items in saved:
                if not are_same(children(x) or {}, items):
                    set_children(x, items)


def _is_leaf(x: object) -> bool:
    is_array = type(x) is np.ndarray and x.dtype.kind in "biufc"
    return is_array or isinstance(x, Handle | np.random.Generator) or kind_of(x) is DEVICE


def static_key(x: Data) -> object:
    """Tells apart what Python finds equal and a program does not: 1, 1.0 and True; 0.0 and -0.0."""
    if isinstance(x, tuple):
        return type(x), *map(static_key, x)
    if isinstance(x, frozenset):
        return type(x), frozenset(map(static_key, x))
    return type(x), repr(x) if isinstance(x, float | complex | np.inexact) else x


def comparable(x: Data) -> object:
    if isinstance(x, set):
        return static_key(frozenset(x))
    if type(x) is np.ndarray:  # of strings or objects
        return x.shape, *map(comparable, x.flat)
    is_plain_sparse = is_sparse(x) and type(x).__module__.startswith("scipy.")
    is_data = is_plain_sparse or isinstance(x, np.ndarray | array.array | bytearray)
    if is_data or (is_table(x) and not hooks.holds_value(x)):  # it may be changed in place
        return hashlib.sha256(pickle.dumps(x)).digest()
    return _SameObject(x) if type(x).__hash__ is None else static_key(x)


class _SameObject:
    """Equal to another that holds the very same object."""

    def __init__(self, x: object) -> None:
        self.x = x

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SameObject) and other.x is self.x

    def __hash__(self) -> int:
        return id(self.x)
