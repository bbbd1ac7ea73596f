"""The sweep's entries for `algrad.scipy.special`."""

import functools

import mpmath as mp
import numpy as np
from scalar_answers import ANSWERS

from algrad.scipy import special
from scipy_sweep import Entry
from scipy_sweep.distributions import DISTRIBUTIONS, quantile_point
from scipy_sweep.draws import (
    count,
    each,
    either,
    magnitude,
    point_last,
    positive,
    probability,
    signed,
)
from scipy_sweep.exact import (
    erfcx,
    gamma_tails,
    inverse,
    log_beta,
    log_of,
    ndtr,
    ndtri,
    normal,
    voigt,
)

# Each has its distribution, and whether it is about the upper tail.
TAILS = {
    "gammainc": ("gamma", False),
    "gammaincc": ("gamma", True),
    "betainc": ("beta", False),
    "betaincc": ("beta", True),
    "chdtr": ("chi2", False),
    "chdtrc": ("chi2", True),
    "fdtr": ("f", False),
    "fdtrc": ("f", True),
    "stdtr": ("t", False),
}
INVERSES = {
    "gammaincinv": ("gamma", False),
    "gammainccinv": ("gamma", True),
    "betaincinv": ("beta", False),
    "betainccinv": ("beta", True),
    "chdtri": ("chi2", True),
    "fdtri": ("f", False),
    "stdtrit": ("t", False),
}


