"""`scipy.special`. Importing this also makes SciPy's own ufuncs accept algrad's values.

>>> import algrad as ag
>>> float(ag.grad(log_ndtr)(-1e6).round())
1000000.0
"""

from __future__ import annotations

import inspect
import math
from functools import partial

import numpy as np
import scipy.special

from algrad.algebra.arraytype import Axes, Data, normal_axes, sample, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.analytic import SIGMOID
from algrad.algebra.operations.special import (
    bessel,
    box_cox,
    error_function,
    incomplete,
    information,
    integrals,
)
from algrad.algebra.operations.special import gamma as gammas
from algrad.algebra.operations.special.family import STABILIZED, is_integer_array
from algrad.numpy.operands import cast, inexact, operand, owner, weak_operand
from algrad.numpy.reductions import finite_shift
from algrad.numpy.registry import UFUNCS, Function, implements
from algrad.numpy.ufunc import Ufunc
from algrad.scipy.branches import differentiated_as, nan_where, stabilized
from algrad.scipy.refusals import fallback_getattr


def _register(ufunc: np.ufunc, rule: Operation | Function) -> Ufunc:
    """Register `rule` as what SciPy's `ufunc` does to values, and return the drop-in."""
    ufunc = inspect.unwrap(ufunc)  # with SCIPY_ARRAY_API=1, SciPy wraps it in a function

    def composed(*args: Data) -> Data:
        dtype = ufunc(*(sample(type_of(x)) for x in args)).dtype
        with np.errstate(all="ignore"):  # SciPy's functions do not warn
            return cast(rule(*(cast(x, dtype) if is_integer_array(x) else x for x in args)), dtype)

    UFUNCS[ufunc] = rule if isinstance(rule, Operation) else composed
    return Ufunc(ufunc)


def _huber(delta: Data, r: Data) -> Data:
    loss = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, np.inf, loss)


def _pseudo_huber(delta: Data, r: Data) -> Data:
    length = np.hypot(delta, r)
    excess = r * (r / (length + delta))  # length - delta
    # The slope of each form cancels where the other is used.
    loss = STABILIZED(abs(r) < delta, (r**2 - excess**2) / 2, delta * (length - delta))
    return np.where(delta < 0, np.inf, np.where(delta == 0, 0, loss))


def _faddeeva(z: Data) -> Data:
    # The product of 1j and an infinity would have a NaN in it.
    vanishes = np.isinf(z) & (np.imag(z) > -np.inf)
    return np.where(vanishes, 0, error_function.ERFCX(-1j * np.where(vanishes, 0, z)))


def _voigt_profile(x: Data, sigma: Data, gamma: Data) -> Data:
    # Where sigma is this small, two terms of the series in it are exact, and do not overflow.
    z = operand(x + 1j * gamma)
    is_narrow = abs(sigma) <= 1e-4 * abs(z)
    width = np.where(is_narrow, 1, sigma) * math.sqrt(2)
    wide = np.real(_faddeeva(z / width)) / (width * math.sqrt(math.pi))
    narrow = -np.imag((1 + (sigma / z) ** 2) / z) / math.pi
    y = np.where(is_narrow, np.where(z == 0, np.inf, narrow), wide)
    return np.where(np.isinf(x) | np.isinf(gamma), 0, y)


def _beta_tail_at_odds(a: Data, b: Data, odds: Data, upper: bool) -> Data:
    """A tail of a beta variable, from whichever of `x` and `1 - x` is smaller and so more exact."""
    tails = incomplete.BETAINC, incomplete.BETAINCC
    left, right = tails[upper](a, b, odds / (1 + odds)), tails[not upper](b, a, 1 / (1 + odds))
    return STABILIZED(odds > 1, right, left)


def _f_tail(dfn: Data, dfd: Data, x: Data, upper: bool) -> Data:
    return _beta_tail_at_odds(dfn / 2, dfd / 2, x * (dfn / dfd), upper)


def _fdtri(dfn: Data, dfd: Data, p: Data) -> Data:
    a, b = dfn / 2, dfd / 2
    return incomplete.BETAINCINV(a, b, p) / incomplete.BETAINCCINV(b, a, p) * (b / a)


def _poisson_tail(tail: Operation, k: Data, mean: Data) -> Data:
    return nan_where(k < 0, tail(np.floor(k) + 1, mean))


def _gamma_tail(tail: Operation, rate: Data, shape: Data, x: Data) -> Data:
    return nan_where(x < 0, tail(shape, rate * x))


erf = _register(scipy.special.erf, error_function.ERF)
erfc = _register(scipy.special.erfc, error_function.ERFC)
erfcx = _register(scipy.special.erfcx, error_function.ERFCX)
dawsn = _register(scipy.special.dawsn, error_function.DAWSN)
wofz = _register(scipy.special.wofz, _faddeeva)
voigt_profile = _register(scipy.special.voigt_profile, _voigt_profile)
erfinv = _register(scipy.special.erfinv, error_function.ERFINV)
erfcinv = _register(scipy.special.erfcinv, error_function.ERFCINV)
ndtr = _register(scipy.special.ndtr, error_function.NDTR)
log_ndtr = _register(scipy.special.log_ndtr, error_function.LOG_NDTR)
ndtri = _register(scipy.special.ndtri, error_function.NDTRI)
ndtri_exp = _register(scipy.special.ndtri_exp, error_function.NDTRI_EXP)

