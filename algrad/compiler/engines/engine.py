"""The algebra that stages a program in another library's compiler.

Nothing can be raised, or read, from inside such a program. So a failed check writes its number to
a `status`, which every loop and branch carries along, and which the caller reads at the end.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import ClassVar, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, is_weak, result_dtype
from algrad.algebra.operation import Args, Call, Operation, is_builtin
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.linalg.resolvent import Resolvent
from algrad.algebra.program import Instruction, Program, Var
from algrad.backends.devices.algebra import Device, promoted_dtypes
from algrad.compiler.engines.loop_reversal import reversed_loop
from algrad.compiler.passes.integers import check_integers
from algrad.compiler.passes.loops import prune
from algrad.compiler.passes.simplify import simplify
from algrad.control.checkpoint import Checkpoint
from algrad.control.cond import Cond
from algrad.control.loop_pullback import LoopPullback
from algrad.control.scan import Scan
from algrad.control.staged import split, stage
from algrad.control.while_loop import WhileLoop
from algrad.errors import NeedsDataError, located

# From flat arrays to flat arrays. It captures none, since PyTorch's loops and branches cannot.
Region: TypeAlias = Callable[..., Args]
_FINE = np.int32(0)


def prepared(program: Program) -> Program:
    """The program after the passes that an engine needs. Fusion is left to the engine."""
    return check_integers(prune(simplify(program)))


class Engine(Device):
    """A subclass writes `branch`, `repeat` and `scan` with its library's own."""

    # What the library raises where code asks for the contents of a staged array.
    reading_errors: ClassVar[tuple[type[Exception], ...]]
    status: Data  # 0, or one more than the place in `errors` of the first check that failed
    errors: list[Exception]

    def branch(self, test: Data, if_true: Region, if_false: Region, operands: Args) -> Args:
        raise NotImplementedError

    def repeat(self, step: Region, first: Args, fixed: Args) -> Args:
        """Run `carry = step(*carry, *fixed)` for as long as the flag `carry[0]` holds."""
        raise NotImplementedError

    def scan(self, op: Scan, step: Region, first: Args, xs: Args, fixed: Args) -> Args:
        """The last carry and the stacked rows of `step(*carry, *row, *fixed)`."""
        raise NotImplementedError

    def isolated(self, args: Args) -> Args:
        """The same arrays, hidden from the engine's common subexpression elimination (CSE)."""
        return args

    def has_contents(self, x: Data) -> bool:
        return False

    def require(self, holds: Data, error: Callable[[], Exception]) -> None:
        self.errors.append(error())
        is_first = self.logical_and(self.equal(self.status, 0), self.logical_not(holds))
        self.status = self.where(is_first, np.int32(len(self.errors)), self.status)

    def staged(self, program: Program, errors: list[Exception], *inputs: Data) -> Args:
        """The outputs of a whole program, after its status if it makes any check.

        It fills `errors` with what the checks would raise.
        """
        self.errors = []
        status, *ys = self._region(program, self.converted(_FINE), *inputs)
        errors[:] = self.errors
        return [status, *ys] if errors else ys

    def _region(self, program: Program, status: Data, *inputs: Data) -> Args:
        self.status, values = status, dict(zip(program.inputs, inputs, strict=True))
        for step in program.instructions:
            with located(step.location):
                y = self._instruction(step, [values[x] if type(x) is Var else x for x in step.args])
            ys = y if step.several else [y]
            values.update((x, self.converted(y, x.dtype)) for x, y in zip(step.results, ys))
        ys = [values[x] if type(x) is Var else self.converted(x) for x in program.outputs]
        return self.status, *ys

    def _instruction(self, step: Instruction, args: Args) -> Data:
        op = step.op
        if rule := _CONTROL.get(type(op)):
            self.status, *ys = rule(self, op, *map(self.converted, args))
            return ys if step.several else ys[0]
        if isinstance(op, Call | Resolvent):  # their `evaluate` would find an algebra of its own
            return self._traced(op.expand, args)
        if any(type(x) is Var and x.weak for x in step.args):
            args = self._promoted(step, args)
        try:
            return self.apply(op, *args)
        except Exception as error:
            # Whatever else may be wrong with a user's operation, a replay will report it.
            if is_builtin(op) and not isinstance(error, self.reading_errors):
                raise
            raise NeedsDataError(f"the operation {op.name} needs real arrays") from error

    def _promoted(self, step: Instruction, args: Args) -> Args:
        """An array that stands for a Python scalar takes the precision of what it meets."""
        dtypes = [result_dtype(*step.args)] * len(args)
        if type(step.op) in self.rules:
            dtypes = promoted_dtypes(type(step.op), step.args, [y.type for y in step.results])
        triples = zip(args, dtypes, step.args)
        return [self.converted(x, dtype) if is_weak(like) else x for x, dtype, like in triples]

    def _traced(self, function: Callable[..., Args], args: Args) -> Args:
        """The results of `function(algebra, *args)`, by way of its program."""
        program, _ = stage(function, [self.type_of(x) for x in args], "jit")
        self.status, *ys = self._region(prepared(program), self.status, *map(self.converted, args))
        return ys

    # Each of these gives the status, and then the results.

    def _guard(self, op: Guard, holds: Data) -> Args:
        self.require(holds, op.marked)
        return self.status, holds

    def _checkpoint(self, op: Checkpoint, *args: Data) -> Args:
        return self._region(op.body, self.status, *self.isolated(args))

    def _cond(self, op: Cond, test: Data, *args: Data) -> Args:
        n = len(op.if_true.inputs)
        return self.branch(
            test,
            lambda status, *xs: self._region(op.if_true, status, *xs[:n]),
            lambda status, *xs: self._region(op.if_false, status, *xs[n:]),
            [self.status, *args],
        )

    def _scan(self, op: Scan, *args: Data) -> Args:
        if op.length == 0:
            return self.status, *map(self.converted, op.expand(self, *args))
        first, xs, fixed = split(args, op.carried, op.sequences)
        return self.scan(op, partial(self._region, op.body), [self.status, *first], xs, fixed)

    def _while_loop(self, op: WhileLoop, *args: Data) -> Args:
        def tested(status: Data, carry: Args, for_test: Args) -> Args:
            status, going = self._region(op.test, status, *carry, *for_test)
            # A guard may be all that keeps the loop from running for ever.
            return going & (status == 0), status, *carry

        def step(going: Data, status: Data, *state: Data) -> Args:
            carry, for_test, for_body = op.parts(state)
            status, *carry = self._region(op.body, status, *carry, *for_body)
            return tested(status, carry, for_test)

        first, for_test, for_body = op.parts(args)
        return self.repeat(step, tested(self.status, first, for_test), for_test + for_body)[1:]

    def _loop_pullback(self, op: LoopPullback, *args: Data) -> Args:
        ys = self._traced(partial(reversed_loop, op), args)
        return self.status, *ys


_CONTROL: dict[type[Operation], Callable[..., Args]] = {
    Guard: Engine._guard,
    Checkpoint: Engine._checkpoint,
    Cond: Engine._cond,
    Scan: Engine._scan,
    WhileLoop: Engine._while_loop,
    LoopPullback: Engine._loop_pullback,
}
