"""Helpers that convert a function's arguments, and find the algebra to compute in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra import hooks, views
from algrad.algebra.arraytype import WEAK_TYPES, Data, DType, dtype_of, is_weak, shape_of
from algrad.algebra.dispatch import Handle, contents_of, is_value, refreshed
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.protocols import Algebra
from algrad.algebra.tables import is_table
from algrad.algebra.uses import Use
from algrad.backends.batch import Batch
from algrad.backends.check import Check
from algrad.backends.eval import NUMPY
from algrad.backends.forward import Forward
from algrad.backends.graph.record import Graph
from algrad.backends.plain import PLAIN, running
from algrad.backends.plain import owner as owner
from algrad.errors import UnsupportedError
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Size

# Owns arrays of named sizes when no dry run is in progress. It is older than any transform's
# algebra, so it never wins a dispatch against one.
_DEFAULT_CHECK = Check()


DTypeArg: TypeAlias = DTypeLike | None
ShapeLike: TypeAlias = Dim | SupportsIndex | Sequence[Dim | SupportsIndex]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def operand(x: Data) -> Data:
    """`x` as a value or an ndarray, as `np.asarray` would make it: no longer weakly typed."""
    if isinstance(x, Handle):
        return x if x.shape or not x.weak else x.algebra.astype(x, x.dtype)
    if type(x) is np.ndarray:
        return x
    if isinstance(x, Scalar):
        return algebra_for_constant(sizes=(x,)).bind(Astype(x.dtype), x)
    if isinstance(x, list | tuple) and not WEAK_TYPES.keys() >= set(map(type, x)):
        items = [operand(item) for item in x]
        if any(map(is_value, items)):
            return owner(*items).stack(items)
    if isinstance(x, np.ndarray):
        return NUMPY.bind(Astype(dtype_of(x)), x)  # which refuses masked arrays and matrices
    return hooks.unlabelled(x) if is_table(x) else np.asarray(x)


def weak_operand(x: Data) -> Data:
    """As `operand`, but a Python number stays one, and takes the precision of what it meets."""
    return x if isinstance(x, (Handle, Scalar)) or is_weak(x) else operand(x)


def cast(x: Data, dtype: DTypeArg) -> Data:
    """`x` in the given dtype, or as it is if that is None."""
    return x if dtype is None else owner(x).astype(x, dtype)


def inexact(x: Data) -> Data:
    """`x` as an operand, and as float64 if it held integers or booleans."""
    x = operand(x)
    return x if x.dtype.kind in "fc" else cast(x, float)


def algebra_stack(x: Data) -> list[Algebra]:
    """The algebras that wrap `x`, from the outside in."""
    found = []
    while is_value(x):
        found.append(refreshed(x).algebra)
        x = x.payload
    return found


def is_differentiated_twice(x: Data) -> bool:
    """Whether two or more of the algebras around `x` take its derivative."""
    times = 0
    while is_value(x):
        times += isinstance(refreshed(x).algebra, Forward | Graph) and x.link is not None
        x = x.payload
    return times > 1


def _running_abstract_algebra() -> Algebra | None:
    """The algebra of the innermost running transform whose values lack contents."""
    return next((g for g in reversed(running()) if g.is_abstract), None)


def algebra_for_constant(*like: Data, sizes: Sequence[Data] = ()) -> Algebra:
    """The algebra in which to make a constant of these `sizes`, for use together with `like`."""
    innermost = [
        found[-1] for found in map(algebra_stack, like) if found and found[-1] is not PLAIN
    ]
    for g in innermost:
        if g.is_abstract:
            return g
    if any(isinstance(n, Scalar) for n in sizes):
        return _running_abstract_algebra() or _DEFAULT_CHECK
    return innermost[0] if innermost else NUMPY


def iota(n: Dim, *like: Data) -> Data:
    """`arange(n)`: an ndarray, unless `n` is a named size."""
    return (
        algebra_for_constant(*like, sizes=(n,)).arange(n) if isinstance(n, Size) else np.arange(n)
    )


def lift_for_size(x: Data, n: Dim) -> Data:
    """`x` as a value if `n` is a named size, since an ndarray cannot do arithmetic with one."""
    if is_value(x) or not isinstance(n, Size):
        return x
    return algebra_for_constant(sizes=(n,)).bind(Astype(x.dtype), x)


def full_constant(shape: Sequence[Dim], fill: Data, dtype: DTypeLike, *like: Data) -> Data:
    """A read-only array of `fill`, for use together with `like`."""
    return algebra_for_constant(*like, sizes=shape).full(tuple(shape), fill, dtype)


def concrete(x: Data, use: str) -> Data:
    """The numbers in `x`, for a `use` through which no derivative flows."""
    x = operand(x)
    return np.asarray(contents_of(x, Use(use))) if is_value(x) else x


def needs_handle(dtype: DType, algebras: Sequence[Algebra]) -> bool:
    """Whether a new array must be a value, because values may be written into it.

    Under `grad` integers are never tracked, so an integer array can stay an ndarray.
    """
    lacks_contents = any(g.is_abstract or isinstance(g, Batch) for g in algebras)
    return dtype.kind in "fc" or (lacks_contents and dtype.kind in "biu")


def as_writable(y: Data, args: Sequence[Data]) -> Data:
    """`y`, which NumPy made from `args`. Inside a transform, a new array becomes a value."""
    if not running() or id(y) in map(id, args):
        return y
    if type(y) in (tuple, list):
        return type(y)(as_writable(part, args) for part in y)
    if type(y) is not np.ndarray or not needs_handle(y.dtype, running()):
        return y
    if any(isinstance(x, np.ndarray) and np.may_share_memory(x, y) for x in args):
        return y
    return mark_contiguous(PLAIN.constant(y)) if y.flags.c_contiguous else PLAIN.constant(y)


def mark_contiguous(y: Data) -> Data:
    """Mark the new handle `y` as C-contiguous, so that reshaping it gives a view as in NumPy."""
    if is_value(y):
        y.origin = views.CONTIGUOUS
    return y


def index_axis(x: Data, axis: int, entry: Data) -> Data:
    """`x` indexed on one axis."""
    return owner(x, entry).getitem(x, (slice(None),) * (axis % len(shape_of(x))) + (entry,))


def require_option(function: str, keyword: str, given: object, *supported: object) -> None:
    """Raise unless the value `given` for a keyword is one of those `supported`."""
    if not any(given is s or (isinstance(given, str | int) and given == s) for s in supported):
        raise UnsupportedError(
            f"{function} with {keyword}={given!r} is not supported on algrad's values",
            f"{keyword} may be {', '.join(map(repr, supported))}. For anything else, define an "
            "ag.Operation.",
        )
