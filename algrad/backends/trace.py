"""The interpreter that computes nothing, and writes down a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar

from algrad.algebra import uses
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.buffers import Snapshots
from algrad.algebra.dispatch import Handle, is_value, snapshot
from algrad.algebra.handlers import RERUNS, guard_if_handled
from algrad.algebra.operation import Args, Call, Elementwise, Operation
from algrad.algebra.operations.indexing import Nonzero, Write
from algrad.algebra.program import Inference, Instruction, Program, Var
from algrad.algebra.questions import is_decision, nonzero_by_counting
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.interpreter import AbstractInterpreter, unboxed
from algrad.backends.plain import Running
from algrad.backends.steps import STEP_WATCH
from algrad.errors import NeedsDataError, PathVariesError, UsageError, user_frame, user_location


class Trace(AbstractInterpreter):
    """Records each operation as an instruction. Captured values become further inputs."""

    # Whether its program is to become machine code.
    is_compiled: ClassVar[bool] = False
    keeps_locations = True

    def __init__(self, transform: str = "jit") -> None:
        super().__init__()
        self._transform, self.caller = transform, id(user_frame())
        self._infer = Inference()
        self.snapshots = Snapshots()
        self._captured: dict[tuple[int, int], tuple[Value, Var]] = {}
        self.inputs: list[Var] = []
        self.instructions: list[Instruction] = []
        # Answers Python's questions about a value, or gives None where it cannot.
        self.oracle: Callable[[Value, Use], Data] = lambda value, use: None

    def variable(self, x: Data) -> Value:
        """A new input of the program, with the type of `x`."""
        self.inputs.append(Var(type_of(x)))
        return self.wrap(self.inputs[-1])

    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, _CHANGED_BY_STAGING):
            if isinstance(op, Nonzero):
                return nonzero_by_counting(self, *args)
            op, args = _staged(op, args)
        operands = [self._operand(x) for x in args]
        inferred = self._infer(op, operands)
        several = isinstance(inferred, tuple)
        results = tuple(map(Var, inferred)) if several else (Var(inferred),)
        # Finding the user's line is a third of the cost of tracing, so long scalar code skips it.
        trivial = (
            isinstance(op, Elementwise) and len(self.instructions) > 1000 and not inferred.shape
        )
        location = None if trivial else user_location()
        self.instructions.append(Instruction(op, operands, results, several, location))
        y = tuple(map(self.wrap, results)) if several else self.wrap(results[0])
        if reruns := RERUNS.get():
            guard_if_handled(reruns, op, args, y)
        return y

    def program(self, outputs: Args) -> tuple[Program, list[Value]]:
        """The program so far, and the captured values to pass it after its own arguments."""
        results = [self._operand(unboxed(y)) for y in outputs]
        captured = self.captured()
        return Program([*self.inputs, *captured], self.instructions, results), [*captured.values()]

    def captured(self) -> dict[Var, Value]:
        """The value of an older algebra that each further input stands for."""
        return {var: value for value, var in self._captured.values()}

    def _operand(self, x: Data) -> Data:
        if not isinstance(x, Handle):
            return self.snapshots.take(x)
        if x.algebra is self:
            return x.payload
        assert is_value(x)
        if x.algebra.dispatch_level > self.dispatch_level:
            raise UsageError(f"a value of an inner transform was returned from {self._transform}")
        key = id(x.payload), id(x.link)
        if key not in self._captured:
            self._captured[key] = snapshot(x), Var(type_of(x))
        return self._captured[key][1]

    def reveal(self, value: Value, use: Use) -> Data:
        decides = is_decision(value, use)
        if decides and (watch := STEP_WATCH.get()):
            watch.note(self)  # the program may be differentiated later
        if decides and (contents := self.oracle(value, use)) is not None:
            return contents
        raise (PathVariesError if decides else NeedsDataError)(
            f"{use} needs the contents of {type_of(value)}, which {self._transform} does not have "
            "while it traces",
            _ADVICE.get(use, _FOR_DECISIONS if decides else _FOR_CONVERSIONS),
        )


_ADVICE = {
    uses.BRANCH: "Use np.where, ag.cond or ag.while_loop, or decorate the function with @ag.loops.",
    uses.MASK: "Keep the shape: np.where(mask, x, 0) in place of x[mask].",
}
_FOR_DECISIONS = (
    "To index an ndarray, use algrad.numpy.take. For a loop, decorate the function with @ag.loops."
)
_FOR_CONVERSIONS = "Use ag.adapt, or `import algrad.numpy as np` and `import algrad.math as math`."


_CHANGED_BY_STAGING = Call, Write, Nonzero


def _staged(op: Call | Write, args: Args) -> tuple[Operation, tuple[Data, ...]]:
    """The operation and arguments to keep in a program, which may run many times."""
    kept, args = op.staged(args) if isinstance(op, Call) else (replace(op, in_place=False), args)
    return kept, tuple(args)


def traced(
    function: Callable[..., Args], types: Sequence[ArrayType], transform: str = "jit"
) -> tuple[Program, list[Value]]:
    """The program of a function from flat arguments to flat results, and what it captured."""
    trace = Trace(transform)
    with Running(trace):
        return trace.program(function(*map(trace.variable, types)))
