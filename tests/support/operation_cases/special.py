"""The special functions that need a case: most have a parameter with no derivative, an integer."""

import numpy
import scipy.special
import scipy.stats

from algrad.algebra.operations.special import (
    bessel,
    densities,
    family,
    gamma,
    incomplete,
    integrals,
)
from operation_cases import Case, uniform

A, B, X = uniform(3, low=0.5, high=4), uniform(2, 1, low=0.5, high=4), uniform(2, 3)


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
    *(
        case(op, 3)
        for op in (gamma.ZETA, incomplete.GAMMAINC, incomplete.GAMMAINCC, incomplete.STDTR)
    ),
    case(bessel.I0()),  # whose namesake in NumPy is no ufunc
    case(integrals.EXP1),  # which JAX cannot differentiate twice
    case(gamma.RGAMMA, order=1),  # the second is slow to compile, and is compared with mpmath
    case(incomplete.BETAINC, 2, 3),
    case(incomplete.BETAINCC, 2, 3),
    case(integrals.HYP1F1, 1, 3),
    case(integrals.HYP2F1, 1, 2, 4),
    case(integrals.Lambertw(1e-12), after=[numpy.array(0)]),
    Case(family.STABILIZED, [A < 2, X, X], lambda np, *args: np.where(*args), order=0),
    Case(gamma.Polygamma(2), [X], lambda np, x: scipy.special.polygamma(2, x), jax=False),
    Case(
        gamma.PolygammaDifference(0),
        [A * [1, 10, 100], X],
        lambda np, a, b: scipy.special.digamma(a + b) - scipy.special.digamma(a),
        jax=False,
    ),
    Case(densities.GAMMA_PDF, [A, X], lambda np, a, x: scipy.stats.gamma.pdf(x, a), jax=False),
    Case(
        densities.BETA_PDF, [A, B, X], lambda np, a, b, x: scipy.stats.beta.pdf(x, a, b), jax=False
    ),
]
