"""Answers Python's questions about traced values from the real arguments, and guards each answer.

The program is then right for every call on which its guards hold. Nothing is computed until a
question is asked, so a function that asks none pays nothing.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, is_inexact
from algrad.algebra.dispatch import contents_of
from algrad.algebra.handlers import DATA_ERRORS
from algrad.algebra.operations.comparison import ISNAN
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.reductions import All
from algrad.algebra.program import Instruction, Var
from algrad.algebra.questions import deciding_part
from algrad.algebra.uses import SAMPLE, Use
from algrad.algebra.value import Value
from algrad.backends.foreign import default_algebra
from algrad.backends.trace import Trace
from algrad.errors import AlgradError

_MOST_BYTES = 1 << 30  # of intermediate results. Older ones are dropped, and recomputed if needed.


class SideExit(AlgradError):
    """A call has left the path that its program was traced on."""


class RunInPython(Exception):
    """This call is to be made without compiling. The user is told of any `cause`, once."""

    def __init__(self, cause: AlgradError | None = None) -> None:
        self.cause = cause


class Guards:
    """The oracle of one trace, and the `exits` of the guards that it has recorded."""

    def __init__(self, trace: Trace) -> None:
        self._trace, trace.oracle = trace, self._answer
        # The error of an operation arrives late, where a handler that is not its own may catch it.
        self.has_failed = False
        self.exits: list[SideExit] = []
        self._inputs: dict[Var, Data] = {}
        self._results: dict[Var, Data] = {}
        self._definitions: dict[Var, Instruction] = {}
        self._defined = self._bytes = 0
        self._answered: set[tuple[Var, Use]] = set()

    def variable(self, x: Data) -> Value:
        """A new input of the program, whose contents in this call are `x`."""
        value = self._trace.variable(x)
        self._inputs[value.payload] = x
        return value

    def pin(self, x: Data, cause: AlgradError) -> None:
        """Add an input that must equal `x`, which the function is then given as a constant."""
        self._require_equal(self.variable(x), x, SideExit(cause.reason, cause.advice))
        self.exits[-1].location = cause.location

    def _answer(self, value: Value, use: Use) -> Data:
        if use is not SAMPLE and (value.payload, use) not in self._answered:
            self._answered.add((value.payload, use))
            part = deciding_part(self._trace, value, use)
            contents = contents_of(self._contents(part.payload), use)
            self._require_equal(part, contents, SideExit(f"{use} depends on data"))
        return self._contents(value.payload)

    def _require_equal(self, value: Value, contents: Data, side_exit: SideExit) -> None:
        g = self._trace
        if value.dtype.kind == "b" and not value.shape:
            same = value if contents else g.logical_not(value)
        else:
            same = g.equal(value, contents)
        if is_inexact(value) and (missing := np.isnan(np.asarray(contents))).any():
            same = g.where(missing, g.bind(ISNAN, value), same)
        self.exits.append(side_exit)
        g.bind(Guard(side_exit), g.bind(All(tuple(range(same.ndim))), same) if same.shape else same)

    @np.errstate(all="ignore")
    def _contents(self, wanted: Var) -> Data:
        """Run the instructions that `wanted` depends on, unless their results are known."""
        for instruction in self._trace.instructions[self._defined :]:
            self._definitions.update(dict.fromkeys(instruction.results, instruction))
        self._defined = len(self._trace.instructions)
        self._inputs.update(self._trace.captured())
        if self._bytes > _MOST_BYTES:
            self._results = dict(list(self._results.items())[len(self._results) // 2 :])
            self._bytes = sum(map(_bytes, self._results))
        inputs, results, pending = self._inputs, self._results, [wanted]
        while pending:
            if pending[-1] in inputs or pending[-1] in results:
                pending.pop()
                continue
            step = self._definitions[pending[-1]]
            if missing := [x for x in step.variables if x not in inputs and x not in results]:
                pending += missing
                continue
            args = [inputs.get(x, results.get(x)) if type(x) is Var else x for x in step.args]
            try:
                y = default_algebra(args).bind(step.op, *args)
            except DATA_ERRORS:
                self.has_failed = True
                raise
            results.update(zip(step.results, y if step.several else [y]))
            self._bytes += sum(map(_bytes, step.results))
        return inputs[wanted] if wanted in inputs else results[wanted]


def _bytes(x: Var) -> int:
    return int(x.type.size) * x.dtype.itemsize
