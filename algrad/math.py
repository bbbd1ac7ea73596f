"""A drop-in for `math`, whose functions also take algrad's values.

On ordinary numbers every function is `math`'s, and so is any name not defined here. On values it
keeps `math`'s meaning: it takes scalars, computes in double precision, and gives what stands for
a Python number.

>>> import algrad as ag, algrad.math as math
>>> float(ag.grad(lambda x: math.hypot(x, 4) + math.floor(x))(3.0))
0.6
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from math import comb, e, factorial, gcd, inf, isqrt, lcm, nan, perm, pi, prod, tau

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.fsum import FSUM
from algrad.algebra.operations.special.error_function import ERF, ERFC
from algrad.algebra.operations.special.gamma import GAMMA, GAMMALN
from algrad.numpy.operands import cast, operand, owner
from algrad.numpy.python_numbers import closeness, converted, item, rounding, smooth, stepwise


def _log(x: Data, base: Data = None) -> Data:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _remainder(x: Data, y: Data) -> Data:
    # fmod is exact. It leaves a quotient below 2, whose rounding is even when that of x / y is.
    rest = np.fmod(x, 2 * y)
    return np.where(np.isinf(y), rest, rest - y * np.rint(rest / y))[()]


def _frexp(x: Data) -> Data:
    mantissa, exponent = np.frexp(x)
    return mantissa, cast(exponent, int)


acos = smooth(math.acos, np.arccos)
acosh = smooth(math.acosh, np.arccosh)
asin = smooth(math.asin, np.arcsin)
asinh = smooth(math.asinh, np.arcsinh)
atan = smooth(math.atan, np.arctan)
atan2 = smooth(math.atan2, np.arctan2)
atanh = smooth(math.atanh, np.arctanh)
cbrt = smooth(math.cbrt, np.cbrt)
copysign = smooth(math.copysign, np.copysign)
cos = smooth(math.cos, np.cos)
cosh = smooth(math.cosh, np.cosh)
degrees = smooth(math.degrees, np.degrees)
erf = smooth(math.erf, ERF)
erfc = smooth(math.erfc, ERFC)
exp = smooth(math.exp, np.exp)
exp2 = smooth(math.exp2, np.exp2)
expm1 = smooth(math.expm1, np.expm1)
fabs = smooth(math.fabs, abs)
fmod = smooth(math.fmod, np.fmod)
frexp = smooth(math.frexp, _frexp)
gamma = smooth(math.gamma, GAMMA)
hypot = smooth(
    math.hypot, lambda first, *rest: reduce(np.hypot, rest, first if rest else abs(first))
)
lgamma = smooth(math.lgamma, GAMMALN)
log = smooth(math.log, _log)
log10 = smooth(math.log10, np.log10)
log1p = smooth(math.log1p, np.log1p)
log2 = smooth(math.log2, np.log2)
modf = smooth(math.modf, np.modf)
nextafter = smooth(math.nextafter, np.nextafter)
pow = smooth(math.pow, np.power)
radians = smooth(math.radians, np.radians)
remainder = smooth(math.remainder, _remainder)
sin = smooth(math.sin, np.sin)
sinh = smooth(math.sinh, np.sinh)
sqrt = smooth(math.sqrt, np.sqrt)
tan = smooth(math.tan, np.tan)
tanh = smooth(math.tanh, np.tanh)
ulp = smooth(math.ulp, lambda x: np.where(np.isinf(x), inf, np.spacing(abs(x)))[()])

ceil = stepwise(math.ceil, rounding(np.ceil))
floor = stepwise(math.floor, rounding(np.floor))
trunc = stepwise(math.trunc, rounding(np.trunc))
isclose = stepwise(math.isclose, closeness(float))
isfinite = stepwise(math.isfinite, lambda x: np.isfinite(converted(x, float)))
isinf = stepwise(math.isinf, lambda x: np.isinf(converted(x, float)))
isnan = stepwise(math.isnan, lambda x: np.isnan(converted(x, float)))


def ldexp(x: Data, i: Data, /) -> Data:
    """`x * 2**i`, for an integer `i`."""
    if is_value(i):
        return item(np.ldexp(converted(x, float), i))
    return _ldexp(x, int(i) if isinstance(i, int) else i)


_ldexp = smooth(math.ldexp, np.ldexp)


def dist(p: Iterable[Data], q: Iterable[Data], /) -> Data:
    """The Euclidean distance between two points."""
    p, q = list(p), list(q)
    if not any(map(is_value, p + q)) or len(p) != len(q):
        return math.dist(p, q)
    return hypot(*(converted(a, float) - converted(b, float) for a, b in zip(p, q)))


def fsum(seq: Iterable[Data], /) -> Data:
    """The sum, rounded once. Compiled code calls `math.fsum` for it."""
    terms: Data = seq
    if not (is_value(terms) and terms.ndim == 1 and terms.dtype.kind != "c"):
        terms = list(terms)
        if not any(map(is_value, terms)):
            return math.fsum(terms)
        terms = operand([converted(x, float) for x in terms])
    return item(owner(terms).bind(FSUM, cast(terms, float)))


def _fma(x: Data, y: Data, z: Data) -> Data:
    return x * y + z


if hasattr(math, "fma"):  # from Python 3.13
    fma = smooth(math.fma, _fma)

for _drop_in in list(globals().values()):
    if getattr(_drop_in, "__module__", None) == smooth.__module__ and hasattr(
        _drop_in, "__wrapped__"
    ):
        _drop_in.__module__ = __name__  # where pickle and `help` look for it


def __getattr__(name: str) -> Data:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(math, name)


__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "comb",
    "copysign",
    "cos",
    "cosh",
    "degrees",
    "dist",
    "e",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "factorial",
    "floor",
    "fmod",
    "frexp",
    "fsum",
    "gamma",
    "gcd",
    "hypot",
    "inf",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isqrt",
    "lcm",
    "ldexp",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "modf",
    "nan",
    "nextafter",
    "perm",
    "pi",
    "pow",
    "prod",
    "radians",
    "remainder",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "tau",
    "trunc",
    "ulp",
]
