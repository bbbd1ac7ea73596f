"""Solves with the Jacobian of a large system, which is never made dense."""

from __future__ import annotations

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operations.comparison import ISFINITE
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UnsupportedError
from algrad.solvers.linearised import SMALL, Function, Jacobian, all_of, value_and_slope
from algrad.solvers.sparse.colouring import Colouring
from algrad.solvers.sparse.jacobian import jacobian_entries, jacobian_pattern
from algrad.solvers.sparse.methods import Direct, Krylov
from algrad.solvers.sparse.operators import Bound, SparseOperator
from algrad.solvers.sparse.pattern import Pattern
from algrad.solvers.sparse.solve import SparseSolve

_MOST_IN_A_ROW = 50  # entries, on average, of a matrix that counts as sparse


class _Large(Jacobian):
    def __init__(self, method: Direct | Krylov, arrays: list[Data], probe: Data) -> None:
        """The matrix is regular if a solve gets the `probe` back from its product."""
        self._method, self._arrays = method, arrays
        g = owner(probe, *arrays)
        product = method.operator.times(g, arrays, g.expand_dims(probe, 1), False)[:, 0]
        tolerance = np.finfo(dtype_of(probe)).eps ** 0.2
        self.is_regular = all_of(g, abs(self.estimate(product) / probe - 1) < tolerance)

    def solve(self, v: Data, transposed: bool = False) -> Data:
        g = owner(v, *self._arrays)
        op = SparseSolve(self._method, transposed, chain=True, checked=True)
        return g.bind(op, g.expand_dims(v, 1), *self._arrays)[0][:, 0]


def jacobian_at(f: Function, x: Data, is_needed: bool) -> Jacobian | None:
    """A sparse LU if the Jacobian is sparse. Otherwise GMRES if one `is_needed`, or else None."""
    size, dtype, pattern = int(shape_of(x)[0]), dtype_of(x), sparse_pattern(f, x)
    probe = np.random.default_rng(0).uniform(1, 2, size).astype(dtype)
    if pattern is not None and np.bincount(pattern.rows).max(initial=0) <= SMALL:
        entries = jacobian_entries(f, x, Colouring(pattern))
        g = owner(entries)
        # Each unknown has units of its own, which the size of its column tells.
        columns = pattern.T.times(g, abs(g.stop_gradient(entries)), probe)
        jacobian = _Large(Direct(SparseOperator(pattern)), [entries], probe / columns)
        jacobian.is_finite = all_of(g, g.bind(ISFINITE, entries))
        return jacobian
    if not is_needed:
        return None
    operator: Data
    operator, arrays = Bound.tracing(lambda v: value_and_slope(f, x, v)[1], size, dtype)
    options = {"rtol": np.finfo(dtype).eps ** 0.65, "restart": 100}
    return _Large(Krylov(operator, _gmres, options, warns=False), list(arrays), probe)


def _gmres(*args: Data, **options: Data) -> Data:
    """SciPy's limit of ten restarts for each unknown would take days on a singular system."""
    return scipy.sparse.linalg.gmres(*args, maxiter=50, **options)


def sparse_pattern(f: Function, x: Data) -> Pattern | None:
    """The pattern of the Jacobian of `f`, or None if it is dense or cannot be found."""
    try:
        return jacobian_pattern(f, x, most=_MOST_IN_A_ROW * int(shape_of(x)[0]) + 10_000)
    except (ArgumentError, UnsupportedError):
        return None
