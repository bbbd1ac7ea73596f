"""The special functions that need a case: most have a parameter with no derivative, an integer."""

import numpy
import scipy.special

from algrad.algebra.operations.special import bessel, gamma, integrals
from operation_cases import Case, uniform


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
    *(case(op, 3) for op in (gamma.ZETA, gamma.GAMMAINC, gamma.GAMMAINCC, gamma.STDTR)),
    case(bessel.I0()),  # whose namesake in NumPy is no ufunc
    case(integrals.EXP1),  # which JAX cannot differentiate twice
    case(gamma.RGAMMA, order=1),  # the second is slow to compile, and is compared with mpmath
    case(gamma.BETAINC, 2, 3),
    case(integrals.HYP1F1, 1, 3),
    case(integrals.HYP2F1, 1, 2, 4),
    case(integrals.Lambertw(1e-12), after=[numpy.array(0)]),
]
