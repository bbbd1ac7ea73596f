"""The inline special functions against mpmath, and against SciPy at poles and limits."""

from functools import cache, partial

import mpmath
import numpy as np
import pytest
import scipy.special
from machine_code import elementwise

from algrad.algebra.operations.special.gamma import Polygamma, PolygammaDifference
from algrad.compiler.llvm.special import FUNCTIONS, ULPS
from algrad.compiler.llvm.targets import runnable

DTYPES = [np.float32, np.float64]
SAMPLES = 24  # of each kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erfcx(x):
    if x > 1e6:  # mpmath's erfc overflows, and three terms of the series are enough
        return (1 - 1 / (2 * x**2) + 3 / (4 * x**4)) / (x * mpmath.sqrt(mpmath.pi))
    return mpmath.exp(x * x) * mpmath.erfc(x) if x > -100 else mpmath.inf


def erfc(x):
    return erfcx(x) * mpmath.exp(-x * x) if x > 0 else 2 - erfcx(-x) * mpmath.exp(-x * x)


def ndtr(x):
    return erfc(-x / mpmath.sqrt(2)) / 2


def erfcinv(y):
    """Newton's method from SciPy's answer, which doubles its digits at each step."""
    if y > 1:
        return -erfcinv(2 - y)
    x = mpmath.mpf(-scipy.special.ndtri_exp(float(mpmath.log(y / 2))) / 2**0.5)
    for _ in range(3):
        x += (erfc(x) - y) * mpmath.exp(x * x) * mpmath.sqrt(mpmath.pi) / 2
    return x


def gammaln(x):
    return mpmath.loggamma(x).real


def polygamma(order, x):
    if x > 0:
        return mpmath.psi(order, x)
    pi, sin, cos = mpmath.pi, mpmath.sinpi(x), mpmath.cospi(x)
    poles = [-pi * cos / sin, (pi / sin) ** 2, -2 * (pi / sin) ** 3 * cos][order]
    return poles + (-1) ** order * mpmath.psi(order, 1 - x)


def with_digits_for_the_sum(f):
    def precisely(a, b):
        with mpmath.extraprec(abs(mpmath.mag(a) - mpmath.mag(b))):
            return f(a, b)

    return precisely


def difference(order, a, b):
    if abs(b) < 1e-20 * min(abs(a), 1) or abs(b) < 1e-20 * a:
        return b * polygamma(order + 1, a)
    with mpmath.extradps(20):
        return polygamma(order, mpmath.fadd(a, b, exact=True)) - polygamma(order, a)


def bessel(order, scaled, x):
    return mpmath.besseli(order, x) * mpmath.exp(-abs(x) * scaled)


EXACT = {
    "erf": lambda x: mpmath.erf(max(min(x, 100), -100)),
    "erfc": erfc,
    "erfcx": erfcx,
    "ndtr": ndtr,
    "log_ndtr": lambda x: mpmath.log(ndtr(x)) if x < 0 else mpmath.log1p(-ndtr(-x)),
    "erfinv": lambda y: mpmath.erfinv(y) if abs(y) < 1e-3 else erfcinv(1 - y),
    "erfcinv": erfcinv,
    "ndtri": lambda p: -mpmath.sqrt(2) * erfcinv(2 * p),
    "gammaln": gammaln,
    "digamma": partial(polygamma, 0),
    "trigamma": partial(polygamma, 1),
    "tetragamma": partial(polygamma, 2),
    "betaln": with_digits_for_the_sum(lambda a, b: gammaln(a) + gammaln(b) - gammaln(a + b)),
    "digamma_difference": partial(difference, 0),
    "trigamma_difference": partial(difference, 1),
    **{f"i{n}{'e' * e}": partial(bessel, n, e) for n in range(3) for e in range(2)},
    "xlogy": lambda x, y: x * mpmath.log(y),
    "xlog1py": lambda x, y: x * mpmath.log1p(y),
    "entr": lambda x: -x * mpmath.log(x),
    "logit": lambda p: mpmath.log(p / (1 - p)),
    "rel_entr": lambda x, y: x * mpmath.log(x / y),
    "kl_div": lambda x, y: x * mpmath.log(x / y) - x + y,
}
PLAIN = {
    "trigamma": Polygamma(1),
    "tetragamma": Polygamma(2),
    "digamma_difference": PolygammaDifference(0),
    "trigamma_difference": PolygammaDifference(1),
    "i2": lambda x: scipy.special.ive(2, x) * np.exp(abs(x)),
    "i2e": partial(scipy.special.ive, 2),
}
BINARY = {"betaln", "xlogy", "xlog1py", "rel_entr", "kl_div", *(x for x in EXACT if "_diff" in x)}
DOMAINS = {
    "erfinv": (-1, 1),
    "erfcinv": (0, 2),
    "ndtri": (0, 1),
    "logit": (0, 1),
    "entr": (0, np.inf),
    "xlog1py": (-1, np.inf),
}
JOINS = [0.5, 0.75, 7 / 8, 1, 1.4616321449683622, 2, 8]  # zeros, and where pieces meet


