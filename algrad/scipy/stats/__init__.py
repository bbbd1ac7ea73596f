"""`scipy.stats`, with the densities, tails and quantiles of the usual distributions.

>>> import algrad as ag
>>> float(ag.grad(lambda mean: norm.logpdf(3.0, mean, 2.0))(1.0))
0.5
"""

import scipy.stats

from algrad.scipy.refusals import fallback_getattr
from algrad.scipy.stats import continuous, discrete, gamma_beta, multivariate

__all__ = [
    "bernoulli",
    "beta",
    "betabinom",
    "betaprime",
    "binom",
    "cauchy",
    "chi",
    "chi2",
    "dirichlet",
    "expon",
    "f",
    "gamma",
    "geom",
    "gumbel_r",
    "halfcauchy",
    "halfnorm",
    "invgamma",
    "laplace",
    "logistic",
    "lognorm",
    "multinomial",
    "multivariate_normal",
    "multivariate_t",
    "nakagami",
    "nbinom",
    "norm",
    "pareto",
    "poisson",
    "skewnorm",
    "t",
    "truncnorm",
    "uniform",
    "vonmises",
    "weibull_min",
]

norm = continuous.Normal("norm")
lognorm = continuous.LogNormal("lognorm")
halfnorm = continuous.HalfNormal("halfnorm")
skewnorm = continuous.SkewNormal("skewnorm")
truncnorm = continuous.TruncatedNormal("truncnorm")
cauchy = continuous.Cauchy("cauchy")
halfcauchy = continuous.HalfCauchy("halfcauchy")
laplace = continuous.Laplace("laplace")
logistic = continuous.Logistic("logistic")
gumbel_r = continuous.Gumbel("gumbel_r")
vonmises = continuous.VonMises("vonmises")
uniform = continuous.Uniform("uniform")
expon = continuous.Exponential("expon")
weibull_min = continuous.Weibull("weibull_min")
pareto = continuous.Pareto("pareto")

gamma = gamma_beta.GAMMA
chi2 = gamma_beta.ChiSquared("chi2")
chi = gamma_beta.Chi("chi")
nakagami = gamma_beta.Nakagami("nakagami")
invgamma = gamma_beta.InverseGamma("invgamma")
beta = gamma_beta.BETA
betaprime = gamma_beta.BETA_PRIME
f = gamma_beta.F("f")
t = gamma_beta.StudentT("t")

poisson = discrete.Poisson("poisson")
bernoulli = discrete.Bernoulli("bernoulli")
binom = discrete.Binomial("binom")
betabinom = discrete.BetaBinomial("betabinom")
nbinom = discrete.NegativeBinomial("nbinom")
geom = discrete.Geometric("geom")

multivariate_normal = multivariate.MultivariateNormal("multivariate_normal")
multivariate_t = multivariate.MultivariateT("multivariate_t")
dirichlet = multivariate.Dirichlet("dirichlet")
multinomial = multivariate.Multinomial("multinomial")

__getattr__ = fallback_getattr(scipy.stats, "scipy.stats")
