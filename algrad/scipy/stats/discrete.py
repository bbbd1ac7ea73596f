"""Distributions on the integers."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF
from algrad.errors import NeedsDataError, UnsupportedError
from algrad.numpy.operands import concrete
from algrad.scipy.branches import fill_where, stabilized
from algrad.scipy.special import betaln, gammaln, logsumexp, xlog1py, xlogy
from algrad.scipy.stats.continuous import Uniform
from algrad.scipy.stats.counts import Discrete
from algrad.scipy.stats.gamma_beta import BETA, GAMMA
from algrad.scipy.stats.patterns import ByLogTails, ChangeOfVariable, Lifetime

_MOST_TERMS = 10_000


def _log_choose(n: Data, k: Data) -> Data:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_multichoose(n: Data, k: Data) -> Data:
    """`_log_choose(n + k - 1, k)`, through `betaln`, whose slope holds where `n` dwarfs `k`."""
    return fill_where(k == 0, 0, -betaln(n, k) - np.log(k))


def _is_count(n: Data) -> Data:
    return (n >= 0) & (np.floor(n) == n)


class Poisson(ChangeOfVariable, Discrete):
    _base, _is_decreasing = GAMMA, True

    def _to_base(self, k: Data, mu: Data) -> tuple[Data, ...]:
        return mu, k + 1

    def _is_valid(self, mu: Data) -> Data:
        return mu >= 0

    def _log_density(self, k: Data, mu: Data) -> Data:
        return xlogy(k, mu) - gammaln(k + 1) - mu

    def _density(self, k: Data, mu: Data) -> Data:
        return GAMMA_PDF(k + 1, mu)


class Bernoulli(ChangeOfVariable, Discrete):
    _base, _is_decreasing = Uniform("uniform"), True

    def _to_base(self, k: Data, p: Data) -> tuple[Data, ...]:
        return (p + np.zeros_like(k),)

    def _is_valid(self, p: Data) -> Data:
        return (p >= 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 0, 1

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlogy(k, p) + xlog1py(1 - k, -p)

    def _density(self, k: Data, p: Data) -> Data:
        return k * p + (1 - k) * (1 - p)


class Binomial(ChangeOfVariable, Discrete):
    _base, _is_decreasing = BETA, True

    def _to_base(self, k: Data, n: Data, p: Data) -> tuple[Data, ...]:
        return p, k + 1, n - k

    def _is_valid(self, n: Data, p: Data) -> Data:
        return _is_count(n) & (p >= 0) & (p <= 1)

    def _support(self, n: Data, p: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p)

    def _density(self, k: Data, n: Data, p: Data) -> Data:
        return BETA_PDF(k + 1, n - k + 1, p) / (n + 1)


class BetaBinomial(ByLogTails, Discrete):
    def _is_valid(self, n: Data, a: Data, b: Data) -> Data:
        return _is_count(n) & (a > 0) & (b > 0)

    def _support(self, n: Data, a: Data, b: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, a: Data, b: Data) -> Data:
        return _log_multichoose(a, k) + _log_multichoose(b, n - k) - _log_multichoose(a + b, n)

    def _log_tails(self, k: Data, n: Data, a: Data, b: Data) -> tuple[Data, Data]:
        """The logarithms of `cdf` and `sf`, which have no closed form and so are summed."""
        try:
            most = np.nanmax(concrete(n, "a sum over every count"), initial=0)
        except NeedsDataError:
            raise NeedsDataError(
                f"the distribution function of {self._name} sums over every count up to n, so it "
                "needs the contents of n",
                "Make n a constant of the function, and not an argument that is traced or mapped.",
            ) from None
        if most > _MOST_TERMS:
            raise UnsupportedError(
                f"the distribution function of {self._name} takes algrad's values for n up to "
                f"{_MOST_TERMS:,}, and this n is {most:,.0f}",
                "Sum its pmf over the counts that matter.",
            )
        j, (k, n, a, b) = np.arange(np.floor(most) + 1), (x[..., None] for x in (k, n, a, b))
        terms = np.where(j <= n, self._log_density(j, n, a, b), -np.inf)
        below, above = (logsumexp(np.where(side, terms, -np.inf), -1) for side in (j <= k, j > k))
        return below, above


class NegativeBinomial(ChangeOfVariable, Discrete):
    _base = BETA

    def _to_base(self, k: Data, n: Data, p: Data) -> tuple[Data, ...]:
        return p, n, k + 1

    def _is_valid(self, n: Data, p: Data) -> Data:
        return (n > 0) & (p > 0) & (p <= 1)

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_multichoose(n, k) + n * np.log(p) + xlog1py(k, -p)

    def _density(self, k: Data, n: Data, p: Data) -> Data:
        return BETA_PDF(n, k + 1, p) * p / (n + k)


class Geometric(Lifetime, Discrete):
    def _logsf(self, k: Data, p: Data) -> Data:
        return k * np.log1p(-p)

    def _sf(self, k: Data, p: Data) -> Data:
        return stabilized(super()._sf(k, p), p == 1, lambda: (1 - p) ** k)

    def _cdf(self, k: Data, p: Data) -> Data:
        return stabilized(super()._cdf(k, p), p == 1, lambda: 1 - (1 - p) ** k)

    def _is_valid(self, p: Data) -> Data:
        return (p > 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 1, None

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlog1py(k - 1, -p) + np.log(p)

    def _density(self, k: Data, p: Data) -> Data:
        return p * (1 - p) ** (k - 1)
