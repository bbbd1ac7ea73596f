"""Interpolating splines of any degree on a grid, with SciPy's "not-a-knot" ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import iota, owner
from algrad.scipy.interpolate.interpolant import (
    in_double_precision,
    locate,
    require,
    solve_along_rows,
    take,
)
from algrad.scipy.splines import Stencil, basis, tensor_product
from algrad.shapes.constraints import at_most


class Spline(NamedTuple):
    """A sum of B-splines, with knots for each of the leading axes of `coefficients`."""

    knots: Sequence[Data]
    coefficients: Data
    degree: int

    @classmethod
    def through(cls, grid: Sequence[Data], values: Data, degree: int) -> Spline:
        """The spline that takes these `values` on a grid."""
        c, knots = np.copy(in_double_precision(values)), []
        for axis, x in enumerate(grid):
            at_most(degree + 1, x.size, "a spline of this degree needs {a} points, not {b}")
            require(x[1:] > x[:-1], "a spline needs points that are strictly increasing")
            knots.append(_knots(x, degree))
            if degree > 1:
                bands = _collocation(x, knots[-1], degree)
                c = np.moveaxis(solve_along_rows(degree, bands, np.moveaxis(c, axis, 0)), 0, axis)
        return cls(knots, c, degree)

    def at(self, coordinates: Sequence[Data], nu: Sequence[int]) -> Data:
        """The derivative of order `nu` along each axis, given a vector of coordinates for each."""
        k, stencils = self.degree, []
        for knots, x, order, n in zip(self.knots, coordinates, nu, self.coefficients.shape):
            last = np.clip(locate(knots, x) - 1, k, n - 1)
            indices = last + np.arange(-k, 1)[:, None]
            stencils.append(Stencil(indices, _basis(x, knots, last, k, order)))
        return tensor_product(self.coefficients, stencils)


def _knots(x: Data, k: int) -> Data:
    if k == 0:
        return np.concatenate([x, x[-1:]])
    inner, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    return np.concatenate([*[x[:1]] * (k + 1), inner[skipped:-skipped], *[x[-1:]] * (k + 1)])


def _basis(x: Data, knots: Data, last: Data, k: int, nu: int = 0) -> Data:
    """The B-splines from `last - k` to `last`, at points that follow the knot `last`."""
    return basis(x, [take(knots, last + step) for step in range(1 - k, k + 1)], nu)


def _collocation(x: Data, knots: Data, k: int) -> Data:
    """The bands of the matrix whose row i has each B-spline at `x[i]`."""
    n, columns = x.size, iota(x.size, x)
    last = np.clip(columns + (k + 1) // 2, k, n - 1)
    splines = _basis(x, knots, last, k)
    rows = np.clip(columns + np.arange(-k, k + 1)[:, None], 0, n - 1)  # the corners are not read
    taps = columns - take(last, rows) + k
    entries = owner(splines, taps).getitem(splines, (np.clip(taps, 0, k), rows))
    return np.where((taps >= 0) & (taps <= k), entries, 0)
