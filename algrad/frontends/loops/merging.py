"""What a variable is after a branch, or at the start of each pass of a loop.

An array that keeps its identity is followed through the journal of writes. A variable that is
bound to different arrays is carried by value instead, which loses any aliasing. If it may have an
alias, it is made read-only, and reading it raises once that alias has been written to.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from algrad.algebra import trees, views
from algrad.algebra.arraytype import ArrayType, Data, is_weak, result_dtype, type_of
from algrad.algebra.dispatch import Origin, is_value, snapshot
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.frontends.loops.regions import NotKept
from algrad.shapes.constraints import unify


class Shared(Origin):
    """Marks an array that may be the same as one of `others`, or a view of one."""

    def __init__(self, name: str, others: Sequence[Value] = ()) -> None:
        self.name, self.others = name, [(x, views.version_of(x)) for x in others]

    def refresh(self, value: Value) -> None:
        if any(views.version_of(x) != version for x, version in self.others):
            self.check_write()

    def check_write(self) -> None:
        raise NotKept(
            f"{self.name} may be the same array as another, and one of them is written to",
            f"Bind {self.name} to a .copy() of that array.",
        )


class Moved(Shared):
    """Marks an array whose contents a variable has taken with it. Nothing should still use it."""

    def refresh(self, value: Value) -> None:
        self.check_write()


class SnapshotLeaf(NamedTuple):
    """A leaf of a variable at one moment. `others` are its possible aliases, if it has any."""

    identity: Data
    contents: Data
    others: list[Value] | None


class Snapshot(NamedTuple):
    whole: Data
    structure: trees.Structure
    leaves: list[SnapshotLeaf]


def bindings(variables: dict[str, Data], names: Sequence[str], epoch: int) -> dict[str, Snapshot]:
    """The values of some of the live `variables`. Arrays older than `epoch` are the caller's."""
    flat = {name: trees.flatten(trees.opened(variables[name])) for name in names}
    holders: Counter[int] = Counter()
    if any(_is_array(x) for leaves, _ in flat.values() for x in leaves):
        everything = trees.leaves_of(trees.opened(list(variables.values())))
        holders.update(id(y) for x in everything for y in _aliases(x))

    def leaf(x: Data) -> SnapshotLeaf:
        if not _is_array(x):
            return SnapshotLeaf(x, snapshot(x) if is_value(x) else x, None)
        is_root = is_value(x) and not isinstance(x.origin, views.View | views.Argument | Shared)
        is_alone = is_root and x.epoch >= epoch and holders[id(x)] == 1
        return SnapshotLeaf(x, snapshot(x) if is_value(x) else x, None if is_alone else _aliases(x))

    return {k: Snapshot(variables[k], form, list(map(leaf, xs))) for k, (xs, form) in flat.items()}


def _is_array(x: Data) -> bool:
    return trees.is_numeric(x) and not views.is_scalar(x)


def _aliases(x: Data) -> list[Value]:
    if not is_value(x) or views.is_scalar(x):
        return []
    root = views.root_of(x)
    return [root, *(y for y, _ in root.origin.others)] if type(root.origin) is Shared else [root]


@dataclass
class Carried:
    """A leaf that is carried by value."""

    type: ArrayType
    is_shared: bool = False
    others: dict[int, Value] = field(default_factory=dict, compare=False)

    def summary(self) -> object:
        return self.type, self.is_shared, set(self.others)


