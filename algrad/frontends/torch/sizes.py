"""Named sizes, in the form in which PyTorch's functions accept them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.frontends.torch.internals import SymFloat, SymInt
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.quantities import Quantity, Scalar
from algrad.shapes.sizes import Size, maximum, minimum, proves


def to_torch(x: Data) -> Data:
    if isinstance(x, Scalar):
        return NamedInt(x) if isinstance(x, Size) else NamedFloat(x)
    return x


def to_algrad(x: Data) -> Data:
    return x.number if isinstance(x, Named) else x


def _unary(function: Callable[[Data], Data]) -> Callable[[Named], Data]:
    return lambda self: to_torch(function(self.number))


def _binary(function: Callable[[Data, Data], Data], swap: bool = False) -> Callable[..., Data]:
    def method(self: Named, other: Data) -> Data:
        if not isinstance(other, Named | int | float | np.number):
            return NotImplemented
        pair = self.number, to_algrad(other)
        return to_torch(function(*(pair[::-1] if swap else pair)))

    return method


def _both(function: Callable[[Data, Data], Data]) -> tuple[Callable[..., Data], ...]:
    return _binary(function), _binary(function, swap=True)


def _are_equal(a: Data, b: Data) -> bool:
    """Whoever compares two sizes is about to branch, which the `ShapeEnv` must know."""
    if not (isinstance(a, Size) and isinstance(b, Size | int | np.integer)):
        return bool(a <= b and a >= b)
    b = b if isinstance(b, Size) else int(b)
    if a == b or proves(a - b - 1) or proves(b - a - 1):
        return bool(a == b)
    return SHAPE_ENV.get().decide(a, "==", b)


class Named:
    """Passes each of Python's operators on to a `Size` or `Quantity`."""

    def __init__(self, number: Scalar) -> None:
        if isinstance(number, Quantity) and not number.weak:  # PyTorch has no strong scalars
            number = Quantity(np.positive, (number,), weak=True)
        self.number: Data = number

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __pow__, __rpow__ = _both(operator.pow)
    __lt__, __gt__ = _both(operator.lt)
    __le__, __ge__ = _both(operator.le)
    __eq__, __ne__ = _binary(_are_equal), _binary(lambda a, b: not _are_equal(a, b))
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __floor__, __ceil__ = _unary(math.floor), _unary(math.ceil)
    __int__, __float__, __bool__, __repr__ = _unary(int), _unary(float), _unary(bool), _unary(repr)
    __trunc__ = __int__
    # A cache that a size had keyed would outlive the run. As for a SymInt, einops then uses none.
    __hash__ = None  # type: ignore[assignment]

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: object) -> Named:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Data, **options: Data) -> Data:
        return to_torch(getattr(ufunc, method)(*map(to_algrad, args), **options))


class NamedInt(Named, SymInt):
    __index__ = _unary(operator.index)
    __sym_max__, __sym_min__ = _binary(maximum), _binary(minimum)
    __sym_float__ = _unary(lambda n: n * 1.0)

    def __divmod__(self, other: Data) -> tuple[Data, Data]:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> NamedInt:
        return self


class NamedFloat(Named, SymFloat):
    def __round__(self, digits: int | None = None) -> Data:
        return round(self.number, digits)

    def __trunc__(self) -> Data:
        """`torch.sym_int` calls this. The quotient of two sizes stays a size."""
        top = self.number.operands[0]
        is_positive = (
            isinstance(top, Size) and top.is_nonnegative() and self.number.ufunc is np.divide
        )
        return math.floor(self) if is_positive else int(self)
