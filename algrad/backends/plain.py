"""Writable handles on ordinary ndarrays: what `algrad.numpy` creates inside a transform.

An ndarray cannot take a tracked element, but a handle can be pointed at new contents.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.operation import Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import PLAIN_LEVEL, unboxed
from algrad.backends.swallowed import raise_if_swallowed
from algrad.errors import REFUSALS, AlgradError

# The algebra of the innermost running transform. Only functions that create arrays consult it.
RUNNING: ContextVar[Algebra | None] = ContextVar("running", default=None)
_ALL_RUNNING: ContextVar[tuple[Algebra, ...]] = ContextVar("around", default=())
running = _ALL_RUNNING.get  # the algebras of all running transforms, from the outermost


class Plain(Algebra):
    """Owns handles that track nothing. It unboxes them, and dispatches again."""

    dispatch_level = PLAIN_LEVEL
    holds_ndarrays = True
    stands_in = True

    def constant(self, x: Data) -> Data:
        """A handle on `x`, which nobody else may hold."""
        if isinstance(x, np.ndarray | np.generic):
            return Value(self, x, None, x.shape, x.dtype)
        return x

    def apply(self, op: Operation, *args: Data) -> Data:
        return self.writable(NUMPY.bind(op, *map(unboxed, args)))

    def writable(self, y: Data) -> Data:
        """A new floating array as a handle; anything else as it is."""
        if type(y) is tuple:
            return tuple(map(self.writable, y))
        is_array = type(y) is np.ndarray and y.dtype.kind in "fc"
        return self.constant(y) if is_array else y

    def reveal(self, value: Value, use: Use) -> Data:
        return value.payload


PLAIN = Plain()


def owner(*xs: Data, default: Algebra = NUMPY) -> Algebra:
    """The youngest among `default` and the algebras that own any of `xs`."""
    top = default
    for x in xs:
        if isinstance(x, Handle):
            if x.origin is not None or x.algebra.dispatch_level >= PLAIN_LEVEL:
                x = unboxed(x)
            if isinstance(x, Handle) and x.algebra.dispatch_level > top.dispatch_level:
                top = x.algebra
    return top


class Running:
    """A context in which a transform runs its function. On exit, the algebra is closed."""

    def __init__(self, algebra: Algebra, closes: bool = True) -> None:
        self.algebra, self.closes = algebra, closes

    def __enter__(self) -> None:
        self._meets_tables = "pandas" in sys.modules
        if self._meets_tables:
            hooks.attach()
        self.algebra.stands_in = True
        self._tokens = RUNNING.set(self.algebra), _ALL_RUNNING.set((*running(), self.algebra))
        self._noting = REFUSALS.set({})

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        RUNNING.reset(self._tokens[0])
        _ALL_RUNNING.reset(self._tokens[1])
        refusals = REFUSALS.get()
        REFUSALS.reset(self._noting)
        if self.closes:
            self.algebra.close()
        if self._meets_tables:
            hooks.detach(error, traceback)
        # NumPy hides the error of `ndarray[i] = value` behind a misleading one of its own, and so
        # does Python where SciPy's C code goes on after an error.
        cause = error
        while cause is not None and type(cause) in (ValueError, SystemError):
            cause = cause.__cause__
        if cause is not error and isinstance(cause, AlgradError):
            raise cause.with_traceback(traceback) from None
        if error is not None and type(error) is TypeError and "Value" in str(error):
            hooks.explain_rejection(error)
        if refusals and error is None:
            raise_if_swallowed(refusals.values())


@contextmanager
def outside_transforms() -> Iterator[None]:
    """A context in which no transform is running, so that new arrays are ndarrays."""
    tokens = RUNNING.set(None), _ALL_RUNNING.set(())
    try:
        yield
    finally:
        RUNNING.reset(tokens[0])
        _ALL_RUNNING.reset(tokens[1])
