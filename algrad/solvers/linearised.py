"""Solves with the Jacobian of a square system: by division, LU, sparse LU or GMRES.

Unknowns and residuals lie along the last axis. Any axes before it hold independent systems.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operation import or_zeros
from algrad.algebra.operations.comparison import ISFINITE
from algrad.algebra.operations.linalg.solving import Inv, Solve
from algrad.algebra.operations.reductions import All
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import jvp_flat, vjp_flat, vmap_flat
from algrad.backends.plain import owner
from algrad.errors import UnsupportedError
from algrad.shapes.sizes import Dim

Function: TypeAlias = Callable[[Data], Data]

SMALL = 300  # unknowns, up to which a dense Jacobian is quicker than finding a pattern
_LARGEST_DENSE = 2000


class Jacobian:
    """`is_finite` and `is_regular` have an element for each system, on a last axis of size 1."""

    is_finite: Data = np.True_
    is_regular: Data = np.True_

    def solve(self, v: Data, transposed: bool = False) -> Data:
        """The solution for `v`, which is NaN if the matrix is singular and `v` is not zero."""
        raise NotImplementedError

    def estimate(self, v: Data) -> Data:
        """As `solve`, with no derivative and perhaps fewer digits."""
        x = self.solve(v)
        return owner(x).stop_gradient(x)


class _ScalarJacobian(Jacobian):
    def __init__(self, g: Algebra, f: Function, x: Data) -> None:
        self._slope = value_and_slope(f, x, g.full(shape_of(x), 1, dtype_of(x)))[1]
        self.is_finite, self.is_regular = g.bind(ISFINITE, self._slope), g.not_equal(self._slope, 0)

    def solve(self, v: Data, transposed: bool = False) -> Data:
        return owner(v, self._slope).chain_divide(v, self._slope)


class _Dense(Jacobian):
    def __init__(self, g: Algebra, f: Function, x: Data) -> None:
        matrix, identity = dense_jacobian(f, x), _identity(g, shape_of(x)[-1], dtype_of(x))
        fixed = g.stop_gradient(matrix)
        self.is_finite = all_of(g, all_of(g, g.bind(ISFINITE, fixed))[..., 0])
        self._inverse = g.bind(Inv(chain=True), g.where(self.is_finite[..., None], fixed, identity))
        # The relative gain array measures the condition whatever the units of each row and column.
        gains = g.abs(g.multiply(self._inverse, g.matrix_transpose(fixed)))
        self.is_regular = all_of(g, g.less(g.sum(gains, -1), 0.1 / np.finfo(dtype_of(x)).eps))
        self._matrix = g.where(self.is_regular[..., None], matrix, identity)

    def solve(self, v: Data, transposed: bool = False) -> Data:
        g = owner(v, self._matrix)
        matrix = g.matrix_transpose(self._matrix) if transposed else self._matrix
        return g.bind(Solve(chain=True), matrix, g.expand_dims(v, -1))[..., 0]

    def estimate(self, v: Data) -> Data:
        g = owner(v, self._inverse)
        return g.sum(g.multiply(self._inverse, g.expand_dims(v, -2)), -1)


def is_large(n: Dim) -> bool:
    return type(n) is int and n > SMALL


def jacobian_at(g: Algebra, f: Function, x: Data) -> Jacobian:
    """The Jacobian of `f` at `x`, in the form that suits its size and its sparsity."""
    n = shape_of(x)[-1]
    if type(n) is int and n == 1:
        return _ScalarJacobian(g, f, x)
    if is_large(n):
        large = hooks.load("algrad.solvers.sparse.linearised")  # it imports scipy.sparse
        found: Jacobian | None = large.jacobian_at(f, x, is_needed=int(n) > _LARGEST_DENSE)
        if found:
            return found
    return _Dense(g, f, x)


def value_and_slope(f: Function, x: Data, direction: Data) -> tuple[Data, Data]:
    """`f(x)`, and its derivative along `direction`."""
    g = owner(x, direction)
    try:
        (y,), (slope,) = jvp_flat(g, lambda _, x: [f(x)], [x], [direction])
        return y, or_zeros(g, slope, y)
    except UnsupportedError:  # a rule serves reverse mode only
        return f(x), g.sum(g.multiply(_by_rows(f, x), g.expand_dims(direction, -2)), -1)


def dense_jacobian(f: Function, x: Data) -> Data:
    """The matrix, with a row for each element on the last axis of `f(x)`."""

    def column(h: Algebra, unit: Data) -> Data:
        (y,), (slope,) = jvp_flat(h, lambda _, x: [f(x)], [x], [unit])
        return or_zeros(h, slope, y)

    try:
        columns = _for_each_unit(column, x)
    except UnsupportedError:
        return _by_rows(f, x)
    return owner(columns).moveaxis(columns, 0, -1)


def _by_rows(f: Function, x: Data) -> Data:
    (y,), pullback = vjp_flat(owner(x), lambda _, x: [f(x)], [x], [True])
    rows = _for_each_unit(lambda h, unit: or_zeros(h, pullback([unit])[0], x), y)
    return owner(rows).moveaxis(rows, 0, -2)


def _for_each_unit(function: Callable[[Algebra, Data], Data], like: Data) -> Data:
    g, shape = owner(like), shape_of(like)
    units = _identity(g, shape[-1], dtype_of(like))
    return vmap_flat(
        g, lambda h, unit: [function(h, h.broadcast_to(unit, shape))], [units], [True], shape[-1]
    )[0]


def _identity(g: Algebra, n: Dim, dtype: Data) -> Data:
    steps = g.arange(n)
    return g.astype(g.equal(g.expand_dims(steps, 1), steps), dtype)


def all_of(g: Algebra, holds: Data) -> Data:
    """Whether all along the last axis hold, with that axis kept."""
    return g.bind(All((len(shape_of(holds)) - 1,), True), holds)
