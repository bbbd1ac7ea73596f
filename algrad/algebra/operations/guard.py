"""A check that a program makes while it runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NoReturn

from algrad.algebra.arraytype import BOOL, ArrayType, Data, Namespace, V
from algrad.algebra.operation import Args, Flags, Operation
from algrad.algebra.operations.reductions import All

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_MARK = "_algrad_guard"


@dataclass(eq=False)
class Guard(Operation):
    """Raises `error` unless its argument, a boolean scalar, is true.

    Nothing that follows it in a program runs before it, so it can protect an index or a loop.
    """

    error: Exception = field(repr=False)

    differentiable: ClassVar[bool] = False

    def evaluate(self, xp: Namespace, holds: Data) -> Data:
        return holds if holds else self.fail()

    def fail(self, *_: object) -> NoReturn:
        raise self.marked().with_traceback(None)

    def marked(self) -> Exception:
        """The error, in the form that `is_from_guard` knows."""
        vars(self.error)[_MARK] = True
        return self.error

    def infer(self, holds: ArrayType) -> ArrayType:
        return ArrayType((), BOOL)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        g.bind(self, g.bind(All((0,)), args[0]))
        return args[0]


def is_from_guard(error: BaseException) -> bool:
    """Whether `error` was made while a function was traced, and raised later by a `Guard`."""
    return _MARK in vars(error)
