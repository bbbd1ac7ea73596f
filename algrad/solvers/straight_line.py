"""A solver's function as straight-line code, in which each test that can make it jump is a step.

Branches become `where` (if-conversion), and short loops with a branch in them are unrolled.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_inexact
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Flags, Operation
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Gather
from algrad.algebra.program import (
    Instruction,
    Program,
    Var,
    all_instructions,
    eliminate_dead_code,
)
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.control.batching import always_finishes
from algrad.control.checkpoint import Checkpoint
from algrad.control.cond import Cond, bind_cond
from algrad.control.scan import Scan
from algrad.control.staged import are_inexact, split, stage
from algrad.control.while_loop import WhileLoop
from algrad.errors import located

ROUNDINGS = "floor", "ceil", "trunc", "rint"
DIVISIONS = "floor_divide", "remainder", "fmod"
COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
RANKINGS = "argmax", "argmin", "argsort"
_SIGNS = "sign", "signbit", "arctan2"
_SWITCHES = frozenset({*ROUNDINGS, *DIVISIONS, *COMPARISONS, *RANKINGS, *_SIGNS, "searchsorted"})
_MOST_UNROLLED = 1000  # operations in all the passes of one loop


def is_switch(op: Operation, args: Args) -> bool:
    """Whether the result jumps as real arguments pass some place."""
    is_real = all(dtype_of(x).kind != "c" for x in args) and any(map(is_inexact, args))
    return is_real and (op.name in _SWITCHES or (type(op) is Astype and op.dtype.kind in "iu"))


def straight_line(program: Program, with_kinks: bool = False) -> Program:
    """The program, less its guards. `with_kinks` spells out the test in `abs` and `maximum`."""

    def run(g: Algebra, *args: Data) -> Args:
        return _Writer(g, with_kinks).run(program, args, None)

    return eliminate_dead_code(stage(run, [x.type for x in program.inputs], "a solver")[0])


class _Writer:
    """Wherever it takes a `mask`, that says whether the code is reached. None means always."""

    def __init__(self, g: Algebra, with_kinks: bool) -> None:
        self.g, self._with_kinks = g, with_kinks

    def run(self, program: Program, args: Args, mask: Data) -> list[Data]:
        values = dict(zip(program.inputs, args))
        for step in program.instructions:
            with located(step.location):
                ys = self._step(step, [values[x] if type(x) is Var else x for x in step.args], mask)
            values.update(zip(step.results, ys))
        return [values[y] if type(y) is Var else y for y in program.outputs]

    def _step(self, step: Instruction, args: Args, mask: Data) -> Args:
        g, op = self.g, step.op
        if type(op) is Guard:
            return args
        if type(op) is Checkpoint:
            return self.run(op.body, args, mask)
        if type(op) is Cond:
            return self._branches(op, args, mask)
        if isinstance(op, Scan | WhileLoop) and (ys := self._unrolled(op, args, mask)):
            return ys
        if self._with_kinks and (y := _with_test(g, op, args)) is not None:
            return [y]
        is_safe = always_finishes(step) or _is_in_range(op, args)
        if is_safe and not any(map(is_value, args)) and not (step.several or step.results[0].shape):
            with np.errstate(all="ignore"):
                return [NUMPY.bind(op, *args)]  # so that a loop's counter stays known

        def taken(h: Algebra) -> Args:
            y = h.bind(op, *args)
            return y if step.several else [y]

        def skipped(h: Algebra) -> Args:
            """A test of NaN never changes, so what follows has no switch."""
            return [h.full(y.shape, np.nan if is_inexact(y) else 0, y.dtype) for y in step.results]

        return taken(g) if is_safe or mask is None else bind_cond(g, mask, taken, skipped)

    def _branches(self, op: Cond, args: Args, mask: Data) -> Args:
        g, ((test,), *operands) = self.g, split(args, 1, len(op.if_true.inputs))
        sides = list(zip((op.if_true, op.if_false), operands))
        if not is_value(test):
            return self.run(*sides[not test], mask)
        masks = [x if mask is None else g.logical_and(mask, x) for x in (test, g.logical_not(test))]
        a, b = (self.run(*side, each) for side, each in zip(sides, masks))
        return [x if x is y else g.where(test, x, y) for x, y in zip(a, b)]

    def _unrolled(self, op: Scan | WhileLoop, args: Args, mask: Data) -> Args | None:
        """The results of a short loop with a switch in it, if it only counts its passes.

        An iteration is left as it is: near convergence its tests are of rounding noise.
        """
        steps = list(all_instructions(op.body))
        n = op.carried if type(op) is Scan else len(op.body.outputs)
        if not any(map(self._has_test, steps)) or self._tests(op.body, are_inexact(args[:n])):
            return None
        most = _MOST_UNROLLED // len(steps)
        if isinstance(op, Scan):
            is_short = type(op.length) is int and 0 < op.length <= most
            return self._scanned(op, args, mask) if is_short else None
        carry, for_test, for_body = op.parts(args)
        for _ in range(most + 1):
            if is_value(going := self.run(op.test, [*carry, *for_test], mask)[0]):
                break
            if not going:
                return carry
            carry = self.run(op.body, [*carry, *for_body], mask)
        return None

    def _scanned(self, op: Scan, args: Args, mask: Data) -> Args:
        carry, xs, fixed = split(args, op.carried, op.sequences)
        order, rows = slice(None, None, -1 if op.reverse else 1), []
        for i in range(op.length)[order]:
            results = self.run(op.body, [*carry, *(x[i] for x in xs), *fixed], mask)
            carry, row = split(results, op.carried)
            rows.append(row)
        return *carry, *map(self.g.stack, zip(*rows[order]))

    def _has_test(self, step: Instruction) -> bool:
        return is_switch(step.op, step.args) or (self._with_kinks and _is_kink(step.op, step.args))

    def _tests(self, program: Program, flags: Flags) -> bool:
        """Whether a switch depends on any of the first inputs that are flagged."""
        found = {x for x, flag in zip(program.inputs, flags) if flag}
        for step in program.instructions:
            reached = [type(x) is Var and x in found for x in step.args]
            if not any(reached):
                continue
            if type(op := step.op) is Cond:
                sides = split(reached[1:], len(op.if_true.inputs))
                if any(map(self._tests, (op.if_true, op.if_false), sides)):
                    return True
            elif isinstance(op, Call):
                if any(map(self._has_test, all_instructions(Program([], [step], [])))):
                    return True
            elif self._has_test(step):
                return True
            found.update(step.results)
        return False


def _is_in_range(op: Operation, args: Args) -> bool:
    """Whether this reads an array at known places that it has."""
    if type(op) is not Gather or any(map(is_value, args[1:])):
        return False
    sizes = args[0].shape[op.axis :]
    return all(type(n) is int and np.all((-n <= i) & (i < n)) for i, n in zip(args[1:], sizes))


def _is_kink(op: Operation, args: Args) -> bool:
    kinds = {dtype_of(x).kind for x in args}
    return op.name in ("abs", "maximum", "minimum", "relu") and "f" in kinds and "c" not in kinds


def _with_test(g: Algebra, op: Operation, args: Args) -> Data | None:
    if not _is_kink(op, args):
        return None
    a, b = args if len(args) == 2 else (args[0], g.negative(*args) if op.name == "abs" else 0)
    return g.where((g.less if op.name == "minimum" else g.greater)(a, b), a, b)
