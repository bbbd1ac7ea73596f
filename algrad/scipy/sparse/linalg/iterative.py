"""Krylov solvers and `eigsh`. SciPy finds the answer, and no iteration is differentiated."""

from __future__ import annotations

import inspect

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import ArrayType, Data, DType
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.linalg.matrices import lapack_dtype
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import running
from algrad.errors import ArgumentError, ShapeError, UnsupportedError
from algrad.numpy.operands import cast, operand, owner
from algrad.numpy.registry import Function, involves_algrad
from algrad.scipy.sparse.construction import is_tracked, stands_for
from algrad.scipy.sparse.linalg.operators import as_bound, is_operator, square_size
from algrad.scipy.sparse.value import SparseValue
from algrad.shapes.constraints import unify
from algrad.solvers.sparse.eigenpairs import Eigsh
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.methods import Krylov
from algrad.solvers.sparse.operators import Bound, ScipyArgument, SparseOperator
from algrad.solvers.sparse.solve import SparseSolve


def _may_be_tracked(args: list[Data]) -> bool:
    """An operator's function may have captured a value, which only tracing it can show."""
    return is_tracked(args) or (bool(running()) and any(map(is_operator, args)))


def _drop_in(original: Function, implementation: Function, doc: str) -> Function:
    """The drop-in that calls `implementation` with each argument by SciPy's name for it."""

    def by_name(*args: Data, **options: Data) -> Data:
        return implementation(**inspect.signature(original).bind(*args, **options).arguments)

    by_name.__doc__ = doc
    return stands_for(original, _may_be_tracked)(by_name)


def _settings(
    options: dict[str, Data], operators: tuple[str, ...], dtype: DType
) -> tuple[dict[str, ScipyArgument], list[Data]]:
    """Take out of `options` those that are made of arrays: preconditioners and starting points.

    They change how the answer is found and not what it is, so no derivative flows into them.
    """
    found: dict[str, Bound] = {}
    for name, x in list(options.items()):
        if name in operators and x is not None:
            # If a preconditioner cannot be transposed, it is still likely to help as it is.
            found[name] = as_bound(options.pop(name), dtype, is_hermitian=True)
        elif involves_algrad([x]):
            found[name] = Bound(ScipyArgument(), [operand(options.pop(name))])
    arrays = [owner(x).stop_gradient(unboxed(x)) for each in found.values() for x in each.arrays]
    return {name: each.argument for name, each in found.items()}, arrays


def _krylov(original: Function, is_hermitian: bool = False) -> Function:
    def solve(A: Data, b: Data, **options: Data) -> tuple[Data, Data]:
        if options.get("shift"):
            raise UnsupportedError("minres takes no shift here", "Subtract it from the diagonal.")
        n, b = square_size(A), operand(b)
        if b.shape[1:] not in ((), (1,)) or not b.shape:
            raise ShapeError(
                f"shapes of A {A.shape} and b {b.shape} are incompatible",
                "For several right-hand sides, use ag.vmap or spsolve.",
            )
        unify(n, b.shape[0], "the matrix has {a} rows, but the right-hand side has {b}")
        dtype = np.result_type(lapack_dtype(b), A.dtype)
        operator: Data
        operator, arrays = as_bound(A, dtype, is_hermitian)
        arguments, more = _settings(options, ("M",), dtype)
        args = cast(b, dtype).reshape(n, 1), *arrays, *more
        op = SparseSolve(Krylov(operator, original, options, arguments))
        x, status = owner(*args).bind(op, *args)
        return x[:, 0].copy(), status[0] if is_value(status) else int(status[0])

    doc = f"As SciPy's `{original.__name__}`. Where it does not converge, its derivative is NaN."
    return _drop_in(original, solve, doc)


cg = _krylov(scipy.sparse.linalg.cg, is_hermitian=True)
minres = _krylov(scipy.sparse.linalg.minres, is_hermitian=True)
bicg = _krylov(scipy.sparse.linalg.bicg)
bicgstab = _krylov(scipy.sparse.linalg.bicgstab)
cgs = _krylov(scipy.sparse.linalg.cgs)
gcrotmk = _krylov(scipy.sparse.linalg.gcrotmk)
gmres = _krylov(scipy.sparse.linalg.gmres)
lgmres = _krylov(scipy.sparse.linalg.lgmres)
tfqmr = _krylov(scipy.sparse.linalg.tfqmr)


def _eigenpairs(
    A: Data, k: int = 6, M: Data = None, return_eigenvectors: bool = True, **options: Data
) -> Data:
    n = square_size(A)
    if not 0 < k < n:
        raise ArgumentError(
            f"k must be greater than 0 and less than {n}, but it is {k}",
            "For all eigenvalues, use algrad.scipy.linalg.eigh(A.toarray()).",
        )
    if M is not None and M.shape != A.shape:
        raise ShapeError(f"wrong M dimensions {M.shape}, should be {A.shape}")
    given = [x if is_operator(x) else SparseValue.of(x) for x in (A, M) if x is not None]
    dtype = lapack_dtype(*given)
    sides: list[Data] = [as_bound(x, dtype, is_hermitian=True) for x in given]
    if M is None:
        identity = SparseMatrix.diagonal_of(np.ones(n, dtype))
        sides.append(Bound(SparseOperator(identity.pattern), [identity.entries]))
    arguments, more = _settings(options, ("Minv", "OPinv"), dtype)
    (a, a_arrays), (m, m_arrays) = sides
    op = Eigsh(a, m, ArrayType((n, k), dtype), M is not None, options, arguments)
    args = *a_arrays, *m_arrays, *more
    w, v = owner(*args).bind(op, *args)
    return (w, v) if return_eigenvectors else _as_without_vectors(w, dtype, options)


def _as_without_vectors(w: Data, dtype: DType, options: dict[str, Data]) -> Data:
    """Eigenvalues in the order that ARPACK leaves them in when it is not asked for vectors."""
    sigma, which = options.get("sigma"), options.get("which", "LM")
    if sigma is not None and dtype.kind == "f":
        return w
    shifted = w if sigma is None else 1 / (w - sigma)
    merit = abs(shifted) if which in ("LM", "SM") else shifted
    return owner(w).getitem(w, np.argsort(-merit if which in ("SM", "SA") else merit))


eigsh = _drop_in(
    scipy.sparse.linalg.eigsh, _eigenpairs, "A few eigenpairs of a symmetric or Hermitian matrix."
)
