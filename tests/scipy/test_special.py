"""Every special function against SciPy, and its slope against mpmath where that is delicate."""

import itertools
import math
import os
import re
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy
from numpy_calls import Call
from operation_cases import complex_, signed, uniform
from scalar_answers import ANSWERS
from scipy_sweep.exact import voigt

import algrad as ag
from algrad.numpy.ufunc import Ufunc
from algrad.scipy import special

P, Q, X = uniform(4), uniform(2, 1, seed=1), signed(2, 4)
FIXED = dict.fromkeys(["jv", "yv", "iv", "kv", "ive", "kve", "pdtr", "pdtrc"], (1.5,))
FIXED |= {
    "jn": (2,),
    "yn": (2,),
    "kn": (2,),
    "hyp1f1": (1, 3),
    "hyp2f1": (1, 2, 4),
}
UFUNCS = [name for name in special.__all__ if isinstance(getattr(special, name), Ufunc)]
INCOMPLETE = [name for name in UFUNCS if re.match("(gamma|beta)inc|(ch|f|g|p|st)dtr", name)]
CALLS = [
    Call(special.logsumexp, X),
    Call(special.logsumexp, X, 0, keepdims=True),
    Call(special.logsumexp, X, -1, Q),
    Call(special.logsumexp, X, -1, signed(4), return_sign=True),
    Call(special.softmax, X, 1),
    Call(special.log_softmax, X),
    Call(special.softplus, X),
    Call(special.polygamma, np.array([[0], [3]]), P),
    Call(special.zeta, 2.5, P),
    Call(special.multigammaln, P + 1, 3),
    Call(special.lambertw, P),
    Call(special.lambertw, complex_(3), -1),
    *(Call(f, X) for f in (special.i0e, special.i1e, special.j1, special.rgamma, special.log_ndtr)),
    *(Call(f, complex_(3)) for f in (special.erf, special.erfcx, special.log_ndtr, special.exp1)),
]


@pytest.mark.parametrize("name", UFUNCS)
def test_scipys_own_ufunc_takes_values(name):
    ufunc, fixed = getattr(scipy.special, name), FIXED.get(name, ())
    free = (-P,) if name == "ndtri_exp" else (P, Q, P[::-1])[: ufunc.nin - len(fixed)]
    call = Call(ufunc, *fixed, *free)
    call.without("batched", "compiled")  # which test_operations.py does for each primitive
    (call.without("single_precision") if name in ("yn", "kn") else call).check()


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_scipy(call):
    call.check()


def test_every_function_is_compared():
    assert set(special.__all__) <= {*UFUNCS, *(call.function.__name__ for call in CALLS)}


def log_ndtr(x):
    return mpmath.log(mpmath.ncdf(x))


def test_the_voigt_profile_is_scipys_at_its_edges():
    args = np.meshgrid([-np.inf, 0, 1, 1e5], [0, 1e-9, 2], [0, 1e-9, 2])
    got = special.voigt_profile(*map(ag.Graph().variable, args)).data
    np.testing.assert_allclose(got, scipy.special.voigt_profile(*args), 1e-12)


DELICATE = [
    (special.log_ndtr, log_ndtr, [-1e7, -50, 0, 15]),
    (special.erfcx, lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [0, 31, 1e5]),
    (lambda x: special.voigt_profile(x, 1.0, 0.5), lambda x: voigt(x, 1, 0.5), [0.3, 60, 1e6]),
    (lambda s: special.voigt_profile(2.0, s, 0.5), lambda s: voigt(2, s, 0.5), [1e-7, 0.01, 3]),
    (special.erfc, mpmath.erfc, [20]),
    (special.rgamma, mpmath.rgamma, [0, -2, 0.5]),
    (special.exprel, lambda x: mpmath.hyp1f1(1, 2, x), [0, 1e-9, -50]),
    (special.expit, mpmath.sigmoid, [-300, 60]),
    (special.log_expit, lambda x: mpmath.log(mpmath.sigmoid(x)), [-30, 0, 60]),
    (special.j1, lambda x: mpmath.besselj(1, x), [0, 1e-9]),
    (special.i0, lambda x: mpmath.besseli(0, x), [0]),
    (special.ellipk, mpmath.ellipk, [0, 0.999]),
    (
        lambda a: special.betaln(a, 0.5),
        lambda a: mpmath.log(mpmath.beta(a, 0.5)),
        [999, 1001, 1e12],
    ),
    (lambda p: special.boxcox(3.0, p), lambda p: mpmath.expm1(p * mpmath.log(3)) / p, [1e-12]),
]


