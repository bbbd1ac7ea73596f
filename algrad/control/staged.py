"""Tracing a function into a program, and the list helpers that the rules of loops share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from algrad.algebra.arraytype import ArrayType, Data, Namespace, is_inexact, type_of
from algrad.algebra.operation import Args, Call, Flags, or_zeros
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.backends.drivers import Flat
from algrad.backends.eval import Eval
from algrad.backends.plain import RUNNING
from algrad.backends.trace import traced

# True while the body of a loop is traced, once for all its passes.
IN_LOOP = ContextVar("in_loop", default=False)


class Staged(Call):
    """An operation that holds traced programs. It evaluates by running them."""

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return self.expand(Eval(xp), *args)


def stage(function: Flat, types: Sequence[ArrayType], name: str) -> tuple[Program, list[Value]]:
    """The program of a function that takes an algebra first, and the values that it captured."""
    return traced(lambda *xs: function(RUNNING.get(), *xs), types, name)


def stage_loop(step: Flat, types: Sequence[ArrayType], name: str) -> tuple[Program, list[Value]]:
    """As `stage`, for a function that will run many times."""
    token = IN_LOOP.set(True)
    try:
        return stage(step, types, name)
    finally:
        IN_LOOP.reset(token)


def strong_type(x: Data) -> ArrayType:
    """The type of `x`, with a Python scalar counted as the NumPy scalar that it would become."""
    of = type_of(x)
    return ArrayType(of.shape, of.dtype)


def split(items: Args, *lengths: int) -> Iterator[list[Data]]:
    """Consecutive runs of the given lengths, and then the rest."""
    start = 0
    for length in lengths:
        yield list(items[start : start + length])
        start += length
    yield list(items[start:])


def select(items: Args, flags: Flags) -> list[Data]:
    return [item for item, flag in zip(items, flags) if flag]


def unselect(items: Args, flags: Flags) -> list[Data]:
    """The inverse of `select`, with None for what that dropped."""
    rest = iter(items)
    return [next(rest) if flag else None for flag in flags]


def instantiate_zeros(g: Algebra, terms: Args, likes: Args, flags: Flags) -> list[Data]:
    """The selected tangents or cotangents, with zeros like their value in place of each None."""
    return [or_zeros(g, term, like) for term, like, flag in zip(terms, likes, flags) if flag]


def are_inexact(items: Args) -> list[bool]:
    return [is_inexact(x) for x in items]


def are_present(items: Args) -> list[bool]:
    return [x is not None for x in items]
