"""`scipy.linalg`.

No function overwrites its argument, though `overwrite_a` allows it to. `check_finite` applies
where the contents are there to check, and so not under `jit` or `vmap`.

>>> import algrad as ag, numpy as np
>>> ag.grad(lambda a: np.trace(expm(a)))(np.zeros((2, 2))).round(12)
array([[1., 0.],
       [0., 1.]])
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Data, broadcast_shapes, result_dtype
from algrad.algebra.errors import ArgumentError
from algrad.algebra.operation import Operation
from algrad.algebra.operations.linalg.functions import EXPM, LOGM, SOLVE_SYLVESTER, SQRTM
from algrad.algebra.operations.linalg.matrices import mirrored, triangle
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.numpy import linalg as la
from algrad.numpy.linalg.arguments import floating, hermitian_of, known, matrix, solved
from algrad.numpy.operands import cast, filled, only, operand, owner, positions
from algrad.numpy.registry import implements
from algrad.scipy.refusals import borrowed

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "circulant",
    "det",
    "eigh",
    "eigvalsh",
    "expm",
    "inv",
    "logm",
    "norm",
    "polar",
    "qr",
    "solve",
    "solve_continuous_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "toeplitz",
]


def _checked(x: Data, check_finite: bool) -> Data:
    x = operand(x)
    if check_finite and known(x) is not None and not np.isfinite(known(x)).all():
        raise ArgumentError("array must not contain infs or NaNs", "Or pass check_finite=False.")
    return x


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Data,
    b: Data,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Data:
    """The `x` for which `a @ x == b`, from one triangle of `a`; `trans` transposes that first."""
    only("scipy.linalg.solve_triangular", "trans", trans, 0, 1, 2, "N", "T", "C")
    a, b = matrix(_checked(a, check_finite), "solve_triangular"), _checked(b, check_finite)
    if trans not in (0, "N"):
        a, lower = hermitian_of(a) if trans in (2, "C") else a.mT, not lower
    return solved(SolveTriangular(bool(lower), bool(unit_diagonal)), a, b)


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Data, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Data:
    """The triangular factor of a positive definite matrix, from that triangle of it alone."""
    return la.cholesky(_checked(a, check_finite), upper=not lower)


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Data, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Data, bool]:
    """The argument for `cho_solve`. The triangle that SciPy leaves unspecified is zero."""
    return cholesky(a, lower, check_finite=check_finite), lower


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[Data, bool], b: Data, overwrite_b: bool = False, check_finite: bool = True
) -> Data:
    """The `x` for which `a @ x == b`, given `cho_factor(a)`."""
    c, b = _checked(c_and_lower[0], check_finite), _checked(b, check_finite)
    low = c if c_and_lower[1] else hermitian_of(c)
    half = solved(SolveTriangular(), low, b if b.ndim != 1 else b[:, None])
    x = solved(SolveTriangular(lower=False), hermitian_of(low), half)
    return x if b.ndim != 1 else x[..., 0]


@implements(scipy.linalg.solve)
def solve(
    a: Data,
    b: Data,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Data:
    """The `x` for which `a @ x == b`. A matrix assumed symmetric is read from one triangle."""
    general, definite = (None, "gen", "general"), ("pos", "positive definite")
    symmetric, hermitian = ("sym", "symmetric"), ("her", "hermitian")
    triangular = ("lower triangular", "upper triangular")
    kinds = general + definite + symmetric + hermitian + triangular
    only("scipy.linalg.solve", "assume_a", assume_a, *kinds)
    a, b = matrix(_checked(a, check_finite), "solve"), _checked(b, check_finite)
    g = owner(a)
    if assume_a in triangular:
        return solve_triangular(
            a, b, int(transposed), assume_a == triangular[0], check_finite=False
        )
    if assume_a in definite:
        factor = la.cholesky(a, upper=not lower)
        return cho_solve((g.conj(factor) if transposed else factor, lower), b, check_finite=False)
    if assume_a in hermitian:
        a = mirrored(g, a if lower else hermitian_of(a))
    elif assume_a in symmetric:
        a = triangle(g, a, lower) + triangle(g, a, lower, strict=True).mT
    return la.solve(a.mT if transposed else a, b)


@implements(scipy.linalg.inv)
def inv(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The inverse."""
    return la.inv(_checked(a, check_finite))


