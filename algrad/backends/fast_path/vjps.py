"""Cheaper derivative rules for when the arrays are at hand, so that a rule can look at them.

Each has the signature of `Operation.vjp`, and calls that where it has no advantage.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Flags, Operation
from algrad.algebra.operations.analytic import SECH2, Tanh
from algrad.algebra.operations.indexing import Gather, Patch, Scatter
from algrad.algebra.operations.reductions import Extreme, Max, Min
from algrad.algebra.protocols import Algebra
from algrad.backends.fast_path.kernels import FLOATS

LONG_ROW = 32  # elements, from which it pays to find the one that is the maximum


def _tanh(op: Tanh, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
    """`1 - y**2` is quick, so the accurate formula is kept for the elements in the tails."""
    (x,) = args
    if type(x) is type(y) is ndarray and x.size > 1024 and x.dtype in FLOATS:
        slope = np.multiply(y, y, order="C")
        tails = np.flatnonzero(slope > 15 / 16)
        if 8 * tails.size < x.size:
            np.subtract(1, slope, out=slope).put(tails, g.bind(SECH2, x.take(tails)))
            if np.can_cast(cotangent.dtype, slope.dtype):
                return (np.multiply(cotangent, slope, out=slope),)
        del slope, tails
    return op.vjp(g, cotangent, args, y, wanted)


def _extreme(op: Extreme, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
    """Without ties only one element of each row has a derivative, so write just those."""
    (x,) = args
    if type(x) is ndarray and x.size >= max(4096, LONG_ROW * y.size) and not np.isnan(y).any():
        hits = np.flatnonzero(x == y.reshape(op.kept_shape(x)))
        if hits.size == y.size:
            return (to_winners(op, g, cotangent, x, np.unravel_index(hits, x.shape)),)
    return op.vjp(g, cotangent, args, y, wanted)


def to_winners(op: Extreme, g: Algebra, cotangent: Data, x: Data, places: Args) -> Patch:
    """The cotangent of `x`, given the index of each row's one extreme element."""
    rows = [i * (axis not in op.axes) for axis, i in enumerate(places)]
    shares = g.bind(Gather(0), g.reshape(cotangent, op.kept_shape(x)), *rows)
    return Patch(Scatter(0, add=True), (shares, *places))


VJPS: dict[type[Operation], Callable[..., Args]] = {
    Tanh: _tanh,
    Max: _extreme,
    Min: _extreme,
}
