"""`scipy.special`.

>>> import algrad as ag
>>> float(ag.grad(log_ndtr)(-1e6).round())
1000000.0
"""

from __future__ import annotations

import math

import numpy as np
import scipy.special

from algrad.algebra.arraytype import Axes, Data
from algrad.algebra.operations.special.gamma import ZETA
from algrad.algebra.operations.special.integrals import Lambertw
from algrad.numpy.operands import inexact, operand, owner, weak_operand
from algrad.numpy.reductions import finite_shift
from algrad.numpy.registry import implements
from algrad.scipy.refusals import borrowed
from algrad.scipy.ufuncs import (
    beta,
    betainc,
    betaln,
    boxcox,
    boxcox1p,
    cbrt,
    chdtr,
    chdtrc,
    cosm1,
    dawsn,
    digamma,
    ellipe,
    ellipk,
    entr,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfinv,
    exp1,
    exp2,
    exp10,
    expi,
    expit,
    expm1,
    exprel,
    gamma,
    gammainc,
    gammaincc,
    gammaln,
    gammasgn,
    huber,
    hyp1f1,
    hyp2f1,
    i0,
    i0e,
    i1,
    i1e,
    iv,
    ive,
    j0,
    j1,
    jv,
    k0,
    k0e,
    k1,
    k1e,
    kl_div,
    kn,
    kv,
    kve,
    log1p,
    log_expit,
    log_ndtr,
    loggamma,
    logit,
    ndtr,
    ndtri,
    pseudo_huber,
    rel_entr,
    rgamma,
    stdtr,
    xlog1py,
    xlogy,
    y0,
    y1,
    yn,
    yv,
)

__all__ = [
    "beta",
    "betainc",
    "betaln",
    "boxcox",
    "boxcox1p",
    "cbrt",
    "chdtr",
    "chdtrc",
    "cosm1",
    "dawsn",
    "digamma",
    "ellipe",
    "ellipk",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "exp1",
    "exp2",
    "exp10",
    "expi",
    "expit",
    "expm1",
    "exprel",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "gammasgn",
    "huber",
    "hyp1f1",
    "hyp2f1",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "iv",
    "ive",
    "j0",
    "j1",
    "jn",
    "jv",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "kl_div",
    "kn",
    "kv",
    "kve",
    "lambertw",
    "log1p",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "loggamma",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "pseudo_huber",
    "psi",
    "rel_entr",
    "rgamma",
    "softmax",
    "softplus",
    "stdtr",
    "xlog1py",
    "xlogy",
    "y0",
    "y1",
    "yn",
    "yv",
    "zeta",
]

psi, jn = digamma, jv


def _top(x: Data, axis: Axes) -> Data:
    """A constant to subtract, so that no exponential overflows. It cancels, whatever it is."""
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
            top = _top(a, axis)
            terms = np.exp(a - top)
        else:
            b = weak_operand(b)
            top = _top(np.where(b == 0, -np.inf, a + np.zeros_like(b, a.dtype)), axis)
            terms = owner(a, b).chain(b, np.exp(a - top))
        total = np.sum(terms, axis, keepdims=keepdims)
        y = np.log(abs(total) if return_sign else total) + np.reshape(top, total.shape)
    return (y, np.sign(total)) if return_sign else y


@implements(scipy.special.softmax)
def softmax(x: Data, axis: Axes = None) -> Data:
    """`exp(x) / sum(exp(x))`, without overflow."""
    weights = np.exp((x := inexact(x)) - _top(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def log_softmax(x: Data, axis: Axes = None) -> Data:
    """`log(softmax(x))`, finite even where that underflows."""
    shifted = (x := inexact(x)) - _top(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def softplus(x: Data, **options: Data) -> Data:
    """`log(1 + exp(x))`, without overflow."""
    return np.logaddexp(0, operand(x), **options)


@implements(scipy.special.polygamma)
def polygamma(n: Data, x: Data) -> Data:
    """The `n`th derivative of `digamma`."""
    n, x = operand(n), operand(x)
    with np.errstate(invalid="ignore"):
        return np.where(n == 0, digamma(x), (-1.0) ** (n + 1) * gamma(n + 1.0) * ZETA(n + 1, x))


@implements(scipy.special.zeta)
def zeta(x: Data, q: Data = None) -> Data:
    """The sum of `(k + q) ** -x` over k from 0. Its derivative is in `q` alone."""
    return ZETA(*map(weak_operand, (x,) if q is None else (x, q)))


@implements(scipy.special.multigammaln)
def multigammaln(a: Data, d: int) -> Data:
    """The logarithm of the gamma function in `d` dimensions, for `a > (d - 1) / 2`."""
    a = operand(a)
    y = np.sum(gammaln(a[..., None] - np.arange(d) / 2), -1)
    return np.where(a > (d - 1) / 2, y + d * (d - 1) / 4 * math.log(math.pi), np.nan)


@implements(scipy.special.lambertw)
def lambertw(z: Data, k: Data = 0, tol: float = 1e-8) -> Data:
    """The complex `w` on branch `k` for which `w * exp(w) == z`."""
    return Lambertw(tol)(operand(z), weak_operand(k))


__getattr__ = borrowed(scipy.special, "scipy.special")
