"""A trace that leaves out what a person would not write: ones, broadcasts and repeats."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from algrad.algebra.arraytype import WEAK_TYPES, ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Elementwise, Operation, infer_types
from algrad.algebra.operations.arithmetic import DIVIDE, MULTIPLY
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.program import Program, Var, eliminate_dead_code
from algrad.backends.eval import NUMPY
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.shapes.sizes import Size, proves

_STATEMENTS = ("scan", "cond", "while_loop", "deferred")


def is_builtin(op: Operation) -> bool:
    """A user's operation may have the name of a built-in one, and another meaning."""
    return type(op).__module__.startswith("algrad.")


def tidied(function: Callable[..., Data], types: Sequence[ArrayType]) -> Program:
    """The tidy program of a function that takes an algebra first, and writes to no value."""
    trace = _Tidy("to_source")
    with Running(trace):
        y = function(trace, *map(trace.variable, types))
        return eliminate_dead_code(trace.program(y if isinstance(y, list | tuple) else [y])[0])


class _Tidy(Trace):
    def __init__(self, transform: str) -> None:
        super().__init__(transform)
        self._unbroadcast: dict[Var, Data] = {}
        self._known: dict[Hashable, Data] = {}

    def apply(self, op: Operation, *args: Data) -> Data:
        if not is_builtin(op) or op.name.endswith("_with_factor"):  # which only saves time
            y = op.expand(self, *args)
            return super().apply(op, *args) if y is NotImplemented else y
        if isinstance(op, Call):
            return super().apply(op, *args) if op.name in _STATEMENTS else op.expand(self, *args)
        if isinstance(op, Elementwise):
            return self._elementwise(op, args)
        if op.name in ("broadcast", "reshape") and not shape_of(small := self._small(args[0])):
            op, args = Broadcast(vars(op)["shape"]), (small,)
        y = self._once(op, args)
        if op.name == "broadcast":
            self._unbroadcast[y.payload] = self._small(args[0])
        return y

    def _small(self, x: Data) -> Data:
        """What `x` is a broadcast of."""
        if is_value(x):
            return self._unbroadcast.get(x.payload, x)
        return x.flat[0] if type(x) is np.ndarray and x.size and not any(x.strides) else x

    def _elementwise(self, op: Operation, args: Args) -> Data:
        """Compute on the small arrays, and broadcast afterwards."""
        of = infer_types(op, [type_of(x) for x in args])
        args = [self._small(x) for x in args]
        if op.name == "chain" and any(map(_is_ordinary, args)):
            op = MULTIPLY
        if op.name == "chain_divide" and _is_ordinary(args[1]):
            op = DIVIDE
        others = [x for x in args if not (_is_number(x) and x == 1)]
        if all(map(_is_number, args)):
            with np.errstate(all="ignore"):
                y = NUMPY.bind(op, *args)
            y = y[()] if isinstance(y, np.ndarray) else y
        elif op is MULTIPLY and len(others) == 1 and _is_like(others[0], of):
            (y,) = others
        else:
            y = self._once(op, args)
        return self.broadcast_to(y, of.shape)

    def _once(self, op: Operation, args: Args) -> Data:
        if any(isinstance(x, np.ndarray) for x in args):
            return super().apply(op, *args)
        key = op, *(x.payload if is_value(x) else (repr(x), type_of(x)) for x in args)
        if key not in self._known:
            self._known[key] = super().apply(op, *args)
        return self._known[key]


def _is_number(x: Data) -> bool:
    return type(x) in WEAK_TYPES or isinstance(x, np.generic)


def _is_like(x: Data, of: ArrayType) -> bool:
    return is_value(x) and (x.dtype, x.weak) == (of.dtype, of.weak)


def _is_ordinary(x: Data) -> bool:
    """Whether `x` is a constant that is neither zero nor infinite, so that no zero need win."""
    if isinstance(x, Size):
        return proves(x - 1)
    return _is_number(x) and bool(0 < abs(x) < math.inf)
