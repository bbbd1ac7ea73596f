"""`scipy.linalg`.

No function overwrites its argument, though `overwrite_a` allows it to. `check_finite` applies
where the contents are there to check, and so not under `jit` or `vmap`.

>>> import algrad as ag, numpy as np
>>> ag.grad(lambda a: np.trace(expm(a)))(np.zeros((2, 2))).round(12)
array([[1., 0.],
       [0., 1.]])
"""

import scipy.linalg

from algrad.scipy.linalg.decompositions import norm, polar, qr, svd, svdvals
from algrad.scipy.linalg.eigenvalues import eig, eigh, eigvals, eigvalsh
from algrad.scipy.linalg.functions import (
    expm,
    logm,
    solve_continuous_lyapunov,
    solve_sylvester,
    sqrtm,
)
from algrad.scipy.linalg.solving import (
    cho_factor,
    cho_solve,
    cholesky,
    det,
    inv,
    lstsq,
    lu_factor,
    lu_solve,
    pinv,
    solve,
    solve_banded,
    solve_triangular,
)
from algrad.scipy.linalg.structured import block_diag, circulant, toeplitz
from algrad.scipy.refusals import fallback_getattr

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "circulant",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "logm",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "polar",
    "qr",
    "solve",
    "solve_banded",
    "solve_continuous_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "sqrtm",
    "svd",
    "svdvals",
    "toeplitz",
]

__getattr__ = fallback_getattr(scipy.linalg, "scipy.linalg")
