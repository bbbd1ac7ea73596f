"""The trace of one side of a branch, or of one pass of a loop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Elementwise, Operation, is_builtin
from algrad.algebra.operations.arithmetic import ADD, MULTIPLY, SUBTRACT
from algrad.algebra.operations.conversion import AsPython, Astype
from algrad.algebra.views import JOURNAL, Journal
from algrad.backends.plain import RUNNING, Running
from algrad.backends.trace import Trace
from algrad.control.staged import IN_LOOP
from algrad.errors import PathVariesError

# An integer as a constant, under the key None, plus multiples of others, under the ids of theirs.
Affine: TypeAlias = dict[int | None, int]

REGION: ContextVar[Region | None] = ContextVar("region", default=None)


class NotKept(PathVariesError):
    """A loop or branch does something that cannot be traced once for all its passes."""


def change_error(name: str) -> NotKept:
    return NotKept(
        f"{name} would be changed only once, while the loop or branch around it is traced",
        "Keep what changes in local numbers, or in an array that np.zeros makes.",
    )


class Region(Trace):
    """While a region is open inside another, it also takes the operations on that one's values.

    So `x[i]` under `if i < n` is read only in that branch, although `i` and `x` are older.
    """

    def __init__(self) -> None:
        super().__init__("ag.loops")
        outer = RUNNING.get()
        self._parent = outer if isinstance(outer, Region) else None
        self._child: Region | None = None
        self.journal = Journal()
        self.fresh: dict[int, object] = {}  # the lists and dicts made here, which it may change
        self.terms: dict[int, Data] = self._parent.terms if self._parent else {}
        # Results of other operations, so that `i % 4` is the same term each time it is written.
        self._numbered: dict[object, Affine] = self._parent._numbered if self._parent else {}
        self._affine: dict[int, Affine] = self._parent._affine if self._parent else {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Trace the block here. Afterwards, older arrays have their old contents again."""
        tokens = REGION.set(self), JOURNAL.set(self.journal), IN_LOOP.set(True)
        if self._parent:
            self._parent._child = self
        try:
            with Running(self, closes=False):
                yield
        finally:
            if self._parent:
                self._parent._child = None
            for token in tokens:
                token.var.reset(token)  # type: ignore[arg-type]
            self.journal.undo()

    def apply(self, op: Operation, *args: Data) -> Data:
        if self._child:
            return self._child.apply(op, *args)
        y = super().apply(op, *args)
        if is_value(y) and all(not shape_of(x) and dtype_of(x).kind == "i" for x in (y, *args)):
            self._note_affine(op, list(map(self.affine, args)), y)
        return y

    def affine(self, x: Data) -> Affine:
        """An integer scalar as a sum of multiples, from which a slice's width can be read."""
        if not is_value(x) and isinstance(x, int | np.integer):
            return {None: int(x)}
        key = id(x.payload if is_value(x) else x)
        self.terms.setdefault(key, x)
        return self._affine.get(key, {key: 1})

    def _note_affine(self, op: Operation, forms: list[Affine], y: Data) -> None:
        constants = [form[None] for form in forms if form.keys() == {None}]
        if op in (ADD, SUBTRACT):
            form = combined(forms[0], forms[1], 1 if op is ADD else -1)
        elif op is MULTIPLY and constants:
            form = combined({}, forms[forms[0].keys() == {None}], constants[0])
        elif type(op) in (AsPython, Astype):
            form = forms[0]
        elif isinstance(op, Elementwise) and is_builtin(op):
            key = op, *(frozenset(form.items()) for form in forms)
            form = self._numbered.setdefault(key, self.affine(y))
        else:
            return
        self._affine[id(y.payload)] = form
        self.terms[id(y.payload)] = y


def combined(a: Affine, b: Affine, factor: int) -> Affine:
    """`a + factor * b`."""
    sums = {key: a.get(key, 0) + factor * b.get(key, 0) for key in {*a, *b}}
    return {key: n for key, n in sums.items() if n or key is None}
