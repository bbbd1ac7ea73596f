"""What Python's questions about a value depend on, and how a mask is answered from its count."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import INT, Data, count, dtype_of, is_inexact, shape_of
from algrad.algebra.dispatch import contents_of
from algrad.algebra.operations import comparison, digits
from algrad.algebra.operations.accumulations import CUMSUM
from algrad.algebra.operations.arithmetic import FLOOR_DIVIDE, REMAINDER
from algrad.algebra.operations.indexing import Scatter
from algrad.algebra.uses import Use
from algrad.errors import NeedsDataError

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

_ROUNDINGS = {
    uses.INT: digits.TRUNC,
    uses.ROUND: digits.RINT,
    uses.FLOOR: comparison.FLOOR,
    uses.CEIL: digits.CEIL,
}


def peek(x: Data) -> Data:
    """The contents of `x` if they are at hand, and otherwise None."""
    try:
        return contents_of(x, uses.PEEK)
    except NeedsDataError:
        return None


def known_truth(test: Data) -> bool | None:
    """A peek keeps `jit` from answering with a guard. A symbol has contents, but no truth."""
    try:
        return None if peek(test) is None else bool(test)
    except NeedsDataError:
        return None


def is_decision(x: Data, use: Use) -> bool:
    """Whether the use chooses what happens next, as opposed to computing with floats elsewhere."""
    converts = use.drops_derivative and use is not uses.HASH and is_inexact(x)
    return use.is_guarded and not converts


def deciding_part(g: Algebra, x: Data, use: Use) -> Data:
    """The function of `x` that settles this use: where it is equal, so is Python's answer."""
    if use is uses.BRANCH:
        return truth(g, x)
    return g.bind(_ROUNDINGS[use], x) if use in _ROUNDINGS and is_inexact(x) else x


def truth(g: Algebra, x: Data) -> Data:
    return x if dtype_of(x).kind == "b" else g.not_equal(x, 0)


def nonzero_by_counting(g: Algebra, x: Data) -> tuple[Data, ...]:
    """`np.nonzero(x)` in fixed shapes. Only the number of true elements is asked for."""
    shape = shape_of(x)
    mask = g.reshape(truth(g, x), (size := count(shape),))
    found = operator.index(contents_of(g.sum(mask), uses.MASK))
    if not found:
        return (np.zeros(0, INT),) * len(shape)
    # The false elements all go to one spare slot at the end.
    slots = g.where(mask, g.subtract(g.bind(CUMSUM, g.astype(mask, INT)), 1), found)
    rest = g.getitem(g.bind(Scatter(0), g.full((found + 1,), 0, INT), g.arange(size), slots), _MOST)
    positions = []
    for n in shape[:0:-1]:
        positions.append(g.bind(REMAINDER, rest, n))
        rest = g.bind(FLOOR_DIVIDE, rest, n)
    return rest, *reversed(positions)


_MOST = slice(-1)
