"""Each elementwise operation as a SymPy expression, by the operation's name.

One that is missing here is written in terms of these by its own `expand`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import sympy as sp

from algrad.backends.symbolic.numbers import Expr

Form = Callable[..., Expr]

_HALF = sp.S.Half


def truncated(x: Expr) -> Expr:
    return x if x.is_integer else sp.sign(x) * sp.floor(sp.Abs(x))


def _rounded(x: Expr) -> Expr:
    """To the nearest integer, and at a tie to the even one."""
    return sp.floor(x + _HALF) - sp.Piecewise((1, sp.Eq(sp.Mod(x, 2), _HALF)), (0, True))


def _sinc(x: Expr, order: int) -> Expr:
    u = sp.Dummy("u")
    at_zero = sp.cos(sp.pi * order / 2) * sp.pi**order / (order + 1)
    elsewhere = sp.diff(sp.sin(sp.pi * u) / (sp.pi * u), u, order).xreplace({u: x})
    return sp.Piecewise((at_zero, sp.Eq(x, 0)), (elsewhere, True))


def _exponent(x: Expr) -> Expr:
    return sp.Piecewise((0, sp.Eq(x, 0)), (sp.floor(sp.log(sp.Abs(x), 2)) + 1, True))


# Forms take the operation's parameters after its arguments.
FORMS: dict[str, Form] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square": lambda x: x**2,
    "pow": operator.pow,
    "floor_divide": lambda a, b: sp.floor(a / b),
    "remainder": sp.Mod,
    "fmod": lambda a, b: a - b * truncated(a / b),
    "real": sp.re,
    "imag": sp.im,
    "conj": sp.conjugate,
    "exp": sp.exp,
    "log": sp.log,
    "sqrt": sp.sqrt,
    "cbrt": lambda x: sp.sign(x) * sp.cbrt(sp.Abs(x)),
    "sin": sp.sin,
    "cos": sp.cos,
    "tan": sp.tan,
    "sinh": sp.sinh,
    "cosh": sp.cosh,
    "tanh": sp.tanh,
    "arcsin": sp.asin,
    "arccos": sp.acos,
    "arctan": sp.atan,
    "arctan2": sp.atan2,
    "arcsinh": sp.asinh,
    "arccosh": sp.acosh,
    "arctanh": sp.atanh,
    "sinc": _sinc,
    "maximum": sp.Max,
    "minimum": sp.Min,
    "abs": sp.Abs,
    "sign": sp.sign,
    "floor": sp.floor,
    "ceil": sp.ceiling,
    "trunc": truncated,
    "rint": _rounded,
    "exponent": _exponent,
    "ldexp": lambda x, k: x * 2**k,
    "left_shift": lambda x, k: x * 2**k,
    "right_shift": lambda x, k: sp.floor(x / 2**k),
}

# What a test of each element gives: a symbol stands for a finite number.
TESTS: dict[str, Callable[[Expr], bool]] = {
    "isnan": lambda x: x is sp.nan,
    "isinf": lambda x: bool(x.is_number and x.is_infinite),
    "isfinite": lambda x: not (x is sp.nan or (x.is_number and x.is_infinite)),
}

# On truth values, NumPy's arithmetic and bitwise operations are these.
ON_TRUTH_VALUES = {
    "add": "logical_or",
    "maximum": "logical_or",
    "bitwise_or": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
    "bitwise_and": "logical_and",
    "bitwise_xor": "not_equal",
    "bitwise_invert": "logical_not",
}
