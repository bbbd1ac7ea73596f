"""An array in index notation, and the positions that reshapes, slices and gathers read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from algrad.algebra.arraytype import ArrayType, DType, count
from algrad.algebra.indices import Basic, Span
from algrad.shapes.sizes import Dim, Shape
from algrad.symbolic.index_notation import IndexSymbol, index
from algrad.symbolic.numbers import Expr, Mod, exact


@dataclass(slots=True, eq=False)
class IndexedArray:
    """An array, whose element at the indices `axes(shape)` is `entry`."""

    entry: Expr
    shape: Shape
    dtype: DType

    def at(self, positions: Sequence[Expr]) -> Expr:
        """The element at `positions`. As in broadcasting, extra leading positions are ignored."""
        pairs = zip(reversed(axes(self.shape)), reversed(positions))
        return self.entry.xreplace({i: p for i, p in pairs if type(i) is IndexSymbol and i != p})

    def __str__(self) -> str:
        """What an error calls it. Its entry would mean nothing to the reader."""
        return str(ArrayType(self.shape, self.dtype))

    def __bool__(self) -> bool:
        if not self.entry.is_number:
            raise TypeError("the truth value depends on symbols")  # as SymPy's relations do
        return bool(self.entry)


def axes(shape: Shape, first: int = 0) -> list[Expr]:
    return [index(k, _length(n)) for k, n in enumerate(shape, first)]


@lru_cache(maxsize=256)
def _length(n: Dim) -> Expr:
    return exact(n)


def reshape_groups(source: Shape, target: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes on the two sides of a reshape that hold the same elements."""
    old, new = ([k for k, n in enumerate(shape) if n != 1] for shape in (source, target))

    def elements(shape: Shape, run: list[int]) -> Dim:
        return count(shape[k] for k in run)

    while old and new:
        runs = ((old[:m], new[:n]) for m in range(1, len(old) + 1) for n in range(1, len(new) + 1))
        matches = (pair for pair in runs if elements(source, pair[0]) == elements(target, pair[1]))
        sources, targets = next(matches, (old, new))
        yield sources, targets
        old, new = old[len(sources) :], new[len(targets) :]


def slice_positions(key: Basic, at: Sequence[Expr]) -> list[Expr]:
    """The position in `x` of the element `at` of `x[key]`, for a basic index."""
    rest, positions = iter(at), []
    for entry in key:
        if isinstance(entry, Span):
            positions.append(exact(entry.start) + entry.step * next(rest))
        elif entry is None:
            next(rest)
        else:
            positions.append(exact(entry))
    return positions


def gather_positions(
    axis: int, x: IndexedArray, keys: Sequence[IndexedArray], at: Sequence[Expr]
) -> list[Expr]:
    """The position in `x` of the element `at` of a gather. Keys may count from the end."""
    stop = axis + max(len(key.shape) for key in keys)
    picked = [key.at(at[axis:stop]) for key in keys]
    wrapped = [p if p.is_nonnegative else Mod(p, exact(n)) for p, n in zip(picked, x.shape[axis:])]
    return [*at[:axis], *wrapped, *at[stop:]]
