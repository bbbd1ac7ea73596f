"""Linear systems and inverses, and the factorisations that serve them."""

from __future__ import annotations

import operator

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.linalg.banded import SolveBanded
from algrad.algebra.operations.linalg.lu import LU, PERMUTATION
from algrad.algebra.operations.linalg.matrices import mirrored, positions, side, triangle
from algrad.algebra.operations.linalg.solving import SolveTriangular
from algrad.errors import ArgumentError
from algrad.numpy import linalg as la
from algrad.numpy.linalg.arguments import (
    as_lapack_dtype,
    as_matrix,
    bind_solver,
    conjugate_transpose,
    has_contents,
)
from algrad.numpy.operands import cast, operand, owner, require_option
from algrad.numpy.registry import implements
from algrad.shapes.constraints import larger

_DEFINITE, _TRIANGULAR = ("pos", "positive definite"), ("lower triangular", "upper triangular")
_SYMMETRIC, _HERMITIAN = ("sym", "symmetric"), ("her", "hermitian")
_HALF_WIDTHS = {"diagonal": 0, "tridiagonal": 1}
_STRUCTURES = (None, "gen", "general", "banded", *_HALF_WIDTHS)
_STRUCTURES += _DEFINITE + _SYMMETRIC + _HERMITIAN + _TRIANGULAR


def finite_operand(x: Data, check_finite: bool) -> Data:
    """`x` as an operand. With `check_finite`, raise if it is known to hold inf or NaN."""
    x = operand(x)
    if check_finite and has_contents(x) and not np.all(np.isfinite(x)):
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
    require_option("scipy.linalg.solve_triangular", "trans", trans, 0, 1, 2, "N", "T", "C")
    a, b = (
        as_matrix(finite_operand(a, check_finite), "solve_triangular"),
        finite_operand(b, check_finite),
    )
    if trans not in (0, "N"):
        a, lower = conjugate_transpose(a) if trans in (2, "C") else a.mT, not lower
    return bind_solver(SolveTriangular(bool(lower), bool(unit_diagonal)), a, b)


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Data, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Data:
    """The triangular factor of a positive definite matrix, from that triangle of it alone."""
    return la.cholesky(finite_operand(a, check_finite), upper=not lower)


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
    c, b = finite_operand(c_and_lower[0], check_finite), finite_operand(b, check_finite)
    low = c if c_and_lower[1] else conjugate_transpose(c)
    half = bind_solver(SolveTriangular(), low, b if b.ndim != 1 else b[:, None])
    x = bind_solver(SolveTriangular(lower=False), conjugate_transpose(low), half)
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
    require_option("scipy.linalg.solve", "assume_a", assume_a, *_STRUCTURES)
    a, b = as_matrix(finite_operand(a, check_finite), "solve"), finite_operand(b, check_finite)
    g = owner(a)
    if assume_a in _TRIANGULAR:
        return solve_triangular(
            a, b, int(transposed), assume_a == _TRIANGULAR[0], check_finite=False
        )
    if assume_a in _DEFINITE:
        factor = la.cholesky(a, upper=not lower)
        return cho_solve((g.conj(factor) if transposed else factor, lower), b, check_finite=False)
    if assume_a in _HERMITIAN:
        a = mirrored(g, a if lower else conjugate_transpose(a))
    elif assume_a in _SYMMETRIC:
        a = triangle(g, a, lower) + triangle(g, a, lower, strict=True).mT
    elif assume_a in _HALF_WIDTHS:
        a = g.where(abs(g.subtract(*positions(g, a))) <= _HALF_WIDTHS[assume_a], a, 0)
    return la.solve(a.mT if transposed else a, b)


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Data,
    b: Data,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Data:
    """The `x` for which `a @ x == b`, where `ab[u + i - j, j]` is `a[i, j]`."""
    lower, upper = map(operator.index, l_and_u)
    if lower < 0 or upper < 0:
        raise ArgumentError(f"solve_banded cannot have {lower} and {upper} diagonals")
    ab, b = finite_operand(ab, check_finite), finite_operand(b, check_finite)
    return bind_solver(SolveBanded(lower, upper), ab, b)


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Data, Data]:
    """The argument for `lu_solve`, of a square matrix."""
    packed, swaps = LU(*as_lapack_dtype(finite_operand(a, check_finite)))
    return packed, swaps


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: tuple[Data, Data],
    b: Data,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Data:
    """The `x` for which `a @ x == b`, given `lu_factor(a)`; `trans` transposes `a` first."""
    packed, b = as_lapack_dtype(lu_and_piv[0], finite_operand(b, check_finite))
    swap, x = PERMUTATION(operand(lu_and_piv[1])), b if b.ndim != 1 else b[:, None]
    x = x if trans else swap @ x
    for lower in (False, True) if trans else (True, False):
        x = solve_triangular(packed, x, trans, lower, unit_diagonal=lower, check_finite=False)
    x = swap.mT @ x if trans else x
    return x if b.ndim != 1 else x[..., 0]


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Data,
    b: Data,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Data, Data, Data, Data]:
    """As `numpy.linalg.lstsq`, but the residual for a vector is a scalar."""
    # Given a `cond`, gelsy drops columns where the other drivers drop singular values.
    drivers = (None, "gelsd", "gelss", *["gelsy"] * (cond is None))
    require_option("scipy.linalg.lstsq", "lapack_driver", lapack_driver, *drivers)
    a, b = finite_operand(a, check_finite), finite_operand(b, check_finite)
    x, residuals, rank, s = la.lstsq(a, b, -1 if cond is None else cond)
    if lapack_driver == "gelsy":
        return x, np.zeros(0, x.dtype), cast(rank, int), None
    return x, residuals[0] if b.ndim == 1 and residuals.size else residuals, cast(rank, int), s


@implements(scipy.linalg.pinv)
def pinv(
    a: Data,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Data:
    """The pseudo-inverse, without the singular values up to `atol + rtol * max(s)`."""
    a = as_matrix(finite_operand(a, check_finite), "pinv")
    if (atol or 0) < 0 or (rtol or 0) < 0:
        raise ArgumentError("atol and rtol cannot be negative")
    if not (atol or return_rank):
        return la.pinv(a, rtol=rtol)
    s = la.svdvals(owner(a).stop_gradient(a))
    largest = np.max(s, -1, initial=0)
    cutoff: Data = larger(*a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol
    if atol:
        cutoff = rtol = cutoff + atol / np.where(largest == 0, 1, largest)
    y = la.pinv(a, rtol=rtol)
    return (y, np.sum(s > (cutoff * largest)[..., None], -1)) if return_rank else y


@implements(scipy.linalg.inv)
def inv(
    a: Data,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Data:
    """The inverse. A matrix assumed symmetric is read from one triangle."""
    a = as_matrix(finite_operand(a, check_finite), "inv")
    if assume_a in (None, "gen", "general"):
        return la.inv(a)
    side(a, "inv")
    identity = cast(owner(a).equal(*positions(owner(a), a)), a.dtype)
    y = solve(a, identity, lower, check_finite=False, assume_a=assume_a)
    return np.where(identity == 0, a, y) if assume_a == "diagonal" else y  # as SciPy leaves it


@implements(scipy.linalg.det)
def det(a: Data, overwrite_a: bool = False, check_finite: bool = True) -> Data:
    """The determinant, in double precision."""
    y = la.det(finite_operand(a, check_finite))
    return cast(y, np.promote_types(y.dtype, float))
