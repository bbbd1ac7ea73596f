"""Proofs that a size is at least 0, whatever its names stand for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from algrad.shapes.limits import SizeLimitError

if TYPE_CHECKING:
    from algrad.shapes.sizes import Dim

_MAX_STEPS = 200


def never_negative(size: Dim) -> bool:
    """Whether a short proof that `size >= 0` was found."""
    try:
        return _nonnegative(size, iter(range(_MAX_STEPS)))
    except SizeLimitError:
        return False


def _nonnegative(size: Dim, steps: Iterator[int]) -> bool:
    """Replace one atom at a time, the outermost first, by a bound that can only lower `size`."""
    if isinstance(size, int):
        return size >= 0
    atoms = size.outer_atoms
    if min(size.terms.values()) > 0 and all(atom.lower_bound is not None for atom in atoms):
        return True
    if next(steps, None) is None:
        return False
    atom = max(atoms, key=lambda atom: (atom.kind != "name", len(atom), atom))
    slope, rest = size.split(atom)
    if _nonnegative(slope, steps):
        if atom.lower_bound is not None and _nonnegative(slope * atom.lower_bound + rest, steps):
            return True
        rising = True
    elif atom.kind != "name" and _nonnegative(-slope, steps):
        rising = False
    else:
        return False
    if atom.kind == "floor":
        top, bottom = atom.operands
        if not _nonnegative(bottom - 1, steps):
            return False
        bound = top - bottom + 1 if rising else top
        return _nonnegative(slope * bound + (rest + 1) * bottom - 1, steps)
    if atom.kind == "min" or not rising:
        return (all if rising else any)(
            _nonnegative(slope * x + rest, steps) for x in atom.operands
        )
    return False
