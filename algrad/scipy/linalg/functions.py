"""Functions of a whole matrix, and matrix equations."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.operations.linalg.functions import EXPM, LOGM, SOLVE_SYLVESTER, SQRTM
from algrad.numpy.linalg.arguments import as_lapack_dtype, conjugate_transpose, has_contents
from algrad.numpy.operands import cast, operand
from algrad.numpy.registry import implements


@implements(scipy.linalg.expm)
def expm(A: Data) -> Data:
    """The matrix exponential."""
    return EXPM(*as_lapack_dtype(A))


def _on_principal_branch(op: Operation, a: Data) -> Data:
    (a,) = as_lapack_dtype(a)
    y = op(a)
    if a.dtype.kind == "f" and has_contents(y) and np.any(np.isnan(y)):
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
    return SOLVE_SYLVESTER(*as_lapack_dtype(a, b, q))


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Data, q: Data) -> Data:
    """The `x` for which `a @ x + x @ a.H == q`."""
    return solve_sylvester(a, conjugate_transpose(operand(a)), q)
