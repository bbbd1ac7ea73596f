"""`scipy.special`. Importing this also makes SciPy's own ufuncs accept algrad's values.

>>> import algrad as ag
>>> float(ag.grad(log_ndtr)(-1e6).round())
1000000.0
"""

from __future__ import annotations

import inspect
import math

import numpy as np
import scipy.special

from algrad.algebra.arraytype import Axes, Data, sample, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.analytic import SIGMOID
from algrad.algebra.operations.special import bessel, error_function, information, integrals
from algrad.algebra.operations.special import gamma as gammas
from algrad.numpy.operands import cast, inexact, operand, owner, weak_operand
from algrad.numpy.reductions import finite_shift
from algrad.numpy.registry import UFUNCS, Function, implements
from algrad.numpy.ufunc import Ufunc
from algrad.scipy.refusals import fallback_getattr


def _register(ufunc: np.ufunc, rule: Operation | Function) -> Ufunc:
    """Register `rule` as what SciPy's `ufunc` does to values, and return the drop-in."""
    ufunc = inspect.unwrap(ufunc)  # with SCIPY_ARRAY_API=1, SciPy wraps it in a function

    def composed(*args: Data) -> Data:
        with np.errstate(all="ignore"):  # SciPy's functions do not warn
            return cast(rule(*args), ufunc(*(sample(type_of(x)) for x in args)).dtype)

    UFUNCS[ufunc] = rule if isinstance(rule, Operation) else composed
    return Ufunc(ufunc)


def _boxcox(log: Data, power: Data) -> Data:
    # expm1(power * log) / power, but smooth where the power is 0.
    return log * integrals.EXPREL(power * log)


def _huber(delta: Data, r: Data) -> Data:
    loss = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, np.inf, loss)


def _pseudo_huber(delta: Data, r: Data) -> Data:
    loss = np.where(delta == 0, 0, delta * r * (r / (np.hypot(delta, r) + delta)))
    return np.where(delta < 0, np.inf, loss)


erf = _register(scipy.special.erf, error_function.ERF)
erfc = _register(scipy.special.erfc, error_function.ERFC)
erfcx = _register(scipy.special.erfcx, error_function.ERFCX)
dawsn = _register(scipy.special.dawsn, error_function.DAWSN)
erfinv = _register(scipy.special.erfinv, error_function.ERFINV)
erfcinv = _register(scipy.special.erfcinv, error_function.ERFCINV)
ndtr = _register(scipy.special.ndtr, error_function.NDTR)
log_ndtr = _register(scipy.special.log_ndtr, error_function.LOG_NDTR)
ndtri = _register(scipy.special.ndtri, error_function.NDTRI)

gamma = _register(scipy.special.gamma, gammas.GAMMA)
rgamma = _register(scipy.special.rgamma, gammas.RGAMMA)
gammaln = _register(scipy.special.gammaln, gammas.GAMMALN)
loggamma = _register(scipy.special.loggamma, gammas.LOGGAMMA)
gammasgn = _register(scipy.special.gammasgn, gammas.GAMMASGN)
digamma = _register(scipy.special.digamma, gammas.DIGAMMA)
betaln = _register(scipy.special.betaln, gammas.BETALN)
beta = _register(scipy.special.beta, gammas.BETA)
gammainc = _register(scipy.special.gammainc, gammas.GAMMAINC)
gammaincc = _register(scipy.special.gammaincc, gammas.GAMMAINCC)
betainc = _register(scipy.special.betainc, gammas.BETAINC)
stdtr = _register(scipy.special.stdtr, gammas.STDTR)
chdtr = _register(scipy.special.chdtr, lambda df, x: gammas.GAMMAINC(df / 2, x / 2))
chdtrc = _register(scipy.special.chdtrc, lambda df, x: gammas.GAMMAINCC(df / 2, x / 2))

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
boxcox = _register(scipy.special.boxcox, lambda x, power: _boxcox(np.log(x), power))
boxcox1p = _register(scipy.special.boxcox1p, lambda x, power: _boxcox(np.log1p(x), power))
huber = _register(scipy.special.huber, _huber)
pseudo_huber = _register(scipy.special.pseudo_huber, _pseudo_huber)
psi, jn = digamma, jv


def _max_shift(x: Data, axis: Axes) -> Data:
    """The maximum, to subtract so that no exponential overflows. It cancels, so is a constant."""
    real = owner(x).stop_gradient(x.real)
    return finite_shift(np.max(real, axis, keepdims=True, initial=-np.inf))


@implements(scipy.special.logsumexp)
def logsumexp(
    a: Data, axis: Axes = None, b: Data = None, keepdims: bool = False, return_sign: bool = False
) -> Data:
    """`log(sum(b * exp(a)))`, without overflow."""
    a = np.atleast_1d(inexact(a))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if b is None:
            shift = _max_shift(a, axis)
            terms = np.exp(a - shift)
        else:
            b = weak_operand(b)
            shift = _max_shift(np.where(b == 0, -np.inf, a + np.zeros_like(b, a.dtype)), axis)
            terms = owner(a, b).chain(b, np.exp(a - shift))
        total = np.sum(terms, axis, keepdims=keepdims)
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
