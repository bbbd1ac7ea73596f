"""What Exact and devices share: the operations that only NumPy can evaluate, and ways round two.

The two expansions are not their operations' `expand`, which every algebra and the compiler would
use. One takes memory for every pair of elements, and the other needs cofactors of singular
matrices, which the `expand` of `Cofactors` does not give.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.operations.convolution import ChainConvolve, Convolve
from algrad.algebra.operations.linalg.determinants import COFACTORS
from algrad.algebra.operations.linalg.lu import Permutation
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.linalg.ties import OnSpectrum
from algrad.algebra.operations.special.family import Special
from algrad.algebra.protocols import Algebra

# These families may evaluate through SciPy or LAPACK, whichever library they are given as `xp`.
NEEDS_NUMPY = Special, Stacked, OnSpectrum, Permutation


def convolution(g: Algebra, op: Convolve, a: Data, b: Data) -> Data:
    """A convolution as the dot product of the shorter argument with each window of the longer."""
    a, b = (a, b) if shape_of(a)[-1] >= shape_of(b)[-1] else (b, a)
    ends = g.add(g.expand_dims(g.arange(op.length), 1), np.int64(op.start))
    places = g.subtract(ends, g.arange(shape_of(b)[-1]))
    inside = g.logical_and(g.greater_equal(places, 0), g.less(places, shape_of(a)[-1]))
    windows = g.getitem(a, (..., g.where(inside, places, np.int64(0))))
    times = g.chain if isinstance(op, ChainConvolve) else g.multiply
    return g.sum(g.where(inside, times(windows, g.expand_dims(b, -2)), 0), -1)


def cofactor_derivative(g: Algebra, a: Data, direction: Data, *others: Data) -> Data:
    """The derivative of the cofactors of `a` along each direction in turn.

    The determinant is linear in each row, so a derivative replaces one row at a time.
    """
    n, terms = shape_of(a)[-1], []
    for i in range(n):
        row = g.expand_dims(g.equal(g.arange(n), i), 1)
        rest = (g.where(row, 0, t) for t in others)
        terms.append(g.where(row, 0, g.bind(COFACTORS, g.where(row, direction, a), *rest)))
    return g.add_all(terms) if terms else a
