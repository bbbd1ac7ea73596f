"""A sweep of `algrad.scipy.special` and `stats` from tiny to huge arguments, against mpmath.

In tests/support, `python -m scipy_sweep [points] [pattern]` prints each function's worst errors.
"""

from collections.abc import Callable
from typing import NamedTuple


class Entry(NamedTuple):
    """`f` and its mpmath twin `exact`, differentiated in `argnums` at points that `draw` gives."""

    name: str
    f: Callable
    exact: Callable
    draw: Callable
    argnums: tuple
