"""`scipy.sparse`, with entries that may be tracked. On plain data it gives SciPy's own objects.

>>> import algrad as ag, numpy as np
>>> def total(k):
...     return np.sum(diags_array([k, -1.0], offsets=[0, 1], shape=(3, 3)) @ np.arange(3.0))
>>> ag.grad(total)(np.ones(3))
array([0., 1., 2.])
"""

import scipy.sparse

from algrad.algebra.arraytype import Data
from algrad.algebra.hooks import load
from algrad.scipy.refusals import fallback_getattr
from algrad.scipy.sparse.construction import (
    block_array,
    block_diag,
    bmat,
    diags,
    diags_array,
    hstack,
    instance_test,
    issparse,
    isspmatrix,
    kron,
    kronsum,
    sparray,
    sparse_class,
    spdiags,
    spmatrix,
    tril,
    triu,
    vstack,
)

__all__ = [
    "block_array",
    "block_diag",
    "bmat",
    "bsr_array",
    "bsr_matrix",
    "coo_array",
    "coo_matrix",
    "csc_array",
    "csc_matrix",
    "csr_array",
    "csr_matrix",
    "dia_array",
    "dia_matrix",
    "diags",
    "diags_array",
    "dok_array",
    "dok_matrix",
    "hstack",
    "issparse",
    "isspmatrix",
    "isspmatrix_bsr",
    "isspmatrix_coo",
    "isspmatrix_csc",
    "isspmatrix_csr",
    "isspmatrix_dia",
    "isspmatrix_dok",
    "isspmatrix_lil",
    "kron",
    "kronsum",
    "lil_array",
    "lil_matrix",
    "sparray",
    "spdiags",
    "spmatrix",
    "tril",
    "triu",
    "vstack",
]

bsr_array, bsr_matrix = sparse_class("bsr", False), sparse_class("bsr", True)
coo_array, coo_matrix = sparse_class("coo", False), sparse_class("coo", True)
csc_array, csc_matrix = sparse_class("csc", False), sparse_class("csc", True)
csr_array, csr_matrix = sparse_class("csr", False), sparse_class("csr", True)
dia_array, dia_matrix = sparse_class("dia", False), sparse_class("dia", True)
dok_array, dok_matrix = sparse_class("dok", False), sparse_class("dok", True)
lil_array, lil_matrix = sparse_class("lil", False), sparse_class("lil", True)
isspmatrix_bsr = instance_test(bsr_matrix)
isspmatrix_coo = instance_test(coo_matrix)
isspmatrix_csc = instance_test(csc_matrix)
isspmatrix_csr = instance_test(csr_matrix)
isspmatrix_dia = instance_test(dia_matrix)
isspmatrix_dok = instance_test(dok_matrix)
isspmatrix_lil = instance_test(lil_matrix)

_from_scipy = fallback_getattr(scipy.sparse, "scipy.sparse")


def __getattr__(name: str) -> Data:
    return load(f"{__name__}.linalg") if name == "linalg" else _from_scipy(name)
