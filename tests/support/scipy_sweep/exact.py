"""References that mpmath lacks, or has only for moderate arguments."""

import functools

import mpmath as mp
import scipy.special


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 30 else mp.exp(x * x) * mp.erfc(x)


def ndtr(x):
    if abs(x) < 50:
        return mp.ncdf(x)
    return 1 - ndtr(-x) if x > 0 else erfcx(-x / mp.sqrt(2)) * mp.exp(-x * x / 2) / 2


def ndtri(p):
    x = mp.mpf(scipy.special.ndtri(float(p)))
    for _ in range(int(mp.log(mp.mp.dps, 2))):  # Newton's method doubles the digits
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


def log_beta(a, b):
    return (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real


def gamma_logpdf(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


def beta_logpdf(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def t_logpdf(x, df):
    return -(df + 1) / 2 * mp.log1p(x * x / df) - mp.log(df) / 2 - log_beta(df / 2, 0.5)


def beta_tails(x, a, b):
    return _beta_tails(x, a, b, mp.mp.dps) if 0 < x < 1 else (mp.nan, mp.nan)


@functools.lru_cache(4096)
def _beta_tails(x, a, b, digits):
    """Both tails, by the continued fraction of DLMF 8.17.22 run to convergence."""
    if x > (a + 1) / (a + b + 2):
        return beta_tails(1 - x, b, a)[::-1]
    c, d, m = 1, 1 / (1 - (a + b) * x / (a + 1)), 0
    total = d
    while m == 0 or abs(c * d - 1) > 1e-32:
        m += 1
        even, odd = m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1)
        for term in even * x / (a + 2 * m), odd * x / (a + 2 * m):
            c, d = 1 + term / c, 1 / (1 + term * d)
            total *= c * d
    p = mp.exp(beta_logpdf(x, a, b)) * x * (1 - x) * total / a
    return p, 1 - p


def gamma_tails(x, a):
    b = mp.ldexp(1, 140 + 2 * mp.mag(1 + x + a))  # a gamma variable is a limit of beta variables
    with mp.extradps(int(mp.log10(b))):
        return beta_tails(x / b, a, b)


def t_tails(x, df):
    p = beta_tails(df / (df + x * x), df / 2, mp.mpf(0.5))[0] / 2
    return (p, 1 - p) if x < 0 else (1 - p, p)


def log_of(p, complement):
    return mp.log(p) if p < 0.5 else mp.log1p(-complement)


def normal(x):
    return ndtr(x), ndtr(-x)


def survival(log):
    return -mp.expm1(log) if log > -1e4 else mp.mpf(1), mp.exp(log)


def log_normal(x):
    return -x * x / 2 - mp.log(2 * mp.pi) / 2


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def inverse(tails, log_density, start, upper):
    """The quantile function, by Newton's method from the float that `start` gives.

    It is NaN where that does not converge, as when the quantile rounds to an end of the support.
    """

    def quantile(q, *shapes):
        x, side = mp.mpf(float(start(float(q), *map(float, shapes)))), upper
        if q > 0.5:
            q, side = 1 - q, not upper
        for _ in range(9 if 1e-300 < abs(x) < 1e300 else 0):
            try:
                p = tails(x, *shapes)[side]
                step = mp.log(p / q) * p / mp.exp(log_density(x, *shapes))
            except (ZeroDivisionError, TypeError):
                break
            if not (isinstance(step, mp.mpf) and mp.isfinite(step)):
                break
            x += step if side else -step
            if abs(step) < abs(x) * 1e-70:
                return x
        return mp.nan

    return quantile


def voigt(x, sigma, gamma):
    z = mp.mpc(gamma, -x) / (sigma * mp.sqrt(2))
    return mp.re(mp.exp(z * z) * mp.erfc(z)) / (sigma * mp.sqrt(2 * mp.pi))
