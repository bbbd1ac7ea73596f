"""Records one run of a function, to check each operation alone or to replay the run in JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_inexact
from algrad.algebra.indices import numpy_key
from algrad.algebra.operation import Args, Call, Operation
from algrad.algebra.operations.indexing import Scatter, Update, Write
from algrad.backends.eval import NUMPY, Eval
from algrad.backends.interpreter import Interpreter, unboxed
from algrad.backends.plain import Running
from algrad.errors import (
    AlgradError,
    DropsDerivativeError,
    Location,
    UnsupportedError,
    user_location,
)


@dataclass
class RecordedOp:
    """An operation as it was applied. Each source is the number of an earlier result, or None."""

    op: Operation
    args: Args
    sources: Sequence[int | None]
    location: Location | None

    @property
    def inputs(self) -> list[Data]:
        return [x for x, source in zip(self.args, self.sources) if source is not None]

    def __call__(self, *inputs: Data) -> Data:
        """The step again, on other inputs and the same constants."""
        given = iter(inputs)
        args = [x if source is None else next(given) for x, source in zip(self.args, self.sources)]
        return NUMPY.bind(self.op, *args)


class ReplayTape(Interpreter):
    """Runs `f`, which returns a scalar. The link of a value is its number among the results."""

    def __init__(self, f: Callable[..., Data], xs: Args) -> None:
        super().__init__(NUMPY)
        self.steps: list[RecordedOp] = []
        self.calls: list[RecordedOp] = []  # the operations in their bodies are among the steps
        self.is_double = True  # whether no result had less precision than float64
        self._count = 0
        with Running(self), np.errstate(all="ignore"):
            y = unboxed(f(*map(self._numbered, xs)))
            (self._result,), (self._source,) = self.unwrap([y])

    def apply(self, op: Operation, *args: Data) -> Data:
        data, sources = self.unwrap(args)
        if all(source is None for source in sources):
            return self.apply_unlinked(op, args, data)
        saved = [self.snapshots.take(x) if x is arg else x for x, arg in zip(data, args)]
        if isinstance(op, Call):
            with suppress(DropsDerivativeError):  # then it is one step, whose body is not recorded
                y = op.expand(self, *args)
                self.calls.append(RecordedOp(op, saved, sources, user_location()))
                return y
        if not op.differentiable:
            y = NUMPY.bind(op, *data)
            if type(y) is tuple or not is_inexact(y):
                return self.unlinked(y)
        op = replace(op, in_place=False) if isinstance(op, Write) else op
        self.steps.append(RecordedOp(op, saved, sources, user_location()))
        y = NUMPY.bind(op, *saved)
        return tuple(map(self._numbered, y)) if type(y) is tuple else self._numbered(y)

    def _numbered(self, y: Data) -> Data:
        self._count += 1
        self.is_double &= not is_inexact(y) or np.finfo(dtype_of(y)).bits >= 64
        return self.wrap(y, self._count - 1) if is_inexact(y) else y

    def in_jax(self, *xs: Data) -> Data:
        """The same steps on JAX's arrays, for JAX to differentiate by its own rules."""
        g, results = _Jax(), list(xs)
        for step in self.steps:
            args = [x if i is None else results[i] for x, i in zip(step.args, step.sources)]
            y = g.apply(step.op, *args) if step.op.differentiable else step(*step.inputs)
            results += y if type(y) is tuple else (y,)
        return self._result if self._source is None else results[self._source]


class _Jax(Eval):
    def __init__(self) -> None:
        import jax.numpy

        super().__init__(jax.numpy)

    def apply(self, op: Operation, *args: Data) -> Data:
        import jax.scipy

        if isinstance(op, Update | Scatter):
            x, v, *indices = args
            key = numpy_key(op.index) if isinstance(op, Update) else _after(op.axis, indices)
            place = self.xp.asarray(x).at[key]
            return place.add(v) if op.add else place.set(v)
        try:
            return op.evaluate(self.xp, *args)
        except (TypeError, AttributeError, AlgradError):  # it computes with NumPy or SciPy itself
            if not vars(op) and hasattr(jax.scipy.special, op.name):
                return getattr(jax.scipy.special, op.name)(*args)
            if (y := op.expand(self, *args)) is not NotImplemented:
                return y
        raise UnsupportedError(
            f"JAX cannot run the operation {op.name}",
            "Write its evaluate with xp in place of np, or leave out reference='jax'.",
        )


def _after(axis: int, indices: Args) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, *indices)
