"""Functions of integers and fractions. Each gives the exact result, or raises `ArithmeticError`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import TypeAlias

import numpy as np

from algrad.errors import UnsupportedError

Number: TypeAlias = int | Fraction

_MOST_DIGITS, _LONGEST_DENOMINATOR, _MOST_BITS = 10, 10**6, 32
LONGEST_POWER = 10**7  # bits


class InexactError(UnsupportedError, ArithmeticError):
    """What was asked for is no integer or fraction."""


def number(x: object) -> Number:
    """`x` as one of Python's own integers or fractions."""
    if isinstance(x, Integral | np.bool_):
        return int(x)
    if isinstance(x, Rational):
        return x if type(x) is Fraction else Fraction(int(x.numerator), int(x.denominator))
    if isinstance(x, float | np.floating) and (meant := _meant_by(float(str(x)))) is not None:
        return simplest(meant)
    raise InexactError(
        f"the algebra Exact computes with integers and fractions, and {x!r} is not plainly one",
        "Write a constant as Fraction(p, q). Fraction(x) is the exact binary value of a float.",
    )


def _meant_by(x: float) -> Fraction | None:
    """The short decimal, binary or common fraction that a float is written for, if any."""
    if not math.isfinite(x):
        return None
    if len(Decimal(repr(x)).normalize().as_tuple().digits) <= _MOST_DIGITS:
        return Fraction(repr(x))
    if x.is_integer() or math.ldexp(math.frexp(x)[0], _MOST_BITS).is_integer():
        return Fraction(x)
    # The larger a float, the fewer of its digits are left to tell a fraction from a coincidence.
    common = Fraction(x).limit_denominator(max(1, int(_LONGEST_DENOMINATOR / (1 + abs(x)) ** 0.5)))
    return common if float(common) == x else None


def simplest(x: Fraction) -> Number:
    return x.numerator if x.denominator == 1 else x


def divide(a: Number, b: Number) -> Number:
    return simplest(Fraction(a, b)) if type(a) is type(b) is int else a / b  # type: ignore[return-value]


def power(a: Number, b: Number) -> Number:
    base = a if b.denominator == 1 else _root(a, b.denominator)
    bits = max(abs(base.numerator), base.denominator).bit_length() - 1
    if bits * abs(b.numerator) > LONGEST_POWER:
        raise OverflowError(f"it would take more than {LONGEST_POWER:,} bits")
    y: Number = base ** abs(b.numerator)
    return divide(1, y) if b < 0 else y


def _root(x: Number, degree: int) -> Number:
    if x < 0:
        raise ArithmeticError("it is not real")
    p, q = _whole_root(x.numerator, degree), _whole_root(x.denominator, degree)
    return p if type(x) is int else Fraction(p, q)


def _whole_root(n: int, degree: int) -> int:
    """By Newton's method, from above."""
    if n < 2:
        return n
    if degree < n.bit_length():
        root: int = 1 << -(-n.bit_length() // degree)
        while (closer := ((degree - 1) * root + n // root ** (degree - 1)) // degree) < root:
            root = closer
        if root**degree == n:
            return root
    raise ArithmeticError("it is irrational")


def _logarithm(x: Number, base: int) -> int:
    if x > 0:
        exponent = round(math.log(x.numerator, base) - math.log(x.denominator, base))
        if Fraction(base) ** exponent == x:
            return exponent
    raise ArithmeticError("it is not rational")


def _only_at(point: int, y: Number) -> Callable[[Number], Number]:
    """A transcendental function, which is rational at one rational point."""

    def function(x: Number) -> Number:
        if x != point:
            raise ArithmeticError(f"it is rational only at {point}")
        return y

    return function


def _sign(x: Number) -> int:
    return (x > 0) - (x < 0)


_ZERO_AT_ZERO = "expm1 log1p sin tan sinh tanh arcsin arctan arcsinh arctanh"

FUNCTIONS: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "divide": divide,
    "chain_divide": lambda a, b: divide(a, b) if a else a,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "fmod": lambda a, b: _sign(a) * (abs(a) % abs(b)),
    "pow": power,
    "sqrt": lambda x: _root(x, 2),
    "cbrt": lambda x: _sign(x) * _root(abs(x), 3),
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "ldexp": lambda x, n: x * power(2, n),
    "abs": abs,
    "sign": _sign,
    "signbit": lambda x: x < 0,
    "maximum": max,
    "minimum": min,
    "floor": math.floor,
    "rint": round,
    "real": operator.pos,
    "conj": operator.pos,
    "imag": lambda x: 0,
    "where": lambda condition, a, b: a if condition else b,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_not": operator.not_,
    "isnan": lambda x: False,
    "isinf": lambda x: False,
    "isfinite": lambda x: True,
    "sigmoid": _only_at(0, Fraction(1, 2)),
    **dict.fromkeys(_ZERO_AT_ZERO.split(), _only_at(0, 0)),
    **dict.fromkeys(("exp", "cos", "cosh"), _only_at(0, 1)),
    **dict.fromkeys(("log", "arccos", "arccosh"), _only_at(1, 0)),
}

# These may meet an infinity, as in `x < np.inf`.
COMPARISONS: dict[str, Callable[..., Number]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
