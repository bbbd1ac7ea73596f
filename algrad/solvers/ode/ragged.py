"""An array with one axis whose length is known only when the program runs, such as `sol.t`.

Most code reads only its last element, which needs no length. Any other use asks for the length:
`jit` then compiles for each length that it meets, and `vmap` runs once for each.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from algrad.algebra.arraytype import Data, DType, shape_of
from algrad.algebra.dispatch import Origin, is_value, refreshed
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Nonzero
from algrad.algebra.value import Value
from algrad.backends.plain import PLAIN, owner
from algrad.backends.trace import Trace
from algrad.errors import NeedsDataError
from algrad.numpy.operands import algebra_stack
from algrad.shapes.sizes import Dim

_FIELDS = "algebra", "payload", "link", "_shape"
_LONGEST_IN_DRY_RUN = 4096


@dataclass
class Source(Origin):
    """`element(k)` gives the array cut down to position `k`, or None if that needs the `whole`."""

    whole: Callable[[], Data]
    element: Callable[[int], Data]
    ndim: int
    axis: int

    def viewed(self, view: Callable[[Data], Data], ndim: int, axis: int) -> Source:
        def element(k: int) -> Data:
            return None if (found := self.element(k)) is None else view(found)

        return replace(
            self, whole=lambda: view(self.whole()), element=element, ndim=ndim, axis=axis
        )

    def refresh(self, value: Value) -> None:
        """Turn the array into an ordinary value."""
        found = self.whole()
        found = refreshed(found) if is_value(found) else PLAIN.constant(np.array(found))
        for name in _FIELDS:
            setattr(value, name, getattr(found, name))
        value.origin = found.origin
        vars(object)["__class__"].__set__(value, type(found))  # a value answers `__class__` itself


class Ragged(Value):
    """A value whose fields stay unset until something reads one."""

    __slots__ = ()
    origin: Source

    def __init__(self, source: Source, dtype: DType) -> None:
        self.origin, self._dtype, self._version = source, dtype, 0

    def __getattr__(self, name: str) -> Data:
        if name not in _FIELDS:
            raise AttributeError(f"an array has no attribute {name!r}")
        return getattr(refreshed(self), name)

    @property
    def ndim(self) -> int:
        return self.origin.ndim

    @property
    def T(self) -> Data:
        source = self.origin
        axis = source.ndim - 1 - source.axis
        return Ragged(source.viewed(lambda x: x.T, source.ndim, axis), self.dtype)

    def __getitem__(self, key: Data) -> Data:
        source, entries = self.origin, _expanded(key, self.origin.ndim)
        if entries is not None:
            before, k, after = (
                entries[: source.axis],
                entries[source.axis],
                entries[source.axis + 1 :],
            )
            if type(k) is int and (found := source.element(k)) is not None:
                return found[(*before, 0, *after)]
            if k == slice(None):
                ndim, axis = (sum(type(x) is slice for x in xs) for xs in (entries, before))
                return Ragged(source.viewed(lambda x: x[entries], ndim, axis), self.dtype)
        return refreshed(self)[key]


def _expanded(key: Data, ndim: int) -> tuple[int | slice, ...] | None:
    """An integer or a slice for each axis, or None for any other kind of index."""
    given, entries = key if type(key) is tuple else (key,), list[int | slice]()
    for x in given:
        if x is Ellipsis:
            entries += [slice(None)] * (ndim + 1 - len(given))
        elif type(x) is slice or type(x) is int or issubclass(type(x), np.integer):
            entries.append(x if type(x) is slice else int(x))
        else:
            return None
    return (*entries, *[slice(None)] * (ndim - len(entries))) if len(entries) <= ndim else None


def require_index(k: int, count: Data) -> None:
    """Raise as NumPy would, when the program runs, if an axis of this length lacks position `k`."""
    error = IndexError(f"index {k} is out of bounds for the times or events that the solver found")
    owner(count).bind(Guard(error), count > max(k, -k - 1))


def length_from(count: Data) -> Dim:
    """`count` as a size. A dry run gives it a name, as it does the length of `x[mask]`."""
    layers = algebra_stack(count)
    if layers and layers[-1].is_abstract and not isinstance(layers[-1], Trace):
        g = owner(count)
        return shape_of(g.bind(Nonzero(), g.arange(_LONGEST_IN_DRY_RUN) < count)[0])[0]
    try:
        return operator.index(count)
    except NeedsDataError as error:
        error.reason = "the number of the solver's steps or events differs from run to run"
        error.advice = (
            "Pass t_eval, or take one element, such as sol.y[:, -1] or sol.t_events[0][0].\n  "
            "With a terminal event, use dense_output=True and sol.sol(np.minimum(t, sol.t[-1]))."
        )
        raise
