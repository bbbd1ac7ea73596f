"""Real numbers that depend on named sizes, such as `1 / n` and `np.sqrt(d)`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.limits import MAX_SYMBOLS, check_symbols

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_SYMPY_OPERATORS: dict[str, Callable[..., object]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "negative": operator.neg,
    "positive": operator.pos,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: 2**x,
}
_SYMPY_NAMES = {"absolute": "Abs", "ceil": "ceiling", "maximum": "Max", "minimum": "Min"}
_NUMBERS = (int, float, np.integer, np.floating)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, object], Any]:
    def method(self: Scalar, other: object) -> object:
        if not isinstance(other, (Scalar, *_NUMBERS)):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return Quantity(ufunc, operands, weak=all(map(_is_weak, operands)))

    return method


def _is_weak(number: object) -> bool:
    return number.weak if isinstance(number, Scalar) else not isinstance(number, np.generic)


class Scalar:
    """The base of `Size` and `Quantity`: a number that is known once its names have values."""

    __slots__ = ()
    shape: tuple[()] = ()
    ndim = 0
    dtype: np.dtype[Any]
    weak: bool  # like a Python number, it takes on the precision of the array that it meets

    @property
    def names(self) -> frozenset[str]:
        """The names that it depends on."""
        raise NotImplementedError

    @property
    def symbols(self) -> int:
        """How many names and numbers it takes to write out, not counting coefficients."""
        raise NotImplementedError

    def evaluate(self, values: Mapping[str, int]) -> float:
        """Its value, given an integer for each name."""
        raise NotImplementedError

    def to_sympy(self) -> Any:
        """The same number as a SymPy expression, in symbols that are positive integers."""
        raise NotImplementedError

    def __float__(self) -> float:
        return SHAPE_ENV.get().real(self)

    def __int__(self) -> int:
        raise NotImplementedError

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if dtype is not None and np.dtype(dtype).kind != "O":
            return np.array(int(self) if self.dtype.kind == "i" else float(self), dtype)
        element = SHAPE_ENV.get().element(self)
        array = np.empty((), object if element is self else self.dtype)
        array[()] = element
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        known = (Scalar, np.ndarray, np.generic, int, float, complex, list, tuple)
        if method != "__call__" or not all(isinstance(x, known) for x in operands):
            return NotImplemented
        # NumPy hands its own scalars over as arrays of no dimensions.
        numbers = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in operands]
        if options or not all(isinstance(x, (Scalar, *_NUMBERS)) for x in numbers):
            return SHAPE_ENV.get().combine(ufunc, operands, **options)
        return self._apply(ufunc, numbers)

    def _apply(self, ufunc: np.ufunc, numbers: list[Any]) -> object:
        if ufunc.nout == 1 and not all(t.endswith(("?", "O")) for t in ufunc.types):
            return Quantity(ufunc, tuple(numbers), weak=False)
        return ufunc(*[float(x) if isinstance(x, Scalar) else x for x in numbers])


def _stand_in(number: Any) -> object:
    """A number of the same type, from which NumPy can tell the type of a result."""
    if not isinstance(number, Scalar):
        return type(number)(1)
    one = number.dtype.type(1)
    return one.item() if number.weak else one


class Quantity(Scalar):
    """A ufunc of sizes and numbers, kept as a formula.

    >>> from algrad.shapes.sizes import Size
    >>> scale = 1 / np.sqrt(Size.named("d"))
    >>> scale, scale.evaluate({"d": 16})
    (1/sqrt(d), 0.25)
    """

    __slots__ = ("_names", "_operands", "_symbols", "dtype", "ufunc", "weak")

    def __init__(self, ufunc: np.ufunc, operands: tuple[Any, ...], weak: bool) -> None:
        self.ufunc, self.operands, self.weak = ufunc, operands, weak
        self._names = frozenset().union(*(x.names for x in operands if isinstance(x, Scalar)))
        with np.errstate(all="ignore"):
            self.dtype = ufunc(*map(_stand_in, operands)).dtype
        if ufunc is np.power and isinstance(operands[1], int) and operands[1] < 0 and weak:
            self.dtype = np.dtype(float)

    @property
    def names(self) -> frozenset[str]:
        return self._names

    @property
    def symbols(self) -> int:
        return self._symbols

    @property
    def operands(self) -> tuple[Any, ...]:
        """The arguments of `ufunc`.

        Operands are shared, so a formula that was cheap to build may be exponentially long to
        walk. The limit therefore applies when they are read.
        """
        check_symbols(self._symbols)
        return self._operands

    @operands.setter
    def operands(self, operands: tuple[Any, ...]) -> None:
        symbols = sum(x.symbols if isinstance(x, Scalar) else 1 for x in operands)
        self._operands, self._symbols = operands, min(symbols, MAX_SYMBOLS + 1)

    def evaluate(self, values: Mapping[str, int]) -> float:
        numbers = (x.evaluate(values) if isinstance(x, Scalar) else x for x in self.operands)
        with np.errstate(all="ignore"):
            return float(self.ufunc(*map(float, numbers)))

    def to_sympy(self) -> Any:
        import sympy

        name = self.ufunc.__name__
        operands = [
            x.to_sympy() if isinstance(x, Scalar) else sympy.Rational(str(x)) for x in self.operands
        ]
        if name in ("log2", "log10"):
            return sympy.log(*operands, int(name[3:]))
        if name in _SYMPY_OPERATORS:
            return _SYMPY_OPERATORS[name](*operands)
        name = _SYMPY_NAMES.get(name, name.replace("arc", "a"))
        return getattr(sympy, name, sympy.Function(name))(*operands)

    def __repr__(self) -> str:
        name, texts = self.ufunc.__name__, [str(x) for x in self.operands]
        if name not in _SIGNS:
            return f"{name}({', '.join(texts)})"
        return _SIGNS[name].join(f"({t})" if set(t) & set("+-*/") else t for t in texts)

    def __format__(self, _: str) -> str:
        return repr(self)

    def __neg__(self) -> Quantity:
        return Quantity(np.negative, (self,), self.weak)

    def __pos__(self) -> Quantity:
        return self

    def __abs__(self) -> Quantity:
        return Quantity(np.absolute, (self,), self.weak)

    def astype(self, dtype: Any) -> Quantity:
        """The same number with a fixed type, as for a NumPy scalar."""
        result = Quantity(np.positive, (self,), weak=False)
        result.dtype = np.dtype(dtype)
        return result

    def _exact(self) -> float:
        """The value, for uses that may go on to decide a shape."""
        numbers = (x._exact() if isinstance(x, Quantity) else x for x in self.operands)
        return float(self.ufunc(*(float(int(x) if isinstance(x, Scalar) else x) for x in numbers)))

    def _is_ratio(self) -> bool:
        """Whether it is the quotient of two integers or sizes."""
        return self.ufunc is np.divide and all(hasattr(x, "__index__") for x in self.operands)

    def __floor__(self) -> Any:
        return (
            self.operands[0] // self.operands[1] if self._is_ratio() else math.floor(self._exact())
        )

    def __ceil__(self) -> Any:
        if self._is_ratio():
            return (self.operands[0] + self.operands[1] - 1) // self.operands[1]
        return math.ceil(self._exact())

    def __int__(self) -> int:
        return int(self._exact())

    def __round__(self, digits: int | None = None) -> float:
        return round(self._exact(), digits)

    def __bool__(self) -> bool:
        return bool(self._exact())

    def _compare(self, other: object, relation: Callable[[float, Any], Any]) -> Any:
        if not isinstance(other, (Scalar, *_NUMBERS)):
            return NotImplemented
        return relation(self._exact(), other)

    def __lt__(self, other: object) -> Any:
        return self._compare(other, operator.lt)

    def __le__(self, other: object) -> Any:
        return self._compare(other, operator.le)

    def __gt__(self, other: object) -> Any:
        return self._compare(other, operator.gt)

    def __ge__(self, other: object) -> Any:
        return self._compare(other, operator.ge)
