"""The continuous distributions that are built on the incomplete gamma and beta functions."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import math

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF, log1p_square
from algrad.numpy.operands import owner
from algrad.scipy import special
from algrad.scipy.branches import fill_where
from algrad.scipy.stats import asymptotics
from algrad.scipy.stats.families import FAR_TAIL, Continuous, Positive, Symmetric, log_probability
from algrad.scipy.stats.patterns import ChangeOfVariable, PowerAtZero


class Gamma(Positive):
    def _log_density(self, z: Data, a: Data) -> Data:
        return special.xlogy(a - 1, z) - z - special.gammaln(a)

    def _density(self, z: Data, a: Data) -> Data:
        return GAMMA_PDF(a, z)

    def _cdf(self, z: Data, a: Data) -> Data:
        return special.gammainc(a, z)

    def _sf(self, z: Data, a: Data) -> Data:
        return special.gammaincc(a, z)

    def _logcdf(self, z: Data, a: Data) -> Data:
        # At a large shape, SciPy's gammainc loses its digits from 4.5 deviations below the mean.
        far = np.where(a > 1e5, 1e-5, FAR_TAIL)
        return log_probability(self._cdf(z, a), self._sf(z, a), lambda: self._left_tail(z, a), far)

    def _left_tail(self, z: Data, a: Data) -> Data:
        fraction = asymptotics.log_lower_gamma_fraction(a, z)
        return a * np.log(z) - z - special.gammaln(a + 1) + fraction

    def _right_tail(self, z: Data, a: Data) -> Data:
        return self._log_density(z, a) + asymptotics.log_upper_gamma_fraction(a, z)

    def _ppf(self, q: Data, a: Data) -> Data:
        return special.gammaincinv(a, q)

    def _isf(self, q: Data, a: Data) -> Data:
        return special.gammainccinv(a, q)


GAMMA = Gamma("gamma")


class ChiSquared(ChangeOfVariable, Positive):
    _base = GAMMA

    def _to_base(self, z: Data, df: Data) -> tuple[Data, ...]:
        return z / 2, df / 2

    def _from_base(self, w: Data, df: Data) -> Data:
        return 2 * w

    def _log_density(self, z: Data, df: Data) -> Data:
        return GAMMA._log_density(z / 2, df / 2) - math.log(2)

    def _density(self, z: Data, df: Data) -> Data:
        return GAMMA_PDF(df / 2, z / 2) / 2


class InverseGamma(ChangeOfVariable, Positive):
    _base, _is_decreasing = GAMMA, True

    def _to_base(self, z: Data, a: Data) -> tuple[Data, ...]:
        return 1 / z, a

    def _from_base(self, w: Data, a: Data) -> Data:
        return 1 / w

    def _log_density(self, z: Data, a: Data) -> Data:
        return np.where(z == 0, -np.inf, -(a + 1) * np.log(z) - 1 / z - special.gammaln(a))

    def _density(self, z: Data, a: Data) -> Data:
        return a * (a + 1) * GAMMA_PDF(a + 2, 1 / z)


class Chi(ChangeOfVariable, PowerAtZero):
    _base = GAMMA

    def _to_base(self, z: Data, df: Data) -> tuple[Data, ...]:
        return z**2 / 2, df / 2

    def _from_base(self, w: Data, df: Data) -> Data:
        return np.sqrt(2 * w)

    def _factors(self, z: Data, df: Data) -> tuple[Data, Data]:
        return df - 1, (1 - df / 2) * math.log(2) - special.gammaln(df / 2) - z**2 / 2


class Nakagami(ChangeOfVariable, PowerAtZero):
    _base = GAMMA

    def _to_base(self, z: Data, nu: Data) -> tuple[Data, ...]:
        return nu * z**2, nu

    def _from_base(self, w: Data, nu: Data) -> Data:
        return np.sqrt(w / nu)

    def _factors(self, z: Data, nu: Data) -> tuple[Data, Data]:
        return 2 * nu - 1, math.log(2) + nu * (np.log(nu) - z**2) - special.gammaln(nu)


def _beta_tail(log_x: Data, log_rest: Data, odds: Data, a: Data, b: Data) -> Data:
    """The far left tail of a beta variable, given `log(x)`, `log(1 - x)` and `x / (1 - x)`."""
    constant = special.betaln(a, b) + np.log(a)
    return a * log_x + (b - 1) * log_rest - constant + asymptotics.log_beta_fraction(a, b, odds)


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
        return special.betaincc(a, b, z)

    def _left_tail(self, z: Data, a: Data, b: Data) -> Data:
        return _beta_tail(np.log(z), np.log1p(-z), z / (1 - z), a, b)

    def _right_tail(self, z: Data, a: Data, b: Data) -> Data:
        return _beta_tail(np.log1p(-z), np.log(z), (1 - z) / z, b, a)

    def _ppf(self, q: Data, a: Data, b: Data) -> Data:
        return special.betaincinv(a, b, q)

    def _isf(self, q: Data, a: Data, b: Data) -> Data:
        return special.betainccinv(a, b, q)


def _log_share(odds: Data) -> Data:
    """`log(odds / (1 + odds))`."""
    return special.log_expit(np.log(odds))


class BetaPrime(PowerAtZero):
    """The odds of a beta variable."""

    def _factors(self, z: Data, a: Data, b: Data) -> tuple[Data, Data]:
        return a - 1, -(a + b) * np.log1p(z) - special.betaln(a, b)

    def _cdf(self, z: Data, a: Data, b: Data) -> Data:
        return special._beta_tail_at_odds(a, b, z, upper=False)

    def _sf(self, z: Data, a: Data, b: Data) -> Data:
        return special._beta_tail_at_odds(a, b, z, upper=True)

    def _left_tail(self, z: Data, a: Data, b: Data) -> Data:
        return _beta_tail(_log_share(z), -np.log1p(z), z, a, b)

    def _right_tail(self, z: Data, a: Data, b: Data) -> Data:
        return _beta_tail(-np.log1p(z), _log_share(z), 1 / z, b, a)

    def _ppf(self, q: Data, a: Data, b: Data) -> Data:
        return special.betaincinv(a, b, q) / special.betainccinv(b, a, q)

    def _isf(self, q: Data, a: Data, b: Data) -> Data:
        return special.betainccinv(a, b, q) / special.betaincinv(b, a, q)


BETA, BETA_PRIME = Beta("beta"), BetaPrime("betaprime")


class F(ChangeOfVariable, PowerAtZero):
    _base = BETA_PRIME

    def _to_base(self, z: Data, dfn: Data, dfd: Data) -> tuple[Data, ...]:
        return z * (dfn / dfd), dfn / 2, dfd / 2

    def _from_base(self, w: Data, dfn: Data, dfd: Data) -> Data:
        return w * (dfd / dfn)

    def _factors(self, z: Data, dfn: Data, dfd: Data) -> tuple[Data, Data]:
        power, rest = BETA_PRIME._factors(*self._to_base(z, dfn, dfd))
        return power, rest + dfn / 2 * np.log(dfn / dfd)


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

    def _ppf(self, q: Data, df: Data) -> Data:
        return fill_where(q == 0, -np.inf, special.stdtrit(df, q))
