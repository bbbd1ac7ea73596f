"""Detects a reshape that is used where a transpose was meant.

In row-major order each axis has a stride: the product of the sizes after it. Splitting and merging
give strides that divide the old ones, or that the old ones divide. Any other cuts across the rows.
"""

from __future__ import annotations

from functools import lru_cache

from algrad.algebra.arraytype import count
from algrad.algebra.operations.indexing import Slice
from algrad.algebra.operations.layout import Reshape
from algrad.checks.dry.lineage import LineageNode, is_unit, same_shape, same_size
from algrad.shapes.sizes import Dim, Shape, Size, cancel, names_of, substitute, terms_of


def interleaving(reshape: LineageNode) -> str | None:
    """The warning for a reshape that interleaves axes, or None."""
    source = reshape.sources[0]
    parts = tuple(part for axis, n in zip(source.axes, source.shape) for part in axis.parts or (n,))
    if _cuts_across(source.shape, reshape.shape, False):
        shown = source.type
    elif _cuts_across(parts, reshape.shape, True):
        shown = source.type.with_shape(parts)
    else:
        return None
    return f"reshaping {shown} to {reshape.type} mixes up the axes: a reshape never reorders them"


def start_of_shift(reshape: LineageNode) -> LineageNode | None:
    """The first reshape of `x.reshape(m, n)[1:].reshape(n, m - 1)`, which shifts the rows."""
    cut = reshape.sources[0]
    if not (isinstance(cut.op, Slice) and isinstance(cut.sources[0].op, Reshape)):
        return None
    first = cut.sources[0]
    return first if same_shape(first.shape[-2:], first.sources[0].shape[-2:][::-1]) else None


@lru_cache(maxsize=1024)
def _cuts_across(before: Shape, after: Shape, merged: bool) -> bool:
    """Whether the strides are incompatible. Of `merged` axes only named sizes count, since
    those are often split differently on purpose.
    """
    before, after = _without_floors(before, after)
    if not same_size(count(before), count(after)) or not terms_of(count(before)):
        return False
    old, new = _strides(before), _strides(after)
    moved = any(
        same_size(m, n) and not any(same_size(n, k) and same_size(v, w) for k, w in old)
        for m, _ in old
        for n, v in new
    )
    for _, u in old:
        for _, v in new:
            ratio = cancel(u, v)
            if any(map(is_unit, ratio)) or any(len(terms_of(x)) > 1 for x in ratio):
                continue  # a sum such as n + 1 is the mark of a trick with padding
            named = sum(bool(names_of(x)) for x in ratio)
            if named == 2 or (not merged and (named or moved)):
                return True
    return False


def _strides(shape: Shape) -> list[tuple[Dim, Dim]]:
    return [(n, count(shape[i + 1 :])) for i, n in enumerate(shape) if not is_unit(n)]


def _without_floors(before: Shape, after: Shape) -> tuple[Shape, Shape]:
    """Both shapes with each `d // 4` made exact, by writing `4 * d` for `d`."""
    sizes = (*before, *after)
    for _ in sizes:
        floors = (a for n in sizes if isinstance(n, Size) for a in n.atoms() if a.kind == "floor")
        exact = (a.operands for a in floors if str(a.operands[0]) in a.names)
        top, bottom = next(exact, (None, 1))
        if top is None:
            break
        sizes = tuple(substitute(n, {str(top): top * bottom}) for n in sizes)
    return sizes[: len(before)], sizes[len(before) :]
