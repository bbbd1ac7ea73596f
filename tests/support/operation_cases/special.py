"""The special functions that need a case: most have a parameter with no derivative, an integer."""

import numpy
import scipy.special
import scipy.stats
from scipy.integrate import quad
from scipy.special import polygamma

from algrad.algebra.operations.special import (
    bessel,
    densities,
    error_function,
    family,
    gamma,
    incomplete,
    integrals,
    tail_moments,
)
from algrad.compiler.passes import orders
from algrad.scipy.stats.counts import DiscreteQuantile
from operation_cases import Case, uniform

A, B, X = uniform(3, low=0.5, high=4), uniform(2, 1, low=0.5, high=4), uniform(2, 3)
# Their shapes are integers here. tests/scipy/ compares the slopes in those with mpmath's.
OF_ONE_SHAPE = [
    *(incomplete.GAMMAINC, incomplete.GAMMAINCC, incomplete.GAMMAINCINV, incomplete.GAMMAINCCINV),
    *(incomplete.STDTR, incomplete.STDTRIT),
]
OF_TWO_SHAPES = (
    incomplete.BETAINC,
    incomplete.BETAINCC,
    incomplete.BETAINCINV,
    incomplete.BETAINCCINV,
)


@numpy.vectorize
def gamma_moment(a, x, upper):
    def integrand(t):
        return numpy.log(t / x) * (t / x) ** a * numpy.exp(x - t) / t

    return quad(integrand, *((x, numpy.inf) if upper else (0, x)), epsabs=1e-13)[0]


@numpy.vectorize
def beta_moment(a, b, logit, upper):
    x = scipy.special.expit(logit)

    def integrand(t):
        left, right = t / x, (1 - t) / (1 - x)
        return numpy.log(left) * left**a * right**b / (t * (1 - t))

    return quad(integrand, *((x, 1) if upper else (0, x)), epsabs=1e-13)[0]


def case(op, *parameters, after=(), order=2):
    def reference(np, *args):
        return getattr(scipy.special, op.name)(*args)

    return Case(
        op,
        [*map(numpy.array, parameters), uniform(2, 3), *after],
        reference,
        jax=False,
        order=order,
    )


CASES = [
    *(case(op, 2) for op in (bessel.JV, bessel.YV, bessel.IV, bessel.KV, bessel.IVE, bessel.KVE)),
    *(case(op, 3) for op in (gamma.ZETA, *OF_ONE_SHAPE)),
    case(bessel.I0()),  # whose namesake in NumPy is no ufunc
    case(integrals.EXP1),  # which JAX cannot differentiate twice
    case(gamma.RGAMMA, order=1),  # the second is slow to compile, and is compared with mpmath
    *(case(op, 2, 3) for op in OF_TWO_SHAPES),
    Case(error_function.NDTRI_EXP, [-X], lambda np, y: scipy.special.ndtri(np.exp(y)), jax=False),
    case(integrals.HYP1F1, 1, 3),
    case(integrals.HYP2F1, 1, 2, 4),
    case(integrals.Lambertw(1e-12), after=[numpy.array(0)]),
    Case(
        tail_moments.GammaTailMoment(1),
        [A + 1, 6 * X, 6 * X > A + 1],
        lambda np, *args: gamma_moment(*args),
        jax=False,
    ),
    Case(
        tail_moments.BetaTailMoment((1, 0)),
        [A + 1, B + 1, 4 * X - 2, numpy.log((A + 1) / (B + 1)) < 4 * X - 2],
        lambda np, *args: beta_moment(*args),
        jax=False,
    ),
    Case(
        DiscreteQuantile("poisson", "ppf"),
        [X, A],
        lambda np, q, mu: scipy.stats.poisson.ppf(q, mu),
        jax=False,
    ),
    Case(family.STABILIZED, [A < 2, X, X], lambda np, *args: np.where(*args), order=0),
    Case(gamma.Polygamma(2), [X], lambda np, x: scipy.special.polygamma(2, x), jax=False),
    Case(
        gamma.PolygammaDifference(0),
        [A * [1, 10, 100], X],
        lambda np, a, b: scipy.special.digamma(a + b) - scipy.special.digamma(a),
        jax=False,
    ),
    *(  # the compiler's own, made after all derivatives have been taken
        Case(kind(), args, lambda np, *xs, f=f: f(*xs), jax=False, order=0)
        for kind, args, f in [
            (orders.Trigamma, [X], lambda x: polygamma(1, x)),
            (orders.Tetragamma, [X], lambda x: polygamma(2, x)),
            (orders.DigammaDifference, [A, X], lambda a, b: polygamma(0, a + b) - polygamma(0, a)),
            (orders.TrigammaDifference, [A, X], lambda a, b: polygamma(1, a + b) - polygamma(1, a)),
            (orders.I2, [X], lambda x: scipy.special.iv(2, x)),
            (orders.I2e, [X], lambda x: scipy.special.ive(2, x)),
        ]
    ),
    Case(densities.GAMMA_PDF, [A, X], lambda np, a, x: scipy.stats.gamma.pdf(x, a), jax=False),
    Case(
        densities.BETA_PDF, [A, B, X], lambda np, a, b, x: scipy.stats.beta.pdf(x, a, b), jax=False
    ),
]
