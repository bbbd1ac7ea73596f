"""Derives the compiler's approximations to special functions, and writes their coefficients.

Run it as `python scripts/fit_special_functions.py`, which takes a few minutes. Each function is
fitted against mpmath by the rational function of the lowest degree whose relative error is a
fraction of an ulp. The fit is linearised least squares at Chebyshev nodes, and Lawson's reweighting
then brings it near to the minimax one.
"""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mpmath
from mpmath import mpf

OUTPUT = Path(__file__).parents[1] / "algrad/compiler/llvm/special/coefficients.py"
DIGITS, NODES, ROUNDS = 90, 100, 10
TOLERANCES = {"F32": 0.3 * 2.0**-23, "F64": 0.3 * 2.0**-52}


class Problem(NamedTuple):
    """A function to approximate on an interval."""

    function: Callable
    low: float
    high: float
    excess: int | None = 0  # the numerator's degree less the denominator's; None for a polynomial
    at_zero: float | None = None  # a value that must be exact
    margin: float = 1  # how much of the tolerance the fit may use


def nodes(low, high):
    """Chebyshev's nodes. Those of a half line come through `x = 2t / (1 - t)`."""
    unit = [(1 - mpmath.cospi((k + mpf(0.5)) / NODES)) / 2 for k in range(NODES)]
    return [low + (2 * t / (1 - t) if high == mpmath.inf else (high - low) * t) for t in unit]


def fit(xs, ys, degrees, at_zero):
    """The greatest relative error, the numerator and the denominator, from the constant up."""
    top, bottom = degrees
    fixed = [] if at_zero is None else [mpf(at_zero)]
    columns = [[x**k / y for x, y in zip(xs, ys)] for k in range(len(fixed), top + 1)]
    columns += [[-(x**k) for x in xs] for k in range(1, bottom + 1)]
    target = [1 - sum(fixed) / y for y in ys]
    emphasis, denominators, best = [1] * NODES, [(1 + abs(x)) ** bottom for x in xs], [mpmath.inf]
    for step in range(ROUNDS):
        weights = [w / q**2 for w, q in zip(emphasis, denominators)]
        weighted = [[w * c for w, c in zip(weights, column)] for column in columns]
        normal = mpmath.matrix([[mpmath.fdot(a, b) for b in columns] for a in weighted])
        found = fixed + list(mpmath.lu_solve(normal, [mpmath.fdot(a, target) for a in weighted]))
        p, q = found[: top + 1], [mpf(1), *found[top + 1 :]]
        denominators = [mpmath.polyval(q[::-1], x) for x in xs]
        errors = [
            abs(mpmath.polyval(p[::-1], x) / d / y - 1) for x, d, y in zip(xs, denominators, ys)
        ]
        if min(denominators) * max(denominators) > 0 and max(errors) < best[0]:
            best = [max(errors), p, q]
        if step >= 2:
            emphasis = [w * error / max(errors) for w, error in zip(emphasis, errors)]
    return best


def lowest_degree(problem, tolerance):
    """The first fit that is within the tolerance."""
    xs = nodes(problem.low, problem.high)
    ys, k = [problem.function(x) for x in xs], 1
    while True:
        degrees = (
            (k, 0)
            if problem.excess is None
            else (k + max(problem.excess, 0), k - min(problem.excess, 0))
        )
        error, *coefficients = fit(xs, ys, degrees, problem.at_zero)
        if error <= tolerance * problem.margin:
            return coefficients
        k += 1 + (tolerance * 1e7 < error)


def erfcx(x):
    return mpmath.exp(x * x) * mpmath.erfc(x)


def erf_correction(square):
    x = mpmath.sqrt(square)
    return mpmath.erf(x) / x - 1


def erfinv_centre(gap):
    y = mpmath.sqrt(mpf(49) / 64 - gap)
    return mpmath.erfinv(y) / y


def erfinv_tail(excess):
    r = excess + mpf(1.25)
    return mpmath.findroot(lambda x: mpmath.log(mpmath.erfc(x)) + r * r, r) / r


