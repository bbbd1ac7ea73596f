"""Distributions on the integers."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF
from algrad.scipy.branches import fill_where
from algrad.scipy.special import betaln, gammaln, xlog1py, xlogy
from algrad.scipy.stats.families import Discrete


def _log_choose(n: Data, k: Data) -> Data:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _log_multichoose(n: Data, k: Data) -> Data:
    """`_log_choose(n + k - 1, k)`, through `betaln`, whose slope holds where `n` dwarfs `k`."""
    return fill_where(k == 0, 0, -betaln(n, k) - np.log(k))


def _is_count(n: Data) -> Data:
    return (n >= 0) & (np.floor(n) == n)


class Poisson(Discrete):
    def _is_valid(self, mu: Data) -> Data:
        return mu >= 0

    def _log_density(self, k: Data, mu: Data) -> Data:
        return xlogy(k, mu) - gammaln(k + 1) - mu

    def _density(self, k: Data, mu: Data) -> Data:
        return GAMMA_PDF(k + 1, mu)


class Bernoulli(Discrete):
    def _is_valid(self, p: Data) -> Data:
        return (p >= 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 0, 1

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlogy(k, p) + xlog1py(1 - k, -p)

    def _density(self, k: Data, p: Data) -> Data:
        return k * p + (1 - k) * (1 - p)


class Binomial(Discrete):
    def _is_valid(self, n: Data, p: Data) -> Data:
        return _is_count(n) & (p >= 0) & (p <= 1)

    def _support(self, n: Data, p: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p)

    def _density(self, k: Data, n: Data, p: Data) -> Data:
        return BETA_PDF(k + 1, n - k + 1, p) / (n + 1)


class BetaBinomial(Discrete):
    def _is_valid(self, n: Data, a: Data, b: Data) -> Data:
        return _is_count(n) & (a > 0) & (b > 0)

    def _support(self, n: Data, a: Data, b: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, a: Data, b: Data) -> Data:
        return _log_multichoose(a, k) + _log_multichoose(b, n - k) - _log_multichoose(a + b, n)


class NegativeBinomial(Discrete):
    def _is_valid(self, n: Data, p: Data) -> Data:
        return (n > 0) & (p > 0) & (p <= 1)

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_multichoose(n, k) + n * np.log(p) + xlog1py(k, -p)

    def _density(self, k: Data, n: Data, p: Data) -> Data:
        return BETA_PDF(n, k + 1, p) * p / (n + k)


class Geometric(Discrete):
    def _is_valid(self, p: Data) -> Data:
        return (p > 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 1, None

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlog1py(k - 1, -p) + np.log(p)

    def _density(self, k: Data, p: Data) -> Data:
        return p * (1 - p) ** (k - 1)