@pytest.mark.parametrize(("f", "exact", "points"), DELICATE)
def test_two_derivatives_hold_in_tails_and_at_removable_singularities(f, exact, points):
    with mpmath.workdps(120):
        for x in map(float, points):
            got = ag.grad(f)(x), ag.hessian(f)(x)
            wanted = [float(mpmath.diff(exact, x, n)) for n in (1, 2)]
            np.testing.assert_allclose(got, wanted, 1e-9, 1e-100 if x == 0 else 0)


def mp_student(df, t):
    return 0.5 + t * mpmath.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / mpmath.sqrt(
        df
    ) / mpmath.beta(df / 2, 0.5)


@pytest.mark.parametrize(
    ("name", "exact", "point"),
    [
        *(("gammainc", ANSWERS["gammainc"], x) for x in [(0.01, 0.3), (2.5, 3.5), (2.5, 20)]),
        *(("betainc", ANSWERS["betainc"], x) for x in [(0.01, 3, 0.1), (2, 2, 0.5), (9, 4, 0.9)]),
        *(("stdtr", mp_student, x) for x in [(3, 0), (0.5, -7), (40, 1), (1e5, 2)]),
    ],
)
def test_every_mixed_derivative_in_the_shapes_to_third_order(name, exact, point):
    f = ag.jacobian(ag.hessian(lambda p: getattr(special, name)(*p)))
    found = f(np.array(point, float))
    for index in itertools.combinations_with_replacement(range(len(point)), 3):
        wanted = float(mpmath.diff(exact, point, np.bincount(index, minlength=len(point)).tolist()))
        for order in itertools.permutations(index):
            assert found[order] == pytest.approx(
                wanted, 1e-7, 1e-14 if point[-1] == 0 or point[0] == point[1] else 0
            )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", INCOMPLETE)
def test_an_incomplete_function_is_scipys_at_and_beyond_its_edges(name):
    f, edges = getattr(special, name), np.array([-1, 0, 0.5, 1, 3, np.inf, np.nan])
    shapes = np.array([-1, 0.5, 2])
    args = np.meshgrid(*[shapes] * (f.nin - 1), edges)
    np.testing.assert_allclose(f(*map(ag.Graph().variable, args)).data, f(*args), 1e-12)


def test_a_shape_has_no_slope_at_the_ends_of_the_support():
    def ends(p):
        x, q = np.array([0, np.inf]), np.array([0.0, 1.0])
        tails = special.gammainc(p[0], x) + special.betainc(*p, q) + special.stdtr(p[0], x)
        return np.sum(tails + special.betaincinv(*p, q)) + special.gammaincinv(p[0], 0.0)

    for p in np.array([[0.5, 0.3], [1, 1], [2, 3]]):
        assert not ag.grad(ends)(p).any() and not ag.hessian(ends)(p).any()


def test_a_slope_in_a_shape_has_a_formula_with_named_integrals():
    slope = ag.grad(special.gammainc)(*sympy.symbols("a x"))
    assert "gamma_tail_moment_1" in str(slope)


@pytest.mark.parametrize("name", [name for name in UFUNCS if getattr(special, name).nin > 1])
@pytest.mark.parametrize("integer", [int, np.uint8])
def test_an_integer_argument_counts_as_the_float_that_it_equals(name, integer):
    f = getattr(special, name)
    places = [f.nin - 1] if name in FIXED else range(f.nin)
    for i, j, n in itertools.product(places, range(f.nin), (3, 255)):

        def slope(other, i=i, j=j):
            def of_one(x):
                return f(*(x if k == i else other if k == j else 0.6 for k in range(f.nin)))

            return ag.grad(of_one)(np.float64(0.4))

        with np.errstate(all="ignore"):
            np.testing.assert_allclose(slope(integer(n)), slope(float(n)), 1e-13)


