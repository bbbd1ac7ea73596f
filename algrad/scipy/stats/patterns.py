"""Ways in which one formula, or another distribution, gives several of a distribution's methods."""

from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import owner
from algrad.scipy.branches import stabilized
from algrad.scipy.special import xlogy
from algrad.scipy.stats.families import Positive, Univariate


class ChangeOfVariable(Univariate):
    """A distribution whose tails are those of `_base`, at other arguments."""

    _base: ClassVar[Univariate]
    _is_decreasing: ClassVar[bool] = False  # whether its lower tail is the upper one of the base

    def _to_base(self, z: Data, *shapes: Data) -> tuple[Data, ...]:
        """The point and the shapes of the base."""
        raise NotImplementedError

    def _from_base(self, w: Data, *shapes: Data) -> Data:
        """The point that stands for the base's `w`."""
        raise NotImplementedError

    def _cdf(self, z: Data, *shapes: Data) -> Data:
        tail = self._base._sf if self._is_decreasing else self._base._cdf
        return tail(*self._to_base(z, *shapes))

    def _sf(self, z: Data, *shapes: Data) -> Data:
        tail = self._base._cdf if self._is_decreasing else self._base._sf
        return tail(*self._to_base(z, *shapes))

    def _logcdf(self, z: Data, *shapes: Data) -> Data:
        tail = self._base._logsf if self._is_decreasing else self._base._logcdf
        return tail(*self._to_base(z, *shapes))

    def _logsf(self, z: Data, *shapes: Data) -> Data:
        tail = self._base._logcdf if self._is_decreasing else self._base._logsf
        return tail(*self._to_base(z, *shapes))

    def _ppf(self, q: Data, *shapes: Data) -> Data:
        inverse = self._base._isf if self._is_decreasing else self._base._ppf
        return self._from_base(inverse(q, *self._to_base(1.0, *shapes)[1:]), *shapes)

    def _isf(self, q: Data, *shapes: Data) -> Data:
        inverse = self._base._ppf if self._is_decreasing else self._base._isf
        return self._from_base(inverse(q, *self._to_base(1.0, *shapes)[1:]), *shapes)


class Lifetime(Univariate):
    """A distribution that is defined by the logarithm of its survival function."""

    def _from_logsf(self, log: Data, *shapes: Data) -> Data:
        """The inverse of `_logsf`."""
        raise NotImplementedError

    def _cdf(self, z: Data, *shapes: Data) -> Data:
        return -np.expm1(self._logsf(z, *shapes))

    def _sf(self, z: Data, *shapes: Data) -> Data:
        return np.exp(self._logsf(z, *shapes))

    def _left_tail(self, z: Data, *shapes: Data) -> Data:
        return np.log(-self._logsf(z, *shapes))

    def _ppf(self, q: Data, *shapes: Data) -> Data:
        return self._from_logsf(np.log1p(-q), *shapes)

    def _isf(self, q: Data, *shapes: Data) -> Data:
        return self._from_logsf(np.log(q), *shapes)


class ByLogTails(Univariate):
    """A distribution that gives the logarithms of both tails. The smaller is the more exact."""

    def _log_tails(self, z: Data, *shapes: Data) -> tuple[Data, Data]:
        raise NotImplementedError

    def _logcdf(self, z: Data, *shapes: Data) -> Data:
        below, above = self._log_tails(z, *shapes)
        return np.where(below < above, below, np.log1p(-np.exp(above)))

    def _logsf(self, z: Data, *shapes: Data) -> Data:
        below, above = self._log_tails(z, *shapes)
        return np.where(above < below, above, np.log1p(-np.exp(below)))

    def _cdf(self, z: Data, *shapes: Data) -> Data:
        return np.exp(self._logcdf(z, *shapes))

    def _sf(self, z: Data, *shapes: Data) -> Data:
        return np.exp(self._logsf(z, *shapes))


class PowerAtZero(Positive):
    """A distribution whose density is a power of `z` times a smooth, positive factor."""

    def _factors(self, z: Data, *shapes: Data) -> tuple[Data, Data]:
        """The power, and the logarithm of the other factor."""
        raise NotImplementedError

    def _log_density(self, z: Data, *shapes: Data) -> Data:
        power, rest = self._factors(z, *shapes)
        return xlogy(power, z) + rest

    def _density(self, z: Data, *shapes: Data) -> Data:
        def product() -> Data:
            power, rest = self._factors(z, *shapes)
            return owner(z, power, rest).chain(z**power, np.exp(rest))

        return stabilized(super()._density(z, *shapes), z < 1e-100, product)
