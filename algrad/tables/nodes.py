"""A stand-in as a node of a tree: its arrays are the leaves, and its labels are structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, shape_of
from algrad.tables.labels import Labels
from algrad.tables.table import Frame, Series, Table, in_pandas, is_tracked, numbers_in, parts_of


@dataclass(frozen=True)
class _TableLayout:
    """All of a table but its numbers: what a tree keeps beside the leaves."""

    kind: type[Table]
    rows: Labels
    header: Any
    texts: tuple[Labels | None, ...]  # for each part of the cells; None where it is a leaf
    by_column: bool


def _flatten(table: Table) -> tuple[list[Data], _TableLayout]:
    parts, header = parts_of(table._cells), table._header
    texts = tuple(x if isinstance(x, Labels) else None for x in parts)
    header = Labels(header) if isinstance(table, Frame) else header
    layout = _TableLayout(type(table), table._rows, header, texts, isinstance(table._cells, list))
    return [x for x in parts if not isinstance(x, Labels)], layout


def _unflatten(layout: _TableLayout, leaves: Sequence[Data]) -> Data:
    rest = iter(leaves)
    parts = [next(rest) if text is None else text for text in layout.texts]
    header = layout.header.read() if layout.kind is Frame else layout.header
    table = layout.kind(parts if layout.by_column else parts[0], layout.rows, header)
    shape = table.shape[:1] if layout.by_column else table.shape
    if any(shape_of(x) != shape for x in leaves):  # as when scan stacks its results
        return np.stack(list(map(numbers_in, parts)), axis=-1) if layout.by_column else parts[0]
    # Unread labels of a compiled call's arguments may be those of an earlier call.
    is_unread = any(x is not None and not x.was_read for x in (layout.rows, *layout.texts))
    return table if is_unread or is_tracked(table) else in_pandas(table)


trees.register_node(Series, _flatten, _unflatten)
trees.register_node(Frame, _flatten, _unflatten)
