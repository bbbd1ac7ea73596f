"""The algebra of a dry run: `Check`, with a record of where each value came from and its cost."""

from __future__ import annotations

import dis
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import INT, ArrayType, Data, type_of
from algrad.algebra.operation import Args, Call, Elementwise, Operation, infer_types, needs_running
from algrad.algebra.operations.indexing import Nonzero, Write
from algrad.algebra.operations.layout import Concat, Reshape
from algrad.algebra.program import Program, Var
from algrad.algebra.roots import Root
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.algebra.views import Reshaped
from algrad.backends.check import Check
from algrad.checks.dry import work
from algrad.checks.dry.diagnostics import Diagnostic, Line, line_of
from algrad.checks.dry.examples import step_under
from algrad.checks.dry.guards import GuardRecorder
from algrad.checks.dry.lineage import NO_DOUBTS, Contents, Step, first_step, trace_axes
from algrad.checks.dry.masks import Masks
from algrad.checks.dry.memory import Buffer, Ledger
from algrad.checks.dry.tables import bound_by_tables
from algrad.checks.dry.tallies import Outcome, Tally
from algrad.control.checkpoint import Checkpoint
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.errors import Location, NeedsDataError, ShapeError, user_frame, user_location
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Dim

# NumPy's operators write into a large temporary operand, where nothing else refers to it.
_ELIDED = frozenset({"add", "subtract", "multiply", "divide", "negative", "square"})
_ELIDED_IN_SWEEP = frozenset({"multiply", "negative", "chain", "chain_divide"})  # as in `Hasty`
_ELIDED_FROM = 256 * 1024
_STRICT = ShapeEnv()


