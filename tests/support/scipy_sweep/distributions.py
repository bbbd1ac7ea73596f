"""The sweep's entries for `algrad.scipy.stats`."""

import mpmath as mp
import numpy as np

from algrad.scipy import stats
from scipy_sweep import Entry
from scipy_sweep.draws import (
    beta_point,
    betabinom_point,
    binomial_point,
    count,
    each,
    either,
    gamma_point,
    magnitude,
    nbinom_point,
    point_first,
    positive,
    probability,
    signed,
    truncnorm_point,
)
from scipy_sweep.exact import (
    beta_logpdf,
    beta_tails,
    gamma_logpdf,
    gamma_tails,
    inverse,
    log_beta,
    log_choose,
    log_normal,
    log_of,
    ndtr,
    normal,
    survival,
    t_logpdf,
    t_tails,
)


def normal_mass(a, b):
    return ndtr(-a) - ndtr(-b) if a > 0 else ndtr(b) - ndtr(a)


def odds_logpdf(x, a, b):
    return beta_logpdf(x / (1 + x), a, b) - 2 * mp.log1p(x)


def betabinom_logpmf(k, n, a, b):
    return log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b)


def betabinom_tails(k, n, a, b):
    terms = [mp.exp(betabinom_logpmf(j, n, a, b)) for j in range(int(n) + 1)]
    return mp.fsum(terms[: int(k) + 1]), mp.fsum(terms[int(k) + 1 :])


# Within 1e-6 of a mode a slope is accurate only absolutely, as at any other zero of it.
LINE, HALF_LINE, SHAPE = signed(-6, 100), positive(), positive(-6, 6)
# For each distribution: how to draw a point and shapes, the log density, and both tails.
DISTRIBUTIONS = {
    "norm": (each(LINE), log_normal, normal),
    "lognorm": (
        each(HALF_LINE, SHAPE),
        lambda x, s: log_normal(mp.log(x) / s) - mp.log(s * x),
        lambda x, s: normal(mp.log(x) / s),
    ),
    "t": (each(signed(-6, 90), positive(-6, 15)), t_logpdf, t_tails),
    "cauchy": (
        each(signed()),
        lambda x: -mp.log1p(x * x) - mp.log(mp.pi),
        lambda x: (mp.atan2(1, -x) / mp.pi, mp.atan2(1, x) / mp.pi),
    ),
    "laplace": (
        each(LINE),
        lambda x: -abs(x) - mp.log(2),
        lambda x: survival(-abs(x) - mp.log(2))[:: 1 if x > 0 else -1],
    ),
    "logistic": (
        each(LINE),
        lambda x: -x - 2 * mp.log1p(mp.exp(-x)),
        lambda x: (mp.sigmoid(x), mp.sigmoid(-x)),
    ),
    "gumbel_r": (
        each(either(positive(-6, 100), signed(-6, 2))),
        lambda x: -x - mp.exp(-x),
        lambda x: survival(-mp.exp(-x))[::-1],
    ),
    "uniform": (each(probability()), lambda x: 0 * x, lambda x: (x, 1 - x)),
    "expon": (each(HALF_LINE), lambda x: -x, lambda x: survival(-x)),
    "weibull_min": (
        each(positive(-300, 3), positive(-6, 2)),
        lambda x, c: mp.log(c) + (c - 1) * mp.log(x) - x**c,
        lambda x, c: survival(-(x**c)),
    ),
    "pareto": (
        each(lambda rng: 1 + magnitude(rng, -15, 300), SHAPE),
        lambda x, b: mp.log(b) - (b + 1) * mp.log(x),
        lambda x, b: survival(-b * mp.log(x)),
    ),
    "gamma": (point_first(gamma_point), gamma_logpdf, gamma_tails),
    "chi2": (
        point_first(gamma_point),
        lambda x, df: gamma_logpdf(x / 2, df / 2) - mp.log(2),
        lambda x, df: gamma_tails(x / 2, df / 2),
    ),
    "beta": (point_first(beta_point), beta_logpdf, beta_tails),
    "chi": (
        each(positive(-100, 100), SHAPE),
        lambda x, df: gamma_logpdf(x * x / 2, df / 2) + mp.log(x),
        lambda x, df: gamma_tails(x * x / 2, df / 2),
    ),
    "nakagami": (
        each(positive(-100, 100), SHAPE),
        lambda x, nu: gamma_logpdf(nu * x * x, nu) + mp.log(2 * nu * x),
        lambda x, nu: gamma_tails(nu * x * x, nu),
    ),
    "betaprime": (
        each(positive(-100, 100), SHAPE, SHAPE),
        odds_logpdf,
        lambda x, a, b: beta_tails(x / (1 + x), a, b),
    ),
    "f": (
        each(positive(-100, 100), positive(-3, 3), positive(-3, 3)),
        lambda x, n, d: odds_logpdf(x * n / d, n / 2, d / 2) + mp.log(n / d),
        lambda x, n, d: beta_tails(n * x / (d + n * x), n / 2, d / 2),
    ),
    "halfnorm": (
        each(positive(-300, 100)),
        lambda x: log_normal(x) + mp.log(2),
        lambda x: (mp.erf(x / mp.sqrt(2)), 2 * ndtr(-x)),
    ),
    "halfcauchy": (
        each(positive(-300, 150)),
        lambda x: mp.log(2 / mp.pi) - mp.log1p(x * x),
        lambda x: (2 * mp.atan(x) / mp.pi, 2 * mp.acot(x) / mp.pi),
    ),
    "skewnorm": (
        each(signed(-6, 50), signed(-6, 50)),
        lambda x, a: log_normal(x) + mp.log(2) + log_of(*normal(a * x)),
    ),
    "truncnorm": (
        truncnorm_point,
        lambda x, a, b: log_normal(x) - mp.log(normal_mass(a, b)),
        lambda x, a, b: (
            normal_mass(a, x) / normal_mass(a, b),
            normal_mass(x, b) / normal_mass(a, b),
        ),
    ),
    "invgamma": (
        lambda rng: (lambda a, x: [1 / x, a])(*gamma_point(rng, 150)),
        lambda x, a: gamma_logpdf(1 / x, a) - 2 * mp.log(x),
        lambda x, a: gamma_tails(1 / x, a)[::-1],
    ),
    "vonmises": (
        each(signed(-6, 1), positive(-100, 100)),
        lambda x, k: k * mp.cos(x) - mp.log(2 * mp.pi * mp.besseli(0, k)),
    ),
    "poisson": (
        lambda rng: (lambda a, x: [float(np.floor(a)), x])(*gamma_point(rng)),
        lambda k, mu: gamma_logpdf(mu, k + 1),
        lambda k, mu: gamma_tails(mu, k + 1)[::-1],
    ),
    "bernoulli": (
        each(lambda rng: float(rng.integers(2)), probability()),
        lambda k, p: mp.log(p) if k else mp.log1p(-p),
        lambda k, p: (1, 0) if k else (1 - p, p),
    ),
    "binom": (
        binomial_point,
        lambda k, n, p: log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
        lambda k, n, p: (1, 0) if k == n else beta_tails(p, k + 1, n - k)[::-1],
    ),
    "betabinom": (
        betabinom_point,
        betabinom_logpmf,
        betabinom_tails,
    ),
    "nbinom": (
        nbinom_point,
        lambda k, n, p: log_choose(n + k - 1, k) + n * mp.log(p) + k * mp.log1p(-p),
        lambda k, n, p: beta_tails(p, n, k + 1),
    ),
    "geom": (
        each(lambda rng: 1 + count(6)(rng), probability()),
        lambda k, p: (k - 1) * mp.log1p(-p) + mp.log(p),
        lambda k, p: survival(k * mp.log1p(-p)),
    ),
}
COUNTS = {"poisson": 1, "bernoulli": 1, "binom": 2, "betabinom": 2, "nbinom": 1, "geom": 1}