gamma = _register(scipy.special.gamma, gammas.GAMMA)
rgamma = _register(scipy.special.rgamma, gammas.RGAMMA)
gammaln = _register(scipy.special.gammaln, gammas.GAMMALN)
loggamma = _register(scipy.special.loggamma, gammas.LOGGAMMA)
gammasgn = _register(scipy.special.gammasgn, gammas.GAMMASGN)
digamma = _register(scipy.special.digamma, gammas.DIGAMMA)
betaln = _register(scipy.special.betaln, gammas.BETALN)
beta = _register(scipy.special.beta, gammas.BETA)

gammainc = _register(scipy.special.gammainc, incomplete.GAMMAINC)
gammaincc = _register(scipy.special.gammaincc, incomplete.GAMMAINCC)
gammaincinv = _register(scipy.special.gammaincinv, incomplete.GAMMAINCINV)
gammainccinv = _register(scipy.special.gammainccinv, incomplete.GAMMAINCCINV)
betainc = _register(scipy.special.betainc, incomplete.BETAINC)
betaincc = _register(scipy.special.betaincc, incomplete.BETAINCC)
betaincinv = _register(scipy.special.betaincinv, incomplete.BETAINCINV)
betainccinv = _register(scipy.special.betainccinv, incomplete.BETAINCCINV)
stdtr = _register(scipy.special.stdtr, incomplete.STDTR)
stdtrit = _register(scipy.special.stdtrit, incomplete.STDTRIT)
chdtr = _register(scipy.special.chdtr, lambda df, x: incomplete.GAMMAINC(df / 2, x / 2))
chdtrc = _register(scipy.special.chdtrc, lambda df, x: incomplete.GAMMAINCC(df / 2, x / 2))
chdtri = _register(scipy.special.chdtri, lambda df, p: 2 * incomplete.GAMMAINCCINV(df / 2, p))
gdtr = _register(scipy.special.gdtr, partial(_gamma_tail, incomplete.GAMMAINC))
gdtrc = _register(scipy.special.gdtrc, partial(_gamma_tail, incomplete.GAMMAINCC))
pdtr = _register(scipy.special.pdtr, partial(_poisson_tail, incomplete.GAMMAINCC))
pdtrc = _register(scipy.special.pdtrc, partial(_poisson_tail, incomplete.GAMMAINC))
fdtr = _register(scipy.special.fdtr, partial(_f_tail, upper=False))
fdtrc = _register(scipy.special.fdtrc, partial(_f_tail, upper=True))
fdtri = _register(scipy.special.fdtri, _fdtri)

logit = _register(scipy.special.logit, information.LOGIT)
xlogy = _register(scipy.special.xlogy, information.XLOGY)
xlog1py = _register(scipy.special.xlog1py, information.XLOG1PY)
entr = _register(scipy.special.entr, information.ENTR)
rel_entr = _register(scipy.special.rel_entr, information.REL_ENTR)
kl_div = _register(scipy.special.kl_div, information.KL_DIV)

jv = _register(scipy.special.jv, bessel.JV)
yv = _register(scipy.special.yv, bessel.YV)
iv = _register(scipy.special.iv, bessel.IV)
kv = _register(scipy.special.kv, bessel.KV)
ive = _register(scipy.special.ive, bessel.IVE)
kve = _register(scipy.special.kve, bessel.KVE)

exp1 = _register(scipy.special.exp1, integrals.EXP1)
expi = _register(scipy.special.expi, integrals.EXPI)
hyp1f1 = _register(scipy.special.hyp1f1, integrals.HYP1F1)
hyp2f1 = _register(scipy.special.hyp2f1, integrals.HYP2F1)
exprel = _register(scipy.special.exprel, integrals.EXPREL)
ellipk = _register(scipy.special.ellipk, integrals.ELLIPK)
ellipe = _register(scipy.special.ellipe, integrals.ELLIPE)

j0 = _register(scipy.special.j0, bessel.J0())
j1 = _register(scipy.special.j1, bessel.J1())
y0 = _register(scipy.special.y0, bessel.Y0())
y1 = _register(scipy.special.y1, bessel.Y1())
i0 = _register(scipy.special.i0, bessel.I0())
i1 = _register(scipy.special.i1, bessel.I1())
k0 = _register(scipy.special.k0, bessel.K0())
k1 = _register(scipy.special.k1, bessel.K1())
i0e = _register(scipy.special.i0e, bessel.I0e())
i1e = _register(scipy.special.i1e, bessel.I1e())
k0e = _register(scipy.special.k0e, bessel.K0e())
k1e = _register(scipy.special.k1e, bessel.K1e())
yn = _register(scipy.special.yn, bessel.YV)
kn = _register(scipy.special.kn, bessel.KV)

