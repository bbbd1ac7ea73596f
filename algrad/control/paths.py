"""Python's branches in a function that is traced once for many inputs, such as a loop's body.

There is no single answer to `if x > 0` there. So the function runs once for each path, and the
paths are joined with `cond` where they part. A path that raises becomes a guard.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import refreshed
from algrad.algebra.operation import Args
from algrad.algebra.operations.guard import Guard
from algrad.algebra.program import Instruction, Var, instruction_key
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import truth
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.drivers import Flat
from algrad.backends.trace import Trace
from algrad.control.cond import bind_cond
from algrad.errors import (
    AlgradError,
    Location,
    NeedsDataError,
    PathVariesError,
    ShapeError,
    user_location,
)

MOST_PATHS = 64
MOST_DECISIONS = 24  # on one path, so that a `while` on a value is given up quickly


@dataclass
class Decision:
    test: Var
    answer: bool
    position: int  # the number of instructions before it
    location: Location | None


@dataclass
class Path:
    """One run of a function. It ends with `outputs`, or with an `error`."""

    decisions: list[Decision] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    outputs: list[Data] = field(default_factory=list)
    error: Exception | None = None


def all_paths(function: Flat) -> Flat:
    """`function`, which takes a `Trace` first, with Python's branches on that trace's values."""

    def explored(trace: Trace, *args: Data) -> Args:
        paths: list[Path] = []
        pending: list[list[Decision]] = [[]]
        while pending:
            given = pending.pop()
            paths.append(path := _run(trace, function, args, given))
            pending += [path.decisions[: i + 1] for i in range(len(given), len(path.decisions))]
            if len(paths) + len(pending) > MOST_PATHS:
                raise _too_many(path.decisions[-1].location)
        if all(path.error for path in paths):
            raise paths[0].error  # type: ignore[misc]
        if len(paths) == 1:
            trace.instructions += path.instructions
            return [trace.wrap(y) if type(y) is Var else y for y in path.outputs]
        try:
            return _Join(trace).run(trace, paths, 0, {})
        except ShapeError as error:
            raise PathVariesError(
                "a Python branch on a value gives results of different types: " + error.reason,
                "Give the results one shape and dtype on every path.",
            ) from None

    return explored


def _run(trace: Trace, function: Flat, args: Args, given: list[Decision]) -> Path:
    """Run with the `given` decisions, but the last one reversed. Any further answer is True."""
    path, outer = Path(), (trace.instructions, trace.oracle)
    answers: dict[Var, bool] = {}
    asked_for: list[Use] = []

    def decide(value: Value, use: Use) -> Data:
        asked_for.append(use)
        if use is not uses.BRANCH or value.size != 1:
            return None
        if (asked := refreshed(value).payload) not in answers:
            i, here = len(path.decisions), user_location()
            if i >= MOST_DECISIONS or (i < len(given) and not _is_same(given[i].location, here)):
                raise _too_many(here)
            answers[asked] = i >= len(given) or (i < len(given) - 1 and given[i].answer)
            test = truth(trace, trace.reshape(value, ())).payload
            path.decisions.append(Decision(test, answers[asked], len(path.instructions), here))
        return np.full(value.shape, answers[asked])[()]

    trace.instructions, trace.oracle = path.instructions, decide
    try:
        path.outputs = trace.program(function(trace, *map(trace.copy, args)))[0].outputs
    except Exception as error:
        # A value in the message of a `raise` is written by the plain call, once the guard fails.
        is_message = isinstance(error, NeedsDataError) and asked_for[-1:] == [uses.FORMAT]
        if (isinstance(error, AlgradError) and not is_message) or not path.decisions:
            raise
        path.error = error
    finally:
        trace.instructions, trace.oracle = outer
    if len(path.decisions) < len(given):
        raise _too_many(given[-1].location)
    return path


def _is_same(a: Location | None, b: Location | None) -> bool:
    return a is b or (a is not None and b is not None and a[:2] == b[:2])


def _too_many(location: Location | None) -> PathVariesError:
    error = PathVariesError(
        "this branch on a value gives a traced function more paths than can be followed",
        "Decorate the function with @ag.loops, or use np.where, ag.cond and ag.while_loop.",
    )
    error.location = location
    return error


class _Join:
    """Binds the instructions of paths again, as a tree of conds in which they share their start."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def run(self, g: Algebra, paths: list[Path], depth: int, known: dict[object, Data]) -> Args:
        """The outputs of `paths`, which agree on their first `depth` decisions."""
        path = paths[0]
        if len(paths) == 1 and path.error is None:
            return self._replay(g, path.instructions, path.outputs, known)
        decision = path.decisions[depth]
        before = path.instructions[: decision.position]
        (test,) = self._replay(g, before, [decision.test], known)
        sides = [[p for p in paths if p.decisions[depth].answer is x] for x in (True, False)]
        for i, side in enumerate(sides):
            if all(p.error for p in side):
                g.bind(Guard(side[0].error), test if i else g.logical_not(test))  # type: ignore[arg-type]
                return self.run(g, sides[1 - i], depth + 1, known)
        a, b = (lambda h, side=side: self.run(h, side, depth + 1, dict(known)) for side in sides)
        return bind_cond(g, test, a, b)

    def _replay(
        self, g: Algebra, instructions: list[Instruction], outputs: Args, known: dict[object, Data]
    ) -> Args:
        """Bind what is not `known` from an earlier path: value numbering."""
        values: dict[Var, Value] = {}

        def value(x: Data) -> Data:
            return x if type(x) is not Var else values[x] if x in values else self.trace.wrap(x)

        for step in instructions:
            args = list(map(value, step.args))
            key = instruction_key(step.op, [x.payload if type(x) is Value else x for x in args])
            if key not in known:
                known[key] = g.bind(step.op, *args)
            values.update(zip(step.results, known[key] if step.several else [known[key]]))
        return list(map(value, outputs))
