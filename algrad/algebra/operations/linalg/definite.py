"""A fast path for large matrices that turn out to be symmetric and positive definite.

NumPy cannot keep an LU factorisation, so `solve`, `slogdet` and the derivative of each would all
make their own. These variants take a Cholesky factor as one more argument, and share it. The
factor affects only the speed, so no derivative flows through it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, V, shape_of
from algrad.algebra.operation import RESULT, Args, Flags, all_batched
from algrad.algebra.operations.linalg import blocked
from algrad.algebra.operations.linalg.determinants import SLOGDET, Slogdet
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.linalg.solving import Inv, Solve

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def repays_a_factor(a: Data) -> bool:
    """Whether `a` is large enough for a shared Cholesky factor to save time."""
    shape = shape_of(a)
    large = len(shape) == 2 and type(shape[0]) is int and shape[0] == shape[1] > 2 * blocked.BLOCK
    return large and a.dtype == np.float64


class DefiniteFactor(Stacked):
    """The Cholesky factor of a real matrix, or zeros if it is not symmetric or has none."""

    differentiable = False

    def evaluate(self, xp: Namespace, a: Data) -> Data:
        if xp is np and a.dtype == float and np.array_equal(a, a.mT):
            try:
                return np.linalg.cholesky(a)
            except np.linalg.LinAlgError:
                pass
        return xp.zeros(a.shape, dtype=a.dtype)

    def infer(self, a: ArrayType) -> ArrayType:
        return a

    def expand(self, g: Algebra[V], a: V) -> V:
        return g.multiply(a, 0)


def _is_usable(xp: Namespace, a: Data, low: Data) -> bool:
    if not (xp is np and a.size and a.shape == low.shape and a.dtype == low.dtype == float):
        return False
    pivots = np.diagonal(low, 0, -2, -1)
    # Leave nearly singular matrices to NumPy, so that it decides which of them raise.
    return bool(np.all(pivots > 1e-7 * pivots.max(-1, keepdims=True)))


class WithFactor(Stacked):
    """An operation whose first argument is the matrix, and whose last is its Cholesky factor."""

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V | Args[V]:
        if batched[-1]:
            args, batched = all_batched(g, args, batched), [True] * len(args)
        return super().batch(g, args, batched)


class SolveWithFactor(WithFactor, Solve):
    reads = (0, 2, RESULT), (0, 2), ()

    def solution(self, xp: Namespace, a: Data, b: Data, *factor: Data) -> Data:
        (low,) = factor
        if not _is_usable(xp, a, low) or b.shape[-2] != a.shape[-1]:
            return super().solution(xp, a, b)
        return blocked.substitute(low.mT, blocked.substitute(low, b, lower=True), lower=False)

    def expand(self, g: Algebra[V], a: V, b: V, low: V) -> V:
        return g.bind(Solve(chain=self.chain), a, b)


class InvWithFactor(WithFactor, Inv):
    def evaluate(self, xp: Namespace, a: Data, *factor: Data) -> Data:
        usable = _is_usable(xp, a, *factor)
        return blocked.inverse_from_cholesky(*factor) if usable else super().evaluate(xp, a)

    def expand(self, g: Algebra[V], a: V, low: V) -> V:
        return g.bind(Inv(chain=self.chain), a)


class SlogdetWithFactor(WithFactor, Slogdet):
    inverse = InvWithFactor(chain=True)

    def evaluate(self, xp: Namespace, a: Data, *factor: Data) -> Data:
        if not _is_usable(xp, a, *factor):
            return super().evaluate(xp, a)
        logs = 2 * np.log(np.diagonal(factor[0], 0, -2, -1)).sum(-1)
        return np.ones_like(logs)[()], logs

    def expand(self, g: Algebra[V], a: V, low: V) -> V | Args[V]:
        return g.bind(SLOGDET, a)


DEFINITE_FACTOR = DefiniteFactor()
