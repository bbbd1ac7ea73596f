"""What one operation costs: its arithmetic, and whether its result needs memory of its own."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra.arraytype import ArrayType, count
from algrad.algebra.operation import Call, Elementwise, Operation
from algrad.algebra.operations.analytic import Finite
from algrad.algebra.operations.conversion import Astype, StopGradient
from algrad.algebra.operations.convolution import Convolve
from algrad.algebra.operations.filtering import LinearFilter
from algrad.algebra.operations.fourier import Fft, Irfft, Rfft
from algrad.algebra.operations.indexing import Gather, Slice, Write
from algrad.algebra.operations.layout import Arange, Broadcast, Concat, Permute, Reshape
from algrad.algebra.operations.linalg.banded import SolveBanded
from algrad.algebra.operations.linalg.choices import Eigensystem, QrPivots
from algrad.algebra.operations.linalg.definite import DefiniteFactor, InvWithFactor, SolveWithFactor
from algrad.algebra.operations.linalg.determinants import Cofactors, Det, Slogdet
from algrad.algebra.operations.linalg.eig import Eig
from algrad.algebra.operations.linalg.eigh import Eigh
from algrad.algebra.operations.linalg.factors import Cholesky, CholeskyPullback, Qr
from algrad.algebra.operations.linalg.functions import Expm, ExpmFrechet, Logm, Sqrtm
from algrad.algebra.operations.linalg.resolvent import Resolvent
from algrad.algebra.operations.linalg.solving import Inv, Pinv, Solve, SolveTriangular
from algrad.algebra.operations.linalg.svd import Svd
from algrad.algebra.operations.ordering import Argsort, Searchsorted, Sort, SortLike
from algrad.algebra.operations.products import Matmul
from algrad.checks.dry.lineage import LineageNode, is_unit, non_unit_sizes, same_size
from algrad.shapes.constraints import larger, smaller
from algrad.shapes.sizes import Dim, log2

_FREE = Reshape, Permute, Broadcast, Concat, Slice, Gather, Arange, Astype, StopGradient, Call
# The leading terms of LAPACK's counts for an m-by-n matrix with m >= n, in thirds of m n**2.
_THIRDS: dict[type[Operation], int] = {Cholesky: 1, DefiniteFactor: 1, CholeskyPullback: 2}
_THIRDS |= {InvWithFactor: 2, Det: 2, Slogdet: 2, Solve: 2, Inv: 6, Qr: 12, Eigh: 27, Svd: 60}
_THIRDS |= {Pinv: 66, Cofactors: 66, Eig: 75, Expm: 48, Logm: 84, Sqrtm: 84}
_THIRDS |= {QrPivots: 4, Eigensystem: 198, ExpmFrechet: 144}
# The number of triangular substitutions for each column that is solved for.
_SUBSTITUTIONS: dict[type[Operation], int] = {Solve: 2, SolveWithFactor: 2, SolveTriangular: 1}


def flops(op: Operation, args: Sequence[ArrayType], results: Sequence[ArrayType]) -> Dim:
    if isinstance(op, _FREE) or not args:
        return 0
    if isinstance(op, Elementwise):
        return results[0].size
    if isinstance(op, Matmul):
        return 2 * results[0].size * args[0].shape[-1]
    if isinstance(op, Resolvent):
        return sum(2 * x.size * x.shape[-1] for x in results)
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
    if isinstance(op, LinearFilter):
        return 2 * results[0].size * (args[0].shape[-1] + args[1].shape[-1] - 1)
    if isinstance(op, SolveBanded):
        factorising = 2 * args[0].size * op.lower
        return factorising + 2 * results[0].size * (2 * op.lower + op.upper + 1)
    if (type(op) in _THIRDS or type(op) in _SUBSTITUTIONS) and args[0].ndim > 1:
        *stack, m, n = args[0].shape
        cube = count([*stack, larger(m, n), smaller(m, n), smaller(m, n)])
        solving = _SUBSTITUTIONS.get(type(op), 0) * n * results[0].size
        return _THIRDS.get(type(op), 0) * cube // 3 + solving
    return args[0].size


def is_view(node: LineageNode) -> bool:
    """Whether NumPy's result shares the memory of the first argument."""
    op = node.op
    if isinstance(op, Reshape):
        return _is_row_major(node.sources[0]) or _only_splits(node)
    if isinstance(op, Slice):
        return not op.copy and bool(node.shape)
    return isinstance(op, Permute | Broadcast | StopGradient | Finite)


def _is_row_major(node: LineageNode) -> bool:
    while isinstance(node.op, Reshape) and _only_splits(node):
        node = node.sources[0]
    op = node.op
    if isinstance(op, Slice):
        before, after = non_unit_sizes(node.sources[0].shape), non_unit_sizes(node.shape)
        rows = all(map(same_size, reversed(after[1:]), reversed(before)))
        return rows and _is_row_major(node.sources[0])
    if isinstance(op, Permute):
        order = [axis for axis in op.axes if not is_unit(node.sources[0].shape[axis])]
        return order == sorted(order) and _is_row_major(node.sources[0])
    return True


def _only_splits(reshape: LineageNode) -> bool:
    return len(non_unit_sizes(reshape.shape)) >= len(non_unit_sizes(reshape.sources[0].shape))
