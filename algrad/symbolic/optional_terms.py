"""Terms that the code needs and the mathematics often does not.

A maximum that only shifts a softmax has a derivative, which cancels in the end. A routine that
reads one triangle of a matrix has a triangular gradient, whose antisymmetric part cancels if the
matrix is symmetric. Both cancel too late to be simplified away. So a first run of a program
multiplies each by an unknown, its marker. If the results turn out not to depend on a marker, the
last run leaves its terms out.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

import sympy as sp

from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.fingerprints import is_independent
from algrad.symbolic.index_notation import ArrayNode, Entry, markers_in
from algrad.symbolic.numbers import Expr


class OptionalTerms:
    """`needless` has the keys of the terms to leave out, and is None until that is known."""

    def __init__(self, nodes: NodeTable, needless: Collection[Hashable] | None) -> None:
        self._nodes, self._needless = nodes, needless
        self._keys: dict[ArrayNode, Hashable] = {}

    def factor(self, key: Hashable) -> Expr:
        """What to multiply the terms by. They have the same `key` in each run."""
        if self._needless is not None:
            return sp.Integer(key not in self._needless)
        marker = self._nodes.given(sp.Symbol(f"#{key}"), (), real=True)
        marker.node.markers, self._keys[marker.node] = frozenset([marker.node]), key
        return marker

    @property
    def keys(self) -> set[Hashable]:
        return set(self._keys.values())

    def without_needless(self, x: Expr) -> Expr:
        """`x` without the markers that cancel in it, as in a triangle plus its transpose."""
        own = [e for e in x.atoms(Entry) if e.node in self._keys]
        return x.xreplace({e: sp.S.Zero for e in own if is_independent(x, e.node)})

    def needed_by(self, results: Sequence[Expr]) -> set[Hashable]:
        return {
            self._keys[marker]
            for x in results
            for marker in markers_in(x)
            if not is_independent(x, marker)
        }