def quantile_point(name):
    """How to draw a probability and shapes. SciPy's gamma quantiles are wrong at larger shapes."""
    if name in ("gamma", "chi2", "invgamma", "chi", "nakagami"):
        return each(probability(-100), positive(-6, 5))
    return lambda rng: [probability(-100)(rng), *DISTRIBUTIONS[name][0](rng)[1:]]


def distribution_entries():
    entries = []
    for name, (draw, log_density, *tails) in DISTRIBUTIONS.items():
        n, density = len(draw(np.random.default_rng(0))), "pmf" if name in COUNTS else "pdf"
        methods = {f"log{density}": log_density, density: lambda *x, f=log_density: mp.exp(f(*x))}
        for both in tails:
            methods["cdf"] = lambda *x, f=both: f(*x)[0]
            methods["sf"] = lambda *x, f=both: f(*x)[1]
            methods["logcdf"] = lambda *x, f=both: log_of(*f(*x))
            methods["logsf"] = lambda *x, f=both: log_of(*f(*x)[::-1])
        family, argnums = getattr(stats, name), tuple(range(COUNTS.get(name, 0), n))
        for method, exact in methods.items():
            entries.append(Entry(f"{name}.{method}", getattr(family, method), exact, draw, argnums))
        for upper, method in enumerate(["ppf", "isf"] if tails and name not in COUNTS else []):
            f = getattr(family, method)
            exact = inverse(*tails, log_density, f, upper)
            entries.append(Entry(f"{name}.{method}", f, exact, quantile_point(name), argnums))
    return entries


def vector_entries():
    """The distributions of vectors, each at one point that is made of scalar arguments."""

    def entry(name, f, exact, *draws):
        def mapped(*xs):
            return np.stack([f(*point) for point in zip(*xs)]) if np.ndim(xs[0]) else f(*xs)

        return Entry(name, mapped, exact, each(*draws), tuple(range(len(draws))))

    def pair(a, b):
        return np.stack([a, b + 0 * a])

    def cov(v):
        return v * np.array([[1, 0.5], [0.5, 1]])

    def square(x, v):
        return (x * x - x + 1) / (0.75 * v)

    def log_scale(v):
        return mp.log(2 * mp.pi * v * mp.sqrt(0.75))

    point, spread = signed(-6, 50), positive(-50, 50)
    return [
        entry(
            "multivariate_normal.logpdf",
            lambda x, v: stats.multivariate_normal.logpdf(pair(x, 1), [0, 0], cov(v)),
            lambda x, v: -square(x, v) / 2 - log_scale(v),
            *(point, spread),
        ),
        entry(
            "multivariate_t.logpdf",
            lambda x, v, df: stats.multivariate_t.logpdf(pair(x, 1), [0, 0], cov(v), df),
            lambda x, v, df: -(df / 2 + 1) * mp.log1p(square(x, v) / df) - log_scale(v),
            *(point, positive(-3, 3), positive(-6, 15)),
        ),
        entry(
            "dirichlet.logpdf",
            lambda x, a, b: stats.dirichlet.logpdf(pair(x, 1 - x), pair(a, b)),
            beta_logpdf,
            *(probability(-6), positive(-6, 12), positive(-6, 12)),
        ),
        entry(
            "multinomial.logpmf",
            lambda p: stats.multinomial.logpmf([3, 40], 43, pair(p, 1 - p)),
            lambda p: log_choose(43, 3) + 3 * mp.log(p) + 40 * mp.log1p(-p),
            probability(),
        ),
    ]
