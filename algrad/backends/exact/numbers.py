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

from algrad.algebra.operation import Operation
from algrad.algebra.operations import (
    analytic,
    arithmetic,
    comparison,
    conversion,
    digits,
    elementary,
)
from algrad.errors import UnsupportedError

Number: TypeAlias = int | Fraction

_MOST_DIGITS, _LONGEST_DENOMINATOR, _MOST_BITS = 10, 10**6, 32
LONGEST_POWER = 10**7  # bits


class InexactError(UnsupportedError, ArithmeticError):
    """The result is not an integer or a fraction."""


def number(x: object) -> Number:
    """`x` as one of Python's own integers or fractions."""
    if isinstance(x, Integral | np.bool_):
        return int(x)
    if isinstance(x, Rational):
        return x if type(x) is Fraction else Fraction(int(x.numerator), int(x.denominator))
    intended = _intended_fraction(float(str(x))) if isinstance(x, float | np.floating) else None
    if intended is not None:
        return simplest(intended)
    raise InexactError(
        f"the algebra Exact computes with integers and fractions, and {x!r} is not plainly one",
        "Write a constant as Fraction(p, q). Fraction(x) is the exact binary value of a float.",
    )


def _intended_fraction(x: float) -> Fraction | None:
    """The short decimal, binary fraction or simple quotient that rounds to `x`, if there is one."""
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
    """`x`, as an `int` if it is whole."""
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
    p, q = _integer_root(x.numerator, degree), _integer_root(x.denominator, degree)
    return p if type(x) is int else Fraction(p, q)


def _integer_root(n: int, degree: int) -> int:
    """The integer root of `n`, by Newton's method from above. Raises if there is none."""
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
    """A transcendental function whose only rational value at a rational point is `y`."""

    def function(x: Number) -> Number:
        if x != point:
            raise ArithmeticError(f"it is rational only at {point}")
        return y

    return function


def _sign(x: Number) -> int:
    return (x > 0) - (x < 0)


_ZERO_AT_ZERO = (
    *(analytic.Expm1, analytic.Log1p, analytic.Sin, elementary.Tan, analytic.Sinh, analytic.Tanh),
    *(elementary.Arcsin, elementary.Arctan, elementary.Arcsinh, elementary.Arctanh),
)

FUNCTIONS: dict[type[Operation], Callable[..., Number]] = {
    arithmetic.Add: operator.add,
    arithmetic.Subtract: operator.sub,
    arithmetic.Negative: operator.neg,
    arithmetic.Multiply: operator.mul,
    arithmetic.Chain: operator.mul,
    arithmetic.Divide: divide,
    arithmetic.ChainDivide: lambda a, b: divide(a, b) if a else a,
    arithmetic.FloorDivide: operator.floordiv,
    arithmetic.Remainder: operator.mod,
    digits.Fmod: lambda a, b: _sign(a) * (abs(a) % abs(b)),
    arithmetic.Pow: power,
    analytic.Sqrt: lambda x: _root(x, 2),
    elementary.Cbrt: lambda x: _sign(x) * _root(abs(x), 3),
    elementary.Log2: lambda x: _logarithm(x, 2),
    elementary.Log10: lambda x: _logarithm(x, 10),
    digits.Ldexp: lambda x, n: x * power(2, n),
    comparison.Abs: abs,
    comparison.Sign: _sign,
    digits.Signbit: lambda x: x < 0,
    comparison.Maximum: max,
    comparison.Minimum: min,
    comparison.Floor: math.floor,
    digits.Rint: round,
    conversion.Real: operator.pos,
    conversion.Conj: operator.pos,
    conversion.Imag: lambda x: 0,
    comparison.Where: lambda condition, a, b: a if condition else b,
    comparison.LogicalAnd: lambda a, b: bool(a and b),
    comparison.LogicalOr: lambda a, b: bool(a or b),
    comparison.LogicalNot: operator.not_,
    comparison.Isnan: lambda x: False,
    comparison.Isinf: lambda x: False,
    comparison.Isfinite: lambda x: True,
    analytic.Sigmoid: _only_at(0, Fraction(1, 2)),
    **dict.fromkeys(_ZERO_AT_ZERO, _only_at(0, 0)),
    **dict.fromkeys((analytic.Exp, analytic.Cos, analytic.Cosh), _only_at(0, 1)),
    **dict.fromkeys((analytic.Log, elementary.Arccos, elementary.Arccosh), _only_at(1, 0)),
}

# Unlike the functions above, these may be given an infinity, as in `x < np.inf`.
COMPARISONS: dict[type[Operation], Callable[..., Number]] = {
    comparison.Less: operator.lt,
    comparison.LessEqual: operator.le,
    comparison.Greater: operator.gt,
    comparison.GreaterEqual: operator.ge,
    comparison.Equal: operator.eq,
    comparison.NotEqual: operator.ne,
}
