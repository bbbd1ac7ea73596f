"""What distributions share: location and scale, support, invalid parameters and freezing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import ClassVar

import numpy as np
import scipy.stats

from algrad.algebra.arraytype import Data
from algrad.errors import UnsupportedError
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import DEFAULT_ADVICE, involves_algrad
from algrad.scipy.branches import differentiated_as, fill_where, nan_where, stabilized
from algrad.scipy.refusals import fallback_getattr

# Below this probability, the slope of a log tail comes from a formula for the far tail.
FAR_TAIL = 1e-100


def on_values(method: Callable[..., Data]) -> Callable[..., Data]:
    """A method that leaves ordinary arguments to SciPy."""

    @wraps(method)
    def call(self: Distribution, *args: Data, **options: Data) -> Data:
        if not involves_algrad((*args, *options.values())):
            return getattr(self._original, method.__name__)(*args, **options)
        with np.errstate(all="ignore"):  # outside the support, where the result is replaced
            return method(self, *args, **options)

    return call


def as_float64(x: Data) -> Data:
    """SciPy's distributions compute in double precision."""
    return cast(operand(x), float)


class Distribution:
    """The distribution of `scipy.stats` called `name`. Methods not defined here are SciPy's."""

    def __init__(self, name: str) -> None:
        self._name, self._original = f"scipy.stats.{name}", getattr(scipy.stats, name)

    def __getattr__(self, name: str) -> Data:
        if name.startswith("_"):
            raise AttributeError(name)
        return fallback_getattr(self._original, self._name)(name)

    def __call__(self, *args: Data, **options: Data) -> Frozen:
        """The distribution with its parameters fixed."""
        return Frozen(self, args, options)

    def __repr__(self) -> str:
        return f"algrad.{self._name}"


class Frozen:
    """A distribution with its parameters."""

    def __init__(self, family: Distribution, args: Data, options: dict[str, Data]) -> None:
        self._family, self._args, self._options = family, args, options

    def __getattr__(self, name: str) -> Data:
        if name.startswith("_"):
            raise AttributeError(name)
        family, args, options = self._family, self._args, self._options
        if hasattr(type(family), name):
            # The point is named x, k or q, as the method has it.
            return lambda *x, **named: getattr(family, name)(*x, *named.values(), *args, **options)
        if involves_algrad((*args, *options.values())):
            raise UnsupportedError(
                f"{family._name}(...).{name} does not take algrad's values", DEFAULT_ADVICE
            )
        return getattr(family._original(*args, **options), name)


class Univariate(Distribution):
    """Subclasses describe the standard variable `z`, given the shape parameters."""

    _loc_and_scale: ClassVar[dict[str, float]]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        shapes = (self._original.shapes or "").replace(",", " ").split()
        parameter = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        placing = [
            parameter(name, default=default) for name, default in self._loc_and_scale.items()
        ]
        self._signature = inspect.Signature([*map(parameter, shapes), *placing])

    def _parameters(self, args: Data, options: dict[str, Data]) -> list[Data]:
        bound = self._signature.bind(*args, **options)
        bound.apply_defaults()
        return [as_float64(x) for x in bound.arguments.values()]

    def _is_valid(self, *shapes: Data) -> Data:
        valid: Data = np.True_
        for shape in shapes:
            valid = valid & (shape > 0)
        return valid

    def _support(self, *shapes: Data) -> tuple[Data, Data]:
        return None, None

    def _outside_support(self, z: Data, shapes: Data) -> tuple[Data, Data]:
        """Whether `z` is below the support, and whether above."""
        low, high = self._support(*shapes)
        return False if low is None else z < low, False if high is None else z > high

    def _log_density(self, z: Data, *shapes: Data) -> Data:
        raise NotImplementedError

    def _density(self, z: Data, *shapes: Data) -> Data:
        """Override this where the density reaches 0 with a slope, which its logarithm loses."""
        return np.exp(self._log_density(z, *shapes))

    def _cdf(self, z: Data, *shapes: Data) -> Data:
        raise self._unsupported("distribution function")

    def _sf(self, z: Data, *shapes: Data) -> Data:
        raise self._unsupported("distribution function")

    def _logcdf(self, z: Data, *shapes: Data) -> Data:
        p, complement = self._cdf(z, *shapes), self._sf(z, *shapes)
        return log_probability(p, complement, partial(self._left_tail, z, *shapes))

    def _logsf(self, z: Data, *shapes: Data) -> Data:
        p, complement = self._sf(z, *shapes), self._cdf(z, *shapes)
        return log_probability(p, complement, partial(self._right_tail, z, *shapes))

    def _left_tail(self, z: Data, *shapes: Data) -> Data:
        """A formula for `logcdf` that does not underflow. It need hold only in the far tail."""
        raise NotImplementedError

    def _right_tail(self, z: Data, *shapes: Data) -> Data:
        """The same for `logsf`."""
        raise NotImplementedError

    def _ppf(self, q: Data, *shapes: Data) -> Data:
        raise self._unsupported("quantile function")

    def _isf(self, q: Data, *shapes: Data) -> Data:
        raise self._unsupported("quantile function")

    def _unsupported(self, what: str) -> Exception:
        return UnsupportedError(
            f"the {what} of {self._name} does not take algrad's values", DEFAULT_ADVICE
        )


