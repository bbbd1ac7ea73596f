"""What the distributions on the integers share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.stats

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.special.family import DoublePrecision, Floats
from algrad.scipy.branches import fill_where, nan_where
from algrad.scipy.stats.families import Univariate, as_float64, on_values


@dataclass(unsafe_hash=True)
class DiscreteQuantile(DoublePrecision):
    """SciPy's `ppf` or `isf` of a distribution on the integers, which is a step function."""

    distribution: str
    method: str
    differentiable = False

    def compute(self, *args: Floats) -> Floats:
        return np.asarray(getattr(getattr(scipy.stats, self.distribution), self.method)(*args))


class Discrete(Univariate):
    _loc_and_scale: ClassVar[dict[str, float]] = {"loc": 0.0}

    def _support(self, *shapes: Data) -> tuple[Data, Data]:
        return 0, None

    def _mass(self, standard: Callable[..., Data], outside: float, k: Data, given: Data) -> Data:
        *shapes, loc = given
        k = as_float64(k) - loc
        below, above = self._outside_support(k, shapes)
        y = fill_where((np.floor(k) < k) | below | above, outside, standard(k, *shapes))
        return nan_where(np.logical_not(self._is_valid(*shapes)), y)

    def _tail(
        self, standard: Callable[..., Data], outside: tuple[float, float], k: Data, given: Data
    ) -> Data:
        *shapes, loc = given
        k, (low, high) = np.floor(as_float64(k) - loc), self._support(*shapes)
        y = fill_where(k < low, outside[0], standard(k, *shapes))
        y = fill_where(k >= (np.inf if high is None else high), outside[1], y)
        return nan_where(np.logical_not(self._is_valid(*shapes)) | np.isnan(k), y)

    def _quantile(self, method: str, q: Data, given: Data) -> Data:
        *shapes, loc = given
        return DiscreteQuantile(self._original.name, method)(as_float64(q), *shapes) + loc

    @on_values
    def logpmf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of the probability of `k`."""
        return self._mass(self._log_density, -np.inf, k, self._parameters(args, options))

    @on_values
    def pmf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The probability of `k`."""
        return self._mass(self._density, 0, k, self._parameters(args, options))

    @on_values
    def cdf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The probability of at most `k`."""
        return self._tail(self._cdf, (0, 1), k, self._parameters(args, options))

    @on_values
    def sf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The probability of more than `k`."""
        return self._tail(self._sf, (1, 0), k, self._parameters(args, options))

    @on_values
    def logcdf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of `cdf`."""
        return self._tail(self._logcdf, (-np.inf, 0), k, self._parameters(args, options))

    @on_values
    def logsf(self, k: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of `sf`."""
        return self._tail(self._logsf, (0, -np.inf), k, self._parameters(args, options))

    @on_values
    def ppf(self, q: Data, *args: Data, **options: Data) -> Data:
        """The least `k` whose `cdf` reaches `q`. Its slope is 0, except in `loc`."""
        return self._quantile("ppf", q, self._parameters(args, options))

    @on_values
    def isf(self, q: Data, *args: Data, **options: Data) -> Data:
        """The least `k` whose `sf` is at most `q`. Its slope is 0, except in `loc`."""
        return self._quantile("isf", q, self._parameters(args, options))
