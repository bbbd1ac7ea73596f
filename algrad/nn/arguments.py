"""Checks on the arguments of layers and optimisers."""

import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import TypeAlias

from algrad.algebra.arraytype import Data, shape_of, type_of
from algrad.errors import ArgumentError, ShapeError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim

Sizes: TypeAlias = int | tuple[int, ...]


def whole_number(name: str, n: int, least: int = 1) -> int:
    """`n`, which must be an integer from `least` up."""
    if not hasattr(n, "__index__") or n < least:
        raise ArgumentError(f"{name} must be an integer of at least {least}, not {n!r}")
    return operator.index(n)


def per_axis(name: str, sizes: Sizes, rank: int, least: int = 1) -> tuple[int, ...]:
    """A number for each of one or two axes, given as one for all or as one each."""
    each = sizes if isinstance(sizes, Sequence) else (sizes,) * rank
    if len(each) != rank:
        raise ArgumentError(f"{name} must be one integer{' or two' * (rank - 1)}, not {sizes!r}")
    return tuple(whole_number(name, n, least) for n in each)


def in_range(name: str, x: Data, below: float = math.inf) -> Data:
    """`x`, which must satisfy `0 <= x < below`. A plain number comes back as a Python float."""
    if not isinstance(x, Real):
        if getattr(x, "shape", None) != ():
            raise ArgumentError(f"{name} must be a number, not {x!r}")
        return x
    if not 0 <= float(x) < below:
        bound = "finite" if below == math.inf else f"less than {below}"
        raise ArgumentError(f"{name} must be at least 0 and {bound}, not {x}")
    return float(x)


def check_axes(layer: object, x: Data, **sizes: Dim | None) -> None:
    """Check that `x` ends in the named axes, with the given sizes. None stands for any size."""
    who, shape = type(layer).__name__, shape_of(x)
    if not hasattr(x, "shape") or len(shape) < len(sizes):
        found = type_of(x) if hasattr(x, "shape") else f"a {type(x).__name__}"
        raise ShapeError(f"{who} needs an array with axes [... {' '.join(sizes)}], not {found}")
    for (name, wanted), n in zip(sizes.items(), shape[len(shape) - len(sizes) :]):
        if wanted is not None and n != wanted:
            unify(n, wanted, f"{who} takes {{b}} {name}, but its input {type_of(x)} has {{a}}")
