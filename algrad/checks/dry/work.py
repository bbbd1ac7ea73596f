"""What one operation costs: its arithmetic, and whether its result needs memory of its own."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra.arraytype import ArrayType, count
from algrad.algebra.operation import Call, Elementwise, Operation
from algrad.algebra.operations.analytic import Finite
from algrad.algebra.operations.conversion import Astype, StopGradient
from algrad.algebra.operations.convolution import Convolve
from algrad.algebra.operations.fourier import Fft, Irfft, Rfft
from algrad.algebra.operations.indexing import Gather, Slice, Write
from algrad.algebra.operations.layout import Arange, Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.ordering import Argsort, Searchsorted, Sort, SortLike
from algrad.algebra.operations.products import Matmul
from algrad.checks.dry.lineage import Step, is_unit, same_size, solid
from algrad.shapes.constraints import larger, smaller
from algrad.shapes.sizes import Dim, log2

_FREE = Reshape, Permute, Broadcast, Concat, Slice, Gather, Arange, Astype, StopGradient, Call
# The leading terms of LAPACK's counts for an m-by-n matrix with m >= n, in thirds of m n**2.
_THIRDS = {"cholesky": 1, "definite_factor": 1, "cholesky_pullback": 2, "inv_with_factor": 2}
_THIRDS |= {"det": 2, "slogdet": 2, "solve": 2, "inv": 6, "qr": 12, "eigh": 27, "svd": 60}
_THIRDS |= {"pinv": 66, "cofactors": 66, "eig": 75, "expm": 48, "logm": 84, "sqrtm": 84}
# Passes over a triangle, for each column that is solved for.
_SUBSTITUTIONS = {"solve": 2, "solve_with_factor": 2, "solve_triangular": 1}


def flops(op: Operation, args: Sequence[ArrayType], results: Sequence[ArrayType]) -> Dim:
    if isinstance(op, _FREE) or not args:
        return 0
    if isinstance(op, Elementwise):
        return results[0].size
    if isinstance(op, Matmul):
        return 2 * results[0].size * args[0].shape[-1]
    if isinstance(op, Write):
        return args[1].size if op.add else 0
    if isinstance(op, Fft):
        halves = 5 if isinstance(op, Rfft | Irfft) else 10
        return halves * count(args[0].shape[:-1]) * op.n * log2(op.n) // 2
    if isinstance(op, Sort | SortLike | Argsort):
        return args[0].size * log2(args[0].shape[-1])
    if isinstance(op, Searchsorted):
        return results[0].size * log2(args[0].shape[-1])
    if isinstance(op, Convolve):
        return 2 * results[0].size * smaller(args[0].shape[-1], args[1].shape[-1])
    if (op.name in _THIRDS or op.name in _SUBSTITUTIONS) and args[0].ndim > 1:
        *stack, m, n = args[0].shape
        cube = count([*stack, larger(m, n), smaller(m, n), smaller(m, n)])
        solving = _SUBSTITUTIONS.get(op.name, 0) * n * results[0].size
        return _THIRDS.get(op.name, 0) * cube // 3 + solving
    return args[0].size


def is_view(step: Step) -> bool:
    """Whether NumPy's result shares the memory of the first argument."""
    op = step.op
    if isinstance(op, Reshape):
        return _is_row_major(step.sources[0]) or _only_splits(step)
    if isinstance(op, Slice):
        return not op.copy and bool(step.shape)
    return isinstance(op, Permute | Broadcast | StopGradient | Finite)


def _is_row_major(step: Step) -> bool:
    while isinstance(step.op, Reshape) and _only_splits(step):
        step = step.sources[0]
    op = step.op
    if isinstance(op, Slice):
        before, after = solid(step.sources[0].shape), solid(step.shape)
        rows = all(map(same_size, reversed(after[1:]), reversed(before)))
        return rows and _is_row_major(step.sources[0])
    if isinstance(op, Permute):
        order = [axis for axis in op.axes if not is_unit(step.sources[0].shape[axis])]
        return order == sorted(order) and _is_row_major(step.sources[0])
    return True


def _only_splits(reshape: Step) -> bool:
    return len(solid(reshape.shape)) >= len(solid(reshape.sources[0].shape))
