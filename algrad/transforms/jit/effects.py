"""What a traced function returned, and what it stored in its arguments, to be done on each call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.records import is_dataclass_instance
from algrad.algebra.trees import Tree
from algrad.algebra.uses import HASH
from algrad.errors import UnsupportedError
from algrad.transforms.holders import are_same, children, is_ordinary, set_children
from algrad.transforms.jit.objects import ObjectState, Place, find


@dataclass(frozen=True)
class _ArgumentObject:
    """An object among the arguments. Each call has its own."""

    place: Place


class _Change(NamedTuple):
    """The keys that were set in one container or object, and those that were deleted."""

    place: Place
    stored: list[Data]
    deleted: set[Data]


class Effects:
    """Compares the mutable `nodes` of the function and its arguments, before and after it runs."""

    def __init__(self, nodes: dict[Place, Data]) -> None:
        self._before = {place: (x, children(x) or {}) for place, x in nodes.items()}
        self._places = {id(x): place for place, x in nodes.items()}
        self._changes: list[_Change] = []
        self.grows = False  # whether a container gained entries, so that the next call differs

    def outputs(self, result: Tree, written: Sequence[Data]) -> list[Data]:
        """The arrays to compute, for the `result`, what was stored, and the arrays `written` to."""
        stored: list[Tree] = []
        for place, (x, before) in self._before.items():
            if not are_same(after := children(x) or {}, before):
                new = {k: y for k, y in after.items() if k not in before or y is not before[k]}
                deleted = before.keys() - after.keys()
                if [k for k in before | after if k in after] != list(after):  # it was reordered
                    new, deleted = after, set(before)
                self._changes.append(_Change(place, list(map(_bare_key, new)), deleted))
                self.grows |= len(after) > len(before) and not is_ordinary(type(x))
                stored.append(list(new.values()))
        self.is_pure = not (stored or written)
        everything = result if self.is_pure else (result, stored, list(written))
        leaves, self.structure = trees.flatten_result(self._opened(everything))
        self._others = {i: x for i, x in enumerate(leaves) if not trees.is_numeric(x)}
        for i, x in self._others.items():
            if id(x) in self._places:
                self._others[i] = _ArgumentObject(self._places[id(x)])
        self._before, self._places = {}, {}
        return [x for i, x in enumerate(leaves) if i not in self._others]

    def _opened(self, tree: Tree) -> Tree:
        """`tree`, with each new object that holds values made into a node."""

        def is_new(x: object) -> bool:
            if is_dataclass_instance(x):
                return True
            is_object = is_ordinary(type(x)) and id(x) not in self._places
            is_leaf = is_object and trees.flatten(x)[1].is_leaf()
            return is_leaf and any(map(is_value, ObjectState([x]).leaves.values()))

        try:
            return trees.opened(tree, is_new)
        except RecursionError:
            raise UnsupportedError(
                "jit cannot return objects that refer to one another in a cycle",
                "Return their arrays, and build the objects outside.",
            ) from None

    @property
    def is_direct(self) -> bool:
        """Whether machine code can build the whole result by itself."""
        return self.is_pure and not self._others and _only_tuples(self.structure)

    def apply(self, outputs: Sequence[Data], roots: Sequence[object], written: Data) -> Tree:
        """The result of one call. Its arguments are changed as the traced ones were."""
        leaves = list(outputs)
        for i, x in self._others.items():
            leaves.insert(i, find(roots, x.place) if type(x) is _ArgumentObject else x)
        everything = trees.unflatten(self.structure, leaves)
        if self.is_pure:
            return everything
        result, stored, contents = everything
        targets = [find(roots, change.place) for change in self._changes]
        for x, change, values in zip(targets, self._changes, stored):
            kept = {k: y for k, y in (children(x) or {}).items() if k not in change.deleted}
            set_children(x, kept | dict(zip(change.stored, values)))
        for array, y in zip(written, contents):
            array[...] = y
        return result


def _bare_key(key: Data) -> Data:
    """A key without the values in it. Hashing them has already made a guard of their contents."""
    if type(key) is tuple:
        return tuple(map(_bare_key, key))
    if not is_value(key) or key.shape:
        return key
    number = np.asarray(contents_of(key, HASH))
    return number.item() if key.weak else number[()]


def overlaps(written: Sequence[Data], inputs: Sequence[Data]) -> bool:
    """Whether writing to one of these arrays could change another input."""
    arrays = [x for x in inputs if type(x) is np.ndarray]
    return any(sum(np.may_share_memory(x, y) for y in arrays) > 1 for x in written)


def _only_tuples(tree: trees.Structure) -> bool:
    return tree.type in (None, tuple, type(None)) and all(map(_only_tuples, tree.children()))