def special_entries():
    def add(names, *draws, exact=None, last=False, draw=None, f=None):
        for name in names.split():
            n = len((draw or each(*draws))(np.random.default_rng(0)))
            argnums = (n - 1,) if last else tuple(range(n))
            function, answer = f or getattr(special, name), exact or ANSWERS[name]
            entries.append(Entry(name, function, answer, draw or each(*draws), argnums))

    entries, order, wide = [], either(count(2), positive(-6, 2.5)), signed(-300, 3)
    above_minus_one = either(positive(), lambda rng: -probability()(rng))
    add("erf erfc", signed(-300, 2))
    add("erfcx", either(positive(), signed(-300, 1.4)), exact=erfcx)
    add("dawsn", signed(-300, 100), exact=lambda x: x * mp.hyp1f1(1, 1.5, -x * x))
    add(
        "wofz",
        signed(-300, 50),
        f=lambda x: np.imag(special.wofz(x)),
        exact=lambda x: 2 * x * mp.hyp1f1(1, 1.5, -x * x) / mp.sqrt(mp.pi),
    )
    add("voigt_profile", signed(-2, 2), positive(-2, 2), positive(-2, 2), exact=voigt)
    add("erfinv", either(probability(), lambda rng: -probability()(rng)))
    add("erfcinv", lambda rng: 2 * probability()(rng), exact=lambda p: -ndtri(p / 2) / mp.sqrt(2))
    add("ndtr", signed(-300, 2), exact=ndtr)
    add("log_ndtr", signed(-300, 100), exact=lambda x: log_of(*normal(x)))
    add("ndtri", probability(), exact=ndtri)
    add(
        "ndtri_exp",
        lambda rng: -magnitude(rng, -30, 2.8),
        exact=lambda y: ndtri(mp.exp(y)) if y < -1 else -ndtri(-mp.expm1(y)),
    )
    add("gamma rgamma", signed(-100, 2.2))
    add("gammaln", either(positive(), signed(-300, 12)), exact=lambda x: mp.loggamma(x).real)
    add("digamma psi", either(positive(), signed(-300, 4)), exact=mp.digamma)
    add("loggamma", positive())
    add("betaln", positive(-100, 100), positive(-100, 100), exact=log_beta)
    add("beta", positive(-50, 9), positive(-50, 9))
    add("zeta", lambda rng: 1 + magnitude(rng, -6, 1.5), positive(-100, 100), last=True)
    add("polygamma", count(0.7), positive(-100, 100), exact=mp.polygamma, last=True)
    add(
        "multigammaln",
        lambda rng: 1 + magnitude(rng, -12, 300),
        f=lambda a: special.multigammaln(a, 3),
        exact=lambda a: 1.5 * mp.log(mp.pi) + sum(mp.loggamma(a - j / 2) for j in range(3)),
    )
    for name, (family, upper) in TAILS.items():
        draw, _, tails = DISTRIBUTIONS[family]
        add(name, draw=point_last(draw), exact=lambda *x, f=tails, i=upper: f(x[-1], *x[:-1])[i])
    for name, (family, upper) in INVERSES.items():
        _, log_density, tails = DISTRIBUTIONS[family]
        start = getattr(special, name)
        f = inverse(tails, log_density, lambda q, *shapes, f=start: f(*shapes, q), upper)
        add(name, draw=point_last(quantile_point(family)), exact=lambda *x, f=f: f(x[-1], *x[:-1]))
    for i, c in enumerate(["", "c"]):
        rate, shape = positive(-3, 3), positive(-6, 3)
        add(f"gdtr{c}", rate, shape, rate, exact=lambda r, a, x, i=i: gamma_tails(r * x, a)[i])
        add(
            f"pdtr{c}",
            count(3),
            shape,
            exact=lambda k, m, i=i: gamma_tails(m, k + 1)[1 - i],
            last=True,
        )
    add("logit", probability())
    add("entr", positive())
    add("xlogy rel_entr kl_div", positive(), positive())
    add("xlog1py", signed(), above_minus_one)
    add("j0 j1", signed(-300, 6))
    add("y0 y1", positive(-300, 6))
    add("i0 i1", signed(-300, 2.8))
    add("k0 k1", positive(-300, 3))
    add("i0e i1e", signed())
    add("k0e k1e", positive())
    add("jv yv iv kv", order, positive(-100, 2.8), last=True)
    add("ive kve", order, positive(-100, 9), last=True)
    for name in "jn", "yn", "kn":
        function = getattr(special, name)
        add(
            name,
            positive(-100, 2.8),
            f=functools.partial(function, 3),
            exact=functools.partial(ANSWERS[name[0] + "v"], 3),
        )
    add("exp1", positive(-300, 3))
    add("expi", signed(-300, 2.8))
    add("hyp1f1", signed(-3, 1.5), positive(-3, 1.5), signed(-300, 2.5), last=True)
    below_one = either(probability(), lambda rng: -magnitude(rng, -300, 100))
    add("hyp2f1", signed(-2, 1), signed(-2, 1), positive(-2, 1), below_one, last=True)
    add("ellipk ellipe", below_one)
    add("exprel", either(signed(-300, 2.8), lambda rng: -magnitude(rng, -300, 300)))
    branch = either(positive(), lambda rng: -probability()(rng) / np.e * (1 - 1e-6))
    add("lambertw", branch, f=lambda x: special.lambertw(x).real)
    add("expit", wide, exact=mp.sigmoid)
    add("log_expit", signed(), exact=lambda x: -mp.log1p(mp.exp(-x)))
    add("softplus", signed(), exact=lambda x: mp.log1p(mp.exp(x)))
    add("expm1 exp2", wide)
    add("exp10", wide, exact=lambda x: 10**x)
    add("log1p", above_minus_one)
    add("cbrt", positive())
    add("cosm1", signed(-100, 15), exact=lambda x: -2 * mp.sin(x / 2) ** 2)
    power = signed(-300, 2)
    add(
        "boxcox",
        positive(),
        power,
    )
    add(
        "boxcox1p",
        above_minus_one,
        power,
    )
    sizes = positive(-100, 100), signed(-100, 100)
    add("huber", *sizes, exact=lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2))
    add("pseudo_huber", *sizes, exact=lambda d, r: d * r * r / (mp.hypot(d, r) + d))
    for name, pick, exact in [
        ("logsumexp", ..., lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b)))),
        ("softmax", 0, lambda a, b: mp.sigmoid(a - b)),
        ("log_softmax", 0, lambda a, b: -mp.log1p(mp.exp(b - a))),
    ]:

        def of_pair(a, b, name=name, pick=pick):
            return getattr(special, name)(np.stack([a, b]), 0)[pick]

        add(name, wide, wide, f=of_pair, exact=exact)
    return entries
