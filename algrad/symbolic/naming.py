"""Turns results in index notation into finished formulas, and chooses the names of their parts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count

import sympy as sp
from sympy.core.symbol import Str

from algrad.symbolic import sum_classes
from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.index_notation import ArrayNode, Entry
from algrad.symbolic.indexed_array import IndexedArray, axes
from algrad.symbolic.let import Let, MatrixLet, NamedMatrix, SymmetricMatrix, length, name_like
from algrad.symbolic.matrices import with_plain_classes
from algrad.symbolic.matrix_notation import MatrixWriter
from algrad.symbolic.measure import marks
from algrad.symbolic.numbers import Expr
from algrad.symbolic.piecewise import Choice
from algrad.symbolic.printing.hooks import typeset
from algrad.symbolic.printing.latex_names import latex_name
from algrad.symbolic.rewriting import (
    bottom_up,
    regrouped,
    with_broadcast_scalar,
    with_norm,
    with_upright_factors,
)
from algrad.symbolic.sum_notation import FACTORS
from algrad.symbolic.worksheet import LONGEST_LINE, Worksheet

# Up to this many parts, a formula is written out whole and rearranged before its parts are named.
_LONGEST_WHOLE, _LONGEST_WITH_SUMS = 600, 100
_LONGEST_NODE, _SHORTEST_SHARED = 40, 3
_INDEXED = sum_classes.FunctionMatrix, sum_classes.ArrayComprehension, sum_classes.Sum
# Letters for scalars, vectors, matrices and larger arrays. Beyond a few, the first is numbered.
_LETTERS, _MOST_LETTERS = ("scab", "zuvr", "ZMBC", "TSR"), 3

Definitions = dict[ArrayNode, tuple[Expr, Expr]]


def to_sympy(
    nodes: NodeTable,
    results: Sequence[IndexedArray],
    variables: Sequence[tuple[str, IndexedArray]],
    taken: set[str],
    is_real: bool,
) -> list[Expr]:
    """A formula for each result. Parts are named after the `variables`, and never as `taken`."""
    sheet = _first_draft(nodes, results, variables, taken)
    sheet.rewrite(bottom_up(regrouped))
    sheet.rewrite(bottom_up(with_upright_factors))
    if is_real:
        sheet.rewrite(bottom_up(with_norm))
        sheet.find_statistics()
    sheet.name_factors()
    # Without names, a formula of scalars is a plain expression, which all of SymPy can work with.
    has_arrays = any(x.has(sp.MatrixExpr, sp.MatrixBase, sp.Indexed) for x in sheet.lines)
    if has_arrays or sheet.definitions or max(map(marks, sheet.lines), default=0) > LONGEST_LINE:
        sheet.drop_needless_names([*sheet.name_variables(), *sheet.name_repeats()])
    sheet.variables = []
    needs = [_with_whole_decompositions(sheet, sheet.needed_by(y)) for y in sheet.results]
    final = _final_names(sheet, list(dict.fromkeys(chain(*needs))), taken)
    sheet.rewrite(bottom_up(with_broadcast_scalar))
    inputs = {x for line in sheet.lines for x in line.atoms(SymmetricMatrix)} - final.keys()
    final |= {x: sp.MatrixSymbol(x.name, *x.shape) for x in inputs}
    formulas = []
    for y, names in zip(sheet.results, needs):
        pairs = [sp.Tuple(name, sheet.definitions[name]).xreplace(final) for name in names]
        y = with_plain_classes(y.xreplace(final))
        formulas.append((MatrixLet if y.is_Matrix else Let)(y, *pairs) if pairs else typeset(y))
    return formulas


def _first_draft(
    nodes: NodeTable,
    results: Sequence[IndexedArray],
    variables: Sequence[tuple[str, IndexedArray]],
    taken: set[str],
) -> Worksheet:
    """Matrix notation, with the names that keep a deep model from swelling."""
    letters = taken | {wish for wish, _ in variables}  # which no index is to have
    values, definitions = _written(nodes, results, letters, None)
    chosen = _worth_naming(values, definitions)
    if chosen:  # then a variable could be too long to write out, unless the results share its nodes
        known = definitions.keys()
        variables = [(wish, x) for wish, x in variables if _nodes_in(x.entry) <= known]
    variables = [(wish, x) for wish, x in variables if _is_short(x.entry, chosen)]
    values, definitions = _written(nodes, [*results, *(x for _, x in variables)], letters, chosen)
    named = [(wish, x) for (wish, _), x in zip(variables, values[len(results) :])]
    return Worksheet(values[: len(results)], dict(definitions.values()), named)


def _nodes_in(x: Expr) -> set[ArrayNode]:
    return {node for node in x.atoms(ArrayNode) if node.role != "given"}


def _is_short(x: Expr, named: Collection[ArrayNode]) -> bool:
    """Whether `x` has few nodes to write out, with repeats."""
    pending = [x]
    for _ in range(_LONGEST_NODE):
        if not pending:
            return True
        entries = (e for e in sp.preorder_traversal(pending.pop()) if type(e) is Entry)
        pending += [e.node.body for e in entries if e.node.role != "given" and e.node not in named]
    return False


def _written(
    nodes: NodeTable,
    arrays: Sequence[IndexedArray],
    taken: set[str],
    named: Collection[ArrayNode] | None,
) -> tuple[list[Expr], Definitions]:
    """The arrays, and the definitions that they need, oldest first. None names every node."""
    met: dict[ArrayNode, Expr] = {}

    def name_of(node: ArrayNode) -> Expr:
        if named is None or node in named:
            return met.setdefault(node, _symbol(node))
        return None

    notation = MatrixWriter(nodes, name_of, taken)
    written = [notation.array(x.entry, axes(x.shape)) for x in arrays]
    values: dict[ArrayNode, Expr] = {}
    while len(values) < len(met):  # a loop, since a model may be deeper than Python's stack
        values |= {node: notation.definition(node) for node in list(met)[len(values) :]}
    sheet = Worksheet(written, {met[node]: value for node, value in values.items()}, [])
    owners = {name: node for node, name in met.items()}
    order = [owners[name] for name in sheet.needed_by(sp.Tuple(*written))]
    return written, {node: (met[node], values[node]) for node in order}


def _symbol(node: ArrayNode) -> Expr:
    name, shape = f"#{node.serial}", [getattr(slot, "size", sp.S.One) for slot in node.slots]
    if len(shape) > 2:
        return sp.IndexedBase(name, shape=shape)
    kind = SymmetricMatrix if node.symmetric else NamedMatrix
    return kind(Str(name), *(*shape, sp.S.One)[:2]) if shape else sp.Symbol(name)


def _worth_naming(results: Sequence[Expr], definitions: Definitions) -> set[ArrayNode]:
    """In a long formula, the nodes that are used twice or would make a line too long.

    The argument of a maximum is always named. If it were computed twice, rounding could leave no
    element equal to the maximum.
    """
    values = [*results, *(value for _, value in definitions.values())]
    extremes = [node for node in definitions if node.role in ("max", "min")]
    chosen: set[ArrayNode] = set()
    if extremes and any(x.has(sp.Piecewise, Choice) for x in values):
        chosen = {node for extreme in extremes for node in _nodes_in(extreme.body)}
    lengths: dict[Expr, int] = {}
    for name, value in definitions.values():
        lengths[name] = length(value, lengths)
    is_indexed = any(x.has(*_INDEXED) for x in values) or not any(x.is_Matrix for x in values)
    longest = _LONGEST_WITH_SUMS if is_indexed else _LONGEST_WHOLE
    if all(length(y, lengths) <= longest for y in results):
        return chosen
    owners = {name: node for node, (name, _) in definitions.items()}
    uses = Counter(owners[p] for x in values for p in sp.preorder_traversal(x) if p in owners)
    lengths = {}
    for node, (name, value) in definitions.items():
        size = length(value, lengths)
        is_a_result = uses[node] == 1 and any(length(y, {}) < 4 and y.has(name) for y in results)
        is_long = size >= (_SHORTEST_SHARED if uses[node] > 1 else _LONGEST_NODE)
        if node in chosen or (is_long and not is_a_result and node.role not in FACTORS):
            chosen.add(node)
        else:
            lengths[name] = size
    return chosen


def _with_whole_decompositions(sheet: Worksheet, names: Sequence[Expr]) -> list[Expr]:
    owners = {value: name for name, value in sheet.definitions.items()}
    groups = ([owners.get(f) for f in getattr(sheet.definitions[x], "factors", ())] for x in names)
    found = chain.from_iterable((*group, name) for group, name in zip(groups, names))
    return [name for name in dict.fromkeys(found) if name is not None]


def _final_names(sheet: Worksheet, names: Sequence[Expr], taken: set[str]) -> dict[Expr, Expr]:
    """The user's own name, or the usual letter, with numbers where several would share it."""
    dummies = {x.name for line in sheet.lines for x in line.atoms(sp.Dummy) if x.is_integer}
    used = set(map(latex_name, taken | dummies))
    groups: dict[str | int, list[Expr]] = defaultdict(list)
    for name in names:
        usual = sheet.usual_letter(sheet.definitions[name]) or _rank(name)
        groups[sheet.wishes.get(name, usual)].append(name)
    final = {}
    for wish, group in sorted(groups.items(), key=lambda item: item[1][0] not in sheet.wishes):
        candidates = (
            text for text in _candidates(wish, len(group)) if latex_name(text) not in used
        )
        for name, text in zip(group, candidates):
            final[name] = name_like(text, name)
            used.add(latex_name(text))
    return final


def _rank(name: Expr) -> int:
    if name.is_Matrix:
        return 1 if name.cols == 1 else 2
    return 3 if hasattr(name, "shape") else 0


def _candidates(wish: str | int, needed: int) -> Iterator[str]:
    if isinstance(wish, int):
        yield from _LETTERS[wish] if needed <= _MOST_LETTERS else ()
        wish = _LETTERS[wish][0]
    elif needed == 1:
        yield wish
    stem = f"{wish}_" if wish[-1].isdigit() else wish
    yield from (f"{stem}{k}" for k in count(1))
