"""Python's operators on values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from algrad.algebra import hooks, views
from algrad.algebra.arraytype import Data, dtype_of, is_weak
from algrad.algebra.deferral import NEVER_DEFERRED_TO, defers_to
from algrad.algebra.dispatch import Handle
from algrad.algebra.handlers import as_python_raises
from algrad.algebra.operation import Operation
from algrad.algebra.operations import arithmetic, comparison
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.operations.digits import RIGHT_SHIFT
from algrad.algebra.operations.products import MATMUL
from algrad.algebra.roots import Root
from algrad.algebra.tables import is_table
from algrad.errors import UsageError

if TYPE_CHECKING:
    from algrad.algebra.value import Value


class Operators(Handle):
    __slots__ = ()

    def _in_place(self, result: Data) -> Data:
        if views.is_scalar(self) or result is NotImplemented:
            return result
        if type(result) is not type(self) and is_table(result):  # NumPy also gives the table back
            return hooks.relabelled(result, self._in_place(hooks.unlabelled(result)))
        return views.store(cast("Value", self), result)

    def _as_python_does(self, op: Operation, *args: Data) -> Data:
        """Bind `op`, whose result is NumPy's. Between Python numbers, make it a Python number."""
        y = self.algebra.bind(op, *args)
        if self.shape or not (self.algebra.stands_in and all(map(is_weak, args))):
            return y
        if isinstance(y, Handle):
            return y.algebra.bind(AS_PYTHON, y)
        return self.algebra.constant(y.item()) if isinstance(y, np.generic) else y

    def __neg__(self) -> Data:
        return self.algebra.bind(arithmetic.NEGATIVE, self)

    def __pos__(self) -> Data:
        return self.algebra.copy(self)

    def __abs__(self) -> Data:
        return self.algebra.abs(self)

    def __invert__(self) -> Data:
        if self.dtype.kind == "b" and self.weak:
            raise UsageError(
                "~ makes -1 or -2 of a Python bool, and both of those count as true",
                "Write np.logical_not(flag).",
            )
        return self._as_python_does(comparison.BITWISE_INVERT, self)

    def __eq__(self, other: Data) -> Data:
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._as_python_does(comparison.EQUAL, self, other)

    def __ne__(self, other: Data) -> Data:
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._as_python_does(comparison.NOT_EQUAL, self, other)

    def __add__(self, other: Data) -> Data:
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__radd__"):
            return NotImplemented
        return self.algebra.bind(arithmetic.ADD, self, other)

    def __radd__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.ADD, other, self)

    def __iadd__(self, other: Data) -> Data:
        return self._in_place(self.__add__(other))

    def __sub__(self, other: Data) -> Data:
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__rsub__"):
            return NotImplemented
        return self.algebra.bind(arithmetic.SUBTRACT, self, other)

    def __rsub__(self, other: Data) -> Data:
        return self.algebra.bind(arithmetic.SUBTRACT, other, self)

    def __isub__(self, other: Data) -> Data:
        return self._in_place(self.__sub__(other))

    def __mul__(self, other: Data) -> Data:
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__rmul__"):
            return NotImplemented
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
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__rtruediv__"):
            return NotImplemented
        if type(self.origin) is Root:
            y = self.algebra.divide(self, other)
        else:
            y = self.algebra.bind(arithmetic.DIVIDE, self, other)
        return y if self._shape else _checked(operator.truediv, self, other, y)

    def __rtruediv__(self, other: Data) -> Data:
        y = self.algebra.bind(arithmetic.DIVIDE, other, self)
        return y if self._shape else _checked(operator.truediv, other, self, y)

    def __itruediv__(self, other: Data) -> Data:
        return self._in_place(self.__truediv__(other))

    def __floordiv__(self, other: Data) -> Data:
        y = self._as_python_does(arithmetic.FLOOR_DIVIDE, self, other)
        return _checked(operator.floordiv, self, other, y)

    def __rfloordiv__(self, other: Data) -> Data:
        y = self._as_python_does(arithmetic.FLOOR_DIVIDE, other, self)
        return _checked(operator.floordiv, other, self, y)

    def __ifloordiv__(self, other: Data) -> Data:
        return self._in_place(self.__floordiv__(other))

    def __mod__(self, other: Data) -> Data:
        y = self._as_python_does(arithmetic.REMAINDER, self, other)
        return _checked(operator.mod, self, other, y)

    def __rmod__(self, other: Data) -> Data:
        y = self._as_python_does(arithmetic.REMAINDER, other, self)
        return _checked(operator.mod, other, self, y)

    def __imod__(self, other: Data) -> Data:
        return self._in_place(self.__mod__(other))

    def __pow__(self, other: Data) -> Data:
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__rpow__"):
            return NotImplemented
        y = self.algebra.pow(self, other)
        return y if self._shape else _checked(operator.pow, self, other, y)

    def __rpow__(self, other: Data) -> Data:
        y = self.algebra.pow(other, self)
        return y if self._shape else _checked(operator.pow, other, self, y)

    def __ipow__(self, other: Data) -> Data:
        return self._in_place(self.__pow__(other))

    def __matmul__(self, other: Data) -> Data:
        if type(other) not in NEVER_DEFERRED_TO and defers_to(self, other, "__rmatmul__"):
            return NotImplemented
        return self.algebra.bind(MATMUL, self, other)

    def __rmatmul__(self, other: Data) -> Data:
        return self.algebra.bind(MATMUL, other, self)

    def __imatmul__(self, other: Data) -> Data:
        return self._in_place(self.__matmul__(other))

    def __and__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_AND, self, other)

    def __rand__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_AND, other, self)

    def __iand__(self, other: Data) -> Data:
        return self._in_place(self.__and__(other))

    def __or__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_OR, self, other)

    def __ror__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_OR, other, self)

    def __ior__(self, other: Data) -> Data:
        return self._in_place(self.__or__(other))

    def __xor__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_XOR, self, other)

    def __rxor__(self, other: Data) -> Data:
        return self._as_python_does(comparison.BITWISE_XOR, other, self)

    def __ixor__(self, other: Data) -> Data:
        return self._in_place(self.__xor__(other))

    def __lshift__(self: Data, other: Data) -> Data:
        return _shifted_left(self, other)

    def __rlshift__(self: Data, other: Data) -> Data:
        return _shifted_left(other, self)

    def __ilshift__(self, other: Data) -> Data:
        return self._in_place(self.__lshift__(other))

    def __rshift__(self: Data, other: Data) -> Data:
        return self._as_python_does(RIGHT_SHIFT, self, other)

    def __rrshift__(self: Data, other: Data) -> Data:
        return self._as_python_does(RIGHT_SHIFT, other, self)

    def __irshift__(self, other: Data) -> Data:
        return self._in_place(self.__rshift__(other))

    def __divmod__(self: Data, other: Data) -> Data:
        return self // other, self % other

    def __rdivmod__(self: Data, other: Data) -> Data:
        return other // self, other % self

    def __lt__(self, other: Data) -> Data:
        return self._as_python_does(comparison.LESS, self, other)

    def __le__(self, other: Data) -> Data:
        return self._as_python_does(comparison.LESS_EQUAL, self, other)

    def __gt__(self, other: Data) -> Data:
        return self._as_python_does(comparison.GREATER, self, other)

    def __ge__(self, other: Data) -> Data:
        return self._as_python_does(comparison.GREATER_EQUAL, self, other)


def _checked(function: Callable[[Data, Data], object], a: Data, b: Data, y: Data) -> Data:
    """`y`, unless these are Python's numbers, and the user's code waits for their error."""
    if not (is_weak(a) and is_weak(b)):
        return y
    if function is operator.pow:
        return as_python_raises(function, (a, b), y, ZeroDivisionError, OverflowError)
    return as_python_raises(function, (a, b), y, ZeroDivisionError)


def _shifted_left(a: Data, b: Data) -> Data:
    """Between Python's integers this is a product, which compiled code checks for overflow."""
    are_integers = all(is_weak(x) and dtype_of(x).kind in "bi" for x in (a, b))
    return a * 2**b if are_integers else np.left_shift(a, b)
