"""Simplifies a program for reading: it drops factors of one, needless broadcasts and repeats.

The compiler's simplifier does more, such as unrolling powers and folding arrays into constants,
which makes a program faster and harder to read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from algrad.algebra.arraytype import WEAK_TYPES, ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import Dispatcher, is_value
from algrad.algebra.operation import Args, Call, Elementwise, Operation, infer_types, is_builtin
from algrad.algebra.operations.arithmetic import DIVIDE, MULTIPLY, Chain, ChainDivide
from algrad.algebra.operations.indexing import Scatter, Update
from algrad.algebra.operations.layout import Broadcast, Reshape
from algrad.algebra.program import Program, Var, eliminate_dead_code
from algrad.backends.eval import NUMPY
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.control.cond import Cond
from algrad.control.deferred import Deferred
from algrad.control.loop_pullback import LoopPullback
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.shapes.sizes import Size, proves
from algrad.transforms.export.expressions import has_spelling

# These have no expression, since `statements.py` writes them.
_STATEMENTS = Scan, Cond, WhileLoop, Deferred, LoopPullback, Update, Scatter


def tidied(function: Callable[..., Data], types: Sequence[ArrayType]) -> Program:
    """Trace and simplify `function(algebra, *args)`, which must not write to its arguments."""
    trace = _Tidy("to_source")
    with Running(trace):
        y = function(trace, *map(trace.variable, types))
        return eliminate_dead_code(trace.program(y if isinstance(y, list | tuple) else [y])[0])


class _Tidy(Trace):
    """Records an operation that has a spelling, and expands any other that it can."""

    apply = Dispatcher.apply

    def __init__(self, transform: str) -> None:
        super().__init__(transform)
        self._broadcast_sources: dict[Var, Data] = {}
        self._known: dict[Hashable, Data] = {}

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        is_written = type(op) in _STATEMENTS or has_spelling(op)
        return self._record(op, args) if is_written else NotImplemented

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        """The exported module will hold a copy of `evaluate`."""
        return self._record(op, args)

    def _record(self, op: Operation, args: Args) -> Data:
        if isinstance(op, Call) or not is_builtin(op):  # only pure operations are simplified
            return super().apply(op, *args)
        if isinstance(op, Elementwise):
            return self._elementwise(op, args)
        if isinstance(op, Broadcast | Reshape):
            source = self._before_broadcast(args[0])
            if not shape_of(source):
                op, args = Broadcast(op.shape), (source,)
        y = self._once(op, args)
        if isinstance(op, Broadcast):
            self._broadcast_sources[y.payload] = source
        return y

    def _before_broadcast(self, x: Data) -> Data:
        """The array that `x` is a broadcast of, or else `x` itself."""
        if is_value(x):
            return self._broadcast_sources.get(x.payload, x)
        return x.flat[0] if type(x) is np.ndarray and x.size and not any(x.strides) else x

    def _elementwise(self, op: Operation, args: Args) -> Data:
        """Compute on the arguments as they were before broadcasting, and broadcast the result."""
        of = infer_types(op, [type_of(x) for x in args])
        args = [self._before_broadcast(x) for x in args]
        if type(op) is Chain and any(map(_is_finite_nonzero, args)):
            op = MULTIPLY
        if type(op) is ChainDivide and _is_finite_nonzero(args[1]):
            op = DIVIDE
        others = [x for x in args if not (_is_number(x) and x == 1)]
        if all(map(_is_number, args)):
            with np.errstate(all="ignore"):
                y = NUMPY.bind(op, *args)
            y = y[()] if isinstance(y, np.ndarray) else y
        elif op is MULTIPLY and len(others) == 1 and _has_dtype_of(others[0], of):
            (y,) = others
        else:
            y = self._once(op, args)
        return self.broadcast_to(y, of.shape)

    def _once(self, op: Operation, args: Args) -> Data:
        """Record an instruction, with common subexpression elimination (CSE)."""
        if any(isinstance(x, np.ndarray) for x in args):
            return super().apply(op, *args)
        key = op, *(x.payload if is_value(x) else (repr(x), type_of(x)) for x in args)
        if key not in self._known:
            self._known[key] = super().apply(op, *args)
        return self._known[key]


def _is_number(x: Data) -> bool:
    return type(x) in WEAK_TYPES or isinstance(x, np.generic)


def _has_dtype_of(x: Data, of: ArrayType) -> bool:
    return is_value(x) and (x.dtype, x.weak) == (of.dtype, of.weak)


def _is_finite_nonzero(x: Data) -> bool:
    """Whether `x` is a constant that is neither zero nor infinite, for which `chain` is `*`."""
    if isinstance(x, Size):
        return proves(x - 1)
    return _is_number(x) and bool(0 < abs(x) < math.inf)
