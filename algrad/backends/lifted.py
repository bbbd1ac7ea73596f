"""Wraps an algebra's bare data in values, so that operators and NumPy's functions reach it.

Fractions, SymPy expressions and other libraries' arrays know nothing of algrad. Code that is
written for ndarrays can still run on them, once each is the payload of a value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar

import numpy as np

from algrad.algebra import hooks, uses
from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.operation import Args, Call, Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.interpreter import Interpreter, unboxed
from algrad.backends.plain import Running
from algrad.errors import NeedsDataError, UsageError

# The operations whose `evaluate` is running on values, each with the algebra that it runs in.
_EVALUATING: ContextVar[frozenset[Hashable]] = ContextVar("evaluating", default=frozenset())


class Lifted(Interpreter):
    """Its values hold the bare data of `inner`, and add nothing to it."""

    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, Call):  # its functions, too, must be given values
            return op.expand(self, *args)
        return self.unlinked(self.inner.bind(op, *self.unwrap(args)[0]))

    def unlinked(self, y: Data) -> Data:
        return tuple(map(self.wrap, y)) if type(y) is tuple else self.wrap(y)

    def reveal(self, value: Value, use: Use) -> Data:
        data = value.payload
        is_numpys = isinstance(data, np.ndarray | np.generic) and data.dtype.kind != "O"
        if use in (uses.ARRAY, uses.SPARSE) and not is_numpys:
            raise UsageError(
                f"{use} would take {type_of(value)} out of {type(self.inner).__name__}",
                "Return the value from the transformed function, and convert it outside.",
            )
        if use is uses.BRANCH and value.size == 1:
            try:
                bool(data)
            except TypeError:
                raise NeedsDataError(
                    f"{use} needs a truth value, but {data} depends on symbols",
                    "Choose with np.where or ag.cond, and give a loop a fixed number of steps.",
                ) from None
        return data


class LiftingAlgebra(Algebra):
    """An algebra on bare data that runs `expand` on values, so that it may use operators too."""

    def apply_expansion(self, op: Operation, args: Args) -> Data:
        if type(op).expand is Operation.expand:
            return NotImplemented
        return on_values(self, op.expand, args)


def on_values(g: Algebra, function: Callable[..., Data], args: Args) -> Data:
    """Run `function(algebra, *args)` so that its operators and NumPy calls all reach `g`."""
    layer = Lifted(g)
    with Running(layer, closes=False):
        y = function(layer, *map(layer.wrap, args))
    data = layer.unwrap([unboxed(part) for part in (y if isinstance(y, tuple) else [y])])[0]
    return tuple(data) if isinstance(y, tuple) else data[0]


def _key(g: Algebra, op: Operation) -> Hashable:
    return id(g), op if isinstance(op, Hashable) else id(op)


def is_evaluating(g: Algebra, op: Operation) -> bool:
    """Whether `op` has reached `g` from its own `evaluate`, and so is a primitive."""
    return _key(g, op) in _EVALUATING.get()


def evaluate_on_values(g: Algebra, op: Operation, args: Args) -> Data:
    """Run `op.evaluate` with `algrad.numpy` as its library, or give NotImplemented if it cannot.

    A primitive such as `exp` evaluates by calling itself, which would go on for ever. An
    evaluation that calls C code needs real arrays, and raises when it converts a value.
    """
    if is_evaluating(g, op):
        return NotImplemented
    token = _EVALUATING.set(_EVALUATING.get() | {_key(g, op)})
    try:
        return on_values(g, lambda _, *xs: op.evaluate(hooks.array_namespace(), *xs), args)
    except (TypeError, AttributeError) as error:
        if isinstance(error, ArithmeticError):  # the algebra knows the operation, but not here
            raise
        return NotImplemented
    finally:
        _EVALUATING.reset(token)
