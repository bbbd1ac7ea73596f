"""What each of SciPy's special ufuncs does to values. Importing this makes values answer them."""

from __future__ import annotations

import inspect

import numpy as np
from scipy import special

from algrad.algebra.arraytype import Data, sample, type_of
from algrad.algebra.operation import Operation
from algrad.algebra.operations.analytic import SIGMOID
from algrad.algebra.operations.special import bessel, error_function, information, integrals
from algrad.algebra.operations.special import gamma as gammas
from algrad.numpy.operands import cast, inexact
from algrad.numpy.registry import UFUNCS, Function
from algrad.numpy.ufunc import Ufunc


def answered(ufunc: Data, rule: Operation | Function) -> Ufunc:
    """The drop-in for a ufunc, once values answer it by `rule`."""
    ufunc = inspect.unwrap(ufunc)  # with SCIPY_ARRAY_API=1, SciPy puts a function around it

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


erf = answered(special.erf, error_function.ERF)
erfc = answered(special.erfc, error_function.ERFC)
erfcx = answered(special.erfcx, error_function.ERFCX)
dawsn = answered(special.dawsn, error_function.DAWSN)
erfinv = answered(special.erfinv, error_function.ERFINV)
erfcinv = answered(special.erfcinv, error_function.ERFCINV)
ndtr = answered(special.ndtr, error_function.NDTR)
log_ndtr = answered(special.log_ndtr, error_function.LOG_NDTR)
ndtri = answered(special.ndtri, error_function.NDTRI)

gamma = answered(special.gamma, gammas.GAMMA)
rgamma = answered(special.rgamma, gammas.RGAMMA)
gammaln = answered(special.gammaln, gammas.GAMMALN)
loggamma = answered(special.loggamma, gammas.LOGGAMMA)
gammasgn = answered(special.gammasgn, gammas.GAMMASGN)
digamma = answered(special.digamma, gammas.DIGAMMA)
betaln = answered(special.betaln, gammas.BETALN)
beta = answered(special.beta, gammas.BETA)
gammainc = answered(special.gammainc, gammas.GAMMAINC)
gammaincc = answered(special.gammaincc, gammas.GAMMAINCC)
betainc = answered(special.betainc, gammas.BETAINC)
stdtr = answered(special.stdtr, gammas.STDTR)
chdtr = answered(special.chdtr, lambda df, x: gammas.GAMMAINC(df / 2, x / 2))
chdtrc = answered(special.chdtrc, lambda df, x: gammas.GAMMAINCC(df / 2, x / 2))

logit = answered(special.logit, information.LOGIT)
xlogy = answered(special.xlogy, information.XLOGY)
xlog1py = answered(special.xlog1py, information.XLOG1PY)
entr = answered(special.entr, information.ENTR)
rel_entr = answered(special.rel_entr, information.REL_ENTR)
kl_div = answered(special.kl_div, information.KL_DIV)

jv = answered(special.jv, bessel.JV)
yv = answered(special.yv, bessel.YV)
iv = answered(special.iv, bessel.IV)
kv = answered(special.kv, bessel.KV)
ive = answered(special.ive, bessel.IVE)
kve = answered(special.kve, bessel.KVE)

exp1 = answered(special.exp1, integrals.EXP1)
expi = answered(special.expi, integrals.EXPI)
hyp1f1 = answered(special.hyp1f1, integrals.HYP1F1)
hyp2f1 = answered(special.hyp2f1, integrals.HYP2F1)
exprel = answered(special.exprel, integrals.EXPREL)
ellipk = answered(special.ellipk, integrals.ELLIPK)
ellipe = answered(special.ellipe, integrals.ELLIPE)

j0 = answered(special.j0, bessel.J0())
j1 = answered(special.j1, bessel.J1())
y0 = answered(special.y0, bessel.Y0())
y1 = answered(special.y1, bessel.Y1())
i0 = answered(special.i0, bessel.I0())
i1 = answered(special.i1, bessel.I1())
k0 = answered(special.k0, bessel.K0())
k1 = answered(special.k1, bessel.K1())
i0e = answered(special.i0e, bessel.I0e())
i1e = answered(special.i1e, bessel.I1e())
k0e = answered(special.k0e, bessel.K0e())
k1e = answered(special.k1e, bessel.K1e())
yn = answered(special.yn, bessel.YV)
kn = answered(special.kn, bessel.KV)

expit = answered(special.expit, SIGMOID)
log_expit = answered(special.log_expit, lambda x: -np.logaddexp(0, -inexact(x)))
expm1 = answered(special.expm1, np.expm1)
log1p = answered(special.log1p, np.log1p)
exp2 = answered(special.exp2, np.exp2)
exp10 = answered(special.exp10, lambda x: 10.0**x)
cbrt = answered(special.cbrt, np.cbrt)
cosm1 = answered(special.cosm1, lambda x: -2 * np.sin(x / 2) ** 2)
boxcox = answered(special.boxcox, lambda x, power: _boxcox(np.log(x), power))
boxcox1p = answered(special.boxcox1p, lambda x, power: _boxcox(np.log1p(x), power))
huber = answered(special.huber, _huber)
pseudo_huber = answered(special.pseudo_huber, _pseudo_huber)