def log_probability(
    p: Data, complement: Data, tail: Callable[[], Data], far: Data = FAR_TAIL
) -> Data:
    """`log(p)`. Where `p` underflows this is `-inf`, as in SciPy, but it keeps its true slope."""
    y = np.where(p < 0.5, np.log(p), np.log1p(-complement))
    return stabilized(y, p < far, lambda: differentiated_as(y, tail()))


class Continuous(Univariate):
    _loc_and_scale: ClassVar[dict[str, float]] = {"loc": 0.0, "scale": 1.0}

    def _evaluate(
        self, standard: Callable[..., Data], outside: tuple[float, float], x: Data, given: Data
    ) -> Data:
        *shapes, loc, scale = given
        z = (as_float64(x) - loc) / scale
        y = standard(z, *shapes)
        for beyond, fill in zip(self._outside_support(z, shapes), outside):
            y = fill_where(beyond, fill, y)
        return nan_where(np.logical_not(self._is_valid(*shapes) & (scale > 0)), y)

    @on_values
    def logpdf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of the density."""
        given = self._parameters(args, options)

        def scaled(z: Data, *shapes: Data) -> Data:
            return self._log_density(z, *shapes) - np.log(given[-1])

        return self._evaluate(scaled, (-np.inf, -np.inf), x, given)

    @on_values
    def pdf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The density."""
        given = self._parameters(args, options)
        return self._evaluate(self._density, (0, 0), x, given) / given[-1]

    @on_values
    def cdf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The probability of at most `x`."""
        return self._evaluate(self._cdf, (0, 1), x, self._parameters(args, options))

    @on_values
    def sf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The probability of more than `x`."""
        return self._evaluate(self._sf, (1, 0), x, self._parameters(args, options))

    @on_values
    def logcdf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of `cdf`."""
        return self._evaluate(self._logcdf, (-np.inf, 0), x, self._parameters(args, options))

    @on_values
    def logsf(self, x: Data, *args: Data, **options: Data) -> Data:
        """The logarithm of `sf`: the log likelihood of an observation censored at `x`."""
        return self._evaluate(self._logsf, (0, -np.inf), x, self._parameters(args, options))

    @on_values
    def ppf(self, q: Data, *args: Data, **options: Data) -> Data:
        """The inverse of `cdf`."""
        return self._quantile(self._ppf, q, self._parameters(args, options))

    @on_values
    def isf(self, q: Data, *args: Data, **options: Data) -> Data:
        """The inverse of `sf`."""
        return self._quantile(self._isf, q, self._parameters(args, options))

    def _quantile(self, standard: Callable[..., Data], q: Data, given: Data) -> Data:
        (*shapes, loc, scale), q = given, as_float64(q)
        valid = self._is_valid(*shapes) & (scale > 0) & (q >= 0) & (q <= 1)
        return nan_where(np.logical_not(valid), loc + scale * standard(q, *shapes))


class Symmetric(Continuous):
    def _sf(self, z: Data, *shapes: Data) -> Data:
        return self._cdf(-z, *shapes)

    def _logsf(self, z: Data, *shapes: Data) -> Data:
        return self._logcdf(-z, *shapes)

    def _isf(self, q: Data, *shapes: Data) -> Data:
        return -self._ppf(q, *shapes)


class Positive(Continuous):
    def _support(self, *shapes: Data) -> tuple[Data, Data]:
        return 0, None
