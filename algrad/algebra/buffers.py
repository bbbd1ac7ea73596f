"""Who can see an ndarray's memory: when it may be reused, and when it must be copied."""

from collections.abc import Callable
from sys import getrefcount
from weakref import WeakValueDictionary

import numpy as np

from algrad.algebra.arraytype import Data, without_repeats
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.locks import cached_property


def exclusive(holder: Data, slot: Data, get: Callable[[Data, Data], Data] = getattr) -> bool:
    """Whether the array in `holder`'s `slot` is reachable only through it, in every layer.

    This reads CPython's reference counts, as NumPy does to reuse temporaries: one is the
    holder's, and one is the argument's. A view counts, since it refers to its base.
    """
    if getrefcount(get(holder, slot)) != 2:
        return False
    x = get(holder, slot)
    if type(x) is np.ndarray:
        return x.base is None and x.flags.writeable
    return is_value(x) and layers_exclusive(x)


def layers_exclusive(value: Data) -> bool:
    has_tangent = isinstance(value.link, np.ndarray) or is_value(value.link)
    return exclusive(value, "payload") and (not has_tangent or exclusive(value, "link"))


class Snapshots:
    """Copies of the caller's arrays, so that what was saved survives the caller's later writes.

    An array that comes again unchanged gets the copy that it got before.
    """

    @cached_property
    def _copies(self) -> WeakValueDictionary[object, Data]:
        return WeakValueDictionary()

    def take(self, x: Data) -> Data:
        if type(x) is not np.ndarray:
            return snapshot(x) if is_value(x) else x
        if x.size <= 1024:  # cheaper to copy than to look up
            return x.copy()
        if _is_immutable(x):
            return x
        if 0 in x.strides and (compact := without_repeats(x)).size < x.size:
            return np.broadcast_to(self.take(compact), x.shape)
        place = id(x) if x.base is None else x.__array_interface__["data"][0]
        key = place, x.shape, x.strides, x.dtype
        copy = self._copies.get(key)
        if copy is None or not same_bits(copy, x):
            self._copies[key] = copy = x.copy(order="K")
        return copy


def same_bits(a: Data, b: Data) -> bool:
    """Unlike `==`, this finds NaN equal to itself and tells -0.0 from 0.0."""
    bits = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) and a.dtype != object else None
    return bool((a.view(bits) == b.view(bits)).all() if bits else a.tobytes() == b.tobytes())


def _is_immutable(x: Data) -> bool:
    # An array that owns its memory may have older views that can still write to it, but whoever
    # locks an array says that it will not change.
    while isinstance(x, np.ndarray) and not x.flags.writeable:
        if x.base is None:
            return True
        x = x.base
    return isinstance(x, bytes) or (type(x).__name__ == "mmap" and memoryview(x).readonly)