expit = _register(scipy.special.expit, SIGMOID)
log_expit = _register(scipy.special.log_expit, lambda x: -np.logaddexp(0, -inexact(x)))
expm1 = _register(scipy.special.expm1, np.expm1)
log1p = _register(scipy.special.log1p, np.log1p)
exp2 = _register(scipy.special.exp2, np.exp2)
exp10 = _register(scipy.special.exp10, lambda x: 10.0**x)
cbrt = _register(scipy.special.cbrt, np.cbrt)
cosm1 = _register(scipy.special.cosm1, lambda x: -2 * np.sin(x / 2) ** 2)
boxcox = _register(scipy.special.boxcox, box_cox.BOXCOX)
boxcox1p = _register(scipy.special.boxcox1p, box_cox.BOXCOX1P)
huber = _register(scipy.special.huber, _huber)
pseudo_huber = _register(scipy.special.pseudo_huber, _pseudo_huber)
psi, jn = digamma, jv


def _max_shift(x: Data, axis: Axes) -> Data:
    """The maximum, to subtract so that no exponential overflows."""
    initial: Data = -np.inf if 0 in x.shape else None
    return finite_shift(np.max(x.real, axis, keepdims=True, initial=initial))


def _log_sum(terms: Data, axis: Axes) -> Data:
    """`log(sum(terms))`, where the largest term is 1, with the digits that adding 1 would lose."""
    y = np.log(np.sum(terms, axis, keepdims=True))

    def by_log1p() -> Data:
        others = np.sum(np.where(terms == 1, 0, terms), axis, keepdims=True)
        return differentiated_as(np.log1p(others), y)

    return y if y.dtype.kind == "c" else stabilized(y, abs(y) < 1e-3, by_log1p)


@implements(scipy.special.logsumexp)
def logsumexp(
    a: Data, axis: Axes = None, b: Data = None, keepdims: bool = False, return_sign: bool = False
) -> Data:
    """`log(sum(b * exp(a)))`, without overflow."""
    a = np.atleast_1d(inexact(a))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if b is None and not return_sign:
            shift = _max_shift(a, axis)
            y = _log_sum(np.exp(a - shift), axis) + shift
            return y if keepdims else np.squeeze(y, normal_axes(axis, a.ndim))[()]
        b = weak_operand(1 if b is None else b)
        # The largest exponent may have a small share, so this shift is held constant.
        counted = np.where(b == 0, -np.inf, a + np.zeros_like(b, a.dtype))
        shift = _max_shift(owner(counted).stop_gradient(counted), axis)
        total = np.sum(owner(a, b).chain(b, np.exp(a - shift)), axis, keepdims=keepdims)
        y = np.log(abs(total) if return_sign else total) + np.reshape(shift, total.shape)
    return (y, np.sign(total)) if return_sign else y


@implements(scipy.special.softmax)
def softmax(x: Data, axis: Axes = None) -> Data:
    """`exp(x) / sum(exp(x))`, without overflow."""
    weights = np.exp((x := inexact(x)) - _max_shift(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def log_softmax(x: Data, axis: Axes = None) -> Data:
    """`log(softmax(x))`, finite even where that underflows."""
    shifted = (x := inexact(x)) - _max_shift(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def softplus(x: Data, **options: Data) -> Data:
    """`log(1 + exp(x))`, without overflow."""
    return np.logaddexp(0, operand(x), **options)


@implements(scipy.special.polygamma)
def polygamma(n: Data, x: Data) -> Data:
    """The `n`th derivative of `digamma`."""
    n, x = operand(n), operand(x)
    with np.errstate(invalid="ignore"):
        return np.where(
            n == 0, digamma(x), (-1.0) ** (n + 1) * gamma(n + 1.0) * gammas.ZETA(n + 1, x)
        )


@implements(scipy.special.zeta)
def zeta(x: Data, q: Data = None) -> Data:
    """The sum of `(k + q) ** -x` over k from 0. Its derivative is in `q` alone."""
    return gammas.ZETA(*map(weak_operand, (x,) if q is None else (x, q)))


@implements(scipy.special.multigammaln)
def multigammaln(a: Data, d: int) -> Data:
    """The logarithm of the gamma function in `d` dimensions, for `a > (d - 1) / 2`."""
    a = operand(a)
    y = np.sum(gammaln(a[..., None] - np.arange(d) / 2), -1)
    return np.where(a > (d - 1) / 2, y + d * (d - 1) / 4 * math.log(math.pi), np.nan)


@implements(scipy.special.lambertw)
def lambertw(z: Data, k: Data = 0, tol: float = 1e-8) -> Data:
    """The complex `w` on branch `k` for which `w * exp(w) == z`."""
    return integrals.Lambertw(tol)(operand(z), weak_operand(k))


__all__ = sorted(
    name
    for name, x in globals().items()
    if name[0] != "_" and (isinstance(x, Ufunc) or getattr(x, "__module__", None) == __name__)
)
__getattr__ = fallback_getattr(scipy.special, "scipy.special")
