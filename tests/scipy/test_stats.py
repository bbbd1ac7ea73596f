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
SHAPES |= {"chi": (A,), "nakagami": (A,), "betaprime": (A, B), "f": (A, B)}
WITHOUT_SHAPES = "norm cauchy laplace logistic gumbel_r uniform expon halfnorm halfcauchy"
CONTINUOUS = sorted({*SHAPES, *WITHOUT_SHAPES.split()})
WITH_CDF = [name for name in CONTINUOUS if name not in ("skewnorm", "vonmises")]
TAILS = "cdf", "sf", "logcdf", "logsf"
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


@pytest.mark.parametrize("name", WITH_CDF)
def test_the_other_methods_agree_with_scipy(name):
    def methods(x, q, scale, *shapes):
        frozen = getattr(stats, name)(*shapes, 0.1, scale)
        return [getattr(frozen, m)(x) for m in ("pdf", *TAILS)], frozen.ppf(q=q), frozen.isf(q)

    call = Call(methods, X, uniform(4), SCALE, *SHAPES.get(name, ()))
    # The sweep compiles each distribution, and those that the others are built on are batched.
    check(call.without("aliasing", "compiled", *["batched"] * (name not in ("gamma", "beta", "t"))))


@pytest.mark.parametrize("name", DISCRETE)
def test_a_distribution_of_counts_agrees_with_scipy(name):
    def methods(*shapes):
        frozen = getattr(stats, name)(*shapes, loc=1)
        tails = [getattr(frozen, m)(K + 1.5) for m in TAILS]
        return frozen.logpmf(K + 1), frozen.pmf(k=K), tails, frozen.ppf([0.2, 0.9]), frozen.isf(0.4)

    check(Call(methods, *DISCRETE[name]).without("aliasing"))


EDGES = np.array([-np.inf, -1, 0, 0.3, 1, 2.4, 5, np.inf, np.nan])
OTHER_SHAPES = {
    "t": [(np.inf,)],
    "truncnorm": [(-np.inf, 1.0), (0.0, np.inf), (-np.inf, np.inf), (-50.0, 60.0)],
    "poisson": [(0.0,)],
    "bernoulli": [(0.0,), (1.0,)],
    "binom": [(5, 0.0), (5, 1.0), (0, 0.3)],
    "nbinom": [(A, 1.0)],
    "geom": [(1.0,)],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [*WITH_CDF, *DISCRETE])
def test_tails_and_quantiles_are_scipys_at_edges_and_nan_for_invalid_shapes(name):
    usual, points = (SHAPES | DISCRETE).get(name, ()), ag.Graph().variable(EDGES)
    for method in *TAILS, "ppf", "isf":
        f = getattr(getattr(stats, name), method)
        for shapes in usual, *OTHER_SHAPES.get(name, ()):
            found, wanted = f(points, *shapes).data, f(EDGES, *shapes)
            np.testing.assert_allclose(found, wanted, 1e-9, 1e-15, err_msg=f"{method}{shapes}")
        assert not usual or np.isnan(f(points, *(-x for x in usual)).data).all()


@pytest.mark.parametrize("name", [name for name in WITH_CDF if name != "truncnorm"])
def test_an_interval_that_is_open_at_one_end_has_finite_slopes(name):
    def censored(p):
        frozen = getattr(stats, name)(*p[1:], scale=p[0])
        return frozen.cdf(np.inf) + frozen.logcdf(np.inf) + frozen.logsf(0.0) + frozen.sf(-np.inf)

    p = np.array([1.3, *SHAPES.get(name, ())])
    np.testing.assert_allclose(ag.grad(censored)(p), 0, atol=1e-14)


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
    for f in stats.gamma.mean, lambda a: stats.gamma(a).mean():
        with pytest.raises(NotImplementedError, match=r"scipy\.stats\.gamma"):
            ag.grad(f)(3.0)
    with pytest.raises(NotImplementedError, match=r"quantile function of scipy\.stats\.vonmises"):
        ag.grad(stats.vonmises.ppf)(0.3, 2.0)


def test_the_summed_tails_of_betabinom_need_a_known_and_moderate_n():
    with pytest.raises(NotImplementedError, match="up to 10,000"):
        ag.grad(lambda a: stats.betabinom.cdf(3, 10**9, a, 2.0))(1.0)
    found = ag.vmap(lambda n: stats.betabinom.cdf(3, n, 1.0, 2.0))(np.array([5, 6]))
    np.testing.assert_allclose(found, [6 / 7, 11 / 14])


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


def test_a_log_tail_has_its_true_slope_where_scipys_gammainc_is_inaccurate():
    k, mu = 10**8 + 50_000, 1e8
    ratios = np.cumprod(mu / np.arange(k + 1, k + 100_000))  # of each later term to that of k
    assert ag.grad(stats.poisson.logsf, 1)(k, mu) == pytest.approx(1 / ratios.sum(), 1e-6)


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
