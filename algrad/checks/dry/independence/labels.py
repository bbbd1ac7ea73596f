"""Arrays that say which example each element of a value depends on.

Labels have the rank of their value, and the size 1 along each axis on which they are constant. So
those of `[batch seq 8192]` are as many as the examples.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Labels: TypeAlias = NDArray[np.int32]
Sizes: TypeAlias = tuple[int, ...]

# The examples are numbered from 1, between these.
ZERO = -1  # certainly zero, so that a product with it depends on nothing
SHARED = 0  # depends on no example
MIXED = 2**31 - 2  # depends on several, as a total over the batch does
LEAKED = 2**31 - 1  # was mixed while it stood in an array that has a place for each example

_MOST_LABELS = 2**21


class LostTrack(Exception):
    """The examples cannot be followed through an operation. The argument says why."""


def uniform(label: int, rank: int) -> Labels:
    return np.full((1,) * rank, label, np.int32)


def numbered(shape: Sizes, axis: int) -> Labels:
    """The labels of an array whose examples lie along `axis`."""
    check_size(shape[axis : axis + 1])
    sizes = [n if i == axis else 1 for i, n in enumerate(shape)]
    return np.arange(1, shape[axis] + 1, dtype=np.int32).reshape(sizes)


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > _MOST_LABELS:
        raise LostTrack("the array is too large")


def spread(labels: Labels, shape: Sequence[int]) -> Labels:
    check_size(shape)
    return np.broadcast_to(labels, shape)


def with_rank(labels: Labels, rank: int) -> Labels:
    return labels.reshape((1,) * (rank - labels.ndim) + labels.shape)


def compact(labels: Labels) -> Labels:
    """The same labels, with each axis on which they are constant cut to one element."""
    if not labels.size:
        return uniform(SHARED, labels.ndim)
    for axis, n in enumerate(labels.shape):
        if n > 1 and (labels == (first := labels.take([0], axis))).all():
            labels = first
    return labels


def join(parts: Iterable[Labels]) -> Labels:
    """The labels of what depends on all of `parts`, which broadcast."""
    return reduce(_join, parts)


def _join(a: Labels, b: Labels) -> Labels:
    check_size(np.broadcast_shapes(a.shape, b.shape))
    return between(np.minimum(as_lowest(a), as_lowest(b)), np.maximum(a, b))


def join_along(labels: Labels, axes: Iterable[int]) -> Labels:
    """The labels of what depends on all elements along `axes`, which are kept."""
    axes = tuple(axes)
    return between(as_lowest(labels).min(axes, keepdims=True), labels.max(axes, keepdims=True))


def as_lowest(labels: Labels) -> Labels:
    """The labels, changed so that a minimum passes over those of no example."""
    return np.where(labels > SHARED, labels, LEAKED)


def between(lowest: Labels, highest: Labels) -> Labels:
    """The join of some labels, from their extremes."""
    return np.where(lowest < highest, np.maximum(highest, MIXED), highest)


def is_mixed(labels: Labels) -> bool:
    return bool(labels.max() >= MIXED)
