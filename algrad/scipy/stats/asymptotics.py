"""Formulas for the far tails of distributions, and for their limits at large parameters.

They are ordinary array code without cancellation, so their derivatives of any order are accurate.
"""

import math
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import operand
from algrad.scipy import special
from algrad.scipy.branches import stabilized

# Each pair of terms of a continued fraction gains four digits in a tail of 1e-100, and one in 1e-5.
_PAIRS = 8


def _log_fraction(pair: Callable[[int], tuple[Data, Data]]) -> Data:
    """The logarithm of `1 / (1 - c0 / (1 + d0 / (1 - c1 / ...)))`, where `pair(m)` is `cm, dm`."""
    rest: Data = 0
    for m in reversed(range(_PAIRS)):
        c, d = pair(m)
        rest = -c / (1 + d / (1 + rest))
    return -np.log1p(rest)


def _lower_pair(a: Data, m: int, c: Data, d: Data) -> tuple[Data, Data]:
    return c * ((a + m) / (a + 2 * m)) / (a + 2 * m + 1), d * (m + 1) / (a + 2 * m + 1) / (
        a + 2 * m + 2
    )


def log_beta_fraction(a: Data, b: Data, odds: Data) -> Data:
    """`log(a * cdf / (x * pdf))` in a beta variable's left tail. `odds` is `x / (1 - x)`."""
    return _log_fraction(lambda m: _lower_pair(a, m, (b - 1 - m) * odds, (a + b + m) * odds))


def log_lower_gamma_fraction(a: Data, x: Data) -> Data:
    """`log(a * cdf / (x * pdf))` in the left tail of a gamma variable."""
    return _log_fraction(lambda m: _lower_pair(a, m, x, x))


def log_upper_gamma_fraction(a: Data, x: Data) -> Data:
    """`log(sf / pdf)` in the right tail of a gamma variable."""
    return _log_fraction(lambda m: ((a - 1 - m) / x, (m + 1) / x))


def log_student_density(square: Data, df: Data, dimension: Data) -> Data:
    """The log density of Student's t, at a point whose squared distance from 0 is `square`."""
    a, d, u = df / 2, operand(dimension) / 2, square / df
    log = np.log1p(u)
    # The slopes in df of these two are O(1 / df**2), as differences of terms that are O(1 / df).
    # So near the normal limit they come from their series.
    ratio = special.gammaln(d) - special.betaln(a, d) - d * np.log(a)
    kernel, near_normal = a * log, a > 1e4 * d

    def ratio_series() -> Data:
        c = d * (d - 1) / a
        return c / 2 + (c * (c - (2 * d - 1))) / (12 * a)

    def kernel_series() -> Data:
        return np.where(
            u < 1e-3, square * np.polyval([1 / 10, -1 / 8, 1 / 6, -1 / 4, 1 / 2], u), kernel
        )

    ratio = stabilized(ratio, near_normal, ratio_series)
    return (
        ratio - d * math.log(2 * math.pi) - stabilized(kernel, near_normal, kernel_series) - d * log
    )
