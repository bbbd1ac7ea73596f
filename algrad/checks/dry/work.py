"""What one operation costs: its arithmetic, and whether its result needs memory of its own."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra.arraytype import ArrayType, count
from algrad.algebra.constraints import larger, smaller
from algrad.algebra.operation import Call, Elementwise, Operation
from algrad.algebra.operations.indexing import Slice, Write
from algrad.algebra.operations.layout import Broadcast, Permute, Reshape
from algrad.algebra.operations.products import Matmul
from algrad.algebra.sizes import Dim
from algrad.checks.dry.lineage import Step, is_unit, same_size, solid

_MOVES = frozenset(
    ["reshape", "permute", "broadcast", "concat", "slice", "gather", "arange", "astype", "stop_gradient", "real", "imag"]
)
# For an m-by-n matrix with m >= n, thirds of m n**2: the leading terms of LAPACK's counts.
_THIRDS = {"cholesky": 1, "det": 2, "slogdet": 2, "solve": 2, "solve_triangular": 0, "inv": 6}
_THIRDS |= {"qr": 8, "eigh": 27, "eig": 75, "svd": 63, "pinv": 69}


def flops(op: Operation, args: Sequence[ArrayType], results: Sequence[ArrayType]) -> Dim:
    if op.name in _MOVES or isinstance(op, Call):
        return 0
    if isinstance(op, Elementwise):
        return results[0].size
    if isinstance(op, Matmul):
        return 2 * results[0].size * args[0].shape[-1]
    if isinstance(op, Write):
        return args[1].size if op.add else 0
    if op.name in _THIRDS and args and args[0].ndim > 1:
        *stack, m, n = args[0].shape
        factoring = count(stack) * _THIRDS[op.name] * larger(m, n) * smaller(m, n) ** 2 // 3
        passes = {"solve": 2, "solve_triangular": 1}.get(op.name, 0)
        return factoring + passes * n * results[0].size  # type: ignore[no-any-return]
    return args[0].size if args else 0


def is_view(step: Step) -> bool:
    """Whether NumPy's result shares the memory of the first argument."""
    op = step.op
    if isinstance(op, Reshape):
        return _is_row_major(step.sources[0]) or _only_splits(step)
    if isinstance(op, Slice):
        return not op.copy and bool(step.shape)
    return isinstance(op, Permute | Broadcast) or (op is not None and op.name == "stop_gradient")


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
