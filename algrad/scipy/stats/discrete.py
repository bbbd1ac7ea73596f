"""Distributions on the integers."""

# mypy: disable-error-code="override"
# Each distribution names its own shape parameters.

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.scipy.special import betaln, gammaln, xlog1py, xlogy
from algrad.scipy.stats.families import Discrete


def _log_choose(n: Data, k: Data) -> Data:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _is_count(n: Data) -> Data:
    return (n >= 0) & (np.floor(n) == n)


class Poisson(Discrete):
    def _is_valid(self, mu: Data) -> Data:
        return mu >= 0

    def _log_density(self, k: Data, mu: Data) -> Data:
        return xlogy(k, mu) - gammaln(k + 1) - mu


class Bernoulli(Discrete):
    def _is_valid(self, p: Data) -> Data:
        return (p >= 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 0, 1

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlogy(k, p) + xlog1py(1 - k, -p)


class Binomial(Discrete):
    def _is_valid(self, n: Data, p: Data) -> Data:
        return _is_count(n) & (p >= 0) & (p <= 1)

    def _support(self, n: Data, p: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p)


class BetaBinomial(Discrete):
    def _is_valid(self, n: Data, a: Data, b: Data) -> Data:
        return _is_count(n) & (a > 0) & (b > 0)

    def _support(self, n: Data, a: Data, b: Data) -> tuple[Data, Data]:
        return 0, n

    def _log_density(self, k: Data, n: Data, a: Data, b: Data) -> Data:
        return _log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b)


class NegativeBinomial(Discrete):
    def _is_valid(self, n: Data, p: Data) -> Data:
        return (n > 0) & (p > 0) & (p <= 1)

    def _log_density(self, k: Data, n: Data, p: Data) -> Data:
        return _log_choose(n + k - 1, k) + n * np.log(p) + xlog1py(k, -p)


class Geometric(Discrete):
    def _is_valid(self, p: Data) -> Data:
        return (p > 0) & (p <= 1)

    def _support(self, p: Data) -> tuple[Data, Data]:
        return 1, None

    def _log_density(self, k: Data, p: Data) -> Data:
        return xlog1py(k - 1, -p) + np.log(p)
