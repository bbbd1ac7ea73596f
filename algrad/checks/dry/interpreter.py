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
from algrad.algebra.operation import Args, Call, Operation, infer_types, is_builtin, needs_running
from algrad.algebra.operations.arithmetic import (
    Add,
    Chain,
    ChainDivide,
    Divide,
    Multiply,
    Negative,
    Square,
    Subtract,
)
from algrad.algebra.operations.indexing import Gather, Nonzero, Write
from algrad.algebra.operations.layout import Concat, Reshape
from algrad.algebra.operations.reductions import Reduction
from algrad.algebra.program import Program, Var
from algrad.algebra.roots import Root
from algrad.algebra.uses import Use
from algrad.algebra.value import Value, read_only
from algrad.algebra.views import Reshaped
from algrad.backends.check import Check
from algrad.checks.dry import work
from algrad.checks.dry.contents import contents_of_node
from algrad.checks.dry.diagnostics import Diagnostic, Line, line_of
from algrad.checks.dry.examples import node_under
from algrad.checks.dry.guards import GuardRecorder
from algrad.checks.dry.line_stats import LineStats, OpSummary
from algrad.checks.dry.lineage import (
    UNTAINTED,
    DryPayload,
    LineageNode,
    leaf_node,
    stored_node,
    trace_axes,
)
from algrad.checks.dry.masks import Masks
from algrad.checks.dry.memory import BufferToken, Ledger
from algrad.checks.dry.stack import is_in_batch_norm
from algrad.checks.dry.submodules import Submodules
from algrad.checks.dry.tables import bound_by_tables, check_known_indices
from algrad.control.checkpoint import Checkpoint
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.errors import Location, NeedsDataError, ShapeError, user_frame, user_location
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Dim

# Temporary elision: NumPy's operators write into a large operand that nothing else refers to.
# Each table gives the number of leading operands whose buffer may be reused in this way.
_ELIDED: dict[type, int] = {Add: 2, Multiply: 2, Subtract: 1, Divide: 1, Negative: 1, Square: 1}
# The fast path of the backward pass does the same, in `backends/fast_path/sweep.py`.
_ELIDED_IN_SWEEP: dict[type, int] = {Multiply: 2, Chain: 2, Negative: 1, ChainDivide: 1}
_ELIDED_FROM = 256 * 1024  # bytes
_STRICT = ShapeEnv()


