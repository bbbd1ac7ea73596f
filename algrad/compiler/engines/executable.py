"""Calls a program that an engine has compiled, and raises the error of a check that failed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from algrad.algebra.arraytype import Data, is_weak
from algrad.algebra.operation import Args
from algrad.algebra.program import Program, Var
from algrad.algebra.trees import Structure

Entry: TypeAlias = Callable[..., Data] | None


class Executable:
    """A call waits for the device only if the program has checks, or returns a Python number."""

    entry: Entry = None

    def __init__(self, program: Program, nest: Structure) -> None:
        self._nest = nest
        self._numbers = [(i, y) for i, y in enumerate(program.outputs) if is_weak(y)]
        self.errors: list[Exception] = []

    def run(self, *inputs: Data) -> Args:
        """What `Engine.staged` returns."""
        raise NotImplementedError

    def read(self, x: Data) -> Data:
        """A scalar array as a Python number, or None if it has no contents."""
        raise NotImplementedError

    def check_unread(self, status: Data) -> None:
        """Deal with a status that has no contents."""

    def __call__(self, *inputs: Data) -> Data:
        ys = self.run(*inputs)
        if self.errors:
            status, *ys = ys
            if code := self.read(status):
                raise self.errors[code - 1].with_traceback(None)
            if code is None:
                self.check_unread(status)
        for i, y in self._numbers:
            number = self.read(ys[i]) if type(y) is Var else y
            ys = ys if number is None else [*ys[:i], number, *ys[i + 1 :]]
        return self._nest.unflatten(ys)
