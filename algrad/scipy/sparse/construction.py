"""SciPy's sparse classes, and its functions that build a sparse array from parts."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Iterable
from functools import partial, wraps

import numpy as np
import scipy.sparse

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.sparse_protocol import is_sparse
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import running
from algrad.errors import ShapeError
from algrad.numpy.matrix_value import MatrixValue
from algrad.numpy.operands import cast, concrete, operand
from algrad.numpy.registry import Function, involves_algrad
from algrad.scipy.sparse.formats import SparseKind
from algrad.scipy.sparse.value import SparseValue
from algrad.solvers.sparse.matrix import SparseMatrix
from algrad.solvers.sparse.pattern import Pattern


def is_tracked(xs: Iterable[Data]) -> bool:
    """Whether `xs`, or a list among them, holds a value or a sparse array of algrad's."""
    return involves_algrad(xs) or any(map(_holds_sparse_value, xs))


def _holds_sparse_value(x: Data) -> bool:
    if isinstance(x, list | tuple):
        return not {float, int}.issuperset(map(type, x)) and any(map(_holds_sparse_value, x))
    return isinstance(x, SparseValue)


def stands_for(
    original: Function, is_needed: Callable[[list[Data]], bool] = is_tracked
) -> Callable[[Function], Function]:
    """Make a drop-in that is SciPy's function `original` unless an argument is tracked."""

    def decorate(implementation: Function) -> Function:
        @wraps(original)
        def drop_in(*args: Data, **options: Data) -> Data:
            needed = is_needed([*args, *options.values()])
            return (implementation if needed else original)(*args, **options)

        drop_in.__doc__ = implementation.__doc__
        drop_in.__module__ = "algrad.scipy.sparse" + ".linalg" * (".linalg" in original.__module__)
        return drop_in

    return decorate


class DropInClass(ABCMeta):
    """The type of a class that stands in for one of SciPy's, which is its base.

    Calling it runs `construct`, and `isinstance` asks `includes`. A subclass is an ordinary class.
    """

    def __call__(cls, *args: Data, **options: Data) -> Data:
        return vars(cls).get("construct", super().__call__)(*args, **options)

    def __instancecheck__(cls, x: object) -> bool:
        includes = vars(cls).get("includes")
        if includes is None:
            return super().__instancecheck__(x)
        return isinstance(x, cls.__mro__[1]) or bool(includes(x))


def _drop_in_class(base: type, includes: Callable[[SparseKind], bool], construct: Function) -> Data:
    members = {
        "__doc__": f"As `scipy.sparse.{base.__name__}`, with entries that may be tracked.",
        "__module__": "algrad.scipy.sparse",
        "construct": construct,
        "includes": lambda x: isinstance(x, SparseValue) and includes(x.kind),
    }
    return DropInClass(base.__name__, (base,), members)


def sparse_class(format: str, is_matrix: bool) -> Data:
    kind = SparseKind(format, is_matrix)
    return _drop_in_class(kind.scipy_class, lambda k: k[:2] == kind[:2], partial(_construct, kind))


sparray = _drop_in_class(scipy.sparse.sparray, lambda k: not k.is_matrix, scipy.sparse.sparray)
spmatrix = _drop_in_class(scipy.sparse.spmatrix, lambda k: k.is_matrix, scipy.sparse.spmatrix)


def _construct(
    kind: SparseKind,
    arg1: Data,
    shape: Data = None,
    dtype: Data = None,
    copy: bool = False,
    **options: Data,
) -> Data:
    if not is_tracked([arg1]):
        made = kind.scipy_class(arg1, shape, dtype, copy, **options)
        # These two formats are there to be assigned to, and SciPy's own cannot take a value.
        return SparseValue.of(made) if kind.format in ("lil", "dok") and running() else made
    if type(arg1) is not tuple:
        source = SparseValue.of(arg1)
        if shape is not None and tuple(shape) != source.shape:
            raise ShapeError(f"inconsistent shapes: {shape} != {source.shape}")
    else:
        source = _from_parts(kind, cast(operand(arg1[0]), dtype), _plain(arg1[1:]), shape)
    source = SparseValue.of(source.asformat(kind.format, copy))
    matrix = SparseMatrix(source.matrix.pattern, cast(source.matrix.entries, dtype))
    return SparseValue.make(
        matrix, kind._replace(is_vector=source.ndim == 1 and not kind.is_matrix)
    )


def _from_parts(kind: SparseKind, data: Data, structure: Data, shape: Data) -> Data:
    """The array for `(data, coordinates)`, `(data, indices, indptr)` or `(data, offsets)`."""
    if kind.format == "dia" or data.ndim > 1:
        return SparseValue.moved(lambda x: kind.scipy_class((x, *structure), shape), data)
    # SciPy checks the structure, and finds the shape. As in SciPy, `data` is not copied.
    layout = scipy.sparse.coo_array if len(structure) == 1 else kind.scipy_class
    model = layout((np.ones(len(data)), *structure), shape)
    return SparseValue(SparseMatrix(Pattern.of(model), data), SparseKind.of(model))


