"""The fallback for an operation that the compiler has no rule for, built in or not.

As in every algebra, its `expand` is tried, and then its `evaluate` on values. Either is used only
if all of it becomes machine code, and if it gives what `evaluate` gives on a spread of inputs: an
expansion such as `log(1 + exp(x))` is right on paper, and overflows in floating point. Otherwise
the operation stays, and the compiled code calls its `evaluate` on real arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.dispatch import Dispatcher
from algrad.algebra.operation import Args, Call, Elementwise, Operation, is_builtin
from algrad.algebra.operations.conversion import StopGradient, WithSlopeOf
from algrad.algebra.operations.layout import Arange
from algrad.algebra.program import Instruction, Program
from algrad.backends.eval import NUMPY
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.compiler.emit.intrinsics import NATIVE
from algrad.compiler.lowering.lower import LOWERED
from algrad.compiler.passes.builder import Builder, any_instruction
from algrad.compiler.passes.decompose import DECOMPOSED
from algrad.compiler.purity import is_immutable, only_computes

LONGEST = 300  # instructions; an expansion that loops over elements would be slow to compile
_WITH_RULES = LOWERED | DECOMPOSED | {StopGradient, WithSlopeOf, Arange}
_MAGNITUDES = 0, 1e-300, 1e-30, 1e-9, 0.01, 0.3, 0.5, 1, 2, 7.5, 40, 800, 1e9, 1e30, 1e300, math.inf


def expand_operations(program: Program) -> Program:
    """The program with operations that have no rule replaced by ones that do, where possible."""
    return _Expander.rewrite(program) if any_instruction(program, _is_expandable) else program


def _has_rule(op: Operation) -> bool:
    return type(op) in _WITH_RULES or isinstance(op, Call)


def _is_expandable(instruction: Instruction) -> bool:
    return not _has_rule(instruction.op)


class _Expander(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._expansions: dict[object, Program | None] = {}

    def apply(self, op: Operation, *args: Data) -> Data:
        if _has_rule(op) or not is_immutable(op):
            return self.record(op, args)
        types = [type_of(x) for x in args]
        key = op if vars(op) else type(op), *types
        if key not in self._expansions:
            self._expansions[key] = _expansion(op, types)
        if (program := self._expansions[key]) is None:
            return self.record(op, args)
        for instruction in program.instructions:
            instruction.location = self.location
        results = self.inline(program, args)
        return tuple(results) if type(self.infer(op, args)) is tuple else results[0]


def _expansion(op: Operation, types: Sequence[ArrayType]) -> Program | None:
    """A program that can stand for `op` on arguments of these types, if there is one."""
    if not all(of.dtype in NATIVE for of in types):
        return None
    for attempt in _NativeTrace.apply_expansion, _NativeTrace.apply_evaluation:
        # These are trials. Whatever fails in one will be reported, if it matters, by the real call.
        try:
            with np.errstate(all="ignore"):
                program = _traced(attempt, op, types)
                if program and _is_faithful(attempt, op, types, program):
                    return program
        except Exception:
            continue
    return None


class _NativeTrace(Trace):
    """Records only operations that have a rule, and sends the others down the fallback."""

    apply = Dispatcher.apply

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        if len(self.instructions) >= LONGEST:
            raise self.refusal_of(op)
        return Trace.apply(self, op, *args) if _has_rule(op) else NotImplemented

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        pure = is_builtin(op) or only_computes(op)
        return super().apply_evaluation(op, args) if pure else NotImplemented


def _traced(
    attempt: Callable[..., Data], op: Operation, types: Sequence[ArrayType]
) -> Program | None:
    """The program of one step of the fallback, if that gives results of the types that are due."""
    trace = _NativeTrace()
    with Running(trace):
        y = attempt(trace, op, [trace.variable(of) for of in types])
        if y is NotImplemented:
            return None
        program, captured = trace.program(y if type(y) is tuple else [y])
    due = op.infer(*types)
    fits = program.output_types == (list(due) if type(due) is tuple else [due])
    return program if fits and not captured else None


def _is_faithful(
    attempt: Callable[..., Data], op: Operation, types: Sequence[ArrayType], program: Program
) -> bool:
    """Whether `program` agrees with `op.evaluate` on tiny, ordinary and huge arguments."""
    elementwise = isinstance(op, Elementwise)
    if elementwise:  # its real arguments may be scalars, or far larger than a trial needs
        common = program.output_types[0].dtype
        dtypes = [common if of.weak and of.dtype.kind == common.kind else of.dtype for of in types]
        types = [ArrayType((2048,), dtype) for dtype in dtypes]
        program = _traced(attempt, op, types) or program
    for args in _trials(types, elementwise):
        expected = NUMPY.apply(op, *args)
        found = program.run(NUMPY, *args)
        for a, b in zip(found, expected if type(expected) is tuple else [expected]):
            rtol = np.finfo(b.dtype).eps ** 0.75 if b.dtype.kind == "f" else 0
            # Terms of a sum may cancel, so there the error is relative to the largest result.
            scale = 0 if elementwise else np.max(np.abs(b), initial=0, where=np.isfinite(b))
            atol = rtol * scale + (rtol and np.finfo(b.dtype).tiny)
            if not np.allclose(a, b, rtol, atol, equal_nan=True):
                return False
    return True


def _trials(types: Sequence[ArrayType], elementwise: bool) -> Iterator[list[Data]]:
    rng = np.random.default_rng(0)
    edges = np.array([*_MAGNITUDES, *[-x for x in _MAGNITUDES], math.nan])

    def sample(of: ArrayType, scale: float) -> Data:
        shape: Data = of.shape
        x: Data
        if of.dtype.kind != "f":
            x = rng.integers(-9, 10, shape) if elementwise else rng.integers(0, 2, shape)
        else:
            x = rng.choice(edges, shape) if elementwise else rng.normal(0, scale, shape)
        return np.asarray(x).astype(of.dtype)[()]

    for scale in [1] if elementwise else [1, 1e-12, 1e3, 1e30]:
        yield [sample(of, scale) for of in types]
