"""SciPy's fourteen sparse classes, as labels on one representation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse

from algrad.algebra.arraytype import Data
from algrad.errors import UnsupportedError
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.pattern import Pattern

FORMATS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"


class SparseKind(NamedTuple):
    """Which class of SciPy's a matrix stands for. A vector is kept as a matrix with one row."""

    format: str
    is_matrix: bool = False  # for which `*` is the matrix product
    is_vector: bool = False

    @classmethod
    def of(cls, x: Data) -> SparseKind:
        if x.ndim > 2:
            raise UnsupportedError(
                f"algrad's sparse arrays have one or two axes, and this one has {x.ndim}",
                "Reshape it to a matrix.",
            )
        return cls(x.format, isinstance(x, scipy.sparse.spmatrix), x.ndim == 1)

    @property
    def name(self) -> str:
        return f"{self.format}_{'matrix' if self.is_matrix else 'array'}"

    @property
    def scipy_class(self) -> Data:
        return getattr(scipy.sparse, self.name)


@cache
def result_kind(function: Callable[..., Data], *kinds: SparseKind | int) -> SparseKind:
    """The class that SciPy gives for such arguments. A number is the rank of a dense one."""

    def example(kind: SparseKind | int) -> Data:
        if isinstance(kind, int):
            return np.ones((2,) * kind)[()]
        return kind.scipy_class(np.ones(2 if kind.is_vector else (2, 2)))

    return SparseKind.of(function(*map(example, kinds)))


def in_order(matrix: SparseMatrix, format: str) -> SparseMatrix:
    """The matrix with its entries as a conversion to the format leaves them."""
    if format == "coo":
        return matrix
    return matrix.T.canonical().T if format == "csc" else matrix.canonical()


def to_scipy(pattern: Pattern, entries: Data, kind: SparseKind) -> Data:
    """SciPy's own object, with indices that it may change. The entries are in the kind's order."""
    if kind == ("csr", False, False):
        return pattern.csr(entries)
    shape = pattern.shape[kind.is_vector :]
    if kind.format in ("csr", "csc"):
        indices, starts = (pattern if kind.format == "csr" else pattern.T).compressed
        return kind.scipy_class((entries, indices.copy(), starts.copy()), shape)
    return kind.scipy_class(pattern.matrix(entries).reshape(shape))
