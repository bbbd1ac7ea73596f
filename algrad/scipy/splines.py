"""B-splines and their tensor products, for `interpolate` and `ndimage`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data, count
from algrad.numpy.operands import index_axis


class Stencil(NamedTuple):
    """What each point reads along one axis of a grid. Both arrays have the axes (tap, point)."""

    indices: Data
    weights: Data


def basis(x: Data, knots: Sequence[Data], nu: int = 0) -> Data:
    """The B-splines that are not zero at `x`, or their derivatives of order `nu`, stacked.

    For degree k there are 2 k knots, and `x` belongs between the middle two. This is the
    recursion of Cox and de Boor.
    """
    degree = len(knots) // 2
    splines: list[Data] = [1.0]
    for k in range(1, degree + 1):
        raised: list[Data] = []
        for spline, low, high in zip(splines, knots[degree - k :], knots[degree:]):
            share = spline / (high - low)
            falling, rising = (-k, k) if k > degree - nu else (high - x, x - low)
            raised[-1:] = [raised[-1] + share * falling if raised else share * falling]
            raised.append(share * rising)
        splines = raised
    return np.stack([np.broadcast_to(s if nu <= degree else 0.0, x.shape) for s in splines])


def tensor_product(values: Data, stencils: Sequence[Stencil]) -> Data:
    """For each point, the weighted sum of `values` over its stencils, one for each leading axis."""
    rank = len(stencils)
    flat: Data = None
    for n, (indices, _) in zip(values.shape, stencils):
        flat = indices if flat is None else (flat * n)[..., None, :] + indices
    trailing = values.shape[rank:]
    y = index_axis(values.reshape(count(values.shape[:rank]), *trailing), 0, flat)
    for axis, (_, weights) in enumerate(stencils):
        between = (1,) * (rank - 1 - axis)
        taps, points = weights.shape
        y = np.sum(y * weights.reshape(taps, *between, points, *(1,) * len(trailing)), 0)
    return y
