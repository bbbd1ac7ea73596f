"""The contents of a sparse array with tracked entries: its formats, its indexing, its changes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
import scipy.sparse

from algrad.algebra.arraytype import Data, DType, dtype_of
from algrad.algebra.dispatch import Origin, is_value
from algrad.algebra.sparse_protocol import as_opaque, is_in_sparse_operator, is_sparse
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import running
from algrad.errors import ArgumentError, MemberError, ShapeError, UsageError, is_users
from algrad.numpy.matrix_value import MatrixValue
from algrad.numpy.operands import concrete, operand
from algrad.scipy.sparse.edits import EditLog, is_position, is_small, selected_keys
from algrad.scipy.sparse.formats import FORMATS, SparseKind, in_order, to_scipy
from algrad.solvers.sparse.matrix import SparseMatrix, by_numbering
from algrad.solvers.sparse.pattern import Pattern

# Functions that ask for a class on behalf of their caller.
_ASK_FOR_OTHERS = "__instancecheck__", "_isinstance", "issparse", "isspmatrix"


class _Superseded(Origin):
    """Marks the entries that a compressed array had before it was assigned to."""

    def refresh(self, value: Data) -> None:
        raise UsageError(
            "this shares its entries with a sparse array that has since been assigned to, and in "
            "SciPy it might or might not have changed too",
            "Assign to a .copy() of that array.",
        )


def _conversion(format: str) -> Callable[..., Data]:
    def convert(self: Storage, copy: bool = False) -> Data:
        return self.asformat(format, copy)

    return convert


class Storage:
    """`matrix` has its entries in the order of SciPy's `data`, for COO, CSR and CSC."""

    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def __init__(self, matrix: SparseMatrix, kind: SparseKind) -> None:
        self._contents: SparseMatrix | EditLog = matrix
        self.kind, self.format = kind, kind.format
        self.shape: tuple[int, ...] = matrix.shape[kind.is_vector :]
        self.ndim = len(self.shape)

    @classmethod
    def of(cls, x: Data) -> Self:
        """`x` in this class, if it is one of SciPy's. A dense array becomes a COO array."""
        if isinstance(x, cls):
            return x
        if not is_sparse(x):
            x = unboxed(operand(x.A if isinstance(x, MatrixValue | np.matrix) else x))
            if is_value(x) and x.ndim <= 2:
                return cls(
                    SparseMatrix.full(np.atleast_2d(x)), SparseKind("coo", is_vector=x.ndim == 1)
                )
            x = scipy.sparse.coo_array(np.atleast_1d(x))
        kind = SparseKind.of(x)
        return cls(SparseMatrix.of(x), kind)

    @classmethod
    def make(cls, matrix: SparseMatrix, kind: SparseKind) -> Data:
        """A result: SciPy's own object if nothing in it is tracked, and nothing is about to be."""
        entries = unboxed(matrix.entries)
        if is_value(entries) or (kind.format in ("lil", "dok") and running()):
            return cls(matrix, kind)
        return to_scipy(matrix.pattern, entries.copy(), kind)

    @classmethod
    def ordered(cls, matrix: SparseMatrix, kind: SparseKind) -> Data:
        """As `make`, from entries in any order."""
        return cls.make(in_order(matrix, kind.format), kind)

    @classmethod
    def moved(cls, move: Callable[..., Data], *arrays: Data) -> Data:
        """The result of a function of SciPy's that only moves the elements of dense arrays."""
        numbers, elements = by_numbering(move, *arrays)
        if not is_sparse(numbers):
            return dense_result(elements(numbers), isinstance(numbers, np.matrix))
        kind, coo = SparseKind.of(numbers), numbers.tocoo()
        if not coo.data.all():  # the padding of a block
            coo.eliminate_zeros()
        return cls.make(SparseMatrix(Pattern.of(coo), elements(coo.data)), kind)

    @classmethod
    def rearranged(cls, move: Callable[..., Data], *xs: Data) -> Data:
        """The result of a function of SciPy's that only moves the entries of sparse arrays."""
        kinds = [cls.of(x).kind for x in xs]
        parts = [
            in_order(cls.of(x).matrix, "csc" if kind.format == "csc" else "csr")
            for x, kind in zip(xs, kinds)
        ]

        def on_numbers(*numbers: Data) -> Data:
            return move(*map(to_scipy, (part.pattern for part in parts), numbers, kinds))

        return cls.moved(on_numbers, *(part.entries for part in parts))

    @property
    def matrix(self) -> SparseMatrix:
        if isinstance(self._contents, EditLog):
            self._contents = in_order(self._contents.applied(), self.format)
        return self._contents

    @property
    def dtype(self) -> DType:
        contents = self._contents
        return contents.dtype if isinstance(contents, EditLog) else dtype_of(contents.entries)

    @property
    def nnz(self) -> int:
        return len(self.matrix.pattern)

    size = nnz

    @property
    def data(self) -> Data:
        self._require("data", "coo", "csr", "csc")
        return self.matrix.entries

    @data.setter
    def data(self, entries: Data) -> None:
        if (entries := operand(entries)).shape != self.data.shape:
            raise ShapeError(f"this array has {self.nnz} entries, and not {entries.shape}")
        if entries is not self.data:  # which it is after `A.data *= 2`
            self._replace(SparseMatrix(self.matrix.pattern, entries))

    @property
    def coords(self) -> tuple[Data, ...]:
        self._require("coords", "coo")
        return (self.row, self.col)[self.kind.is_vector :]

    @property
    def row(self) -> Data:
        self._require("row", "coo")
        return self.matrix.pattern.rows

    @property
    def col(self) -> Data:
        self._require("col", "coo")
        return self.matrix.pattern.columns

    @property
    def indices(self) -> Data:
        return self._compressed("indices")[0]

    @property
    def indptr(self) -> Data:
        return self._compressed("indptr")[1]

    def _compressed(self, name: str) -> tuple[Data, Data]:
        self._require(name, "csr", "csc")
        return (self.matrix if self.format == "csr" else self.matrix.T).pattern.compressed

    def _require(self, name: str, *formats: str) -> None:
        if self.format not in formats:
            raise MemberError(
                f"a {self.kind.name} with tracked entries has no .{name}",
                f"Convert it with .to{formats[0]}().",
            )

    def asformat(self, format: str | None, copy: bool = False) -> Data:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in FORMATS:
            raise ArgumentError(f"Format {format} is unknown.")
        return self.ordered(self._copied(), self.kind._replace(format=format))

    tobsr, tocoo, tocsc, tocsr, todia, todok, tolil = map(_conversion, FORMATS)

    def copy(self) -> Data:
        return self.make(self._copied(), self.kind)

    def _copied(self) -> SparseMatrix:
        return SparseMatrix(self.matrix.pattern, self.matrix.g.copy(unboxed(self.matrix.entries)))

    def __copy__(self) -> Self:
        return type(self)(self.matrix, self.kind)

    def __deepcopy__(self, memo: object) -> Data:
        return self.copy()

    def __getitem__(self, key: Data) -> Data:
        key, matrix = _plain_key(key), self._contents
        if type(key) is tuple and len(key) == self.ndim == 2 and all(map(is_position, key)):
            log = matrix if isinstance(matrix, EditLog) else EditLog(matrix)
            found = log.read(np.atleast_1d(selected_keys(key, self.shape))).entries
            return found[0] if found.size else self.dtype.type(0)
        if isinstance(matrix, EditLog) and is_small(key, self.shape):
            matrix = matrix.read(np.unique(selected_keys(key, self.shape)))
        else:
            matrix = self.matrix
        return self.rearranged(lambda numbers: numbers[key], type(self)(matrix, self.kind))

    def __setitem__(self, key: Data, x: Data) -> None:
        key = _plain_key(key)
        if is_sparse(x):
            block = self.of(x).matrix.canonical()
            places = self._block_keys(key, block)
            self._clear(key)
            return self._log().write(places, block.entries)
        x = operand(x.A if isinstance(x, MatrixValue | np.matrix) else x)
        if not (x.shape or is_value(x) or x or is_small(key, self.shape)):
            return self._clear(key)
        keys = selected_keys(key, self.shape)
        x = x.reshape(keys.shape) if x.squeeze().shape == keys.squeeze().shape else x
        self._log().write(keys.ravel(), np.broadcast_to(x, keys.shape).ravel())

    def _block_keys(self, key: Data, block: SparseMatrix) -> Data:
        """Where the entries of a sparse block go. For slices, nothing dense is made."""
        grids = (np.broadcast_to(x, self.shape)[key] for x in np.indices(self.shape, sparse=True))
        places = []
        for grid in grids:
            if grid.squeeze().shape != tuple(n for n in block.shape if n != 1):
                raise ShapeError(f"a block of shape {block.shape} cannot fill {grid.shape}")
            places.append(grid.reshape(block.shape)[block.pattern.rows, block.pattern.columns])
        return np.ravel_multi_index(places, self.shape)

    def _clear(self, key: Data) -> None:
        """Remove the entries that an index selects, in time that does not depend on its area."""
        matrix = in_order(self.matrix, self.format)
        numbers = to_scipy(matrix.pattern, np.arange(1, len(matrix.pattern) + 1), self.kind)
        found = numbers.tocsr()[key]
        kept = np.ones(len(matrix.pattern) + 1, bool)
        kept[found.data if is_sparse(found) else found] = False
        self._replace(matrix.select(kept[1:]))

    def setdiag(self, values: Data, k: int = 0) -> None:
        rows, columns = self.shape
        if not -rows < k < columns:
            raise ArgumentError("k exceeds array dimensions")
        values, length = operand(values), min(rows + min(k, 0), columns - max(k, 0))
        steps = np.arange(min(length, len(values)) if values.shape else length)
        self[steps - min(k, 0), steps + max(k, 0)] = values[steps] if values.shape else values

    def sum_duplicates(self) -> None:
        merged = in_order(self.matrix, "csr" if self.format == "coo" else self.format)
        if merged.pattern != self.matrix.pattern:  # otherwise the entries stay shared
            self._contents = merged

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        """Does nothing: an entry that is zero may still have a derivative."""

    def _log(self) -> EditLog:
        if not isinstance(self._contents, EditLog):
            self._replace(EditLog(self._contents))
        assert isinstance(self._contents, EditLog)
        return self._contents

    def _replace(self, contents: SparseMatrix | EditLog) -> None:
        if isinstance(self._contents, SparseMatrix) and is_value(entries := self._contents.entries):
            entries[:0] = 0  # this raises if they are an argument's, which the caller keeps
            if self.format in ("csr", "csc"):
                entries.origin = _Superseded()
        self._contents = contents

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance` and `issparse`, it is of SciPy's class, as in a plain call.

        SciPy's own code is told the truth, or it would reach for the entries as an ndarray.
        """
        asker = sys._getframe(1)
        while asker.f_back and asker.f_code.co_name.startswith(_ASK_FOR_OTHERS):
            asker = asker.f_back
        return self.kind.scipy_class if is_users(asker) else type(self)

    def __array__(self, dtype: Data = None, copy: bool | None = None) -> Data:
        if is_in_sparse_operator(sys._getframe(1)):
            return as_opaque(self)
        raise UsageError(
            f"a {self.kind.name} with tracked entries went to code that needs one of SciPy's own",
            "Import sparse and sparse.linalg from algrad.scipy. For a dense array, use .toarray().",
        )

    def __repr__(self) -> str:
        shape = " ".join(map(str, self.shape))
        return f"<{self.kind.name} {self.dtype}[{shape}] with {self.nnz} tracked entries>"


def dense_result(x: Data, is_matrix: bool) -> Data:
    """A dense result, which for SciPy's older classes is an `np.matrix`."""
    if not x.shape:
        return x[()]
    if not is_matrix:
        return x
    return MatrixValue(x) if is_value(x) else x.view(np.matrix)


def _plain_key(key: Data) -> Data:
    if type(key) is tuple:
        return tuple(map(_plain_key, key))
    return concrete(key, "an index into a sparse array")[()] if is_value(key) else key
