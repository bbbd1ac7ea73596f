"""The protocol that the others build on: making values, and adding them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra.arraytype import Data, is_weak, type_of
from algrad.algebra.dispatch import Dispatcher, is_value, snapshot
from algrad.algebra.operations.arithmetic import ADD
from algrad.algebra.operations.conversion import REAL, STOP_GRADIENT, Astype
from algrad.errors import ArgumentError, ShapeError


class Core(Dispatcher):
    """What a backward pass needs at the least."""

    def variable(self, x: Data) -> Data:
        """`x` as an input, with respect to which one may differentiate."""
        return self.constant(x)

    def constant(self, x: Data) -> Data:
        """`x` as a value of this algebra, with no derivative."""
        return x

    def add(self, a: Data, b: Data) -> Data:
        """`a + b`."""
        return self.bind(ADD, a, b)

    def add_all(self, xs: Iterable[Data]) -> Data:
        """The sum of one or more values."""
        terms = list(xs)
        if not terms:
            raise ArgumentError("add_all needs at least one value, to know the shape of the sum")
        return reduce(self.add, terms)

    def astype(self, x: Data, dtype: DTypeLike) -> Data:
        """`x` with the given dtype; a complex number made real keeps its real part."""
        source, dtype = self.type_of(x).dtype, np.dtype(dtype)
        if source == dtype and not is_weak(x):
            return x
        if source.kind == "c" and dtype.kind not in "cb":
            return self.astype(self.bind(REAL, x), dtype)
        return self.bind(Astype(dtype), x)

    def copy(self, x: Data) -> Data:
        """The same contents, out of reach of writes to `x`."""
        return snapshot(x) if is_value(x) else x.copy() if isinstance(x, np.ndarray) else x

    def stop_gradient(self, x: Data) -> Data:
        """The same contents, through which no derivative of any order flows."""
        return self.bind(STOP_GRADIENT, x)

    def _misfit(self, reason: str, *operands: Data) -> ShapeError:
        error = ShapeError(reason)
        error.operands = [repr(type_of(x)) for x in operands]
        return error
