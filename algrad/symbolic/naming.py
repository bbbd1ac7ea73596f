"""Decides which intermediate results of a long formula get names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import count

import sympy as sp
from sympy.core.symbol import Str

from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.index_notation import ArrayNode, Entry
from algrad.symbolic.let import Let, MatrixLet, NamedMatrix, length
from algrad.symbolic.matrix_notation import MatrixWriter
from algrad.symbolic.numbers import Expr
from algrad.symbolic.sum_notation import Axis

LONGEST_WITHOUT_NAMES = 100
_LONGEST_LINE, _SHORTEST_SHARED = 40, 3


def to_sympy(nodes: NodeTable, x: Expr, axes: Sequence[Axis], taken: set[str]) -> Expr:
    """`x` as a SymPy object. If it is long, its parts get names, none of which is `taken`."""
    result, definitions = _with_names(nodes, x, axes, taken, None)
    lengths: dict[Expr, int] = {}
    for name, value in definitions.values():
        lengths[name] = length(value, lengths)
    is_short = length(result, lengths) <= LONGEST_WITHOUT_NAMES
    chosen = _worth_naming(result, definitions, taken, is_short)
    result, definitions = _with_names(nodes, x, axes, taken, chosen)
    if not definitions:
        return result
    pairs = [sp.Tuple(*pair) for pair in definitions.values()]
    return (MatrixLet if result.is_Matrix else Let)(result, *pairs)


def _with_names(
    nodes: NodeTable,
    x: Expr,
    axes: Sequence[Axis],
    taken: set[str],
    names: dict[ArrayNode, Expr] | None,
) -> tuple[Expr, dict[ArrayNode, tuple[Expr, Expr]]]:
    """The result and the definitions that it needs, each before its uses. None names every node."""
    met: dict[ArrayNode, Expr] = {}

    def name_of(node: ArrayNode) -> Expr:
        if names is None:
            return met.get(node) or met.setdefault(node, _symbol(node, f"#{len(met)}"))
        return met.setdefault(node, names[node]) if node in names else None

    notation = MatrixWriter(nodes, name_of, taken)
    result = notation.array(x, axes)
    values: dict[ArrayNode, Expr] = {}
    while len(values) < len(met):  # a loop, since a model may be deeper than Python's stack
        values |= {node: notation.definition(node) for node in list(met)[len(values) :]}
    owners = {name: node for node, name in met.items()}
    needs = {node: _names_in(value, owners) for node, value in values.items()}
    return result, {node: (met[node], values[node]) for node in _topological_order(needs)}


def _names_in(x: Expr, owners: dict[Expr, ArrayNode]) -> list[ArrayNode]:
    return [owners[part] for part in sp.preorder_traversal(x) if part in owners]


def _topological_order(needs: dict[ArrayNode, list[ArrayNode]]) -> list[ArrayNode]:
    order: dict[ArrayNode, None] = {}
    stack = sorted(needs, key=lambda node: node.dummy_index, reverse=True)
    while stack:
        if missing := [node for node in needs[stack[-1]] if node not in order]:
            stack += missing
        else:
            order[stack.pop()] = None
    return list(order)


def _worth_naming(
    result: Expr, definitions: dict[ArrayNode, tuple[Expr, Expr]], taken: set[str], is_short: bool
) -> dict[ArrayNode, Expr]:
    """Names for the nodes that are used twice or would make a line too long.

    The argument of a maximum is always named. If it were computed twice, rounding could leave no
    element equal to the maximum.
    """
    compared = {
        e.node for n in definitions if n.role in ("max", "min") for e in n.body.atoms(Entry)
    }
    owners = {name: node for node, (name, _) in definitions.items()}
    values = [result, *(value for _, value in definitions.values())]
    uses = Counter(node for value in values for node in _names_in(value, owners))
    lengths: dict[Expr, int] = {}
    chosen: dict[ArrayNode, Expr] = {}
    serials = count(1)
    for node, (name, value) in definitions.items():
        size = length(value, lengths)
        is_the_result = uses[node] == 1 and length(result, {}) < 4 and result.has(name)
        is_long = size >= (_SHORTEST_SHARED if uses[node] > 1 else _LONGEST_LINE)
        if node in compared or (is_long and not is_short and not is_the_result):
            letter = "szZT"[min(len(node.slots), 3)]
            text = next(text for k in serials if (text := f"{letter}{k}") not in taken)
            chosen[node] = _symbol(node, text)
        else:
            lengths[name] = size
    return chosen


def _symbol(node: ArrayNode, name: str) -> Expr:
    shape = [slot.size for slot in node.slots]
    if len(shape) > 2:
        return sp.IndexedBase(name, shape=shape)
    return NamedMatrix(Str(name), *(*shape, sp.S.One)[:2]) if shape else sp.Symbol(name)