def sizes(dtype, rng):
    """Positive numbers of every size, and more where a formula changes or is at its limit."""
    info, n = np.finfo(dtype), SAMPLES
    top, bottom = np.log(float(info.max)), np.log(float(info.smallest_subnormal))
    ends = [top, top**0.5, (-bottom) ** 0.5, (-2 * bottom) ** 0.5]
    found = [
        np.exp(rng.uniform(bottom, top, 2 * n)),
        np.exp(rng.uniform(-20, 20, n)),
        *(rng.uniform(0, end, n) for end in (1, 1, 3, 8, 40)),
        rng.choice(JOINS, 2 * n) + rng.choice([-1, 1], 2 * n) * np.exp(rng.uniform(-36, -1, 2 * n)),
        rng.choice(ends, n) + rng.uniform(-2, 5, n),
        [info.smallest_subnormal, info.tiny, info.max],
    ]
    return np.concatenate(found).astype(dtype)


def samples(name, dtype):
    rng = np.random.default_rng(0)
    x = sizes(dtype, rng)
    if name in BINARY:
        xs = [np.tile(x, 2), np.concatenate([rng.permutation(x), sizes(dtype, rng)])]
        if name == "xlog1py":
            xs[1][::2] *= -1
    else:
        xs = [np.concatenate([x, -x[x != np.rint(x)] if "gamma" in name else -x])]
    low, high = DOMAINS.get(name, (-np.inf, np.inf))
    inside = (low < xs[-1]) & (xs[-1] < high)
    if "difference" in name:
        inside &= (np.minimum(*xs) >= np.finfo(dtype).tiny) & np.isfinite(xs[0] + xs[1])
    if name == "betaln":  # and negative arguments whose sum is exact
        a, b = (rng.integers(-30 * 2**10, 30 * 2**10, (2, 4 * SAMPLES)) / 2**10).astype(dtype)
        xs = [np.concatenate(pair) for pair in zip(xs, (a, b))]
        inside = np.append(inside, (a % 1 != 0) & (b % 1 != 0) & ((a + b) % 1 != 0))
    return [x[inside] for x in xs]


def unit_of(name, xs, exact):
    """The number whose ulp is the unit of error. It is the result, but for these exceptions."""
    x, size = xs[0], abs(exact)
    if name == "betaln":
        terms = sum(abs(gammaln(z)) for z in (*xs, sum(xs))) if min(xs) < 0 else 0
        return max(size, 1, terms)
    if name in ("gammaln", "digamma", "tetragamma") and x < 0:  # they have zeros there
        return max(size, 1, abs(EXACT[name](1 - x)))
    return max(size, *xs) if name == "kl_div" else size


@cache
def truth(name, dtype):
    """The arguments, and for each point the exact result and its unit of error."""
    arguments, found = samples(name, dtype), []
    with mpmath.workdps(32):
        for point in zip(*arguments):
            xs = [mpmath.mpf(float(x)) for x in point]
            found.append((exact := EXACT[name](*xs), unit_of(name, xs, exact)))
    return arguments, found


def inline(name, arguments, lanes, target=None):
    size, dtype = arguments[0].size, arguments[0].dtype
    padded = [np.resize(x, size + -size % lanes) for x in arguments]
    return elementwise(FUNCTIONS[name], dtype, *padded, lanes=lanes, target=target)[:size]


def errors(name, dtype, target):
    """In ulps. An infinity counts as the greatest float, and a NaN is infinitely wrong."""
    (arguments, exact), info = truth(name, dtype), np.finfo(dtype)
    got, top = inline(name, arguments, target.lanes(info.bits), target), float(info.max)
    found = []
    for y, (wanted, unit) in zip(np.clip(got, -top, top).tolist(), exact):
        ulp = mpmath.ldexp(
            float(info.eps), mpmath.frexp(min(max(unit, float(info.tiny)), top))[1] - 1
        )
        found.append(float(abs(y - max(min(wanted, top), -top)) / ulp))
    return np.where(np.isnan(got), np.inf, found)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_stated_bound_holds_over_the_whole_range(name, dtype):
    for target in runnable().values():
        error = errors(name, dtype, target)
        assert error.max() <= ULPS[name], [x[error.argmax()] for x in truth(name, dtype)[0]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_poles_limits_and_nan_are_scipys_in_any_number_of_lanes(name, dtype):
    edges = np.array([0, -0.0, 0.5, -0.5, 1, -1, 2, -2.5, -3, 5, np.inf, -np.inf, np.nan], dtype)
    edges = edges[~np.isinf(edges)] if name == "i2e" else edges  # where SciPy's ive gives up
    arguments = [x.ravel() for x in np.meshgrid(*[edges] * (1 + (name in BINARY)))]
    wanted = (PLAIN.get(name) or getattr(scipy.special, name))(
        *(x.astype(float) for x in arguments)
    )
    got, eps = inline(name, arguments, 1), np.finfo(dtype).eps
    np.testing.assert_allclose(got, wanted, rtol=40 * eps, atol=40 * eps * (name in BINARY))
    np.testing.assert_array_equal(inline(name, arguments, 3), got)


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_a_reader_expects_to_be_exact_are(dtype):
    def at(name, *points):
        return inline(name, [np.array(points, dtype)], 4).tolist()

    assert at("erf", -7, 0, 7) == [-1, 0, 1]
    assert at("erfc", -7, 0, 30) == [2, 1, 0]
    assert at("ndtr", -40, 0, 9) == [0, 0.5, 1]
    assert at("gammaln", 1, 2) == [0, 0]
    assert at("ndtri", 0.5) == at("logit", 0.5) == at("i1e", 0) == [0]
    assert inline("betaln", [np.ones(1, dtype)] * 2, 1) == 0
    assert inline("betaln", [np.array([-1], dtype), np.array([1e-30], dtype)], 1) == np.inf
    assert at("i0", 0) == at("i0e", 0) == at("erfcx", 0) == [1]
