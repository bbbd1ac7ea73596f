"""SciPy's bounds and linear constraints, made so that their arrays may be values."""

from __future__ import annotations

import numpy as np
import scipy.optimize

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.sparse_protocol import is_sparse
from algrad.numpy.operands import operand, owner


class _StandsForBase(type):
    """The metaclass of a subclass that gives SciPy's own object wherever no value is involved."""

    def __call__(cls, *args: Data, **options: Data) -> Data:
        if any(map(is_value, trees.leaves_of((args, options)))):
            return super().__call__(*args, **options)
        return cls.__mro__[1](*args, **options)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, cls.__mro__[1])


def _zeros(x: Data) -> Data:
    """What SciPy checks in place of a value."""
    return x if is_sparse(x) else np.zeros(shape_of(operand(x)))


def _like(x: Data, checked: Data) -> Data:
    return owner(x := operand(x)).broadcast_to(x, checked.shape)


class Bounds(scipy.optimize.Bounds, metaclass=_StandsForBase):  # type: ignore[misc]
    """As SciPy's `Bounds`. A minimum that rests on one has a derivative in it."""

    def __init__(self, lb: Data = -np.inf, ub: Data = np.inf, keep_feasible: Data = False) -> None:
        super().__init__(_zeros(lb), _zeros(ub), keep_feasible)
        self.lb: Data = _like(lb, self.lb)
        self.ub: Data = _like(ub, self.ub)


class LinearConstraint(scipy.optimize.LinearConstraint, metaclass=_StandsForBase):  # type: ignore[misc]
    """As SciPy's `LinearConstraint`, with derivatives in the limits and in a dense matrix."""

    def __init__(
        self, A: Data, lb: Data = -np.inf, ub: Data = np.inf, keep_feasible: Data = False
    ) -> None:
        super().__init__(_zeros(A), _zeros(lb), _zeros(ub), keep_feasible)
        self.A: Data = A if is_sparse(A) else _like(A, self.A)
        self.lb: Data = _like(lb, self.lb)
        self.ub: Data = _like(ub, self.ub)