def sine(square):
    return mpmath.sincpi(mpmath.sqrt(square))


def stirling(t):
    """`x` times what Stirling's formula lacks, where `t = 1 / x`."""
    x = 1 / t
    return x * (mpmath.loggamma(x) - (x - 0.5) * mpmath.log(x) + x - mpmath.log(2 * mpmath.pi) / 2)


def digamma_far(square):
    x = 1 / mpmath.sqrt(square)
    return (mpmath.log(x) - 1 / (2 * x) - mpmath.digamma(x)) / square


def trigamma_far(square):
    t = mpmath.sqrt(square)
    return (mpmath.psi(1, 1 / t) - t - square / 2) / t**3


def digamma_near(x):
    return x * mpmath.digamma(x) / (x - mpmath.findroot(mpmath.digamma, 1.5))


def bessel_near(order, square):
    x = mpmath.sqrt(square)
    return mpmath.besseli(order, x) / x**order


def bessel_far(order, centred):
    t = (centred + 0.5) / 8
    return mpmath.besseli(order, 1 / t) * mpmath.exp(-1 / t) / mpmath.sqrt(t)


# The modules of `algrad/compiler/llvm/special` say how each of these is used.
PROBLEMS = {
    "erf": Problem(erf_correction, 0, 0.75**2, None, margin=3),
    "erfcx": Problem(erfcx, 0, mpmath.inf, -1, at_zero=1),
    "erfinv centre": Problem(erfinv_centre, 0, 49 / 64),
    "erfinv tail": Problem(erfinv_tail, 0.19, 26.1),
    "sine": Problem(sine, 0, 0.25, None, at_zero=1),
    "gammaln near": Problem(lambda x: mpmath.loggamma(x) / ((x - 1) * (x - 2)), 0.5, 8, -1),
    "gammaln far": Problem(
        lambda square: stirling(mpmath.sqrt(square)), 0, 1 / 64, None, margin=200
    ),
    "stirling": Problem(stirling, 0, 1, margin=5),
    "digamma near": Problem(digamma_near, 0, 8),
    "digamma far": Problem(digamma_far, 0, 1 / 64, None, margin=10),
    "trigamma far": Problem(trigamma_far, 0, 1 / 64, None, margin=10),
    "polygamma 1": Problem(lambda x: x**2 * mpmath.psi(1, x) / (1 + x), 0, mpmath.inf, at_zero=1),
    "polygamma 2": Problem(lambda x: x**3 * mpmath.psi(2, x) / (1 + x), 0, mpmath.inf, at_zero=-2),
    **{
        f"i{order} near": Problem(partial(bessel_near, order), 0, 64, None, at_zero)
        for order, at_zero in enumerate([1, 1 / 2, 1 / 8])
    },
    **{f"i{order} far": Problem(partial(bessel_far, order), -0.5, 0.5, None) for order in range(3)},
}

HEAD = '''\
"""Coefficients of rational approximations. `scripts/fit_special_functions.py` writes this file."""

from algrad.compiler.llvm.elements import F32, F64, Element

# A numerator and a denominator, each from its constant term up.
# fmt: off
FITS: dict[tuple[str, Element], tuple[list[float], list[float]]] = {
'''


def entry(name, element):
    """The lines of one fit."""
    with mpmath.workdps(DIGITS):
        parts = lowest_degree(PROBLEMS[name], TOLERANCES[element])
    digits = "{:.9g}" if element == "F32" else "{!r}"
    lists = [f"[{', '.join(digits.format(float(c)) for c in part)}]," for part in parts]
    lines = [
        textwrap.fill(
            x, 100, initial_indent=" " * 8, subsequent_indent=" " * 9, break_on_hyphens=False
        )
        for x in lists
    ]
    return "\n".join([f'    ("{name}", {element}): (', *lines, "    ),\n"])


if __name__ == "__main__":
    entries = [entry(name, element) for name in PROBLEMS for element in TOLERANCES]
    OUTPUT.write_text(HEAD + "".join(entries) + "}\n# fmt: on\n")