class DryRun(Check):
    def __init__(self, guards: GuardRecorder) -> None:
        super().__init__()
        self.guards, self.ledger = guards, Ledger()
        self.tallies: dict[Line, Tally] = defaultdict(Tally)
        self.backward: Tally | None = None  # set while the backward pass runs
        self.elides = True  # whether NumPy itself, and not a graph, would run the operations
        self.steps = 0
        self._tally = Tally()
        self._repeats: Dim = 1
        self._outcomes: dict[object, Outcome] = {}
        self._types: dict[ArrayType, ArrayType] = {}  # one of each, so that `id` tells them apart
        self._masks = Masks()
        self._spoiled = Diagnostic("note", "follows from an error", None)

    def wrap(self, of: ArrayType) -> Value:
        return self._value(first_step(self._one(of)), None)

    def _one(self, of: ArrayType) -> ArrayType:
        return self._types.setdefault(of, of)

    def _value(self, step: Step, buffer: Buffer | None) -> Value:
        return Value(self, Contents(step, buffer), None, step.type.shape, step.type.dtype)

    def constant(self, x: Data) -> Data:
        if isinstance(x, np.ndarray | np.generic | int | float | complex):
            of = self._one(type_of(x))
            return self._value(first_step(of, x), self.ledger.allocate(self.ledger.entry(of)))
        return super().constant(x)

    def duplicate(self, x: Value, unless_temporary: bool = False) -> Value:
        """`x` in memory of its own, or perhaps in its present memory if `x` dies at once."""
        step, over = x.payload.step, [x.payload.buffer] if unless_temporary else []
        return self._value(step, self.ledger.allocate(self.ledger.entry(step.type), over))

    def apply(self, op: Operation, *args: Data) -> Data:
        if needs_running(op):
            return op.expand(self, *args)
        if isinstance(op, Call):
            return self._call(op, args)
        return self._step(op, args)

    def _step(self, op: Operation, args: Args) -> Data:
        guards = self.guards
        self.steps += 1
        if self.steps > guards.premises.most_steps:
            raise NeedsDataError("at these sizes the model's loops are too long to follow")
        location, guards.compared = None if self.backward else guards.where(), None
        contents = [x.payload if getattr(x, "algebra", None) is self else None for x in args]
        sources = [
            c.step if c else first_step(self._one(type_of(x)), x) for c, x in zip(contents, args)
        ]
        if self.elides:
            _release_sources(args, sources)
        if guards.counted:
            bound_by_tables(guards, op, args)
        doubts = NO_DOUBTS
        for source in sources:
            doubts = doubts | source.doubts if source.doubts else doubts
        mistakes = guards.mistakes
        # A traced program's mistakes were reported as it was traced.
        outcome = self._outcome(op, sources, self._spoiled in doubts or bool(guards.location))
        if guards.mistakes != mistakes:
            doubts |= {self._spoiled}
        self._count(location, outcome)
        results = []
        for i, (of, entry) in enumerate(zip(outcome.types, outcome.entries)):
            step = Step(of, op, sources, location)
            step.doubts, step.constant = doubts, i if outcome.several else None
            if self.backward is None:
                trace_axes(step)
                if guards.mistakes == mistakes:
                    guards.lints.watch(step)
            results.append(self._value(step, self._buffer(step, contents, entry)))
        return tuple(results) if outcome.several else results[0]

    def _outcome(self, op: Operation, sources: Sequence[Step], spoiled: bool) -> Outcome:
        types = [x.type for x in sources]
        if isinstance(op, Nonzero):
            positions = ArrayType((self._masks.hits(sources[0]),), INT)
            return self._costed(op, types, (positions,) * types[0].ndim)
        # A user's operation may be mutable, or demand something new each time.
        ours = type(op).__module__.startswith("algrad.") and type(op).__hash__ is not None
        key = (op, *map(id, types)) if ours else None
        if (outcome := self._outcomes.get(key)) is None:
            mistakes = self.guards.mistakes
            outcome = self._costed(op, types, self._inferred(op, types, spoiled))
            if ours and self.guards.mistakes == mistakes:
                self._outcomes[key] = outcome
        return outcome

    def _inferred(self, op: Operation, types: Sequence[ArrayType], spoiled: bool) -> Data:
        guards = self.guards
        before, mistakes = {*guards.diagnostics, *guards.unmet}, guards.mistakes
        guards.after_error, guards.recovers = spoiled, True
        try:
            result = infer_types(op, types)
        finally:
            guards.after_error, guards.recovers = True, False
        for diagnostic in {*guards.diagnostics, *guards.unmet} - before:
            diagnostic.operands = [repr(of) for of in types]
            if diagnostic.severity == "error":
                diagnostic.advice = _advice(op, types)
        if guards.mistakes != mistakes and isinstance(op, Concat):
            guards.suspect(result.shape[op.axis])
        return result

    def _costed(self, op: Operation, args: Sequence[ArrayType], result: Data) -> Outcome:
        several = isinstance(result, tuple)
        types = [
            self._one(ArrayType(of.shape, of.dtype, of.weak))
            for of in (result if several else [result])
        ]
        return Outcome(
            types, several, work.flops(op, args, types), list(map(self.ledger.entry, types))
        )

    def _count(self, location: Location | None, outcome: Outcome) -> None:
        tally = self.backward or self.tallies[line_of(location)]
        if tally is not self._tally:
            self._tally.close()
            self._tally = tally
        tally.add(location, outcome, self._repeats)

    def _buffer(self, step: Step, args: Sequence[Contents | None], entry: int) -> Buffer | None:
        if work.is_view(step):
            return args[0].buffer if args[0] else None
        op, over = step.op, args[:0]
        if isinstance(op, Write) or (self.backward and op and op.name == "add"):
            over = args[:1]
        elif isinstance(op, Elementwise) and op.name in self._elided():
            nbytes = self.ledger.sizes[entry]
            large = not isinstance(nbytes, int) or nbytes >= _ELIDED_FROM
            over = args[: large * (2 if op.name in ("add", "multiply", "chain") else 1)]
        return self.ledger.allocate(entry, [x.buffer for x in over if x])

    def _elided(self) -> frozenset[str]:
        if self.backward and not self.guards.location:
            return _ELIDED_IN_SWEEP
        return _ELIDED if self.elides else frozenset()

    def _call(self, op: Call, args: Args) -> Data:
        """Run each program of a loop or branch once, for its costs and its silent mistakes."""
        if isinstance(op, Checkpoint):
            with self._copied([x for x in args if _is_cotangent(x)]):  # by the trace of a pullback
                return tuple(self._run(op.body, args))
        results = self._step(op, args)
        if isinstance(op, Scan):
            first, last = op.carried, op.carried + op.sequences
            rows = [self.wrap(x.type) for x in op.body.inputs[first:last]]
            with self._repeated(op.length), self._copied(results[:first]):  # the last pass's carry
                self._run(op.body, [*args[:first], *rows, *args[last:]])
            with self._copied(results[first:]):  # the rows, while they are stacked
                return results
        for program in vars(op).values():
            if isinstance(program, Program):
                self._run(program, [self.wrap(x.type) for x in program.inputs])
        if isinstance(op, WhileLoop):
            reason = "the costs count one pass of this loop, whose length depends on the data"
            self.guards.diagnostics.append(Diagnostic("note", reason, self.guards.where()))
        return results

    @contextmanager
    def _repeated(self, times: Dim) -> Iterator[None]:
        outer, self._repeats = self._repeats, self._repeats * times
        yield
        self._repeats = outer

    @contextmanager
    def _copied(self, values: Args) -> Iterator[None]:
        copies = list(map(self.duplicate, values))
        yield
        del copies

    def _run(self, program: Program, args: Args) -> list[Data]:
        """As `Program.run`, with each operation at the line that it was traced from."""
        outer, values = self.guards.location, dict(zip(program.inputs, args))
        for instruction, dying in zip(program.instructions, program.last_uses):
            self.guards.location = instruction.location
            y = self.bind(instruction.op, *[_read(values, x) for x in instruction.args])
            values.update(zip(instruction.results, y if instruction.several else (y,)))
            for x in dying:
                del values[x]
        self.guards.location = outer
        return [_read(values, x) for x in program.outputs]

    def is_spoiled(self, step: Step) -> bool:
        return self._spoiled in step.doubts

    def finish(self) -> None:
        self._tally.close()

    def reveal(self, value: Value, use: Use) -> Data:
        if use is uses.FORMAT or (use in (uses.FLOAT, uses.ITEM) and _is_returned_at_once()):
            # The number goes only into a text or out of the model, so any will do.
            return np.full((1,) * value.ndim, np.nan if value.dtype.kind in "fc" else 0)[()]
        return super().reveal(value, use)