@implements(scipy.linalg.det)
def det(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The determinant, in double precision."""
    y = la.det(_checked(a, check_finite))
    return cast(y, np.promote_types(y.dtype, float))


@implements(scipy.linalg.norm)
def norm(
    a: Data, ord: Data = None, axis: Data = None, keepdims: bool = False, check_finite: bool = True
) -> Data:
    """As `numpy.linalg.norm`."""
    return la.norm(_checked(a, check_finite), ord, axis, keepdims)


@implements(scipy.linalg.qr)
def qr(
    a: Data, *, overwrite_a: bool = False, mode: str = "full", check_finite: bool = True
) -> Data:
    """Orthonormal columns and an upper triangle. The derivative needs full rank."""
    only("scipy.linalg.qr", "mode", mode, "full", "economic", "r")
    q, r = la.qr(_checked(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.svd)
def svd(
    a: Data,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Data:
    """As `numpy.linalg.svd`."""
    return la.svd(_checked(a, check_finite), full_matrices, compute_uv)


@implements(scipy.linalg.svdvals)
def svdvals(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The singular values, in descending order."""
    return la.svdvals(_checked(a, check_finite))


@implements(scipy.linalg.polar)
def polar(a: Data, side: str = "right") -> tuple[Data, Data]:
    """A unitary factor, and a positive semidefinite one that goes on the given `side` of it."""
    only("scipy.linalg.polar", "side", side, "right", "left")
    a = operand(a)
    u, _, vh = la.svd(a, full_matrices=False)
    unitary = u @ vh
    return unitary, hermitian_of(unitary) @ a if side == "right" else a @ hermitian_of(unitary)


@implements(scipy.linalg.eigh)
def eigh(
    a: Data,
    b: Data = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Data = None,
) -> Data:
    """The solutions of `a @ v == w * (b @ v)`. A vector's sign may differ from SciPy's."""
    a = matrix(_checked(a, check_finite), "eigh")
    a = a if lower else hermitian_of(a)
    first, last = (0, None) if subset_by_index is None else subset_by_index
    chosen = ..., slice(first, None if last is None else last + 1)
    if b is not None:  # in the basis where b is the identity
        low = la.cholesky(_checked(b if lower else hermitian_of(operand(b)), check_finite))
        half = solved(SolveTriangular(), low, mirrored(owner(a), a))
        a = solved(SolveTriangular(), low, hermitian_of(half))
    if eigvals_only:
        return la.eigvalsh(a)[chosen]
    w, v = (x[chosen] for x in la.eigh(a))
    return w, v if b is None else solved(SolveTriangular(lower=False), hermitian_of(low), v)


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Data, b: Data = None, **options: Data) -> Data:
    """The eigenvalues of `eigh`, which has the same options."""
    return eigh(a, b, eigvals_only=True, **options)


@implements(scipy.linalg.expm)
def expm(A: Data) -> Data:
    """The matrix exponential."""
    return EXPM(*floating(A))


def _on_principal_branch(op: Operation, a: Data) -> Data:
    (a,) = floating(a)
    y = op(a)
    if a.dtype.kind == "f" and known(y) is not None and np.isnan(known(y)).any():
        return op(cast(a, np.result_type(a.dtype, 1j)))
    return y


@implements(scipy.linalg.sqrtm)
def sqrtm(A: Data) -> Data:
    """The principal square root. Under `jit`, a real matrix with no real root gives NaN."""
    return _on_principal_branch(SQRTM, A)


@implements(scipy.linalg.logm)
def logm(A: Data) -> Data:
    """The principal logarithm. Under `jit`, a real matrix with no real one gives NaN."""
    return _on_principal_branch(LOGM, A)


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Data, b: Data, q: Data) -> Data:
    """The `x` for which `a @ x + x @ b == q`."""
    return SOLVE_SYLVESTER(*floating(a, b, q))


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Data, q: Data) -> Data:
    """The `x` for which `a @ x + x @ a.H == q`."""
    return solve_sylvester(a, hermitian_of(operand(a)), q)


@implements(scipy.linalg.block_diag)
def block_diag(*arrs: Data) -> Data:
    """A matrix with these along its diagonal, and zeros elsewhere."""
    blocks = [np.atleast_2d(operand(x)) for x in arrs]
    g, dtype = owner(*blocks), result_dtype(*blocks)
    stack = broadcast_shapes(*(x.shape[:-2] for x in blocks))
    rows, before, width = [], 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        height, after = x.shape[-2], width - before - x.shape[-1]
        left, right = (filled((*stack, height, n), 0, dtype, *blocks) for n in (before, after))
        rows.append(g.concat([left, g.broadcast_to(x, (*stack, *x.shape[-2:])), right], -1))
        before += x.shape[-1]
    return g.concat(rows, -2)


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Data, r: Data = None) -> Data:
    """The matrix with constant diagonals whose first column is `c`, and first row `r`."""
    c = np.atleast_1d(operand(c))
    r = np.conj(c) if r is None else np.atleast_1d(operand(r))
    g, m, n = owner(c, r), c.shape[-1], r.shape[-1]
    entries = g.concat([c[..., ::-1], r[..., 1:]], -1)
    return g.getitem(
        entries, (..., positions(n, entries) + (m - 1 - positions(m, entries))[:, None])
    )


@implements(scipy.linalg.circulant)
def circulant(c: Data) -> Data:
    """The matrix whose columns are the rotations of `c`."""
    c = np.atleast_1d(operand(c))
    return toeplitz(c, np.roll(c[..., ::-1], 1, -1))


__getattr__ = borrowed(scipy.linalg, "scipy.linalg")
