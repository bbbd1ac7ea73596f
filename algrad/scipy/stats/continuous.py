"""Elementary and normal distributions, each in its standard form: at location 0 and scale 1."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import math

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.scipy import special
from algrad.scipy.branches import fill_where, stabilized
from algrad.scipy.stats.families import Continuous, Positive, Symmetric

# Pickles of release 0.1.0 look for these here.
from algrad.scipy.stats.gamma_beta import Beta, ChiSquared, Gamma, InverseGamma, StudentT  # noqa: F401
from algrad.scipy.stats.patterns import ByLogTails, ChangeOfVariable, Lifetime, PowerAtZero

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _normal_logpdf(z: Data) -> Data:
    return -0.5 * z**2 - _LOG_ROOT_TWO_PI


class Normal(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return _normal_logpdf(z)

    def _cdf(self, z: Data) -> Data:
        return special.ndtr(z)

    def _logcdf(self, z: Data) -> Data:
        return special.log_ndtr(z)

    def _ppf(self, q: Data) -> Data:
        return special.ndtri(q)


class LogNormal(ChangeOfVariable, Positive):
    _base = Normal("norm")

    def _to_base(self, z: Data, s: Data) -> tuple[Data, ...]:
        return (np.log(z) / s,)

    def _from_base(self, w: Data, s: Data) -> Data:
        return np.exp(s * w)

    def _log_density(self, z: Data, s: Data) -> Data:
        return np.where(z == 0, -np.inf, _normal_logpdf(np.log(z) / s) - np.log(s * z))


class HalfNormal(Positive):
    def _log_density(self, z: Data) -> Data:
        return _normal_logpdf(z) + math.log(2)

    def _cdf(self, z: Data) -> Data:
        return special.erf(z / math.sqrt(2))

    def _sf(self, z: Data) -> Data:
        return special.erfc(z / math.sqrt(2))

    def _left_tail(self, z: Data) -> Data:
        return np.log(z) + self._log_density(z)

    def _right_tail(self, z: Data) -> Data:
        return special.log_ndtr(-z) + math.log(2)

    def _ppf(self, q: Data) -> Data:
        return math.sqrt(2) * special.erfinv(q)

    def _isf(self, q: Data) -> Data:
        return math.sqrt(2) * special.erfcinv(q)


class SkewNormal(Continuous):
    def _is_valid(self, a: Data) -> Data:
        return np.isfinite(a)

    def _log_density(self, z: Data, a: Data) -> Data:
        return _normal_logpdf(z) + special.log_ndtr(a * z) + math.log(2)


def _log_normal_mass(a: Data, b: Data) -> Data:
    """The log probability of a normal variable between `a` and `b`."""
    # It is a difference of two tails, best taken where they are small.
    low, high = map(special.log_ndtr, (np.where(a > 0, -b, a), np.where(a > 0, -a, b)))
    log_mass, width, middle = high + np.log(-np.expm1(low - high)), b - a, (a + b) / 2

    def midpoint_rule() -> Data:
        return np.log(width) + _normal_logpdf(middle) + width**2 * (middle**2 - 1) / 24

    return stabilized(log_mass, width * (1 + abs(middle)) < 1e-3, midpoint_rule)


def _log_mixed_tail(a: Data, b: Data, weight_a: Data, weight_b: Data) -> Data:
    """`log(weight_a * ndtr(a) + weight_b * ndtr(b))`."""
    parts = np.broadcast_arrays(special.log_ndtr(a), special.log_ndtr(b), weight_a, weight_b)
    return special.logsumexp(np.stack(parts[:2]), 0, np.stack(parts[2:]))


class TruncatedNormal(ByLogTails, Continuous):
    def _is_valid(self, a: Data, b: Data) -> Data:
        return a < b

    def _support(self, a: Data, b: Data) -> tuple[Data, Data]:
        return a, b

    def _log_density(self, z: Data, a: Data, b: Data) -> Data:
        return _normal_logpdf(z) - _log_normal_mass(a, b)

    def _log_tails(self, z: Data, a: Data, b: Data) -> tuple[Data, Data]:
        total = _log_normal_mass(a, b)
        below, above = _log_normal_mass(a, z) - total, _log_normal_mass(z, b) - total
        return fill_where(z == a, -np.inf, below), fill_where(z == b, -np.inf, above)

    def _ppf(self, q: Data, a: Data, b: Data) -> Data:
        below, above = _log_mixed_tail(a, b, 1 - q, q), _log_mixed_tail(-a, -b, 1 - q, q)
        left = below < above
        return np.where(left, 1, -1) * special.ndtri_exp(np.where(left, below, above))

    def _isf(self, q: Data, a: Data, b: Data) -> Data:
        return -self._ppf(q, -b, -a)


class Cauchy(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return -2 * np.log(np.hypot(1, z)) - math.log(math.pi)

    def _cdf(self, z: Data) -> Data:
        return np.arctan2(1, -z) / math.pi

    def _left_tail(self, z: Data) -> Data:
        return -np.log(-z) - math.log(math.pi)

    def _ppf(self, q: Data) -> Data:
        return np.sin(math.pi * (q - 0.5)) / np.sin(math.pi * np.where(q < 0.5, q, 1 - q))


class HalfCauchy(Positive):
    def _log_density(self, z: Data) -> Data:
        return -2 * np.log(np.hypot(1, z)) + math.log(2 / math.pi)

    def _cdf(self, z: Data) -> Data:
        return np.arctan(z) * (2 / math.pi)

    def _sf(self, z: Data) -> Data:
        return np.arctan2(1, z) * (2 / math.pi)

    def _left_tail(self, z: Data) -> Data:
        return np.log(z * (2 / math.pi))

    def _right_tail(self, z: Data) -> Data:
        return -np.log(z * (math.pi / 2))

    def _ppf(self, q: Data) -> Data:
        return np.sin(math.pi / 2 * q) / np.sin(math.pi / 2 * (1 - q))

    def _isf(self, q: Data) -> Data:
        return np.sin(math.pi / 2 * (1 - q)) / np.sin(math.pi / 2 * q)


class Laplace(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return -abs(z) - math.log(2)

    def _cdf(self, z: Data) -> Data:
        return np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)

    def _left_tail(self, z: Data) -> Data:
        return z - math.log(2)

    def _ppf(self, q: Data) -> Data:
        return np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q))


class Logistic(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return special.log_expit(z) + special.log_expit(-z)

    def _cdf(self, z: Data) -> Data:
        return special.expit(z)

    def _logcdf(self, z: Data) -> Data:
        return special.log_expit(z)

    def _ppf(self, q: Data) -> Data:
        return special.logit(q)


class Gumbel(Continuous):
    def _log_density(self, z: Data) -> Data:
        return -z - np.exp(-z)

    def _cdf(self, z: Data) -> Data:
        return np.exp(-np.exp(-z))

    def _sf(self, z: Data) -> Data:
        return -np.expm1(-np.exp(-z))

    def _logcdf(self, z: Data) -> Data:
        return -np.exp(-z)

    def _right_tail(self, z: Data) -> Data:
        return -z

    def _ppf(self, q: Data) -> Data:
        return -np.log(-np.log(q))

    def _isf(self, q: Data) -> Data:
        return -np.log(-np.log1p(-q))


class VonMises(Continuous):
    def _is_valid(self, kappa: Data) -> Data:
        return kappa >= 0

    def _log_density(self, z: Data, kappa: Data) -> Data:
        # i0e has a kink at 0, which the density has not.
        small = np.log(special.i0(kappa)) - kappa
        scaled = np.where(kappa < 1, small, np.log(special.i0e(kappa)))
        return kappa * special.cosm1(z) - scaled - 2 * _LOG_ROOT_TWO_PI


class Uniform(Continuous):
    def _support(self) -> tuple[Data, Data]:
        return 0, 1

    def _log_density(self, z: Data) -> Data:
        return np.where(np.isnan(z), np.nan, np.zeros_like(z))

    def _cdf(self, z: Data) -> Data:
        return z

    def _sf(self, z: Data) -> Data:
        return 1 - z

    def _left_tail(self, z: Data) -> Data:
        return np.log(z)

    def _right_tail(self, z: Data) -> Data:
        return np.log1p(-z)

    def _ppf(self, q: Data) -> Data:
        return q

    def _isf(self, q: Data) -> Data:
        return 1 - q


class Exponential(Lifetime, Positive):
    def _log_density(self, z: Data) -> Data:
        return -z

    def _logsf(self, z: Data) -> Data:
        return -z

    def _from_logsf(self, log: Data) -> Data:
        return -log


class Weibull(Lifetime, PowerAtZero):
    def _factors(self, z: Data, c: Data) -> tuple[Data, Data]:
        return c - 1, np.log(c) - z**c

    def _logsf(self, z: Data, c: Data) -> Data:
        return -(z**c)

    def _from_logsf(self, log: Data, c: Data) -> Data:
        return (-log) ** (1 / c)

    def _left_tail(self, z: Data, c: Data) -> Data:
        return c * np.log(z)


class Pareto(Lifetime, Continuous):
    def _support(self, b: Data) -> tuple[Data, Data]:
        return 1, None

    def _log_density(self, z: Data, b: Data) -> Data:
        return np.log(b) - (b + 1) * np.log(z)

    def _logsf(self, z: Data, b: Data) -> Data:
        return -b * np.log(z)

    def _from_logsf(self, log: Data, b: Data) -> Data:
        return np.exp(-log / b)