class DryRun(Check):
    def __init__(self, recorder: GuardRecorder) -> None:
        super().__init__()
        self.recorder, self.ledger = recorder, Ledger()
        self.line_stats: dict[Line, LineStats] = defaultdict(LineStats)
        self.backward: LineStats | None = None  # set while the backward pass runs
        self.elides = True  # whether NumPy itself, and not a graph, would run the operations
        self.op_count = 0
        self.used: set[LineageNode] = set()  # what has been an operand
        self.submodules = Submodules()
        self.batch_statistics: list[LineageNode] = []  # the reductions of batch normalisation
        self._current_line = LineStats()
        self._repeats: Dim = 1
        self._summaries: dict[object, OpSummary] = {}
        self._types: dict[ArrayType, ArrayType] = {}  # interned, so that `id` can key a cache
        self._masks = Masks()
        self._poison = Diagnostic("note", "follows from an error", None)

    def wrap(self, of: ArrayType) -> Value:
        return self._value(leaf_node(self._intern(of)), None)

    def stored(self, array: Data) -> Value:
        """A dry value for an array that the model holds."""
        return self._value(stored_node(self._intern(type_of(array)), array), None)

    def _intern(self, of: ArrayType) -> ArrayType:
        return self._types.setdefault(of, of)

    def _value(self, node: LineageNode, buffer: BufferToken | None) -> Value:
        return Value(self, DryPayload(node, buffer), None, node.type.shape, node.type.dtype)

    def constant(self, x: Data) -> Data:
        if isinstance(x, np.ndarray | np.generic | int | float | complex):
            of = self._intern(type_of(x))
            return self._value(leaf_node(of, x), self.ledger.allocate(self.ledger.entry(of)))
        return super().constant(x)

    def duplicate(self, x: Value) -> Value:
        """A copy of `x`."""
        node = x.payload.node
        return self._value(node, self.ledger.allocate(self.ledger.entry(node.type)))

    def apply(self, op: Operation, *args: Data) -> Data:
        if needs_running(op):
            return op.expand(self, *args)
        if isinstance(op, Call):
            return self._apply_call(op, args)
        return self._apply_primitive(op, args)

    def _apply_primitive(self, op: Operation, args: Args) -> Data:
        recorder = self.recorder
        self.op_count += 1
        if self.op_count > recorder.config.max_ops:
            raise NeedsDataError("at these sizes the model's loops are too long to follow")
        location, recorder.last_comparison = None if self.backward else recorder.where(), None
        contents = [x.payload if getattr(x, "algebra", None) is self else None for x in args]
        sources = [
            c.node if c else leaf_node(self._intern(type_of(x)), x) for c, x in zip(contents, args)
        ]
        if self.elides:
            _release_sources(args, sources)
        if recorder.gave_integer:
            bound_by_tables(recorder, op, args)
        if isinstance(op, Gather):
            check_known_indices(op, sources)
        self.used.update(sources)
        taints, is_fixed = UNTAINTED, True
        for source in sources:
            is_fixed = is_fixed and source.is_fixed
            taints = taints | source.taints if source.taints else taints
        error_count = recorder.error_count
        # The errors of a traced program were already reported while it was traced.
        summary = self._summary(op, sources, self._poison in taints or bool(recorder.location))
        if recorder.error_count != error_count:
            taints |= {self._poison}
        self._count(location, summary)
        results = []
        for i, (of, entry) in enumerate(zip(summary.types, summary.entries)):
            node = LineageNode(of, op, sources, location)
            node.taints, node.constant = taints, i if summary.several else None
            node.is_fixed = is_fixed
            node.serial, node.siblings = self.op_count, summary.types if summary.several else ()
            if recorder.config.independent and isinstance(op, Reduction) and is_in_batch_norm():
                self.batch_statistics.append(node)
            if self.backward is None:
                trace_axes(node)
                if recorder.error_count == error_count:
                    recorder.lints.watch(node)
            results.append(self._value(node, self._buffer(node, contents, entry)))
        return tuple(results) if summary.several else results[0]

    def _summary(self, op: Operation, sources: Sequence[LineageNode], poisoned: bool) -> OpSummary:
        types = [x.type for x in sources]
        if isinstance(op, Nonzero):
            mask = contents_of_node(sources[0])
            n = self._masks.count_true(sources[0]) if mask is None else int(np.count_nonzero(mask))
            positions = ArrayType((n,), INT)
            return self._summarise(op, types, (positions,) * types[0].ndim)
        # Only pure operations are cached: a user's may be mutable, or add a condition each time.
        cacheable = is_builtin(op) and type(op).__hash__ is not None
        key = (op, *map(id, types)) if cacheable else None
        if (summary := self._summaries.get(key)) is None:
            error_count = self.recorder.error_count
            summary = self._summarise(op, types, self._infer(op, types, poisoned))
            if cacheable and self.recorder.error_count == error_count:
                self._summaries[key] = summary
        return summary

    def _infer(self, op: Operation, types: Sequence[ArrayType], poisoned: bool) -> Data:
        recorder = self.recorder
        before, error_count = {*recorder.diagnostics, *recorder.unmet}, recorder.error_count
        recorder.after_error, recorder.sees_integer_mismatches = poisoned, True
        try:
            result = infer_types(op, types)
        finally:
            recorder.after_error, recorder.sees_integer_mismatches = True, False
        for diagnostic in {*recorder.diagnostics, *recorder.unmet} - before:
            diagnostic.operands = [repr(of) for of in types]
            if diagnostic.severity == "error":
                diagnostic.advice = _advice(op, types)
        if recorder.error_count != error_count and isinstance(op, Concat):
            recorder.note_sizes_in_error(result.shape[op.axis])
        return result

    def _summarise(self, op: Operation, args: Sequence[ArrayType], result: Data) -> OpSummary:
        several = isinstance(result, tuple)
        types = [
            self._intern(ArrayType(of.shape, of.dtype, of.weak))
            for of in (result if several else [result])
        ]
        return OpSummary(
            types, several, work.flops(op, args, types), list(map(self.ledger.entry, types))
        )

    def _count(self, location: Location | None, summary: OpSummary) -> None:
        stats = self.backward or self.line_stats[line_of(location)]
        if stats is not self._current_line:
            self._current_line.close()
            self._current_line = stats
        stats.add(location, summary, self._repeats)
        self.submodules.count(summary, self._repeats)

    def _buffer(
        self, node: LineageNode, args: Sequence[DryPayload | None], entry: int
    ) -> BufferToken | None:
        """The buffer of a result: its base's if it is a view, or else one that may be reused."""
        if work.is_view(node):
            return args[0].buffer if args[0] else None
        op, over = node.op, args[:0]
        if isinstance(op, Write) or (self.backward and type(op) is Add):
            over = args[:1]
        elif reusable := self._elided().get(type(op)):
            nbytes = self.ledger.sizes[entry]
            large = not isinstance(nbytes, int) or nbytes >= _ELIDED_FROM
            over = args[: large * reusable]
        return self.ledger.allocate(entry, [x.buffer for x in over if x])

    def _elided(self) -> dict[type, int]:
        if self.backward and not self.recorder.location:
            return _ELIDED_IN_SWEEP
        return _ELIDED if self.elides else {}

    def _apply_call(self, op: Call, args: Args) -> Data:
        """Run each program of a loop or branch once, for its costs and its lints."""
        if isinstance(op, Checkpoint):
            with self._copied(
                [x for x in args if _is_cotangent(x)]
            ):  # tracing a pullback copies them
                return tuple(self._run_program(op.body, args))
        results = self._apply_primitive(op, args)
        if isinstance(op, Scan):
            first, last = op.carried, op.carried + op.sequences
            rows = [self.wrap(x.type) for x in op.body.inputs[first:last]]
            with (
                self.repeated(op.length),
                self._copied(results[:first]),
            ):  # the previous iteration's carry
                self._run_program(op.body, [*args[:first], *rows, *args[last:]])
            with self._copied(results[first:]):  # the rows, while they are stacked
                return results
        if isinstance(op, WhileLoop) and op.length is not None:
            with self.repeated(op.length):
                self._run_program(op.body, [self.wrap(x.type) for x in op.body.inputs])
            return results
        for program in vars(op).values():
            if isinstance(program, Program):
                self._run_program(program, [self.wrap(x.type) for x in program.inputs])
        if isinstance(op, WhileLoop):
            reason = "the costs count one pass of this loop, whose length depends on the data"
            self.recorder.diagnostics.append(Diagnostic("note", reason, self.recorder.where()))
        return results

    @contextmanager
    def repeated(self, times: Dim) -> Iterator[None]:
        outer, self._repeats = self._repeats, self._repeats * times
        yield
        self._repeats = outer

    @contextmanager
    def _copied(self, values: Args) -> Iterator[None]:
        """Count a copy of each value as alive during the block."""
        copies = list(map(self.duplicate, values))
        yield
        del copies

    def _run_program(self, program: Program, args: Args) -> list[Data]:
        """As `Program.run`, with each operation at the line that it was traced from."""
        outer, values = self.recorder.location, dict(zip(program.inputs, args))
        for instruction, dying in zip(program.instructions, program.last_uses):
            self.recorder.location = instruction.location
            y = self.bind(instruction.op, *[_read(values, x) for x in instruction.args])
            values.update(zip(instruction.results, y if instruction.several else (y,)))
            for x in dying:
                del values[x]
        self.recorder.location = outer
        return [_read(values, x) for x in program.outputs]

    def is_poisoned(self, node: LineageNode) -> bool:
        return self._poison in node.taints

    def finish(self) -> None:
        self._current_line.close()

    def reveal(self, value: Value, use: Use) -> Data:
        node = value.payload.node
        if use is not uses.PEEK and (contents := contents_of_node(node)) is not None:
            return read_only(contents)
        if use is uses.BRANCH:
            if value.size != 1:  # which the value itself then reports
                return None
            self.recorder.last_comparison = None
            return np.full((1,) * value.ndim, self.recorder.branches.truth(node))[()]
        if use is uses.FORMAT or (use in (uses.FLOAT, uses.ITEM) and _is_returned_at_once()):
            # The number is only formatted or returned, so its value does not matter.
            return np.full((1,) * value.ndim, np.nan if value.dtype.kind in "fc" else 0)[()]
        return super().reveal(value, use)


