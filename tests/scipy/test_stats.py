"""The distributions against SciPy's, which they call on ordinary arrays."""

import numpy as np
import pytest
from numpy_calls import Call
from operation_cases import signed, uniform

import algrad as ag
from algrad.scipy import stats

X, K = np.array([-1.0, 0.4, 0.9, 2.5, 4.0]), np.array([-1, 0, 1, 3, 9])
A, B, P, LOC, SCALE = map(np.array, (1.7, 2.4, 0.3, 0.1, [[1.2], [0.9]]))
COV, POINTS = signed(4, 4) + 6 * np.eye(4), signed(5, 4)
SHAPES = dict.fromkeys(["lognorm", "skewnorm", "t", "vonmises", "weibull_min", "pareto"], (A,))
SHAPES |= {"gamma": (A,), "chi2": (A,), "invgamma": (A,), "beta": (A, B), "truncnorm": (P, B)}
WITH_CDF = (
    "norm t lognorm cauchy laplace logistic "
    "gumbel_r uniform expon weibull_min pareto gamma chi2 beta"
)
CONTINUOUS = sorted({*SHAPES, *WITH_CDF.split(), "halfnorm", "halfcauchy"})
DISCRETE = {
    "poisson": (A,),
    "bernoulli": (P,),
    "binom": (5, P),
    "betabinom": (5, A, B),
    "nbinom": (A, P),
    "geom": (P,),
}
MULTIVARIATE = [
    Call(stats.multivariate_normal.logpdf, POINTS, signed(4), COV),
    Call(stats.multivariate_normal.logpdf, POINTS[0], signed(4), uniform(4)),
    Call(stats.multivariate_normal.pdf, POINTS[:1], signed(4), A),
    Call(stats.multivariate_normal.logpdf, X, LOC, A),
    Call(lambda mean, cov: stats.multivariate_normal(mean, cov).logpdf(POINTS), signed(4), COV),
    Call(stats.multivariate_t.logpdf, POINTS, signed(4), COV, B),
    Call(stats.dirichlet.logpdf, uniform(2, 4) / 2, uniform(3) + 1),
    Call(lambda p: stats.multinomial.logpmf([[1, 3], [2, 1]], 4, np.stack([p, 1 - p])), P),
]


def check(call):
    call.without("single_precision").check()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_log_density_agrees_with_scipy(name):
    check(Call(getattr(stats, name).logpdf, X, *SHAPES.get(name, ()), loc=LOC, scale=SCALE))


@pytest.mark.parametrize("name", WITH_CDF.split())
def test_the_other_methods_agree_with_scipy(name):
    def methods(x, scale):
        frozen = getattr(stats, name)(*map(float, SHAPES.get(name, ())), 0.1, scale)
        return frozen.pdf(x), frozen.cdf(x), frozen.sf(x), frozen.logcdf(x), frozen.logsf(x)

    check(Call(methods, X, SCALE).without("aliasing", "batched", "compiled"))


@pytest.mark.parametrize("name", ["norm", "logistic", "uniform", "expon"])
def test_a_quantile_agrees_with_scipy(name):
    check(Call(getattr(stats, name).ppf, uniform(4), LOC, SCALE))


@pytest.mark.parametrize("name", DISCRETE)
def test_a_log_probability_agrees_with_scipy(name):
    check(Call(getattr(stats, name).logpmf, K, *DISCRETE[name]))


@pytest.mark.parametrize("call", MULTIVARIATE, ids=repr)
def test_a_distribution_of_vectors_agrees_with_scipy(call):
    check(call)


def test_every_distribution_is_compared():
    vectors = {"multivariate_normal", "multivariate_t", "dirichlet", "multinomial"}
    assert set(stats.__all__) == {*CONTINUOUS, *DISCRETE, *vectors}


def test_invalid_parameters_give_nan_and_fractions_no_probability():
    x = ag.Graph().variable(np.array([-1.0, 2.0]))
    for y in stats.norm.logpdf(0, 0, x), stats.gamma.logpdf(1, x), stats.poisson.logpmf(1, x):
        np.testing.assert_array_equal(np.isnan(y), [True, False])
    assert stats.poisson.pmf(1.5, x[1]) == 0


def test_a_parameter_at_its_bound_has_its_one_sided_slope():
    assert ag.grad(lambda mu: stats.poisson.logpmf(0, mu))(0.0) == -1
    assert ag.grad(lambda p: stats.binom.logpmf(3, 3, p))(1.0) == 3
    assert ag.grad(lambda kappa: stats.vonmises.logpdf(1.0, kappa))(0.0) == pytest.approx(np.cos(1))


def test_other_methods_are_scipys_and_refuse_values():
    assert stats.gamma(3.0).mean() == stats.gamma.mean(3.0) == 3
    for f in stats.gamma.mean, lambda a: stats.gamma(a).mean(), lambda a: stats.gamma.ppf(0.5, a):
        with pytest.raises(NotImplementedError, match=r"scipy\.stats\.gamma"):
            ag.grad(f)(3.0)
