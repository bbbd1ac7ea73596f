"""Sums over an index, and the table of nodes that gives equal sums one name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations

import sympy as sp

from algrad.symbolic.fingerprints import is_symmetric, is_zero
from algrad.symbolic.index_notation import (
    ArrayNode,
    Delta,
    Entry,
    IndexSymbol,
    RavelIndex,
    UnravelIndex,
    factors,
    in_order,
    index,
    indices,
    markers_in,
    unused_index,
    weight,
)
from algrad.symbolic.numbers import Expr
from algrad.symbolic.scalar_functions import cost
from algrad.symbolic.simplify import shortest
from algrad.symbolic.step_functions import counts_ties, has_steps

_HEAVIEST_NODE = 12  # a longer node will get a name, so it adds no more than this
_DEEPEST_RESHAPE = 12
_MOST_TERMS = 32  # a product of sums is multiplied out only up to this many terms


class NodeTable:
    """The nodes of one formula. Equal definitions share a node, which is how it does CSE."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, Expr, tuple[IndexSymbol, ...]], ArrayNode] = {}
        self._reshaped: dict[Expr, Expr] = {}
        self._sums: dict[tuple[Expr, IndexSymbol], Expr] = {}

    def given(
        self, array: Expr, slots: Sequence[Expr], symmetric: bool = False, **facts: bool
    ) -> Expr:
        """The entry of an input or a constant, for which the SymPy object `array` stands."""
        key = "given", array, ()
        if key not in self._known:
            self._add(key, tuple(slots), facts).symmetric = symmetric
        return Entry(self._known[key], *slots)

    def find(self, role: str, body: Expr, bound: Sequence[IndexSymbol] = ()) -> Expr:
        """The entry of the node with this definition, up to a renaming of its indices, or None."""
        free = [i for i in in_order(body) if i not in bound]
        for order in permutations(free) if len(free) <= 3 else [tuple(free)]:
            if node := self._known.get(_key(role, body, order, bound)):
                return Entry(node, *order)
        return None

    def define(self, role: str, body: Expr, bound: Sequence[IndexSymbol] = ()) -> Expr:
        """The entry of the node with this definition, which is made if there is none."""
        if (known := self.find(role, body, bound)) is not None:
            return known
        free = [i for i in in_order(body) if i not in bound]
        slots = tuple(index(k, i.size) for k, i in enumerate(free))
        facts = ("real", "integer", "extended_positive", "extended_nonnegative")
        holding = {fact: True for fact in facts if getattr(body, f"is_{fact}")}
        if role == "sum" and counts_ties(body, bound[0]):
            holding["extended_positive"] = True
        node = self._add(_key(role, body, free, bound), slots, holding)
        if len(free) == 2:
            whole = Entry(node, *slots) if role == "sum" else node.body
            node.symmetric = is_symmetric(whole, *slots)
        return Entry(node, *free)

    def symmetric(self, body: Expr, i: Expr, j: Expr) -> Expr:
        """The entry of a node for `body`, which the caller knows to be symmetric in `i` and `j`."""
        if indices(body) != {i, j}:
            return body
        entry = self.define("group", body)
        entry.node.symmetric = True
        return Entry(*entry.args)

    def derived(
        self, role: str, body: Expr, bound: Sequence[Expr], at: Sequence[Expr], **facts: bool
    ) -> Expr:
        """The entry `at` of a function of the whole array `body`, whose indices are `bound`."""
        key = role, body, tuple(bound)
        slots = tuple(index(k, i.size) if type(i) is IndexSymbol else i for k, i in enumerate(at))
        return Entry(self._known.get(key) or self._add(key, slots, facts), *at)

    def inverse(self, body: Expr, row: IndexSymbol, column: IndexSymbol) -> Expr:
        """The inverse of the matrix `body` at `row` and `column`; other indices make a stack."""
        stack = [i for i in in_order(body) if i not in (row, column)]
        slots = tuple(index(k, i.size) for k, i in enumerate([*stack, row, column]))
        straight = body.xreplace(dict(zip([*stack, row, column], slots)))
        swapped = body.xreplace(dict(zip([*stack, column, row], slots)))
        if node := self._known.get(("inverse", swapped, slots)):
            return Entry(node, *stack, column, row)
        key = "inverse", straight, slots
        node = self._known.get(key) or self._add(key, slots, {"real": True} if body.is_real else {})
        node.symmetric, node.bound = not stack and is_symmetric(straight, *slots), ()
        return Entry(node, *stack, row, column)

    def _add(
        self,
        key: tuple[str, Expr, tuple[IndexSymbol, ...]],
        slots: tuple[Expr, ...],
        facts: dict[str, bool],
    ) -> ArrayNode:
        if key[0] == "det":
            facts = {"real": True} if "real" in facts else {}
        node = self._known[key] = ArrayNode(f"{key[0]}{len(self._known):05}", **facts)
        node.role, node.body, node.bound = key
        node.serial = len(self._known)
        node.markers = markers_in(node.body)
        node.slots, node.has_steps = slots, has_steps(node.body)
        node.weight = 1 if node.role == "given" else min(weight(node.body), _HEAVIEST_NODE)
        return node

    def sum(self, x: Expr, over: Sequence[Expr]) -> Expr:
        """The sum over several indices, first over those that leave the fewest others."""
        remaining = [i for i in over if type(i) is IndexSymbol]
        while remaining:
            k = min(reversed(remaining), key=lambda i: len(_neighbours(x, i)))
            remaining.remove(k)
            x = self._sum(x, k)
        return x

    def after_slicing(self, x: Expr) -> Expr:
        """Redo the sums in `x` that contain a delta, which slicing may have made simpler."""
        again = {}
        for entry in x.atoms(Entry):
            if entry.node.role == "sum" and entry.node.body.has(Delta):
                k = unused_index(entry.node.bound[0].size, entry)
                again[entry] = self._sum(entry.node.at(entry.positions, [k]), k)
        return x.xreplace(again)

    def after_reshaping(self, x: Expr, depth: int = _DEEPEST_RESHAPE) -> Expr:
        """Redo the nodes in `x` with an index for each of the axes that they took as one."""
        again = {}
        for entry in x.atoms(Entry) if depth else ():
            node = entry.node
            if node.role in ("sum", "group") and RavelIndex in map(type, entry.positions):
                if entry not in self._reshaped:
                    bound = [unused_index(k.size, entry) for k in node.bound]
                    body = self.after_reshaping(node.at(entry.positions, bound), depth - 1)
                    y = self.sum(body, bound) if bound else shortest(body)
                    is_long = sp.count_ops(y) > _HEAVIEST_NODE
                    self._reshaped[entry] = self.define("group", y) if is_long else y
                again[entry] = self._reshaped[entry]
        return x.xreplace(again)

    def merged(self, x: Expr) -> Expr:
        """Merge the sums in `x` that run over the same range, wherever that is shorter."""
        if x.is_Mul:
            return sp.Mul(*map(self.merged, x.args))
        terms, ranges = [], defaultdict(list)
        for term in sp.Add.make_args(x):
            sums = [f for f in sp.Mul.make_args(term) if type(f) is Entry and f.node.role == "sum"]
            if len(sums) == 1 and not indices(term / sums[0]):
                k = unused_index(sums[0].node.bound[0].size, x)
                body = term / sums[0] * sums[0].node.at(sums[0].positions, [k])
                ranges[k, indices(term)].append((term, body))
            else:
                terms.append(term)
        for (k, _), group in ranges.items():
            apart, bodies = zip(*group)
            joined = self._joined(bodies, k) if len(group) > 1 else None
            terms += apart if joined is None else [joined]
        return sp.Add(*terms)

    def _joined(self, bodies: Sequence[Expr], k: IndexSymbol) -> Expr:
        """One sum over all the bodies, if their terms cancel or it is a scalar; otherwise None."""
        parts = sp.Mul(*factors(sp.Add(*bodies)))
        shorter = factors(shortest(parts))
        inside, outside = sp.sift(shorter, lambda f: k in indices(f), binary=True)
        is_shorter = cost(sp.Mul(*shorter)) <= max(cost(parts) - 1, *map(cost, bodies))
        fits = inside and all(len(indices(f)) <= 2 for f in inside)
        if fits and (is_shorter or indices(parts) == {k}):
            return sp.Mul(*outside, self.define("sum", sp.Mul(*inside), [k]))
        return None

    def _sum(self, x: Expr, k: IndexSymbol) -> Expr:
        if (x, k) not in self._sums:
            parts = factors(_cancelled_by_deltas(shortest(x)))
            inside = sp.Mul(*(f for f in parts if k in indices(f)))
            outside = [f for f in parts if k not in indices(f)]
            total = self._sum_of_product(inside, k)
            may_cancel = any(factor.is_Add for factor in sp.Mul.make_args(inside))
            self._sums[x, k] = (
                sp.S.Zero if may_cancel and is_zero(total) else sp.Mul(*outside, total)
            )
        return self._sums[x, k]

    def _sum_of_product(self, x: Expr, k: IndexSymbol) -> Expr:
        """The sum over `k` of a product in which every factor has that index."""
        if x == 1:
            return k.size
        if _sums_to_one(x, k):
            return sp.S.One
        if x.is_Add:
            return sp.Add(*(self._sum(term, k) for term in x.args))
        if any(p.coeff(k) == -1 for entry in x.atoms(Entry) for p in entry.positions):
            x = min(x, x.xreplace({k: k.size - 1 - k}), key=sp.count_ops)
        for rule in (
            self._by_delta,
            self._by_unravelling,
            self._by_reordering,
            self._by_distributing,
        ):
            if (found := rule(x, k)) is not None:
                return found
        return self.define("sum", x, [k])

    def _by_delta(self, x: Expr, k: IndexSymbol) -> Expr:
        """A sum against a delta picks one term."""
        for delta in sp.Mul.make_args(x):
            if type(delta) is Delta and delta.args[2] == k.size and k in delta.args[:2]:
                other = delta.args[delta.args[0] == k]
                if k not in indices(other):
                    return x.xreplace({k: other})
        return None

    def _by_unravelling(self, x: Expr, k: IndexSymbol) -> Expr:
        """A sum over axes that a reshape merged is a sum over each."""
        parts = [p for p in sp.ordered(x.atoms(UnravelIndex)) if p.args[0] == k]
        if not parts or sp.expand(sp.Mul(*parts[0].args[1]) - k.size) != 0:
            return None
        over: list[Expr] = []
        for size in parts[0].args[1]:
            over.append(unused_index(size, x, *over))
        return self.sum(x.xreplace({k: RavelIndex(over, parts[0].args[1])}), over)

    def _by_reordering(self, x: Expr, k: IndexSymbol) -> Expr:
        """An inner sum with three free indices may vanish, if the outer one goes first."""
        for inner in sp.Mul.make_args(x):
            if type(inner) is Entry and inner.node.role == "sum" and len(inner.positions) > 2:
                j = unused_index(inner.node.bound[0].size, x)
                flat = x / inner * inner.node.at(inner.positions, [j])
                if len(_neighbours(flat, k)) <= 2 or len(indices(inner)) <= 2:
                    if len(_neighbours(flat, j)) <= 2:
                        return self._sum(self._sum(flat, j), k)
                    return self._sum(self._sum(flat, k), j)
        return None

    def _by_distributing(self, x: Expr, k: IndexSymbol) -> Expr:
        """Multiply out a sum if that exposes a delta, leaves only matrices, or cancels terms."""
        sums = [f for f in sp.Mul.make_args(x) if _is_polynomial(f)]
        for factor in sums:
            terms = list(_terms(factor))
            deltas = [t for t in terms if _has_delta(t, k)]
            if deltas:
                terms = [*deltas, sp.Add(*(t for t in terms if t not in deltas))]
            helps = deltas or (len(indices(factor)) > 2 and all(map(_fits_matrices, terms)))
            if helps and len(terms) <= _MOST_TERMS:
                return sp.Add(*(self._sum(x / factor * term, k) for term in terms))
        if len(sums) == 1 and sums[0].is_Add and len(sums[0].args) <= 4:
            apart = sp.Add(*(self._sum(x / sums[0] * term, k) for term in sums[0].args))
            if len(sp.Add.make_args(apart)) < len(sums[0].args) and weight(apart) <= weight(x):
                return apart
        return None


