"""Infers bounds on a pinned size from NumPy's own indexing: `table[:n]`, `table[np.arange(n)]`."""

import numpy as np

from algrad.algebra.arraytype import shape_of
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.indexing import Gather
from algrad.shapes.constraints import at_most
from algrad.shapes.env import ShapeEnv
from algrad.shapes.sizes import Size

_LONGEST = 2**14  # the counterexample will be tried, and may be the length of a loop


def bound_by_tables(env: ShapeEnv, op: Operation, args: Args) -> None:
    """Guess the bounds. The search keeps those that other pins repeat and that really fail."""
    for x in args:
        is_view = isinstance(x, np.ndarray) and isinstance(x.base, np.ndarray)
        for part, whole in (
            zip(x.shape, x.base.shape) if is_view and x.strides == x.base.strides else ()
        ):
            if part < whole <= _LONGEST and isinstance(n := env.named(part), Size):
                at_most(n, whole, "this takes {a} entries from a constant that has {b}")
    if isinstance(op, Gather):
        for index, whole in zip(args[1:], shape_of(args[0])[op.axis :]):
            if isinstance(index, np.ndarray) and index.size and isinstance(whole, int):
                reach = int(index.max()) + 1
                if reach <= whole <= _LONGEST and isinstance(n := env.named(reach), Size):
                    at_most(n, whole, "this takes {a} entries from an axis that has {b}")
