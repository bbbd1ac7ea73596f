"""Python's operators on values."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from algrad.algebra import hooks, views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.operations import arithmetic, comparison
from algrad.algebra.operations.products import MATMUL
from algrad.algebra.roots import Root
from algrad.algebra.tables import is_table

if TYPE_CHECKING:
    from algrad.algebra.value import Value


class Operators(Handle):
    __slots__ = ()

    def _in_place(self, result: Data) -> Data:
        if views.is_scalar(self):
            return result
        if type(result) is not type(self) and is_table(result):  # NumPy also gives the table back
            return hooks.relabelled(result, self._in_place(hooks.unlabelled(result)))
        return views.store(cast("Value", self), result)

    def __neg__(self) -> Data:
        return self.algebra.bind(arithmetic.NEGATIVE, self)

    def __pos__(self) -> Data:
        return self.algebra.copy(self)

    def __abs__(self) -> Data:
        return self.algebra.abs(self)

    def __invert__(self) -> Data:
        return self.algebra.bind(comparison.BITWISE_INVERT, self)

    def __eq__(self, other: Data) -> Data:
        if other is None or isinstance(other, str):
            return NotImplemented
        return self.algebra.bind(comparison.EQUAL, self, other)

    def __ne__(self, other: Data) -> Data:
        if other is None or isinstance(other, str):
            return NotImplemented
        return self.algebra.bind(comparison.NOT_EQUAL, self, other)

    __hash__ = object.__hash__

    def __add__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.ADD, self, other)

    def __radd__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.ADD, other, self)

    def __iadd__(self, other: Data) -> Data:
        return self._in_place(self.__add__(other))

    def __sub__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.SUBTRACT, self, other)

    def __rsub__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.SUBTRACT, other, self)

    def __isub__(self, other: Data) -> Data:
        return self._in_place(self.__sub__(other))

    def __mul__(self, other: Data) -> Data:
        if type(self.origin) is Root:
            return self.algebra.multiply(self, other)
        return self.algebra.bind(arithmetic.MULTIPLY, self, other)

    def __rmul__(self, other: Data) -> Data:
        if type(self.origin) is Root:
            return self.algebra.multiply(other, self)
        return self.algebra.bind(arithmetic.MULTIPLY, other, self)

    def __imul__(self, other: Data) -> Data:
        return self._in_place(self.__mul__(other))

    def __truediv__(self, other: Data) -> Data:
        if type(self.origin) is Root:
            return self.algebra.divide(self, other)
        return self.algebra.bind(arithmetic.DIVIDE, self, other)

    def __rtruediv__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.DIVIDE, other, self)

    def __itruediv__(self, other: Data) -> Data:
        return self._in_place(self.__truediv__(other))

    def __floordiv__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.FLOOR_DIVIDE, self, other)

    def __rfloordiv__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.FLOOR_DIVIDE, other, self)

    def __ifloordiv__(self, other: Data) -> Data:
        return self._in_place(self.__floordiv__(other))

    def __mod__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.REMAINDER, self, other)

    def __rmod__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.REMAINDER, other, self)

    def __imod__(self, other: Data) -> Data:
        return self._in_place(self.__mod__(other))

    def __pow__(self, other: Data) -> Data:
        return self.algebra.pow(self, other)

    def __rpow__(self, other: Data) -> Data:
        return self.algebra.pow(other, self)

    def __ipow__(self, other: Data) -> Data:
        return self._in_place(self.__pow__(other))

    def __matmul__(self, other: Data) -> Data:
        return self.algebra.bind(MATMUL, self, other)

    def __rmatmul__(self, other: Data) -> Data:
        return self.algebra.bind(MATMUL, other, self)

    def __imatmul__(self, other: Data) -> Data:
        return self._in_place(self.__matmul__(other))

    def __and__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_AND, self, other)

    def __rand__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_AND, other, self)

    def __iand__(self, other: Data) -> Data:
        return self._in_place(self.__and__(other))

    def __or__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_OR, self, other)

    def __ror__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_OR, other, self)

    def __ior__(self, other: Data) -> Data:
        return self._in_place(self.__or__(other))

    def __xor__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_XOR, self, other)

    def __rxor__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.BITWISE_XOR, other, self)

    def __ixor__(self, other: Data) -> Data:
        return self._in_place(self.__xor__(other))

    def __lshift__(self: Data, other: Data) -> Data:
        return np.left_shift(self, other)

    def __rlshift__(self: Data, other: Data) -> Data:
        return np.left_shift(other, self)

    def __ilshift__(self, other: Data) -> Data:
        return self._in_place(self.__lshift__(other))

    def __rshift__(self: Data, other: Data) -> Data:
        return np.right_shift(self, other)

    def __rrshift__(self: Data, other: Data) -> Data:
        return np.right_shift(other, self)

    def __irshift__(self, other: Data) -> Data:
        return self._in_place(self.__rshift__(other))

    def __divmod__(self: Data, other: Data) -> Data:
        return np.divmod(self, other)

    def __rdivmod__(self: Data, other: Data) -> Data:
        return np.divmod(other, self)

    def __lt__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.LESS, self, other)

    def __le__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.LESS_EQUAL, self, other)

    def __gt__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.GREATER, self, other)

    def __ge__(self, other: Data) -> Data:
        return self.algebra.bind(comparison.GREATER_EQUAL, self, other)
