"""Each elementwise operation as a SymPy expression, by the operation's class.

An operation that is missing here is written in terms of these, by its `expand` or `evaluate`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import sympy as sp

from algrad.algebra.operation import Operation
from algrad.algebra.operations import (
    analytic,
    arithmetic,
    comparison,
    conversion,
    digits,
    elementary,
)
from algrad.algebra.operations.special import (
    bessel,
    error_function,
    family,
    gamma,
    incomplete,
    information,
    integrals,
)
from algrad.symbolic.numbers import Expr

Form = Callable[..., Expr]
Forms = dict[type[Operation], Form]

_HALF = sp.S.Half


def truncated(x: Expr) -> Expr:
    return x if x.is_integer else sp.sign(x) * sp.floor(sp.Abs(x))


def _sinc(choose: Form, x: Expr, order: int) -> Expr:
    u = sp.Dummy("u")
    at_zero = sp.cos(sp.pi * order / 2) * sp.pi**order / (order + 1)
    elsewhere = sp.diff(sp.sin(sp.pi * u) / (sp.pi * u), u, order).xreplace({u: x})
    return choose(x, elsewhere, at_zero, elsewhere)


def _power(a: Expr, b: Expr) -> Expr:
    """`a ** b`, in floating point if the exact number would be huge, as for 1.001 ** 1e6."""
    is_huge = a.is_Rational and b.is_Rational and max(abs(b.p), b.q) > 1000
    return (sp.Float(a) if is_huge else a) ** b


def _student_t_cdf(df: Expr, t: Expr) -> Expr:
    return _HALF + sp.sign(t) * sp.betainc_regularized(_HALF, df / 2, 0, t**2 / (df + t**2)) / 2


def piecewise_forms(choose: Form) -> Forms:
    """The forms with cases, given `choose(z, below, at, above)`, which picks by the sign of `z`."""

    def unless_zero(x: Expr, value: Expr, at_zero: Expr) -> Expr:
        return choose(x, value, at_zero, value)

    zero, one = sp.S.Zero, sp.S.One
    return {
        # A tie rounds to the even neighbour.
        digits.Rint: lambda x: sp.floor(x + _HALF) - unless_zero(sp.Mod(x, 2) - _HALF, zero, one),
        digits.Exponent: lambda x: unless_zero(x, sp.floor(sp.log(sp.Abs(x), 2)) + 1, zero),
        elementary.Sinc: partial(_sinc, choose),
        integrals.Exprel: lambda x: unless_zero(x, (sp.exp(x) - 1) / x, one),
        information.Entr: lambda x: choose(x, -sp.oo, zero, -x * sp.log(x)),
        information.RelEntr: lambda a, b: choose(a, sp.oo, zero, a * sp.log(a / b)),
        information.KlDiv: lambda a, b: choose(a, sp.oo, b, a * sp.log(a / b) - a + b),
    }


# Each form takes the operation's arguments, and then its parameters.
FORMS: Forms = {
    arithmetic.Add: operator.add,
    arithmetic.Subtract: operator.sub,
    arithmetic.Negative: operator.neg,
    arithmetic.Multiply: operator.mul,
    arithmetic.Divide: operator.truediv,
    arithmetic.Square: lambda x: x**2,
    elementary.OneMinusSquare: lambda x: 1 - x**2,
    arithmetic.Pow: _power,
    arithmetic.FloorDivide: lambda a, b: sp.floor(a / b),
    arithmetic.Remainder: sp.Mod,
    digits.Fmod: lambda a, b: a - b * truncated(a / b),
    conversion.Real: sp.re,
    conversion.Imag: sp.im,
    conversion.Conj: sp.conjugate,
    analytic.Exp: sp.exp,
    analytic.Log: sp.log,
    analytic.Sqrt: sp.sqrt,
    elementary.Cbrt: lambda x: sp.sign(x) * sp.cbrt(sp.Abs(x)),
    analytic.Sin: sp.sin,
    analytic.Cos: sp.cos,
    elementary.Tan: sp.tan,
    analytic.Sinh: sp.sinh,
    analytic.Cosh: sp.cosh,
    analytic.Tanh: sp.tanh,
    elementary.Arcsin: sp.asin,
    elementary.Arccos: sp.acos,
    elementary.Arctan: sp.atan,
    elementary.Arctan2: sp.atan2,
    elementary.Arcsinh: sp.asinh,
    elementary.Arccosh: sp.acosh,
    elementary.Arctanh: sp.atanh,
    comparison.Maximum: sp.Max,
    comparison.Minimum: sp.Min,
    comparison.Abs: sp.Abs,
    comparison.Sign: sp.sign,
    comparison.Floor: sp.floor,
    digits.Ceil: sp.ceiling,
    digits.Trunc: truncated,
    digits.Ldexp: lambda x, k: x * 2**k,
    digits.LeftShift: lambda x, k: x * 2**k,
    digits.RightShift: lambda x, k: sp.floor(x / 2**k),
    # The functions of scipy.special.
    family.Stabilized: lambda mask, stable, plain: plain,
    error_function.Erf: sp.erf,
    error_function.Erfc: sp.erfc,
    error_function.Erfcx: lambda x: sp.exp(x**2) * sp.erfc(x),
    error_function.Erfinv: sp.erfinv,
    error_function.Erfcinv: lambda x: sp.erfinv(1 - x),
    error_function.Dawsn: lambda x: sp.sqrt(sp.pi) / 2 * sp.exp(-(x**2)) * sp.erfi(x),
    error_function.Ndtri: lambda p: sp.sqrt(2) * sp.erfinv(2 * p - 1),
    gamma.Gamma: sp.gamma,
    gamma.Rgamma: lambda x: 1 / sp.gamma(x),
    gamma.Gammaln: lambda x: sp.log(sp.Abs(sp.gamma(x))),
    gamma.Loggamma: sp.loggamma,
    gamma.Gammasgn: lambda x: sp.sign(sp.gamma(x)),
    gamma.Digamma: lambda x: sp.polygamma(0, x),
    gamma.Zeta: sp.zeta,
    gamma.Beta: sp.beta,
    incomplete.Gammainc: lambda a, x: sp.lowergamma(a, x) / sp.gamma(a),
    incomplete.Gammaincc: lambda a, x: sp.uppergamma(a, x) / sp.gamma(a),
    incomplete.Betainc: lambda a, b, x: sp.betainc_regularized(a, b, 0, x),
    incomplete.Stdtr: _student_t_cdf,
    integrals.Exp1: sp.E1,
    integrals.Expi: sp.Ei,
    integrals.Hyp1f1: lambda a, b, x: sp.hyper([a], [b], x),
    integrals.Hyp2f1: lambda a, b, c, x: sp.hyper([a, b], [c], x),
    integrals.Ellipk: sp.elliptic_k,
    integrals.Ellipe: sp.elliptic_e,
    integrals.Lambertw: lambda z, k=0, *_: sp.LambertW(z, k),
    bessel.Jv: sp.besselj,
    bessel.Yv: sp.bessely,
    bessel.Iv: sp.besseli,
    bessel.Kv: sp.besselk,
    bessel.Ive: lambda v, x: sp.besseli(v, x) * sp.exp(-sp.Abs(x)),
    bessel.Kve: lambda v, x: sp.besselk(v, x) * sp.exp(x),
}
_BESSEL_BY_ORDER = {
    bessel.Jv: (bessel.J0, bessel.J1),
    bessel.Yv: (bessel.Y0, bessel.Y1),
    bessel.Iv: (bessel.I0, bessel.I1),
    bessel.Kv: (bessel.K0, bessel.K1),
    bessel.Ive: (bessel.I0e, bessel.I1e),
    bessel.Kve: (bessel.K0e, bessel.K1e),
}
FORMS |= {
    kind: partial(FORMS[general], order)
    for general, kinds in _BESSEL_BY_ORDER.items()
    for order, kind in enumerate(kinds)
}

# These give a Python bool. A symbol is taken to stand for a finite number.
PREDICATES: Forms = {
    comparison.Isnan: lambda x: x is sp.nan,
    comparison.Isinf: lambda x: bool(x.is_number and x.is_infinite),
    comparison.Isfinite: lambda x: not (x is sp.nan or (x.is_number and x.is_infinite)),
}

# On booleans, NumPy's arithmetic and bitwise operations mean these logical ones.
ON_TRUTH_VALUES: dict[type[Operation], type[Operation]] = {
    arithmetic.Add: comparison.LogicalOr,
    comparison.Maximum: comparison.LogicalOr,
    comparison.BitwiseOr: comparison.LogicalOr,
    arithmetic.Multiply: comparison.LogicalAnd,
    comparison.Minimum: comparison.LogicalAnd,
    comparison.BitwiseAnd: comparison.LogicalAnd,
    comparison.BitwiseXor: comparison.NotEqual,
    comparison.BitwiseInvert: comparison.LogicalNot,
}
