"""The solution of a linear system as an operation. Its derivatives are solves of the same kind."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from algrad.algebra.arraytype import INT, ArrayType, Data, Namespace, dtype_of, shape_of
from algrad.algebra.operation import Args, Flags, Operation
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import are_present
from algrad.errors import UnsupportedError
from algrad.solvers.sparse.methods import SolveMethod
from algrad.solvers.sparse.operators import require_numpy


@dataclass(eq=False)
class SparseSolve(Operation):
    """Takes columns `b` and the method's arrays. Gives the solutions, and a status for each.

    A solve that failed has a derivative of NaN.
    """

    method: SolveMethod = field(repr=False)
    transposed: bool = False
    # In a derivative rule, a column of zeros gives zeros whatever the matrix is, and needs no work.
    chain: bool = field(default=False, repr=False)
    # Whether a large residual is a failure, for a matrix that may be singular but for rounding.
    checked: bool = field(default=False, repr=False)

    def evaluate(self, xp: Namespace, b: Data, *arrays: Data) -> tuple[Data, Data]:
        require_numpy(self, xp)
        if not self.chain:
            return self.method.solve(arrays, b, self.transposed, chain=False)
        x, status, needed = np.zeros_like(b), np.zeros(b.shape[1], INT), b.any(axis=0)
        if needed.any():
            x[:, needed], status[needed] = self.method.solve(
                arrays, b[:, needed], self.transposed, chain=True
            )
        if self.checked:
            operator = self.method.operator
            residual = operator.for_scipy(arrays[: operator.arity], self.transposed) @ x - b
            status[abs(residual).max(0) > np.finfo(b.dtype).eps ** 0.25 * abs(b).max(0)] = 1
        x[:, status != 0] = np.nan
        return x, status

    def infer(self, b: ArrayType, *arrays: ArrayType) -> tuple[ArrayType, ArrayType]:
        return b, ArrayType(b.shape[1:], INT)

    def _product(self, x: Data, active: Flags) -> Flat:
        """The product with `x`, as a function of the operator's arrays."""
        if not self.method.is_exact and any(active):
            raise UnsupportedError(
                "an incomplete factorisation has no derivative in the entries of its matrix",
                "Use it as the preconditioner M of an iterative solver, or use splu.",
            )
        return lambda h, *arrays: [self.method.operator.times(h, arrays, x, self.transposed)]

    def _solved(self, g: Algebra, b: Data, args: Args, y: Args, transposed: bool) -> Data:
        b = g.chain(g.astype(b, dtype_of(y[0])), _nan_if_failed(g, y))
        return g.bind(replace(self, transposed=transposed, chain=True), b, *args[1:])[0]

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Args) -> tuple[Data, None]:
        own, db = slice(1, 1 + self.method.operator.arity), tangents[0]
        if any(active := are_present(tangents[own])):
            (moved,) = jvp_flat(g, self._product(y[0], active), args[own], tangents[own])[1]
            if moved is not None:
                db = g.negative(moved) if db is None else g.subtract(db, moved)
        return None if db is None else self._solved(g, db, args, y, self.transposed), None

    def vjp(self, g: Algebra, cotangent: Args, args: Args, y: Args, wanted: Flags) -> Args:
        own = slice(1, 1 + self.method.operator.arity)
        found = [self._solved(g, cotangent[0], args, y, not self.transposed)]
        if any(wanted[own]):
            pullback = vjp_flat(g, self._product(y[0], wanted[own]), args[own], wanted[own])[1]
            found += pullback([g.negative(found[0])])
        return found + [None] * (len(args) - len(found))

    def batch(self, g: Algebra, args: Args, batched: Flags) -> tuple[Data, ...]:
        if any(batched[1:]):
            return one_example_at_a_time(g, self, args, batched)
        size, n, k = shape_of(args[0])  # more columns share one factorisation
        x, status = g.bind(self, g.reshape(g.moveaxis(args[0], 0, 1), (n, size * k)), *args[1:])
        return g.moveaxis(g.reshape(x, (n, size, k)), 1, 0), g.reshape(status, (size, k))


def _nan_if_failed(g: Algebra, y: Args) -> Data:
    x, status = y
    return g.astype(g.where(g.equal(status, 0), 1.0, np.nan), np.finfo(dtype_of(x)).dtype)
