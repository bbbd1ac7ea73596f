"""Solves by an LU factorisation, which also serves their derivatives."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import Data, dtype_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.linalg.matrices import lapack_dtype
from algrad.algebra.sparse_protocol import is_sparse
from algrad.backends.interpreter import unboxed
from algrad.errors import ArgumentError, MemberError, ShapeError, UsageError
from algrad.numpy.linalg.arguments import has_contents
from algrad.numpy.operands import cast, concrete, operand, owner
from algrad.scipy.sparse.construction import is_tracked, stands_for
from algrad.scipy.sparse.formats import SparseKind
from algrad.scipy.sparse.linalg.operators import square_size
from algrad.scipy.sparse.value import SparseValue
from algrad.shapes.constraints import unify
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.methods import Direct, warn_at_user
from algrad.solvers.sparse.operators import SparseOperator
from algrad.solvers.sparse.pattern import Pattern
from algrad.solvers.sparse.solve import SparseSolve


def _square(A: Data, *others: Data) -> SparseMatrix:
    """A copy of `A`, in the dtype in which SciPy would solve with the `others`."""
    square_size(A := SparseValue.of(A))
    matrix = A.matrix
    floating = np.promote_types(A.dtype, np.float32)
    dtype = lapack_dtype(np.ones((), np.result_type(floating, *map(dtype_of, others))))
    return SparseMatrix(matrix.pattern, matrix.g.copy(unboxed(cast(matrix.entries, dtype))))


def _solved(op: SparseSolve, matrix: SparseMatrix, b: Data) -> Data:
    if b.ndim not in (1, 2):
        raise ShapeError(f"the right-hand side must have one or two axes, but it has {b.ndim}")
    unify(matrix.shape[0], b.shape[0], "the matrix has {a} rows, but the right-hand side has {b}")
    columns = cast(b if b.ndim == 2 else b[:, None], dtype_of(matrix.entries))
    x = owner(columns, matrix.entries).bind(op, columns, matrix.entries)[0]
    return x if b.ndim == 2 else x[:, 0].copy()


@stands_for(scipy.sparse.linalg.spsolve)
def spsolve(A: Data, b: Data, permc_spec: str | None = None, use_umfpack: bool = True) -> Data:
    """The `x` for which `A @ x == b`. If `A` is singular, it is NaN, with SciPy's warning."""
    b = b if is_sparse(b) else operand(b)
    matrix = _square(A, b)
    warn = partial(
        warn_at_user, "Matrix is exactly singular", scipy.sparse.linalg.MatrixRankWarning
    )
    keeps = not is_value(matrix.entries)
    method = Direct(SparseOperator(matrix.pattern), warn, {"permc_spec": permc_spec}, keeps)
    if b.shape[1:] in ((), (1,)):
        return _solved(SparseSolve(method), matrix, (b.toarray() if is_sparse(b) else b).ravel())
    if not is_sparse(b):
        return _solved(SparseSolve(method), matrix, b)
    # The result has an entry in every row of each column where `b` has any.
    given = SparseValue.of(b).matrix
    used, columns = np.unique(given.pattern.columns, return_inverse=True)
    narrow = Pattern(given.pattern.rows, columns, (b.shape[0], len(used)))
    x = SparseMatrix.full(
        _solved(SparseSolve(method), matrix, SparseMatrix(narrow, given.entries).dense())
    )
    kind = SparseValue.of(A).kind
    return SparseValue.ordered(
        SparseMatrix(Pattern(x.pattern.rows, used[x.pattern.columns], b.shape), x.entries),
        kind if kind.format in ("csr", "csc") else SparseKind("csc"),
    )


@stands_for(scipy.sparse.linalg.inv)
def inv(A: Data) -> Data:
    """The inverse, with an entry at every position."""
    return spsolve(A, scipy.sparse.eye_array(square_size(A), dtype=A.dtype))


def _raise(error: type[Exception], message: str) -> None:
    raise error(message)


