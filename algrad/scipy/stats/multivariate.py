"""Distributions of vectors."""

import math

import numpy as np

from algrad.algebra.arraytype import Data, count
from algrad.algebra.operations.linalg.matrices import side
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.errors import ShapeError
from algrad.numpy.linalg import cholesky
from algrad.numpy.operands import owner, require_option
from algrad.scipy.branches import fill_where, nan_where
from algrad.scipy.special import betaln, gammaln, xlogy
from algrad.scipy.stats.asymptotics import log_student_density
from algrad.scipy.stats.families import Distribution, as_float64, on_values
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim


def _mahalanobis(x: Data, centre: Data, spread: Data) -> tuple[Data, Data, Dim]:
    """Each point's squared Mahalanobis distance, half the log determinant, and the dimension.

    As in SciPy, `spread` may be a variance, a vector of them, or a matrix's lower triangle.
    """
    x, spread = as_float64(x), as_float64(spread)
    if spread.ndim > 2 or np.ndim(centre) > 1:
        raise ShapeError(
            "the mean must be one vector, and the covariance one matrix", "Use ag.vmap."
        )
    d = (spread.shape or (1,))[0] if centre is None else np.size(centre := as_float64(centre))
    if x.ndim == 0 or (x.ndim == 1 and d == 1):
        x = x[..., None]
    message = "the points, the mean and the covariance need one dimension, but {a} is not {b}"
    d = unify(x.shape[-1], d, message)
    x = x if centre is None else x - centre
    shape = [n for n in x.shape[:-1] if n != 1]
    if spread.ndim < 2:
        distances, logs = np.sum(x**2 / spread, -1), np.log(spread) / 2
        return (
            np.reshape(distances, shape),
            np.sum(logs) if spread.size == d else d * np.sum(logs),
            d,
        )
    unify(side(spread, "a covariance"), d, message)
    low, points = cholesky(spread), np.reshape(x, (count(shape), d)).T
    distances = np.sum(owner(low, x).bind(SolveTriangular(), low, points) ** 2, 0)
    return np.reshape(distances, shape), np.sum(np.log(np.diagonal(low))), d


class OfVectors(Distribution):
    @on_values
    def pdf(self, *args: Data, **options: Data) -> Data:
        """The density."""
        return np.exp(self.logpdf(*args, **options))


class MultivariateNormal(OfVectors):
    @on_values
    def logpdf(
        self, x: Data, mean: Data = None, cov: Data = 1, allow_singular: bool = False
    ) -> Data:
        """The logarithm of the density, at points along the last axis."""
        require_option(self._name, "allow_singular", allow_singular, False)
        distances, log_scale, d = _mahalanobis(x, mean, cov)
        return -(distances + d * math.log(2 * math.pi)) / 2 - log_scale


class MultivariateT(OfVectors):
    @on_values
    def logpdf(self, x: Data, loc: Data = None, shape: Data = 1, df: Data = 1) -> Data:
        """The logarithm of the density, at points along the last axis."""
        distances, log_scale, d = _mahalanobis(x, loc, shape)
        return log_student_density(distances, as_float64(df), d) - log_scale


def _product_of_powers(log_constant: Data, bases: Data, powers: Data) -> Data:
    """`exp(log_constant) * prod(bases**powers)` along the last axis, with its slope at a base 0."""
    zero = bases == 0
    y = np.exp(log_constant + np.sum(xlogy(powers, np.where(zero, 1, bases)), -1))
    return y * np.prod(np.where(zero, bases**powers, 1), -1)


class Dirichlet(Distribution):
    def _parts(self, x: Data, alpha: Data) -> tuple[Data, Data, Data, Data]:
        """The log normalising constant, the bases and powers, and where the point is invalid."""
        x, alpha = np.moveaxis(as_float64(x), 0, -1), as_float64(alpha)
        if x.shape[-1] + 1 == alpha.shape[0]:
            x = np.concatenate([x, 1 - np.sum(x, -1, keepdims=True)], -1)
        unify(
            x.shape[-1], alpha.shape[0], "a point needs an entry for each alpha, but {a} is not {b}"
        )
        # As a product of beta functions, its slope holds where one alpha dwarfs the others.
        constant = -np.sum(betaln(np.cumsum(alpha)[:-1], alpha[1:]))
        invalid = (abs(np.sum(x, -1) - 1) > 1e-9) | np.any(alpha <= 0)
        return constant, x, alpha - 1, invalid

    @on_values
    def logpdf(self, x: Data, alpha: Data) -> Data:
        """The logarithm of the density, at points along the first axis; NaN off the simplex."""
        constant, x, powers, invalid = self._parts(x, alpha)
        return nan_where(invalid, constant + np.sum(xlogy(powers, x), -1))

    @on_values
    def pdf(self, x: Data, alpha: Data) -> Data:
        """The density."""
        *parts, invalid = self._parts(x, alpha)
        return nan_where(invalid, _product_of_powers(*parts))


class Multinomial(Distribution):
    def _evaluate(self, x: Data, n: Data, p: Data, log: bool) -> Data:
        x, n, p = as_float64(x), as_float64(n), as_float64(p)
        constant = gammaln(n + 1) - np.sum(gammaln(x + 1), -1)
        y = constant + np.sum(xlogy(x, p), -1) if log else _product_of_powers(constant, p, x)
        impossible = np.any((x < 0) | (np.floor(x) < x), -1) | (np.sum(x, -1) != n)
        y = fill_where(impossible, -np.inf if log else 0, y)
        return nan_where((abs(np.sum(p, -1) - 1) > 1e-6) | np.any(p < 0, -1), y)

    @on_values
    def logpmf(self, x: Data, n: Data, p: Data) -> Data:
        """The log probability of counts along the last axis; NaN unless `p` sums to 1."""
        return self._evaluate(x, n, p, log=True)

    @on_values
    def pmf(self, x: Data, n: Data, p: Data) -> Data:
        """The probability of counts along the last axis."""
        return self._evaluate(x, n, p, log=False)