def _key(
    role: str, body: Expr, free: Sequence[IndexSymbol], bound: Sequence[IndexSymbol]
) -> tuple[str, Expr, tuple[IndexSymbol, ...]]:
    """A definition, with its free indices numbered from 0 and its bound ones from -1."""
    slots = [index(k, i.size) for k, i in enumerate(free)]
    own = tuple(index(-1 - k, i.size) for k, i in enumerate(bound))
    return role, body.xreplace(dict(zip((*free, *bound), (*slots, *own)))), own


def _sums_to_one(x: Expr, k: IndexSymbol) -> bool:
    if type(x) is not Entry or x.node.role != "softmax":
        return False
    *others, last = x.positions
    return last == k and k.size == x.node.slots[-1].size and not any(p.has(k) for p in others)


def _cancelled_by_deltas(x: Expr) -> Expr:
    """Beside `Delta(j, y[i])`, the factors `p[i, j]` and `1 / p[i, y[i]]` cancel."""
    for delta in sp.Mul.make_args(x):
        for j, other in permutations(delta.args[:2]) if type(delta) is Delta else ():
            if type(j) is IndexSymbol and other.has(Entry):
                rest = (x / delta).xreplace({j: other})
                if len(sp.Mul.make_args(rest)) < len(sp.Mul.make_args(x / delta)):
                    return delta * rest
    return x


