"""An operation that algrad does not know, which its own library evaluates and differentiates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, dtype_of, type_of
from algrad.algebra.operation import Args, Flags, Operation, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.control.staged import are_inexact, select, unselect
from algrad.errors import UnsupportedError

Function = Callable[..., Args]  # from the library's arrays to a sequence of them


class Library(Protocol):
    def call(self, function: Function, arrays: Args) -> Args:
        """The results of `function` on ndarrays, as ndarrays."""

    def vjp(self, function: Function, args: Args, cotangents: Args) -> Args:
        """The cotangents of all arguments, by the library's own reverse mode."""


@dataclass(eq=False)
class LibraryCall(Operation):
    """Its results are always a tuple. Its derivative is another such call, so any order works."""

    label: str
    library: Library = field(repr=False)
    function: Function = field(repr=False)
    types: Sequence[ArrayType] = field(repr=False)

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return tuple(self.library.call(self.function, [np.asarray(x) for x in args]))

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.types)

    def vjp(self, g: Algebra[V], cotangent: Args, args: Args[V], y: Args, wanted: Flags) -> Args:
        if any(dtype_of(x).kind == "c" for x in (*args, *self.types)):
            raise UnsupportedError(
                f"algrad does not know {self.label}, and has no complex derivative for it",
                "Write it with other functions, or define it as an ag.Operation.",
            )
        n, active = len(args), are_inexact(self.types)

        def pullback(*xs: Data) -> Args:
            def restricted(*chosen: Data) -> Args:
                given = unselect(chosen, wanted)
                merged = [old if new is None else new for new, old in zip(given, xs)]
                return select(self.function(*merged), active)

            return self.library.vjp(restricted, select(xs[:n], wanted), xs[n:])

        types = [ArrayType(of.shape, of.dtype) for of in map(type_of, select(args, wanted))]
        seeds = [or_zeros(g, c, of) for c, of in select(list(zip(cotangent, self.types)), active)]
        found: Data = g.bind(replace(self, function=pullback, types=types), *args, *seeds)
        return unselect(found, wanted)
