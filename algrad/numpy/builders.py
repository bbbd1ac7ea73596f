"""`r_` and `c_`, which concatenate the items in their brackets."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data, result_dtype
from algrad.errors import UnsupportedError
from algrad.numpy.creation import arange, linspace
from algrad.numpy.joining import column_stack, concatenate
from algrad.numpy.layout import atleast_1d
from algrad.numpy.operands import as_writable, cast, weak_operand
from algrad.numpy.registry import involves_algrad


class Builder:
    """As NumPy's object of the same name, but the items may be values."""

    def __init__(self, original: Data, join: Callable[[list[Data]], Data]) -> None:
        self._original, self._join = original, join

    def __getitem__(self, key: Data) -> Data:
        items = key if isinstance(key, tuple) else (key,)
        bounds = [[s.start, s.stop, s.step] for s in items if isinstance(s, slice)]
        if not involves_algrad([*items, *bounds]):
            return as_writable(self._original[key], ())
        if isinstance(items[0], str):
            raise UnsupportedError(
                f"r_ and c_ on algrad's values do not take the directive {items[0]!r}",
                "Use np.concatenate or np.stack.",
            )
        parts = [_range(x) if isinstance(x, slice) else weak_operand(x) for x in items]
        return self._join([atleast_1d(cast(x, result_dtype(*parts))) for x in parts])


def _range(s: slice) -> Data:
    start = 0 if s.start is None else s.start
    if isinstance(s.step, complex):
        return linspace(start, s.stop, int(abs(s.step)))
    return arange(start, s.stop, s.step)


r_ = Builder(np.r_, concatenate)
c_ = Builder(np.c_, column_stack)
