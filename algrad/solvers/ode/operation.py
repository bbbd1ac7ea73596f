"""A whole run of a stepper as one operation, whose derivatives are operations of the same kind.

Each knows how often it has been differentiated and in what, so that its error control can cover
that derivative. Outside `jit`, it is interpreted at first and compiled once that has cost enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, Namespace, type_of
from algrad.algebra.operation import Args, Elementwise, Flags, Operation, Pullback, batch_size
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import jvp_flat, vjp_flat, vmap_flat
from algrad.backends.eval import NUMPY, Eval
from algrad.backends.plain import outside_transforms
from algrad.compiler.executable import executable
from algrad.compiler.passes.loops import prune
from algrad.control.custom import Custom
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import (
    are_inexact,
    are_present,
    instantiate_zeros,
    select,
    stage,
    unselect,
)

_INTERPRETED = 120  # attempts at a step. Compiling takes about as long as interpreting so many.
_BUDGET: ContextVar[list[float] | None] = ContextVar("budget", default=None)


class _Spent(BaseException):
    """Ends an interpreted run. It is no `Exception`, so that nothing on the way catches it."""


class Tick(Elementwise):
    """The identity, which counts the attempts of an interpreted run. It compiles to nothing."""

    differentiable = False

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        if budget := _BUDGET.get():
            budget[0] -= 1
            if budget[0] < 0:
                raise _Spent
        return x

    def expand(self, g: Algebra, x: Data) -> Data:
        return x


TICK = Tick()


class Sensitivity(NamedTuple):
    """The order of a derivative, and which arguments of the first operation it is taken in."""

    order: int
    active: tuple[bool, ...]

    def raised(self, flags: Flags) -> Sensitivity:
        return Sensitivity(self.order + 1, tuple(a or bool(b) for a, b in zip(self.active, flags)))


Job: TypeAlias = Callable[[Algebra, Sensitivity, Args], Args]


class TypedJob:
    """A job on arguments of given types, with its code and its derivatives as they are needed."""

    def __init__(self, job: Job, sensitivity: Sensitivity, types: list[ArrayType]) -> None:
        self.job, self.sensitivity, self.types = job, sensitivity, types
        self._program: Program | None = None
        self._compiled: Callable[..., Args] | None = None
        self._budget: list[float] = [_INTERPRETED]
        self._derived: dict[Hashable, TypedJob] = {}

    @np.errstate(all="ignore")
    def run(self, g: Algebra, *args: Data) -> Args:
        return self.job(g, self.sensitivity, args)

    @property
    def program(self) -> Program:
        if self._program is None:
            with outside_transforms():
                self._program = stage(self.run, self.types, "solve_ivp")[0]
        return self._program

    def __call__(self, *args: Data) -> Args:
        """The results for plain arguments."""
        program = self.program
        if self._compiled is None:
            token = _BUDGET.set(self._budget)
            try:
                with np.errstate(all="ignore"), outside_transforms():
                    return list(map(NUMPY.copy, prune(program).run(NUMPY, *args)))
            except _Spent:
                self._budget = [math.inf]
            finally:
                _BUDGET.reset(token)
            nest = trees.flatten((0,) * len(program.outputs))[1]
            self._compiled = executable(program, nest, None)
        return self._compiled(*args)

    def bind(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple(g.bind(Integration(self.run, len(args), self, label="solve_ivp"), *args))

    def derived(self, key: Hashable, job: Job, sensitivity: Sensitivity, args: Args) -> TypedJob:
        types = [type_of(x) for x in args]
        return self._derived.setdefault((key, *types), TypedJob(job, sensitivity, types))


@dataclass(eq=False)
class Integration(Custom):
    """Runs a `TypedJob`."""

    routine: TypedJob = field(repr=False)

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return tuple(self.routine(*args)) if xp is np else self.expand(Eval(xp), *args)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple((self.program or self.routine.program).run(g, *args))

    def staged(self, args: Args) -> tuple[Operation, Args]:
        return self if self.program else replace(self, program=self.routine.program), args

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        routine, n, present = self.routine, len(args), tuple(are_present(tangents))

        def job(h: Algebra, sensitivity: Sensitivity, xs: Args) -> Args:
            def function(h: Algebra, *xs: Data) -> Args:
                return routine.job(h, sensitivity, xs)

            ys, slopes = jvp_flat(h, function, xs[:n], unselect(xs[n:], present))
            return *ys, *instantiate_zeros(h, slopes, ys, [True] * len(ys))

        xs = [*args, *select(tangents, present)]
        found = routine.derived(("jvp", present), job, routine.sensitivity.raised(present), xs)
        results = found.bind(g, *xs)
        ys, slopes = results[: len(results) // 2], results[len(results) // 2 :]
        # The solution itself comes from the steps of the plain call, whatever its derivatives need.
        ys = ys if routine.sensitivity.order else g.bind(self, *args)
        return ys, unselect(select(slopes, are_inexact(ys)), are_inexact(ys))

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        routine, n, flags = self.routine, len(args), tuple(map(bool, wanted))

        def pullback(cotangents: Args) -> Args:
            seeded = tuple(are_present(cotangents))

            def job(h: Algebra, sensitivity: Sensitivity, xs: Args) -> Args:
                def function(h: Algebra, *xs: Data) -> Args:
                    return routine.job(h, sensitivity, xs)

                found = vjp_flat(h, function, xs[:n], flags)[1](unselect(xs[n:], seeded))
                return instantiate_zeros(h, found, xs, flags)

            xs, sensitivity = (
                [*args, *select(cotangents, seeded)],
                routine.sensitivity.raised(flags),
            )
            found = routine.derived(("vjp", flags, seeded), job, sensitivity, xs)
            return unselect(found.bind(g, *xs), flags)

        return g.bind(self, *args), pullback

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        """Each problem takes its own steps. Many tangents of one problem share them."""
        routine, size, flags = self.routine, batch_size(args, batched), tuple(map(bool, batched))
        if any(flags[: len(routine.sensitivity.active)]):
            return one_example_at_a_time(g, self, args, batched)

        def job(h: Algebra, sensitivity: Sensitivity, xs: Args) -> Args:
            return vmap_flat(h, lambda h, *xs: routine.job(h, sensitivity, xs), xs, flags, size)

        return routine.derived(("vmap", flags), job, routine.sensitivity, args).bind(g, *args)
