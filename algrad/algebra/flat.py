"""A value's `flat`: its elements in row-major order, to read and to write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra.arraytype import Data

if TYPE_CHECKING:
    from algrad.algebra.value import Value


def _compared(relation: np.ufunc) -> Data:
    return lambda self, other: relation(self.base.flatten(), other)


class Flat:
    __eq__, __ne__ = _compared(np.equal), _compared(np.not_equal)
    __lt__, __le__ = _compared(np.less), _compared(np.less_equal)
    __gt__, __ge__ = _compared(np.greater), _compared(np.greater_equal)

    def __init__(self, base: Value) -> None:
        self.base = base

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Data]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Data) -> Data:
        if isinstance(key, int | np.integer):
            return self.base[self._place(key)]
        return self.base.flatten()[key]

    def __setitem__(self, key: Data, v: Data) -> None:
        if isinstance(key, int | np.integer):  # without a copy of the whole
            self.base[self._place(key)] = v
        else:
            flat = self.base.flatten()
            flat[key] = v
            self.base[...] = flat.reshape(self.base.shape)

    def _place(self, i: Data) -> Data:
        return np.unravel_index(range(len(self))[i], self.base.shape)
