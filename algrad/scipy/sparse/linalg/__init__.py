"""`scipy.sparse.linalg`, for matrices, operators and right-hand sides that may be tracked.

>>> import algrad as ag, numpy as np
>>> from algrad.scipy.sparse import diags_array
>>> ag.grad(lambda d: spsolve(diags_array(d), np.ones(2)).sum())(np.array([1.0, 2.0]))
array([-1.  , -0.25])
"""

import scipy.sparse.linalg

from algrad.scipy.refusals import fallback_getattr
from algrad.scipy.sparse.linalg.direct import (
    SuperLU,
    factorized,
    inv,
    spilu,
    splu,
    spsolve,
    spsolve_triangular,
)
from algrad.scipy.sparse.linalg.functions import matrix_power, norm
from algrad.scipy.sparse.linalg.iterative import (
    bicg,
    bicgstab,
    cg,
    cgs,
    eigsh,
    gcrotmk,
    gmres,
    lgmres,
    minres,
    tfqmr,
)
from algrad.scipy.sparse.linalg.operators import LinearOperator, aslinearoperator

__all__ = [
    "LinearOperator",
    "SuperLU",
    "aslinearoperator",
    "bicg",
    "bicgstab",
    "cg",
    "cgs",
    "eigsh",
    "factorized",
    "gcrotmk",
    "gmres",
    "inv",
    "lgmres",
    "matrix_power",
    "minres",
    "norm",
    "spilu",
    "splu",
    "spsolve",
    "spsolve_triangular",
    "tfqmr",
]

__getattr__ = fallback_getattr(scipy.sparse.linalg, "scipy.sparse.linalg")
