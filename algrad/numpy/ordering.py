"""Sorting, searching, and the distinct elements of an array."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.operations.ordering import ARGSORT, SORT, Searchsorted
from algrad.errors import ArgumentError
from algrad.numpy.joining import concatenate
from algrad.numpy.layout import flip, ravel
from algrad.numpy.operands import (
    full_constant,
    index_axis,
    is_differentiated_twice,
    operand,
    owner,
    require_option,
)
from algrad.numpy.registry import implements
from algrad.numpy.selection import take_along_axis
from algrad.shapes.constraints import unify


def _on_axis(op: Operation, a: Data, axis: int | None) -> Data:
    x, axis = (ravel(a), -1) if axis is None else (operand(a), axis)
    g = owner(x)
    return g.moveaxis(g.bind(op, g.moveaxis(x, axis, -1)), -1, axis)


@implements(np.sort, adds="descending")
def sort(
    a: Data,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Data:
    """A sorted copy. Equal elements share the derivatives of the places that they fill."""
    x = operand(a)
    if is_differentiated_twice(x):
        # Sharing derivatives among ties would average the Hessian, so fix one order.
        y = take_along_axis(x, _on_axis(ARGSORT, x, axis), axis)
    else:
        y = _on_axis(SORT, x, axis)
    return flip(y, axis) if descending else y


@implements(np.argsort, adds="descending")
def argsort(
    a: Data,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Data:
    """The positions that would sort `a`. Whatever `kind` asks for, the sort is stable."""
    if not descending:
        return _on_axis(ARGSORT, a, axis)
    order = flip(_on_axis(ARGSORT, flip(a, axis), axis), axis)
    return order.shape[axis or 0] - 1 - order


def _check_kth(a: Data, kth: Data, axis: int | None) -> None:
    index_axis(ravel(a) if axis is None else operand(a), axis or 0, kth)


@implements(np.partition)
def partition(a: Data, kth: Data, axis: int | None = -1, kind: str = "introselect") -> Data:
    """A partition around the `kth` elements, which here is a full sort."""
    _check_kth(a, kth, axis)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Data, kth: Data, axis: int | None = -1, kind: str = "introselect") -> Data:
    """The positions that would partition `a`, which here sort it fully."""
    _check_kth(a, kth, axis)
    return argsort(a, axis)


@implements(np.lexsort)
def lexsort(keys: Data, axis: int = -1) -> Data:
    """The positions that would sort by the last key, then by the one before it, and so on."""
    first, *rest = (operand(key) for key in keys)
    order = argsort(first, axis, stable=True)
    for key in rest:
        step = argsort(take_along_axis(key, order, axis), axis, stable=True)
        order = take_along_axis(order, step, axis)
    return order


@implements(np.searchsorted)
def searchsorted(a: Data, v: Data, side: str = "left", sorter: Data = None) -> Data:
    """Where each of `v` would go in the sorted vector `a`."""
    if side not in ("left", "right"):
        raise ArgumentError(f"side is 'left' or 'right', not {side!r}")
    a, v = operand(a), operand(v)
    unify(a.ndim, 1, "searchsorted needs a vector to search, not {a} axes")
    a = a if sorter is None else index_axis(a, 0, operand(sorter))
    return owner(a, v).bind(Searchsorted(side), a, v)


@implements(np.digitize)
def digitize(x: Data, bins: Data, right: bool = False) -> Data:
    """The bin of each element; `bins` rise or fall."""
    edges = operand(bins)
    rising = searchsorted(sort(edges), x, "left" if right else "right")
    falls = edges[0] > edges[-1]
    return owner(rising, falls).where(falls, edges.size - rising, rising)


@implements(np.isin)
def isin(
    element: Data,
    test_elements: Data,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Data:
    """Whether each element is among the `test_elements`."""
    x, known = operand(element), sort(test_elements, None)
    found = (searchsorted(known, x, "right") > searchsorted(known, x)) & (x == x)
    return ~found if invert else found


class UniqueAll(NamedTuple):
    values: Data
    indices: Data
    inverse_indices: Data
    counts: Data


class UniqueCounts(NamedTuple):
    values: Data
    counts: Data


class UniqueInverse(NamedTuple):
    values: Data
    inverse_indices: Data


def _unique_all(ar: Data, equal_nan: bool) -> UniqueAll:
    x = operand(ar)
    ordered, order = sort(x, None), argsort(x, None, stable=True)
    differs = ordered[1:] != ordered[:-1]
    if equal_nan:
        differs = differs & ~np.isnan(ordered[:-1])
    new = concatenate([full_constant(ordered[:1].shape, True, bool, x), differs])
    starts = np.flatnonzero(new)
    inverse = index_axis(np.cumsum(new) - 1, 0, argsort(order)).reshape(x.shape)
    counts = concatenate([starts, [x.size]])[1:] - starts
    return UniqueAll(index_axis(ordered, 0, starts), index_axis(order, 0, starts), inverse, counts)


@implements(np.unique)
def unique(
    ar: Data,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Data:
    """The distinct elements, sorted. Each shares its derivative among its occurrences."""
    require_option("numpy.unique", "axis", axis, None)
    values, *rest = _unique_all(ar, equal_nan)
    asked = [x for x, flag in zip(rest, (return_index, return_inverse, return_counts)) if flag]
    return (values, *asked) if asked else values


@implements(np.unique_all)
def unique_all(x: Data) -> UniqueAll:
    """The distinct elements, their first positions, the inverse indices, and their counts."""
    return _unique_all(x, False)


@implements(np.unique_counts)
def unique_counts(x: Data) -> UniqueCounts:
    """The distinct elements and their counts."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Data) -> UniqueInverse:
    """The distinct elements, and the index of each element among them."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def unique_values(x: Data) -> Data:
    """The distinct elements."""
    return unique(x, equal_nan=False)


@implements(np.union1d)
def union1d(ar1: Data, ar2: Data) -> Data:
    """The distinct elements of both arrays, sorted."""
    return unique(concatenate([ar1, ar2], None))
