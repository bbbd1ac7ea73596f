"""Sorting along the last axis, and searching what is sorted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import INT, ArrayType, Data, Namespace, V, shape_of
from algrad.algebra.operation import Args, Cotangents, Flags, Operation, Tangents, all_batched
from algrad.algebra.operations.accumulations import AlongLastAxis, check_alike

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Sort(AlongLastAxis):
    """Equal elements share the derivatives of the places that they fill."""

    reads = ((0,),)

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return xp.sort(x, axis=-1)

    def jvp(self, g: Algebra[V], tangents: Args[V], args: Args[V], y: V) -> V:
        return g.bind(SortLike(), tangents[0], *args)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return (g.bind(SortLike(undo=True), cotangent, *args),)


@dataclass(unsafe_hash=True)
class SortLike(AlongLastAxis):
    """Permutes `t` as sorting permutes `keys` (or inversely), and averages it over equal keys."""

    undo: bool = False
    reads = (1,), ()

    def evaluate(self, xp: Namespace, t: Data, keys: Data) -> Data:
        check_alike(self.name, t.shape, keys.shape)
        order = np.argsort(keys, -1)
        ordered = np.take_along_axis(keys, order, -1)
        if not self.undo:
            return _averaged(np.take_along_axis(t, order, -1), ordered)
        y = np.empty(t.shape, t.dtype)
        np.put_along_axis(y, order, _averaged(t, ordered), -1)
        return y

    def infer(self, *types: ArrayType) -> ArrayType:
        return ArrayType(super().infer(*types).shape, types[0].dtype)

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V | None:
        return None if tangents[0] is None else g.bind(self, tangents[0], args[1])

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return g.bind(SortLike(not self.undo), cotangent, args[1]) if wanted[0] else None, None


def _averaged(t: Data, ordered: Data) -> Data:
    """`t` with its mean over each run of equal elements in `ordered`."""
    new = np.ones(t.shape, bool)
    new[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    if new.all():
        return t
    starts = np.flatnonzero(new)
    lengths = np.diff(starts, append=t.size)
    means = np.add.reduceat(t.ravel(), starts) / lengths
    return np.repeat(means, lengths).reshape(t.shape).astype(t.dtype)


class Argsort(AlongLastAxis):
    """A stable argsort: equal elements keep their order."""

    differentiable = False

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return xp.argsort(x, axis=-1, stable=True)

    def infer(self, *types: ArrayType) -> ArrayType:
        return ArrayType(types[0].shape, INT)


@dataclass(unsafe_hash=True)
class Searchsorted(Operation):
    """Where `v` belongs in each sorted row. The leading axes of `rows` are also those of `v`."""

    side: str
    differentiable = False

    def evaluate(self, xp: Namespace, rows: Data, v: Data) -> Data:
        if rows.ndim == 1:
            return xp.searchsorted(rows, v, side=self.side)
        places = [self.evaluate(xp, row, part) for row, part in zip(rows, v)]
        return xp.stack(places) if places else xp.zeros(v.shape, dtype=xp.int64)

    def infer(self, rows: ArrayType, v: ArrayType) -> ArrayType:
        return ArrayType(v.shape, INT)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        if not batched[0] and len(shape_of(args[0])) == 1:
            return g.bind(self, *args)
        return g.bind(self, *all_batched(g, args, batched))


SORT, ARGSORT = Sort(), Argsort()
