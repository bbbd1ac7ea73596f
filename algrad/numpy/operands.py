"""What every function does with its arguments: convert them, and find who computes with them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import WEAK_TYPES, Data, DType, dtype_of, is_weak, shape_of
from algrad.algebra.dispatch import Handle, contents_of, is_value, refreshed
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.protocols import Algebra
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

# Holds arrays of named sizes when no dry run is in progress. Being the oldest, it yields to all.
_SHAPES = Check()


def operand(x: Data) -> Data:
    """`x` as a value or an ndarray, as `np.asarray` would make it: no longer weakly typed."""
    if isinstance(x, Handle):
        return x if x.shape or not x.weak else x.algebra.astype(x, x.dtype)
    if type(x) is np.ndarray:
        return x
    if isinstance(x, Scalar):
        return maker(sizes=(x,)).bind(Astype(x.dtype), x)
    if isinstance(x, list | tuple) and not WEAK_TYPES.keys() >= set(map(type, x)):
        items = [operand(item) for item in x]
        if any(map(is_value, items)):
            return owner(*items).stack(items)
    if isinstance(x, np.ndarray):
        return NUMPY.bind(Astype(dtype_of(x)), x)  # which refuses masked arrays and matrices
    return np.asarray(x)


def weak_operand(x: Data) -> Data:
    """As `operand`, but a Python number stays one, and takes the precision of what it meets."""
    return x if isinstance(x, (Handle, Scalar)) or is_weak(x) else operand(x)


def cast(x: Data, dtype: Data) -> Data:
    """`x` in the given dtype, or as it is if that is None."""
    return x if dtype is None else owner(x).astype(x, dtype)


def inexact(x: Data) -> Data:
    """`x` as an operand, and as float64 if it held integers or booleans."""
    x = operand(x)
    return x if x.dtype.kind in "fc" else cast(x, float)


def layers(x: Data) -> list[Algebra]:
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


def staging() -> Algebra | None:
    """The algebra of the innermost running transform whose values lack contents."""
    return next((g for g in reversed(running()) if g.is_abstract), None)


def maker(*like: Data, sizes: Sequence[Data] = ()) -> Algebra:
    """The algebra in which to make a constant to go with `like`, though its sizes be named."""
    innermost = [found[-1] for found in map(layers, like) if found and found[-1] is not PLAIN]
    for g in innermost:
        if g.is_abstract:
            return g
    if any(isinstance(n, Scalar) for n in sizes):
        return staging() or _SHAPES
    return innermost[0] if innermost else NUMPY


def positions(n: Dim, *like: Data) -> Data:
    """`arange(n)`: an ndarray, unless `n` is a named size."""
    return maker(*like, sizes=(n,)).arange(n) if isinstance(n, Size) else np.arange(n)


def beside(x: Data, n: Dim) -> Data:
    """`x`, fit for arithmetic with `n`: an ndarray cannot meet a named size, but a value can."""
    if is_value(x) or not isinstance(n, Size):
        return x
    return maker(sizes=(n,)).bind(Astype(x.dtype), x)


def filled(shape: Sequence[Dim], fill: Data, dtype: Data, *like: Data) -> Data:
    """A read-only constant to compute with."""
    return maker(*like, sizes=shape).full(tuple(shape), fill, dtype)


def contents(x: Data, use: str) -> Data:
    """The numbers in `x`, for a `use` through which no derivative flows."""
    x = operand(x)
    return np.asarray(contents_of(x, Use(use))) if is_value(x) else x


def needs_handle(dtype: DType, algebras: Sequence[Algebra]) -> bool:
    """Whether a value may be written into an array. Under `grad`, integers are plain NumPy."""
    hidden = any(g.is_abstract or isinstance(g, Batch) for g in algebras)
    return dtype.kind in "fc" or (hidden and dtype.kind in "biu")


def created(y: Data, args: Sequence[Data]) -> Data:
    """What NumPy has just made from `args`; inside a transform, as a value that takes writes."""
    if not running() or id(y) in map(id, args):
        return y
    if type(y) in (tuple, list):
        return type(y)(created(part, args) for part in y)
    if type(y) is not np.ndarray or not needs_handle(y.dtype, running()):
        return y
    if any(isinstance(x, np.ndarray) and np.may_share_memory(x, y) for x in args):
        return y
    return contiguous(PLAIN.constant(y)) if y.flags.c_contiguous else PLAIN.constant(y)


def contiguous(y: Data) -> Data:
    """`y`, a new handle, marked as NumPy would lay it out: reshaping it then gives a view."""
    if is_value(y):
        y.origin = views.CONTIGUOUS
    return y


def along(x: Data, axis: int, entry: Data) -> Data:
    """`x` indexed on one axis."""
    return owner(x, entry).getitem(x, (slice(None),) * (axis % len(shape_of(x))) + (entry,))


def only(function: str, keyword: str, given: Data, *supported: Data) -> None:
    """Refuse a keyword's value, unless it is one of those `supported`."""
    if not any(given is s or (isinstance(given, str | int) and given == s) for s in supported):
        raise UnsupportedError(
            f"{function} with {keyword}={given!r} is not supported on algrad's values",
            f"{keyword} may be {', '.join(map(repr, supported))}. For anything else, define an "
            "ag.Operation.",
        )
