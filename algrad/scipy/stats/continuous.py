"""Continuous distributions, each in its standard form: at location 0 and with scale 1."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import math

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF, log1p_square
from algrad.algebra.operations.special.incomplete import BETAINCC
from algrad.numpy.operands import owner
from algrad.scipy import special
from algrad.scipy.branches import stabilized
from algrad.scipy.stats import asymptotics
from algrad.scipy.stats.families import Continuous, Positive, Symmetric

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


class LogNormal(Positive):
    def _log_density(self, z: Data, s: Data) -> Data:
        return np.where(z == 0, -np.inf, _normal_logpdf(np.log(z) / s) - np.log(s * z))

    def _cdf(self, z: Data, s: Data) -> Data:
        return special.ndtr(np.log(z) / s)

    def _sf(self, z: Data, s: Data) -> Data:
        return special.ndtr(-np.log(z) / s)

    def _logcdf(self, z: Data, s: Data) -> Data:
        return special.log_ndtr(np.log(z) / s)

    def _logsf(self, z: Data, s: Data) -> Data:
        return special.log_ndtr(-np.log(z) / s)


class HalfNormal(Positive):
    def _log_density(self, z: Data) -> Data:
        return _normal_logpdf(z) + math.log(2)


class SkewNormal(Continuous):
    def _is_valid(self, a: Data) -> Data:
        return np.isfinite(a)

    def _log_density(self, z: Data, a: Data) -> Data:
        return _normal_logpdf(z) + special.log_ndtr(a * z) + math.log(2)


class TruncatedNormal(Continuous):
    def _is_valid(self, a: Data, b: Data) -> Data:
        return a < b

    def _support(self, a: Data, b: Data) -> tuple[Data, Data]:
        return a, b

    def _log_density(self, z: Data, a: Data, b: Data) -> Data:
        # The mass between the ends is a difference of two tails, best taken where they are small.
        low, high = map(special.log_ndtr, (np.where(a > 0, -b, a), np.where(a > 0, -a, b)))
        log_mass, width, middle = high + np.log(-np.expm1(low - high)), b - a, (a + b) / 2

        def midpoint_rule() -> Data:
            return np.log(width) + _normal_logpdf(middle) + width**2 * (middle**2 - 1) / 24

        return _normal_logpdf(z) - stabilized(
            log_mass, width * (1 + abs(middle)) < 1e-3, midpoint_rule
        )


class StudentT(Symmetric):
    def _log_density(self, z: Data, df: Data) -> Data:
        return asymptotics.log_student_density(z**2, df, 1)

    def _cdf(self, z: Data, df: Data) -> Data:
        return special.stdtr(df, z)

    def _left_tail(self, z: Data, df: Data) -> Data:
        # The tail is that of a beta variable with shapes df / 2 and 1 / 2, at df / (df + z**2).
        df = np.minimum(df, 1e100)  # beyond that, it is the normal tail
        u = z / np.sqrt(df)
        kernel = (1 - df) / 2 * log1p_square(owner(u), u) - np.log(-u * df)
        fraction = asymptotics.log_beta_fraction(df / 2, 0.5, u**-2)
        return kernel + fraction - special.betaln(df / 2, 0.5)


class Cauchy(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return -2 * np.log(np.hypot(1, z)) - math.log(math.pi)

    def _cdf(self, z: Data) -> Data:
        return np.arctan2(1, -z) / math.pi

    def _left_tail(self, z: Data) -> Data:
        return -np.log(-z) - math.log(math.pi)


class HalfCauchy(Positive):
    def _log_density(self, z: Data) -> Data:
        return -2 * np.log(np.hypot(1, z)) + math.log(2 / math.pi)


class Laplace(Symmetric):
    def _log_density(self, z: Data) -> Data:
        return -abs(z) - math.log(2)

    def _cdf(self, z: Data) -> Data:
        return np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)

    def _left_tail(self, z: Data) -> Data:
        return z - math.log(2)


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


class Lifetime(Positive):
    """A distribution that is defined by the logarithm of its survival function."""

    def _cdf(self, z: Data, *shapes: Data) -> Data:
        return -np.expm1(self._logsf(z, *shapes))

    def _sf(self, z: Data, *shapes: Data) -> Data:
        return np.exp(self._logsf(z, *shapes))

    def _left_tail(self, z: Data, *shapes: Data) -> Data:
        return np.log(-self._logsf(z, *shapes))


class Exponential(Lifetime):
    def _log_density(self, z: Data) -> Data:
        return -z

    def _logsf(self, z: Data) -> Data:
        return -z

    def _ppf(self, q: Data) -> Data:
        return -np.log1p(-q)


class Weibull(Lifetime):
    def _log_density(self, z: Data, c: Data) -> Data:
        return np.log(c) + special.xlogy(c - 1, z) - z**c

    def _density(self, z: Data, c: Data) -> Data:
        return np.where(z < 1, c * z ** (c - 1) * np.exp(-(z**c)), super()._density(z, c))

    def _logsf(self, z: Data, c: Data) -> Data:
        return -(z**c)

    def _left_tail(self, z: Data, c: Data) -> Data:
        return c * np.log(z)


class Pareto(Lifetime):
    def _support(self, b: Data) -> tuple[Data, Data]:
        return 1, None

    def _log_density(self, z: Data, b: Data) -> Data:
        return np.log(b) - (b + 1) * np.log(z)

    def _logsf(self, z: Data, b: Data) -> Data:
        return -b * np.log(z)


class Gamma(Positive):
    def _log_density(self, z: Data, a: Data) -> Data:
        return special.xlogy(a - 1, z) - z - special.gammaln(a)

    def _density(self, z: Data, a: Data) -> Data:
        return GAMMA_PDF(a, z)

    def _cdf(self, z: Data, a: Data) -> Data:
        return special.gammainc(a, z)

    def _sf(self, z: Data, a: Data) -> Data:
        return special.gammaincc(a, z)

    def _left_tail(self, z: Data, a: Data) -> Data:
        fraction = asymptotics.log_lower_gamma_fraction(a, z)
        return a * np.log(z) - z - special.gammaln(a + 1) + fraction

    def _right_tail(self, z: Data, a: Data) -> Data:
        return Gamma._log_density(self, z, a) + asymptotics.log_upper_gamma_fraction(a, z)


class ChiSquared(Gamma):
    def _log_density(self, z: Data, df: Data) -> Data:
        return super()._log_density(z / 2, df / 2) - math.log(2)

    def _density(self, z: Data, df: Data) -> Data:
        return super()._density(z / 2, df / 2) / 2

    def _cdf(self, z: Data, df: Data) -> Data:
        return super()._cdf(z / 2, df / 2)

    def _sf(self, z: Data, df: Data) -> Data:
        return super()._sf(z / 2, df / 2)

    def _left_tail(self, z: Data, df: Data) -> Data:
        return super()._left_tail(z / 2, df / 2)

    def _right_tail(self, z: Data, df: Data) -> Data:
        return super()._right_tail(z / 2, df / 2)


class InverseGamma(Positive):
    def _log_density(self, z: Data, a: Data) -> Data:
        return np.where(z == 0, -np.inf, -(a + 1) * np.log(z) - 1 / z - special.gammaln(a))

    def _density(self, z: Data, a: Data) -> Data:
        return a * (a + 1) * GAMMA_PDF(a + 2, 1 / z)


class Beta(Continuous):
    def _support(self, a: Data, b: Data) -> tuple[Data, Data]:
        return 0, 1

    def _log_density(self, z: Data, a: Data, b: Data) -> Data:
        return special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)

    def _density(self, z: Data, a: Data, b: Data) -> Data:
        return BETA_PDF(a, b, z)

    def _cdf(self, z: Data, a: Data, b: Data) -> Data:
        return special.betainc(a, b, z)

    def _sf(self, z: Data, a: Data, b: Data) -> Data:
        return BETAINCC(a, b, z)

    def _left_tail(self, z: Data, a: Data, b: Data) -> Data:
        fraction = asymptotics.log_beta_fraction(a, b, z / (1 - z))
        return a * np.log(z) + (b - 1) * np.log1p(-z) - special.betaln(a, b) - np.log(a) + fraction

    def _right_tail(self, z: Data, a: Data, b: Data) -> Data:
        fraction = asymptotics.log_beta_fraction(b, a, (1 - z) / z)
        return b * np.log1p(-z) + (a - 1) * np.log(z) - special.betaln(a, b) - np.log(b) + fraction