def _is_cotangent(x: Data) -> bool:
    """Whether `x` is from the backward pass, whose nodes alone have an operation and no line."""
    node = node_under(x)
    return bool(node and node.op and not node.location)


def _is_returned_at_once() -> bool:
    """Whether the checked function is at `return float(...)` or `return ....item()`."""
    frame, location = user_frame(), user_location()
    if not (frame and location and re.search(r"\bfloat\(|\.item\(\)", location.text)):
        return False
    following = next(x for x in dis.get_instructions(frame.f_code) if x.offset > frame.f_lasti)
    caller = frame.f_back.f_globals["__name__"] if frame.f_back else ""
    return following.opname == "RETURN_VALUE" and caller.startswith("algrad.checks.")


def _release_sources(args: Args, nodes: Sequence[LineageNode]) -> None:
    """Drop the reference that `abs` or a copying reshape keeps to its source, as NumPy has none."""
    for x, node in zip(args, nodes):
        origin = getattr(x, "origin", None)
        copied = (
            isinstance(origin, Reshaped) and isinstance(node.op, Reshape) and not work.is_view(node)
        )
        if copied or isinstance(origin, Root):
            x.origin = None


def _read(values: dict[Var, Data], x: Data) -> Data:
    return values[x] if type(x) is Var else x


def _advice(op: Operation, types: Sequence[ArrayType]) -> str:
    """The advice that the shape rule adds to its error, found by letting it raise one."""
    token = SHAPE_ENV.set(_STRICT)
    try:
        op.infer(*types)
    except (ShapeError, NeedsDataError) as error:
        return error.advice if isinstance(error, ShapeError) else ""
    finally:
        SHAPE_ENV.reset(token)
    return ""