def test_zero_times_the_logarithm_of_zero_has_no_slope():
    assert ag.grad(lambda p: special.xlogy(0, p))(0.0) == 0
    assert ag.grad(lambda p: special.xlog1py(0, -p))(1.0) == 0
    assert ag.hessian(lambda x: special.xlogy(x[0], x[1]))(np.array([0.0, 2.0]))[0, 1] == 0.5


def test_logsumexp_ignores_impossible_terms_and_feels_zero_weights():
    x = np.array([[1000.0, -np.inf, 1000.0], [-np.inf] * 3])
    gradient = ag.grad(lambda x: special.logsumexp(special.logsumexp(x, 1)))(x)
    np.testing.assert_allclose(gradient, [[0.5, 0, 0.5], [0, 0, 0]])
    for_weights = ag.grad(lambda b: special.logsumexp(np.array([0.0, 1.0]), b=b))
    np.testing.assert_allclose(for_weights(np.array([1.0, 0.0])), [1, math.e])


@pytest.mark.parametrize("f", [special.jv, special.zeta])
def test_a_missing_derivative_in_a_parameter_is_named(f):
    with pytest.raises(NotImplementedError, match=f"no derivative of scipy.special.{f.__name__}"):
        ag.grad(f)(2.0, 1.0)


def test_scipys_array_api_mode_reaches_these_functions():
    script = """
import algrad as ag, numpy as np, pytest, scipy.special
ag.check_gradients(lambda x: scipy.special.erf(x) + scipy.special.stdtr(3.0, x), np.array([0.5]))
with pytest.raises(NotImplementedError, match="binom"):
    ag.grad(lambda x: scipy.special.binom(x, 2.0))(3.0)
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"SCIPY_ARRAY_API": "1"}
    )


def test_scipy_loads_only_once_the_user_has_loaded_it():
    script = (
        "import sys, algrad as ag; ag.grad(abs)(1.0); assert 'scipy' not in sys.modules\n"
        "from scipy.special import expit; assert ag.grad(expit)(0.0) == 0.25"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


WINNERS = {
    "log_softmax": lambda z: special.log_softmax(z)[0],
    "softmax": lambda z: special.softmax(z)[0],
    "nn.log_softmax": lambda z: ag.nn.log_softmax(z)[0],
    "nn.softmax": lambda z: ag.nn.softmax(z)[0],
    "cross_entropy": lambda z: -ag.nn.cross_entropy(z, np.array(0)),
    "cross_entropy of probabilities": lambda z: -ag.nn.cross_entropy(z, np.array([1.0, 0, 0])),
    "softmax_as": lambda z: z.algebra.softmax_as(z, (1,))[0],
    "slope of logsumexp": lambda z: ag.grad(special.logsumexp)(z)[0],
    "slope of logaddexp.reduce": lambda z: ag.grad(np.logaddexp.reduce)(z)[0],
}


@pytest.mark.parametrize("name", WINNERS)
def test_the_winner_of_a_softmax_keeps_its_slope(name):
    f, z, shares = WINNERS[name], np.array([43.0, 3.0, 1.0]), np.exp([-40, -42])
    for slope in ag.grad(f), ag.jacobian(f, mode="forward"), ag.jit(ag.grad(f)):
        np.testing.assert_allclose(slope(z), [shares.sum(), *-shares], 1e-12)


def test_logsumexp_keeps_a_small_excess_over_its_largest_term():
    for f in ag.jit(special.logsumexp), lambda z: ag.value_and_grad(special.logsumexp)(z)[0]:
        np.testing.assert_allclose(f(np.array([0.0, -40.0])), math.exp(-40), 1e-12)


def test_digamma_has_a_slope_far_to_the_left():
    x = -1e12 - 0.25  # where SciPy's zeta would take 1e12 steps
    assert ag.grad(special.digamma)(x) == pytest.approx(2 * math.pi**2)
    assert ag.hessian(special.digamma)(x) == pytest.approx(4 * math.pi**3)
