"""A few eigenpairs of a Hermitian problem `A v = w M v`, by ARPACK, and their derivatives.

An eigenvalue's derivative needs only its vector. A vector's needs a solve with the singular matrix
`A - w M`. Nelson's method keeps that sparse: it fixes the vector's largest element, and afterwards
adds the multiple of the vector that restores its length.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from inspect import signature

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import ArrayType, Data, Namespace, dtype_of, shape_of
from algrad.algebra.operation import Args, Flags, Operation, or_zeros
from algrad.algebra.operations.reductions import Argmax
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import jvp_flat, vjp_flat
from algrad.backends.plain import owner
from algrad.control.scan import one_example_at_a_time
from algrad.control.staged import are_present, split
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.methods import Direct, Krylov, SolveMethod
from algrad.solvers.sparse.operators import (
    Bound,
    Operator,
    ScipyArgument,
    SparseOperator,
    for_scipy,
    require_numpy,
)
from algrad.solvers.sparse.solve import SparseSolve


@dataclass(eq=False)
class Eigsh(Operation):
    """Takes the arrays of `A`, of `M` and of the other `arguments`. Gives values and vectors.

    `M` is the identity if `is_general` is false. `options` are the other keywords of `eigsh`.
    """

    A: Operator = field(repr=False)
    M: Operator = field(repr=False)
    vectors: ArrayType
    is_general: bool = field(default=False, repr=False)
    options: Mapping[str, Data] = field(default_factory=dict, repr=False)
    arguments: Mapping[str, ScipyArgument] = field(default_factory=dict, repr=False)

    def evaluate(self, xp: Namespace, *arrays: Data) -> tuple[Data, Data]:
        require_numpy(self, xp)
        made = for_scipy({"A": self.A, "M": self.M, **self.arguments}, arrays)
        if not self.is_general:
            del made["M"]
        options = self._repeatable({**self.options, **made})
        w, v = scipy.sparse.linalg.eigsh(k=self.vectors.shape[1], **options)
        return w.astype(self.infer()[0].dtype), v.astype(self.vectors.dtype, copy=False)

    def _repeatable(self, options: dict[str, Data]) -> dict[str, Data]:
        """The options with ARPACK's random start fixed.

        A loop or a checkpoint runs this again for its backward pass, and a vector must not come
        back with another sign.
        """
        seed = deepcopy(options.pop("rng", None))
        if "rng" in signature(scipy.sparse.linalg.eigsh).parameters:  # from SciPy 1.17
            options["rng"] = rng = np.random.default_rng(0 if seed is None else seed)
        else:
            rng = np.random.default_rng(0)
        if options.get("v0") is None:
            options["v0"] = rng.uniform(-1, 1, int(self.vectors.shape[0]))
        return options

    def infer(self, *arrays: ArrayType) -> tuple[ArrayType, ArrayType]:
        return ArrayType(self.vectors.shape[1:], np.finfo(self.vectors.dtype).dtype), self.vectors

    def batch(self, g: Algebra, args: Args, batched: Flags) -> tuple[Data, ...]:
        return one_example_at_a_time(g, self, args, batched)

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Args) -> tuple[Data, ...]:
        return self._tangents(g, tangents, args, y, of_vectors=True)

    def vjp(self, g: Algebra, cotangent: Args, args: Args, y: Args, wanted: Flags) -> Args:
        """The transpose of `jvp`, without its solves where only the eigenvalues were used."""

        def push(h: Algebra, *tangents: Data) -> Args:
            return self._tangents(h, tangents, args, y, of_vectors=cotangent[1] is not None)

        zeros = [or_zeros(g, None, x) if flag else None for x, flag in zip(args, wanted)]
        return vjp_flat(g, push, zeros, wanted)[1](cotangent)

    def _tangents(
        self, g: Algebra, tangents: Args, args: Args, y: Args, of_vectors: bool
    ) -> tuple[Data, ...]:
        (w, v), sizes = y, (self.A.arity, self.M.arity)
        (a, m, _), (da, dm, _) = split(args, *sizes), split(tangents, *sizes)
        av, d_av = _product_and_tangent(g, self.A, a, da, v)
        mv, d_mv = _product_and_tangent(g, self.M, m, dm, v)
        change = g.subtract(d_av, g.chain(d_mv, w))
        dw = g.divide(g.real(_inner(g, v, change)), g.real(_inner(g, v, mv)))
        if not of_vectors:
            return (_shared_among_ties(g, dw, w),)
        b = g.subtract(g.chain(dw, mv), change)
        z = g.concat([self._nelson(g, a, m, y, b, i) for i in range(shape_of(w)[0])], 1)
        # ARPACK scales each vector so that its inner product by M is 1, or by A for buckling.
        nv, d_nv = (av, d_av) if self.options.get("mode") == "buckling" else (mv, d_mv)
        stretch = g.add(_inner(g, nv, z), g.divide(g.real(_inner(g, v, d_nv)), 2))
        return _shared_among_ties(g, dw, w), g.subtract(z, g.chain(stretch, v))

    def _nelson(self, g: Algebra, a: Args, m: Args, y: Args, b: Data, i: int) -> Data:
        """The `z` with `(A - w M) z = b` that is zero where the eigenvector is largest."""
        w, v, b = g.getitem(y[0], i), *(g.getitem(x, (slice(None), [i])) for x in (y[1], b))
        h, n = owner(w, v, *a, *m), int(shape_of(v)[0])
        free = h.not_equal(np.arange(n), h.bind(Argmax((0,)), h.abs(h.flat(v))))
        method: SolveMethod
        if isinstance(self.A, SparseOperator) and isinstance(self.M, SparseOperator):
            shift = SparseMatrix(self.M.pattern, h.multiply(h.negative(w), m[0]))
            shifted = SparseMatrix(self.A.pattern, a[0]).joined(shift)
            inside = h.logical_and(
                *(shifted.gathered(h.reshape(free, s)) for s in [(n, 1), (1, n)])
            )
            fixed = SparseMatrix.diagonal_of(h.astype(h.logical_not(free), dtype_of(v)))
            matrix = SparseMatrix(shifted.pattern, h.where(inside, shifted.entries, 0)).joined(
                fixed
            )
            method, arrays = Direct(SparseOperator(matrix.pattern)), [matrix.entries]
        else:

            def matvec(x: Data) -> Data:
                k = owner(x)
                column = k.expand_dims(k.where(free, x, 0), 1)
                shift = k.multiply(w, self.M.times(k, m, column))
                return k.where(free, k.flat(k.subtract(self.A.times(k, a, column), shift)), x)

            operator, captured = Bound.tracing(matvec, n, dtype_of(v))
            method, arrays = _indefinite(operator, dtype_of(v)), list(captured)
        b = g.astype(g.where(h.expand_dims(free, 1), b, 0), dtype_of(v))
        return g.bind(SparseSolve(method, chain=True, checked=True), b, *arrays)[0]


def _indefinite(operator: Data, dtype: Data) -> Krylov:
    function = scipy.sparse.linalg.lgmres if dtype.kind == "c" else scipy.sparse.linalg.minres
    return Krylov(operator, function, {"rtol": np.finfo(dtype).eps ** 0.8}, warns=False)


def _product_and_tangent(g: Algebra, op: Operator, arrays: Args, tangents: Args, v: Data) -> Args:
    if not any(are_present(tangents)):
        return op.times(g, arrays, v), or_zeros(g, None, v)
    (y,), (dy,) = jvp_flat(g, lambda h, *xs: [op.times(h, xs, v)], arrays, tangents)
    return y, or_zeros(g, dy, y)


def _inner(g: Algebra, a: Data, b: Data) -> Data:
    """The inner product of each column of `a` with the same column of `b`."""
    return g.sum(g.chain(g.conj(a), b), 0)


def _shared_among_ties(g: Algebra, dw: Data, w: Data) -> Data:
    """Equal eigenvalues share their mean derivative, which does not depend on ARPACK's basis."""
    tolerance = g.multiply(1000 * np.finfo(dtype_of(w)).eps, g.max(g.abs(w)))
    tied = g.less_equal(g.abs(g.subtract(g.expand_dims(w, 1), w)), tolerance)
    weights = g.astype(tied, dtype_of(w))
    return g.divide(g.chain_matmul(weights, dw), g.sum(weights, 1))
