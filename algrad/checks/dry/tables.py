"""Infers bounds on a size from indexing: `table[:n]`, `table[np.arange(n)]`."""

from collections.abc import Sequence

import numpy as np

from algrad.algebra.arraytype import shape_of
from algrad.algebra.indices import position
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.arithmetic import Add
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.indexing import Gather, Slice
from algrad.algebra.operations.layout import Arange, Broadcast, Permute, Reshape
from algrad.checks.dry.lineage import LineageNode, same_size
from algrad.shapes.constraints import at_most
from algrad.shapes.env import ShapeEnv
from algrad.shapes.sizes import Dim, Size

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


def check_known_indices(op: Gather, sources: Sequence[LineageNode]) -> None:
    """Require that indices are in range, if they are stored or count up to a size."""
    for axis, index in enumerate(sources[1:], op.axis):
        n = sources[0].shape[axis]
        if index.op is None and isinstance(index.contents, np.ndarray) and index.contents.size:
            for extreme in index.contents.min(), index.contents.max():
                position(extreme, n, axis)
        elif (reach := _reach(index)) is not None:
            at_most(reach, n, "this takes {a} entries from an axis that has {b}")


def _reach(node: LineageNode) -> Dim | None:
    """One more than the largest element, for `arange(n) + k` in any arrangement."""
    op, sources = node.op, node.sources
    if isinstance(op, Arange):
        return op.length
    is_whole = isinstance(op, Slice) and same_size(node.type.size, sources[0].type.size)
    if is_whole or isinstance(op, Reshape | Permute | Broadcast | Astype):
        return _reach(sources[0])
    if type(op) is Add and sources[1].op is None and type(k := sources[1].constant) is int:
        return None if (reach := _reach(sources[0])) is None else reach + k
    return None
