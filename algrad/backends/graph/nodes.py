"""The nodes of a graph. A value refers to its node and a node to its parents, so nothing leaks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

import numpy as np

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Operation, Pullback
from algrad.errors import Location, NonFiniteError
from algrad.shapes.sizes import Shape

DEBUGGING = ContextVar("debugging", default=False)
ON_DEBUGGING: list[Callable[[], None]] = []  # each is called as a debug_nans block starts

next_rank = count(0, -1).__next__  # the newest node sorts first


class Node:
    """One operation, with what its derivative needs. A variable's node has no operation.

    A node also stands in for its value's contents where a rule needs only the shape and dtype.
    """

    __slots__ = ("args", "dtype", "location", "op", "parents", "pullback", "rank", "shape", "y")
    location: Location | None  # set only while debugging or tracing
    pullback: Pullback | None  # set only where there are several results

    def __init__(
        self,
        op: Operation | None,
        parents: Sequence[Node | None],
        args: Args | None,
        y: Data,
        shape: Shape,
        dtype: Data,
    ) -> None:
        self.op, self.parents, self.args, self.y = op, parents, args, y
        self.shape, self.dtype = shape, dtype
        self.rank = next_rank()


class ResultNode(Node):
    """One of the several results of its parent."""

    __slots__ = ("position", "whole")

    def __init__(self, whole: Node, position: int, shape: Shape, dtype: Data) -> None:
        super().__init__(None, (), (), None, shape, dtype)
        self.whole, self.position = whole, position


@contextmanager
def debug_nans() -> Iterator[None]:
    """Stop at the first NaN or infinity in a backward pass, and show the forward line behind it.

    Both passes must run inside the block. Compiled functions run uncompiled there.

    :returns: a context manager, in which such a gradient raises `FloatingPointError`.

    >>> import algrad as ag, numpy as np
    >>> with ag.debug_nans():
    ...     ag.grad(np.sqrt)(0.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    algrad.errors.NonFiniteError: the derivative of sqrt gave an infinity...
    """
    for notify in ON_DEBUGGING:
        notify()
    token = DEBUGGING.set(True)
    try:
        yield
    finally:
        DEBUGGING.reset(token)


def check_finite(node: Node, total: Data) -> None:
    """While debugging, raise if the rule of `node` has made a parent's cotangent not finite."""
    while is_value(total):
        total = total.payload
    numbers = isinstance(total, np.ndarray | np.generic | float)
    if DEBUGGING.get() and numbers and node.op and not np.all(np.isfinite(total)):
        what = "NaN" if np.any(np.isnan(total)) else "an infinity"
        error = NonFiniteError(
            f"the derivative of {node.op.name} gave {what} in the backward pass",
            "Look at this operation's arguments: a zero, a negative number or an overflow.",
        )
        error.location = getattr(node, "location", None) or error.location
        error.operands = [_summary(x) for x in node.args or ()]
        raise error


def _summary(x: Data) -> str:
    of = type_of(x)
    if isinstance(x, np.ndarray | np.generic | float | int) and of.size and of.dtype.kind != "c":
        return f"{of}, from {np.min(x):g} to {np.max(x):g}"
    return repr(of)
