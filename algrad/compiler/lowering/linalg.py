"""Lowers dense linear algebra to routines on stacks of float64 matrices.

NumPy too works in float64 whatever it is given. Each matrix is factorised once, however many
solves, inverses and determinants ask for it or for its transpose.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import FLOAT, dtype_of, shape_of
from algrad.algebra.indices import whole
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.linalg.determinants import Cofactors, Det, Slogdet
from algrad.algebra.operations.linalg.factors import Cholesky, CholeskyPullback
from algrad.algebra.operations.linalg.solving import Inv, Solve, SolveTriangular
from algrad.compiler.llvm.dense import cholesky, factors, solves, unrolled
from algrad.compiler.llvm.dense.blocks import PANEL, padded, pitch
from algrad.compiler.llvm.dense.routines import DenseRoutine
from algrad.compiler.lowering.dataflow import Dataflow
from algrad.compiler.lowering.nodes import Blocked, DenseCall, HostCall, Unrolled
from algrad.compiler.lowering.views import BufferView, Sizes, new_view
from algrad.compiler.passes.decompose import LARGEST_FACTORISED

# The most rows or columns to unroll. Longer code compiles slowly, which only a long stack repays.
_LARGEST_UNROLLED, _LARGEST_UNROLLED_OF_MANY, _MANY = 4, 6, 256


def is_dense(op: Operation, args: Args) -> bool:
    """Whether `Factorisations` can lower this."""
    return (
        type(op) in _RULES
        and len(args) == 1 + isinstance(op, Solve | CholeskyPullback)
        and all(dtype_of(x) in (np.float32, FLOAT) and 0 not in shape_of(x) for x in args)
        and int(shape_of(args[0])[-1]) <= LARGEST_FACTORISED
    )


class Factorisations:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._factors: dict[object, BufferView] = {}
        self._triangular: set[object] = set()  # matrices that are known to be lower triangles

    def lower(self, host: HostCall, args: list[BufferView]) -> list[BufferView]:
        """Lower an operation to machine code, with the callback `host` as its fallback."""
        wanted = host.results
        host.results = [new_view(FLOAT, y.shape) for y in wanted]
        op, (rule, formula) = host.op, _RULES[type(host.op)]
        many = max(math.prod(x.shape[:-2]) for x in args) >= _MANY
        if max(x.shape[-1] for x in args) <= (
            _LARGEST_UNROLLED_OF_MANY if many else _LARGEST_UNROLLED
        ):
            options = (op.lower, op.unit) if isinstance(op, SolveTriangular) else ()
            self._call(host, Unrolled(formula, options), args)
        else:
            rule(self, host, *args)
        results = [self._flow.typed(y, like.buffer.dtype) for y, like in zip(host.results, wanted)]
        if type(op) is Cholesky:
            self._triangular.add(_key(results[0]))
        return results

    def _cholesky(self, host: HostCall, a: BufferView) -> None:
        n = a.shape[-1]
        self._call(host, Blocked(cholesky.cholesky, n, n**3 // 6, pitch(n)), [a])

    def _pullback(self, host: HostCall, low: BufferView, cotangent: BufferView) -> None:
        n = low.shape[-1]
        plan = Blocked(cholesky.pull_cholesky, n, n**3 // 3, pitch(n))
        self._call(host, plan, [self._factor(host, low, factors.triangle, 0), cotangent])

    def _solve(self, host: HostCall, a: BufferView, b: BufferView) -> None:
        op, (n, columns) = host.op, b.shape[-2:]
        if isinstance(op, SolveTriangular):
            low = a if op.lower else _transposed(a)
            factor, how = self._factor(host, low, factors.triangle, int(op.unit)), 0
            transposed = not op.lower
        elif (transposed := _key(_transposed(a)) in self._triangular) or _key(
            a
        ) in self._triangular:
            factor, how = (
                self._factor(host, _transposed(a) if transposed else a, factors.triangle, 0),
                0,
            )
        else:
            (factor, transposed), how = self._lu(host, a), solves.PIVOTED
        options = (how | transposed * solves.TRANSPOSED,)
        plan = Blocked(solves.solve, n, n * n * padded(columns), PANEL, columns, options)
        self._call(host, plan, [factor, b])

    def _invert(self, host: HostCall, a: BufferView) -> None:
        (factor, transposed), n, (y,) = self._lu(host, a), a.shape[-1], host.results
        adjugate = type(host.op) is Cofactors
        plan = Blocked(solves.invert, n, n**3, PANEL, n, (int(adjugate),))
        self._call(host, plan, [factor], [_transposed(y) if transposed != adjugate else y])

    def _determinant(self, host: HostCall, a: BufferView) -> None:
        routine, n = solves.det if type(host.op) is Det else solves.slogdet, a.shape[-1]
        self._call(host, Blocked(routine, n, n), [self._lu(host, a)[0]])

    def _lu(self, host: HostCall, a: BufferView) -> tuple[BufferView, bool]:
        """The LU of `a` or of its transpose, and whether it is the latter."""
        transposed = (_key(_transposed(a)), factors.lu) in self._factors
        return self._factor(host, _transposed(a) if transposed else a, factors.lu), transposed

    def _factor(
        self, host: HostCall, a: BufferView, routine: DenseRoutine, *options: int
    ) -> BufferView:
        if (key := (_key(a), routine, *options)) not in self._factors:
            a, n, pivoted = _distinct(a), a.shape[-1], routine is factors.lu
            y = new_view(FLOAT, (*a.shape[:-2], padded(n) + pivoted * factors.EXTRA_ROWS, pitch(n)))
            plan = Blocked(routine, n, n**3 // 3 if pivoted else n * n, options=options)
            self._flow.call(DenseCall([], host.op, self._stacks([a], y.shape[:-2]), [y], plan=plan))
            self._factors[key] = y
        return self._factors[key]

    def _call(
        self,
        host: HostCall,
        plan: Blocked | Unrolled,
        operands: list[BufferView],
        results: list[BufferView] | None = None,
    ) -> None:
        results = results or host.results
        if isinstance(host.op, Det | Slogdet):
            results = [y.sliced((*whole(y.shape), None, None)) for y in results]
        stacks = self._stacks(operands, results[0].shape[:-2])
        self._flow.call(DenseCall([], host.op, stacks, results, plan=plan, host=host))

    def _stacks(self, views: list[BufferView], batch: Sizes) -> list[BufferView]:
        return [self._flow.typed(x, FLOAT).broadcast(batch + x.shape[-2:]) for x in views]


def _transposed(x: BufferView) -> BufferView:
    rank = len(x.shape)
    return x.permuted((*range(rank - 2), rank - 1, rank - 2))


def _distinct(x: BufferView) -> BufferView:
    """A stack without the repeats that broadcasting made."""
    batch = (n if stride else 1 for n, stride in zip(x.shape[:-2], x.strides))
    return x._replace(shape=(*batch, *x.shape[-2:]))


def _key(x: BufferView) -> object:
    """Equal for views that hold the same numbers."""
    return x, x.buffer.writer


_RULES: dict[type, tuple[Callable[..., None], Callable[..., list[unrolled.Rows]]]] = {
    Cholesky: (Factorisations._cholesky, unrolled.cholesky),
    CholeskyPullback: (Factorisations._pullback, unrolled.pull_cholesky),
    Solve: (Factorisations._solve, unrolled.solve),
    SolveTriangular: (Factorisations._solve, unrolled.solve_triangular),
    Inv: (Factorisations._invert, unrolled.inv),
    Cofactors: (Factorisations._invert, unrolled.cofactors),
    Det: (Factorisations._determinant, unrolled.det),
    Slogdet: (Factorisations._determinant, unrolled.slogdet),
}
DENSE = frozenset(_RULES)