def _neighbours(x: Expr, k: IndexSymbol) -> frozenset[IndexSymbol]:
    """The indices that would be left in the sum over `k`."""
    found = [indices(f) for f in sp.Mul.make_args(x) if k in indices(f)]
    return frozenset().union(*found) - {k}


def _is_polynomial(factor: Expr) -> bool:
    base, power = factor.as_base_exp()
    return bool(base.is_Add and power in (1, 2))


def _terms(polynomial: Expr) -> tuple[Expr, ...]:
    base, power = polynomial.as_base_exp()
    return base.args if power == 1 else sp.Add(*(a * b for a in base.args for b in base.args)).args


def _has_delta(term: Expr, k: IndexSymbol) -> bool:
    return any(
        (type(f) is Delta and k in indices(f))
        or (f.is_Add and any(_has_delta(t, k) for t in f.args))
        for f in sp.Mul.make_args(term)
    )


def _fits_matrices(term: Expr) -> bool:
    """Whether multiplying out leaves only factors that have at most two indices, or are sums."""
    return all(
        len(indices(f)) <= 2
        or (type(f) is Entry and f.node.role == "sum")
        or (_is_polynomial(f) and all(map(_fits_matrices, f.as_base_exp()[0].args)))
        for f in sp.Mul.make_args(term)
    )