def _is_cotangent(x: Data) -> bool:
    """Only the steps of the backward pass have an operation and no line."""
    step = step_under(x)
    return bool(step and step.op and not step.location)


def _is_returned_at_once() -> bool:
    """Whether the checked function is at `return float(...)` or `return ....item()`."""
    frame, location = user_frame(), user_location()
    if not (frame and location and re.search(r"\bfloat\(|\.item\(\)", location.text)):
        return False
    following = next(x for x in dis.get_instructions(frame.f_code) if x.offset > frame.f_lasti)
    caller = frame.f_back.f_globals["__name__"] if frame.f_back else ""
    return following.opname == "RETURN_VALUE" and caller.startswith("algrad.checks.")


def _release_sources(args: Args, steps: Sequence[Step]) -> None:
    """A value keeps its source alive after `abs` or a reshape that copies. An ndarray does not."""
    for x, step in zip(args, steps):
        origin = getattr(x, "origin", None)
        copied = (
            isinstance(origin, Reshaped) and isinstance(step.op, Reshape) and not work.is_view(step)
        )
        if copied or isinstance(origin, Root):
            x.origin = None


def _read(values: dict[Var, Data], x: Data) -> Data:
    return values[x] if type(x) is Var else x


def _advice(op: Operation, types: Sequence[ArrayType]) -> str:
    """A rule adds its way out to the error as that passes, so let the strict judge raise one."""
    token = SHAPE_ENV.set(_STRICT)
    try:
        op.infer(*types)
    except (ShapeError, NeedsDataError) as error:
        return error.advice if isinstance(error, ShapeError) else ""
    finally:
        SHAPE_ENV.reset(token)
    return ""
