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


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: stats.gamma.logsf(x, 3.0), 800.0, -320000 / 320801),
        (lambda x: stats.gamma.logcdf(x, 3.0), 1e-200, 3e200),
        (lambda x: stats.beta.logsf(x, 1.0, 2000.0), 0.5, -4000),
        (lambda x: stats.t.logcdf(x, 40.0), -1e20, 4e-19),
        (lambda x: stats.weibull_min.logcdf(x, 4.0), 1e-100, 4e100),
        (stats.laplace.logsf, 800.0, -1),
        (stats.gumbel_r.logsf, 800.0, -1),
    ],
)
def test_a_log_tail_keeps_its_slope_where_scipys_value_underflows(f, x, slope):
    for both in ag.value_and_grad(f), ag.jit(ag.value_and_grad(f)):
        np.testing.assert_allclose(both(x), [f(x), slope], 1e-12)


def test_counts_keep_their_slope_in_the_dispersion_near_their_limits():
    def negative_binomial(t):
        return stats.nbinom.logpmf(39, np.exp(t), np.exp(t) / (np.exp(t) + 54))

    def beta_binomial(t):
        return stats.betabinom.logpmf(1, 2, np.exp(t), np.exp(t))  # log(a / (2a + 1))

    wanted = -((39 - 54) ** 2 - 39) / 2 * np.exp(-16)
    assert ag.grad(negative_binomial)(16.0) == pytest.approx(wanted, 1e-3)
    assert ag.grad(beta_binomial)(20.0) == pytest.approx(1 / (2 * np.exp(20) + 1), 1e-5)


def test_a_density_keeps_its_slope_where_it_reaches_zero():
    assert ag.grad(stats.gamma.pdf)(0.0, 2.0) == 1
    assert ag.grad(stats.beta.pdf)(1.0, 3.0, 2.0) == pytest.approx(-12)
    assert ag.grad(lambda mu: stats.poisson.pmf(1, mu))(0.0) == 1
    assert ag.grad(lambda p: stats.binom.pmf(1, 5, p))(0.0) == pytest.approx(5)


def test_an_invalid_parameter_has_no_finite_slope():
    assert np.isnan(ag.grad(lambda scale: stats.norm.logpdf(1.0, 0.0, scale))(-1.0))


def test_a_formula_shows_no_branch_that_is_only_for_rounding():
    slope = ag.formula(ag.grad(lambda x: stats.t.logpdf(x, 3)), "")
    (x,) = slope.free_symbols
    assert (slope + 4 * x / (3 + x**2)).simplify() == 0
