"""What each ufunc gives for single numbers, computed with neither NumPy nor SciPy."""

import math
import operator

import mpmath as mp
import numpy as np


def _same_name(module, names):
    return {name: getattr(module, name) for name in names.split()}


ANSWERS = {
    **_same_name(mp, "sin cos tan sinh cosh tanh exp expm1 log log10 log1p sqrt cbrt hypot sign"),
    **_same_name(mp, "beta digamma ellipe ellipk erf erfc erfinv gamma loggamma rgamma floor ceil"),
    **_same_name(mp, "hyp1f1 hyp2f1 zeta lambertw"),
    **_same_name(math, "isfinite isinf isnan"),
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    "arctan2": mp.atan2,
    "arcsinh": mp.asinh,
    "arctanh": mp.atanh,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": operator.pow,
    "negative": operator.neg,
    "abs": abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "maximum": max,
    "minimum": min,
    "where": lambda test, a, b: a if test else b,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_not": operator.not_,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": operator.invert,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "conj": lambda z: z.conjugate(),
    "rint": mp.nint,
    "trunc": lambda x: float(math.trunc(x)),
    "signbit": lambda x: math.copysign(1, x) < 0,
    "spacing": lambda x: math.copysign(math.ulp(x), x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "exprel": lambda x: mp.expm1(x) / x,
    "expi": mp.ei,
    "exp1": mp.e1,
    "gammaln": lambda x: mp.log(abs(mp.gamma(x))),
    "gammasgn": lambda x: mp.sign(mp.gamma(x)),
    "betaln": lambda a, b: mp.log(mp.beta(a, b)),
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gammaincc": lambda a, x: mp.gammainc(a, x, mp.inf, regularized=True),
    "betainc": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    "betaincc": lambda a, b, x: mp.betainc(a, b, x, 1, regularized=True),
    "gammaincinv": lambda a, p: _inverse("gammainc", mp.exp, a, p),
    "gammainccinv": lambda a, p: _inverse("gammaincc", mp.exp, a, p),
    "betaincinv": lambda a, b, p: _inverse("betainc", mp.sigmoid, a, b, p),
    "betainccinv": lambda a, b, p: _inverse("betaincc", mp.sigmoid, a, b, p),
    "stdtrit": lambda n, p: _inverse("stdtr", mp.mpf, n, p),
    "ndtri_exp": lambda y: mp.sqrt(2) * mp.erfinv(2 * mp.exp(y) - 1),
    "boxcox": lambda x, p: mp.expm1(p * mp.log(x)) / p,
    "boxcox1p": lambda x, p: mp.expm1(p * mp.log1p(x)) / p,
    "stdtr": lambda n, t: 0.5 + mp.quad(lambda s: _student_density(n, s), [0, t]),
    "erfcinv": lambda x: mp.erfinv(1 - x),
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "dawsn": lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "ndtri": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "entr": lambda x: -x * mp.log(x),
    "rel_entr": lambda x, y: x * mp.log(x / y),
    "kl_div": lambda x, y: x * mp.log(x / y) - x + y,
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "j0": lambda x: mp.besselj(0, x),
    "j1": lambda x: mp.besselj(1, x),
    "y0": lambda x: mp.bessely(0, x),
    "y1": lambda x: mp.bessely(1, x),
    "k0": lambda x: mp.besselk(0, x),
    "k1": lambda x: mp.besselk(1, x),
    "k0e": lambda x: mp.besselk(0, x) * mp.exp(x),
    "k1e": lambda x: mp.besselk(1, x) * mp.exp(x),
    "jv": mp.besselj,
    "yv": mp.bessely,
    "iv": mp.besseli,
    "kv": mp.besselk,
    "ive": lambda n, x: mp.besseli(n, x) * mp.exp(-abs(x)),
    "kve": lambda n, x: mp.besselk(n, x) * mp.exp(x),
    "gcd": math.gcd,
    "lcm": math.lcm,
    "bitwise_count": int.bit_count,
    "ldexp": math.ldexp,
    "fmod": math.fmod,
    "nextafter": math.nextafter,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "arccosh": mp.acosh,
}


def _student_density(n, t):
    return mp.power(1 + t * t / n, -(n + 1) / 2) / (mp.sqrt(n) * mp.beta(0.5, n / 2))


def _inverse(name, onto_domain, *args):
    *shapes, p = args
    root = mp.findroot(lambda u: ANSWERS[name](*shapes, onto_domain(u)) - p, (-3, 3), "illinois")
    return onto_domain(root)


def answer(name, *args):
    """The ufunc `name` on each element. NumPy only broadcasts, and holds the results."""
    found = np.frompyfunc(ANSWERS[name], len(args), 1)(*(np.asarray(x, object) for x in args))
    return np.vectorize(complex, [complex])(found)