@stands_for(scipy.sparse.linalg.spsolve_triangular)
def spsolve_triangular(
    A: Data,
    b: Data,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Data:
    """The `x` for which `A @ x == b`, where `A` is triangular."""
    matrix = _square(A, b := operand(b))
    depth = (matrix.pattern.rows - matrix.pattern.columns) * (1 if lower else -1)
    matrix = matrix.select(depth >= unit_diagonal)
    if unit_diagonal:
        matrix = matrix.joined(
            SparseMatrix.diagonal_of(np.ones(A.shape[0], dtype_of(matrix.entries)))
        )
    # In its own order and with no pivoting, a triangular matrix is its own factor.
    options = {"permc_spec": "NATURAL", "diag_pivot_thresh": 0}
    refuse = partial(_raise, np.linalg.LinAlgError, "A is singular: zero entry on diagonal.")
    return _solved(SparseSolve(Direct(SparseOperator(matrix.pattern), refuse, options)), matrix, b)


class SuperLU:
    """A factorisation whose `solve` takes values, even if it was made outside any transform."""

    def __init__(self, A: Data, options: dict[str, Data], is_exact: bool = True) -> None:
        self._matrix = matrix = _square(A)
        self.shape = matrix.shape
        refuse = partial(_raise, RuntimeError, "Factor is exactly singular")
        self._method = Direct(SparseOperator(matrix.pattern), refuse, options, is_exact=is_exact)
        self._lu = None
        if has_contents(matrix.entries):  # otherwise the first solve factorises, and may raise
            with suppress(UsageError):
                self._lu = self._method.factors(concrete(matrix.entries, "splu")) or refuse()

    def solve(self, rhs: Data, trans: str = "N") -> Data:
        """The solution for a vector or for columns; with "T" or "H", of the transposed system."""
        if self._lu and not is_tracked([self._matrix.entries, rhs]):
            return self._lu.solve(rhs, trans)
        if trans not in ("N", "T", "H"):
            raise ArgumentError("trans must be N, T, or H")
        b, dtype = operand(rhs), dtype_of(self._matrix.entries)
        if not np.can_cast(b.dtype, dtype):
            raise UsageError(
                f"a factorisation in {dtype} cannot solve for a right-hand side in {b.dtype}",
                "Convert the matrix with .astype before you factorise it.",
            )
        op = SparseSolve(self._method, transposed=trans != "N")
        if trans == "H":
            return _solved(op, self._matrix, b.conj()).conj()
        return _solved(op, self._matrix, b)

    def __getattr__(self, name: str) -> Data:
        if name not in ("L", "U", "nnz", "perm_c", "perm_r"):
            raise AttributeError(name)
        if is_value(self._matrix.entries):
            raise MemberError(
                f"the factorisation of a matrix with tracked entries has .solve, but no .{name}",
                "The factors have no derivative here. If it is small, factorise A.toarray().",
            )
        return getattr(self._lu, name)


def splu(
    A: Data,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Data = None,
) -> SuperLU:
    """The LU factorisation of a square matrix."""
    pivoting = {"permc_spec": permc_spec, "diag_pivot_thresh": diag_pivot_thresh}
    return SuperLU(A, {**pivoting, "relax": relax, "panel_size": panel_size, "options": options})


def spilu(
    A: Data,
    drop_tol: float | None = None,
    fill_factor: float | None = None,
    drop_rule: str | None = None,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Data = None,
) -> SuperLU:
    """An incomplete factorisation, for a preconditioner. It has no derivative in `A`."""
    dropping = {"drop_tol": drop_tol, "fill_factor": fill_factor, "drop_rule": drop_rule}
    pivoting = {"permc_spec": permc_spec, "diag_pivot_thresh": diag_pivot_thresh}
    rest = {"relax": relax, "panel_size": panel_size, "options": options}
    return SuperLU(A, {**dropping, **pivoting, **rest}, is_exact=False)


def factorized(A: Data) -> Data:
    """A function that solves `A @ x == b`, with one factorisation for all its calls."""
    return splu(A).solve