def _plain(x: Data) -> Data:
    """Indices without their handles."""
    if is_value(x) or (type(x) is list and involves_algrad(x)):
        return concrete(x, "a position in a sparse array")
    return tuple(map(_plain, x)) if type(x) is tuple else x


def _diagonals(original: Function) -> Function:
    @stands_for(original)
    def build(diagonals: Data, *args: Data, **options: Data) -> Data:
        """A sparse array with the given diagonals."""
        offsets = args[0] if args else options.get("offsets", 0)
        one = np.ndim(offsets) == 0
        parts = [np.atleast_1d(operand(x)) for x in ([diagonals] if one else diagonals)]
        dtype = args[3] if len(args) > 3 else options.pop("dtype", None)
        parts = [cast(x, dtype) for x in parts]
        return SparseValue.moved(
            lambda *xs: original(xs[0] if one else xs, *args[:3], **options), *parts
        )

    return build


diags, diags_array = map(_diagonals, (scipy.sparse.diags, scipy.sparse.diags_array))


@stands_for(scipy.sparse.spdiags)
def spdiags(data: Data, *args: Data, **options: Data) -> Data:
    """A sparse matrix with the rows of `data` on the given diagonals, aligned by column."""
    return SparseValue.moved(lambda x: scipy.sparse.spdiags(x, *args, **options), operand(data))


def _as_sparse(x: Data) -> SparseValue:
    """An operand of a function that reads a dense array as a matrix, even if it is a vector."""
    if is_sparse(x) or isinstance(x, MatrixValue):
        return SparseValue.of(x)
    return SparseValue.of(np.atleast_2d(unboxed(operand(x))))


def _blocks(original: Function, depth: int) -> Function:
    """The drop-in for a function of a list of blocks, or for `depth` 2 of a list of such lists."""

    @stands_for(original)
    def build(blocks: Data, format: str | None = None, dtype: Data = None) -> Data:
        """A sparse array made of blocks."""
        rows = [list(row) for row in (blocks if depth == 2 else [blocks])]
        given = [x for row in rows for x in row if x is not None]

        def move(*numbered: Data) -> Data:
            # A dense block stays one, since the class of the result follows the sparse blocks.
            rest = iter(n if is_sparse(x) else n.toarray() for n, x in zip(numbered, given))
            grid = [[None if x is None else next(rest) for x in row] for row in rows]
            return original(grid if depth == 2 else grid[0], format=format)

        result = SparseValue.rearranged(move, *map(_as_sparse, given))
        return result if dtype is None else result.astype(dtype)

    return build


hstack, vstack = _blocks(scipy.sparse.hstack, 1), _blocks(scipy.sparse.vstack, 1)
block_diag = _blocks(scipy.sparse.block_diag, 1)
bmat, block_array = _blocks(scipy.sparse.bmat, 2), _blocks(scipy.sparse.block_array, 2)


@stands_for(scipy.sparse.tril)
def tril(A: Data, k: int = 0, format: str | None = None) -> Data:
    """The entries on and below a diagonal."""
    return SparseValue.rearranged(lambda x: scipy.sparse.tril(x, k, format), *_with_class(A))


@stands_for(scipy.sparse.triu)
def triu(A: Data, k: int = 0, format: str | None = None) -> Data:
    """The entries on and above a diagonal."""
    return SparseValue.rearranged(lambda x: scipy.sparse.triu(x, k, format), *_with_class(A))


def _with_class(*xs: Data) -> list[SparseValue]:
    """The operands in COO format: as arrays if any is a sparse array, and otherwise as matrices."""
    kind = SparseKind("coo", not any(isinstance(x, sparray) for x in xs))
    return [SparseValue(_as_sparse(x).matrix, kind) for x in xs]


@stands_for(scipy.sparse.kron)
def kron(A: Data, B: Data, format: str | None = None) -> Data:
    """The Kronecker product."""
    a, b = _with_class(A, B)
    return SparseValue.make(a.matrix.kron(b.matrix), a.kind).asformat(format)


@stands_for(scipy.sparse.kronsum)
def kronsum(A: Data, B: Data, format: str | None = None) -> Data:
    """The Kronecker sum of two square matrices: `kron(I, A) + kron(B, I)`."""
    a, b = _with_class(A, B)
    if a.shape != a.shape[::-1] or b.shape != b.shape[::-1]:
        raise ShapeError(f"kronsum needs square matrices, and not {a.shape} and {b.shape}")
    like_a, like_b = (SparseMatrix.diagonal_of(np.ones(x.shape[0], bool)) for x in (a, b))
    total = like_b.kron(a.matrix).joined(b.matrix.kron(like_a))
    return SparseValue.ordered(total, a.kind._replace(format="csr")).asformat(format)


def issparse(x: object) -> bool:
    """Whether `x` is a sparse array or matrix, with plain or with tracked entries."""
    return isinstance(x, SparseValue) or bool(scipy.sparse.issparse(x))


def isspmatrix(x: object) -> bool:
    """Whether `x` is one of the older sparse matrices, with plain or with tracked entries."""
    return isinstance(x, spmatrix)


def instance_test(cls: type) -> Callable[[object], bool]:
    """The drop-in for `isspmatrix_csr` or one of its kin."""
    return lambda x: isinstance(x, cls)