class JoinedVariable:
    """The join of a variable's bindings. Each of `slots` is `Carried`, or else the one leaf."""

    def __init__(self, name: str, first: Snapshot, carries_scalars: bool = False) -> None:
        self.name, self.structure, self._first = name, first.structure, first
        self.slots: list[Carried | SnapshotLeaf] = [
            Carried(type_of(x.contents))
            if carries_scalars and trees.is_numeric(x.identity) and not _is_array(x.identity)
            else x
            for x in first.leaves
        ]

    def join(self, other: Snapshot, epoch: int) -> bool:
        """Take in another binding, and say whether that changed anything.

        Of possible aliases, only those older than `epoch` will exist outside the region.
        """
        if other.structure != self.structure:
            raise self._conflict(f"has the forms {self.structure} and {other.structure}")
        before = self._summary()
        for i, (slot, leaf) in enumerate(zip(self.slots, other.leaves)):
            if isinstance(slot, SnapshotLeaf):
                if _are_same(slot.identity, leaf.identity):
                    continue
                if not trees.is_numeric(slot.identity):
                    raise self._conflict(f"is {slot.identity!r} or {leaf.identity!r}")
                self.slots[i] = self._widened(Carried(type_of(slot.contents)), slot, epoch)
            self._widened(self.slots[i], leaf, epoch)  # type: ignore[arg-type]
        return self._summary() != before

    def carry_what_is_newer(self, epoch: int) -> None:
        """For a variable that is bound on one side only: its values cannot leave by themselves."""
        for i, slot in enumerate(self.slots):
            if (
                isinstance(slot, SnapshotLeaf)
                and is_value(slot.identity)
                and slot.identity.epoch >= epoch
            ):
                self.slots[i] = self._widened(Carried(type_of(slot.contents)), slot, epoch)

    def _summary(self) -> object:
        return [slot.summary() if isinstance(slot, Carried) else None for slot in self.slots]

    def _widened(self, slot: Carried, leaf: SnapshotLeaf, epoch: int) -> Carried:
        if not trees.is_numeric(leaf.identity):
            raise self._conflict(f"is {slot.type} or {leaf.identity!r}")
        old, new = slot.type, type_of(leaf.contents)
        are_numbers = all(type(n) is int for n in old.shape + new.shape)
        if (
            old.ndim != new.ndim
            or (old.ndim and old.dtype != new.dtype)
            or (are_numbers and old.shape != new.shape)
        ):
            raise self._conflict(f"is {old} or {new}")
        for m, n in zip(old.shape, new.shape):
            unify(m, n, f"{self.name} must keep its shape, but {{a}} becomes {{b}}")
        slot.type = ArrayType(old.shape, result_dtype(old, new), old.weak and new.weak)
        if leaf.others is not None:
            slot.is_shared = True
            slot.others |= {id(x): x for x in leaf.others if x.epoch < epoch}
        return slot

    def _conflict(self, what: str) -> NotKept:
        return NotKept(
            f"{self.name.strip('<>')} {what}, depending on data or on the pass of a loop",
            "Give it one type, and one shape, on every path.",
        )

    @property
    def types(self) -> list[ArrayType]:
        return [x.type.with_shape(x.type.shape) for x in self.slots if isinstance(x, Carried)]

    def operands(self, g: Algebra, binding: Snapshot | None) -> list[Data]:
        """The carried leaves of a binding in their common types, or zeros if there is none."""
        if binding is None:
            return [
                g.full(of.shape, 0, of.dtype) if of.shape else of.dtype.type(0) for of in self.types
            ]
        pairs = zip(self.slots, binding.leaves)
        return [
            _converted(g, x.contents, slot.type) for slot, x in pairs if isinstance(slot, Carried)
        ]

    def value(self, results: Iterator[Data]) -> Data:
        """The variable, made from the next of the `results`."""
        if not self.types:
            return self._first.whole
        leaves = []
        for slot in self.slots:
            x = slot.identity if isinstance(slot, SnapshotLeaf) else next(results)
            if isinstance(slot, Carried) and slot.type.weak:
                x = AS_PYTHON(x)
            elif isinstance(slot, Carried) and slot.is_shared:
                x = snapshot(x)
                x.origin = Shared(self.name.strip("<>"), list(slot.others.values()))
            leaves.append(x)
        return trees.unflatten(self.structure, leaves)

    def retire(self, binding: Snapshot) -> None:
        """Mark the arrays that were taken by value, in case something unseen still holds one."""
        for slot, leaf in zip(self.slots, binding.leaves):
            if isinstance(slot, Carried) and _is_array(leaf.identity) and leaf.others is None:
                if journal := views.JOURNAL.get():
                    journal.note(leaf.identity)
                leaf.identity.origin = Moved(self.name)


def _converted(g: Algebra, x: Data, of: ArrayType) -> Data:
    if isinstance(x, int | float | complex | np.generic) and not is_value(x):
        return of.dtype.type(x)
    return g.astype(x, of.dtype) if is_weak(x) or x.dtype != of.dtype else x


def _are_same(a: Data, b: Data) -> bool:
    is_constant = type(a) is type(b) and type(a) in (bool, int, float, str)
    return a is b or (is_constant and repr(a) == repr(b))
