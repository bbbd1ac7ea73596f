"""The protocol that the others build on: making values, and adding them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Generic

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra.arraytype import Operand, V, is_weak, type_of
from algrad.algebra.dispatch import Dispatcher, is_value, snapshot
from algrad.algebra.operation import Operation
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.operations.conversion import REAL, STOP_GRADIENT, Astype
from algrad.errors import ArgumentError, ShapeError


class Core(Dispatcher, Generic[V]):
    """The least that a backward pass needs. `V` is the type of the algebra's values.

    In every protocol, a method takes `Operand[V]`, which includes constants, unless it may return
    its argument unchanged: then it takes `V`.
    """

    if TYPE_CHECKING:
        # The inherited method, as rules see it. A few operations give a tuple of values instead.
        def bind(self, op: Operation, *args: Operand[V]) -> V: ...

    def variable(self, x: Operand[V]) -> V:
        """`x` as an input, with respect to which one may differentiate."""
        return self.constant(x)

    def constant(self, x: Operand[V]) -> V:
        """`x` as a value of this algebra, with no derivative."""
        return x  # type: ignore[return-value]  # by default, constants are values

    def add(self, a: Operand[V], b: Operand[V]) -> V:
        """`a + b`."""
        return self.bind(ADD, a, b)

    def add_all(self, xs: Iterable[V]) -> V:
        """The sum of one or more values."""
        terms = list(xs)
        if not terms:
            raise ArgumentError("add_all needs at least one value, to know the shape of the sum")
        return reduce(self.add, terms)

    def astype(self, x: V, dtype: DTypeLike) -> V:
        """`x` with the given dtype; a complex number made real keeps its real part."""
        source, dtype = self.type_of(x).dtype, np.dtype(dtype)
        if source == dtype and not is_weak(x):
            return x
        if source.kind == "c" and dtype.kind not in "cb":
            return self.astype(self.bind(REAL, x), dtype)
        return self.bind(Astype(dtype), x)

    def copy(self, x: V) -> V:
        """A value with the same contents, which later writes to `x` do not change."""
        if is_value(x):
            return snapshot(x)  # type: ignore[return-value]  # it has the class of `x`
        return x.copy() if isinstance(x, np.ndarray) else x

    def stop_gradient(self, x: Operand[V]) -> V:
        """The same contents, through which no derivative of any order flows."""
        return self.bind(STOP_GRADIENT, x)

    def _shape_error(self, reason: str, *operands: object) -> ShapeError:
        error = ShapeError(reason)
        error.operands = [repr(type_of(x)) for x in operands]
        return error
