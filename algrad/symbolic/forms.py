"""Each elementwise operation as a SymPy expression, by the operation's name.

One that is missing here is written in terms of these by its own `expand`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import sympy as sp

from algrad.symbolic.numbers import Expr

Form = Callable[..., Expr]

_HALF = sp.S.Half


def truncated(x: Expr) -> Expr:
    return x if x.is_integer else sp.sign(x) * sp.floor(sp.Abs(x))


def _sinc(choose: Form, x: Expr, order: int) -> Expr:
    u = sp.Dummy("u")
    at_zero = sp.cos(sp.pi * order / 2) * sp.pi**order / (order + 1)
    elsewhere = sp.diff(sp.sin(sp.pi * u) / (sp.pi * u), u, order).xreplace({u: x})
    return choose(x, elsewhere, at_zero, elsewhere)


def _power(a: Expr, b: Expr) -> Expr:
    """Of numbers, in floating point where the exact result would be huge: 1.001 ** 1e6."""
    is_huge = a.is_Rational and b.is_Rational and max(abs(b.p), b.q) > 1000
    return (sp.Float(a) if is_huge else a) ** b


def _student(df: Expr, t: Expr) -> Expr:
    return _HALF + sp.sign(t) * sp.betainc_regularized(_HALF, df / 2, 0, t**2 / (df + t**2)) / 2


def piecewise_forms(choose: Form) -> dict[str, Form]:
    """`choose(z, below, at, above)` is one of three values, by the sign of `z`."""

    def unless_zero(x: Expr, value: Expr, at_zero: Expr) -> Expr:
        return choose(x, value, at_zero, value)

    zero, one = sp.S.Zero, sp.S.One
    return {
        # At a tie, to the even neighbour.
        "rint": lambda x: sp.floor(x + _HALF) - unless_zero(sp.Mod(x, 2) - _HALF, zero, one),
        "exponent": lambda x: unless_zero(x, sp.floor(sp.log(sp.Abs(x), 2)) + 1, zero),
        "sinc": partial(_sinc, choose),
        "exprel": lambda x: unless_zero(x, (sp.exp(x) - 1) / x, one),
        "entr": lambda x: choose(x, -sp.oo, zero, -x * sp.log(x)),
        "rel_entr": lambda a, b: choose(a, sp.oo, zero, a * sp.log(a / b)),
        "kl_div": lambda a, b: choose(a, sp.oo, b, a * sp.log(a / b) - a + b),
    }


# Forms take the operation's parameters after its arguments.
FORMS: dict[str, Form] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square": lambda x: x**2,
    "one_minus_square": lambda x: 1 - x**2,
    "pow": _power,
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
    "maximum": sp.Max,
    "minimum": sp.Min,
    "abs": sp.Abs,
    "sign": sp.sign,
    "floor": sp.floor,
    "ceil": sp.ceiling,
    "trunc": truncated,
    "ldexp": lambda x, k: x * 2**k,
    "left_shift": lambda x, k: x * 2**k,
    "right_shift": lambda x, k: sp.floor(x / 2**k),
    # Those of scipy.special.
    "erf": sp.erf,
    "erfc": sp.erfc,
    "erfcx": lambda x: sp.exp(x**2) * sp.erfc(x),
    "erfinv": sp.erfinv,
    "erfcinv": lambda x: sp.erfinv(1 - x),
    "dawsn": lambda x: sp.sqrt(sp.pi) / 2 * sp.exp(-(x**2)) * sp.erfi(x),
    "ndtri": lambda p: sp.sqrt(2) * sp.erfinv(2 * p - 1),
    "gamma": sp.gamma,
    "rgamma": lambda x: 1 / sp.gamma(x),
    "gammaln": lambda x: sp.log(sp.Abs(sp.gamma(x))),
    "loggamma": sp.loggamma,
    "gammasgn": lambda x: sp.sign(sp.gamma(x)),
    "digamma": lambda x: sp.polygamma(0, x),
    "zeta": sp.zeta,
    "beta": sp.beta,
    "gammainc": lambda a, x: sp.lowergamma(a, x) / sp.gamma(a),
    "gammaincc": lambda a, x: sp.uppergamma(a, x) / sp.gamma(a),
    "betainc": lambda a, b, x: sp.betainc_regularized(a, b, 0, x),
    "stdtr": _student,
    "exp1": sp.E1,
    "expi": sp.Ei,
    "hyp1f1": lambda a, b, x: sp.hyper([a], [b], x),
    "hyp2f1": lambda a, b, c, x: sp.hyper([a, b], [c], x),
    "ellipk": sp.elliptic_k,
    "ellipe": sp.elliptic_e,
    "lambertw": lambda z, k=0, *_: sp.LambertW(z, k),
    "jv": sp.besselj,
    "yv": sp.bessely,
    "iv": sp.besseli,
    "kv": sp.besselk,
    "ive": lambda v, x: sp.besseli(v, x) * sp.exp(-sp.Abs(x)),
    "kve": lambda v, x: sp.besselk(v, x) * sp.exp(x),
}
FORMS |= {
    f"{letter}{order}{scaled}": partial(FORMS[f"{letter}v{scaled}"], order)
    for letter, scaled in zip("jyikik", ("", "", "", "", "e", "e"))
    for order in (0, 1)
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
