"""Norms and powers of a sparse matrix."""

from __future__ import annotations

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import Data
from algrad.numpy.operands import require_option
from algrad.scipy.sparse import value
from algrad.scipy.sparse.construction import stands_for

matrix_power = stands_for(scipy.sparse.linalg.matrix_power)(value.matrix_power)


@stands_for(scipy.sparse.linalg.norm)
def norm(x: Data, ord: Data = None, axis: None = None) -> Data:
    """The Frobenius norm, or the largest or smallest absolute sum of a column or a row."""
    require_option("scipy.sparse.linalg.norm", "axis", axis, None)
    matrix = x.matrix.canonical()
    if ord in (None, "fro", "f"):
        return np.linalg.norm(matrix.entries)
    if ord not in (1, -1, np.inf, -np.inf):
        require_option("scipy.sparse.linalg.norm", "ord", ord, None, "fro", 1, -1, np.inf, -np.inf)
    pattern = matrix.pattern.T if abs(ord) == 1 else matrix.pattern
    sums = pattern.times(matrix.g, abs(matrix.entries), np.ones(pattern.shape[1], bool))
    return sums.max() if ord > 0 else sums.min()
