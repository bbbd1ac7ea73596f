"""Elementwise branches for edges and extremes, which cost nothing where none is known to occur."""

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.analytic import GAP
from algrad.algebra.operations.special.family import STABILIZED
from algrad.numpy.operands import owner


def _is_nowhere(mask: Data) -> bool:
    """Whether `mask` is known to be all false, as it can be outside `jit`, `vmap` and dry runs."""
    return isinstance(mask, bool | np.bool_ | np.ndarray) and not np.any(mask)


def fill_where(excluded: Data, fill: float, y: Data) -> Data:
    """`y`, with `fill` where `excluded` holds."""
    return y if _is_nowhere(excluded) else np.where(excluded, fill, y)[()]


def nan_where(invalid: Data, y: Data) -> Data:
    """`y`, with NaN for both its value and its slope where `invalid` holds."""
    return y if _is_nowhere(invalid) else y * np.where(invalid, np.nan, 1.0)


def stabilized(plain: Data, mask: Data, stable: Callable[[], Data]) -> Data:
    """`plain`, but where `mask` holds `stable()`: the same function, in a form that rounds less."""
    return plain if _is_nowhere(mask) else STABILIZED(mask, stable(), plain)[()]


def differentiated_as(value: Data, surrogate: Data) -> Data:
    """`value`, differentiated as `surrogate`: the same function, in a form with better slopes.

    Where the surrogate is NaN, `value` keeps its own slope.
    """
    g = owner(value, surrogate)
    zero = GAP(surrogate, g.stop_gradient(surrogate))
    return np.where(np.isnan(zero), value, g.stop_gradient(value) + zero)
