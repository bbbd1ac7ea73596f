"""Tests identities in index notation by evaluating them at random, modulo a prime.

This is polynomial identity testing (Schwartz-Zippel). It finds that `H P H.T` is symmetric however
it is bracketed, and that a cotangent sums to zero, without multiplying anything out. Whatever is
not a sum or a product is given an arbitrary meaning, so an identity that is found holds for every
meaning. The arithmetic is exact, and the chance of a false one is about 1e-9.
"""

from __future__ import annotations

import heapq
import random
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import or_

import numpy as np
import sympy as sp
from sympy.polys.matrices import DomainMatrix

from algrad.algebra.arraytype import Data
from algrad.symbolic.index_notation import (
    ArrayNode,
    Delta,
    Entry,
    IndexSymbol,
    Position,
    in_order,
    index,
    indices,
    markers_in,
)
from algrad.symbolic.numbers import Expr
from algrad.symbolic.step_functions import StepFunction

_PRIME = 2**31 - 1
# Every axis has this length. An identity with no more indices of one size holds at any length.
_LENGTH = 6
_MOST_AXES, _MOST_OPENED = 6, 16


class _TooLargeError(Exception):
    """An array would have too many axes."""


def is_zero(x: Expr) -> bool:
    return _always_zero(x, None)


def is_symmetric(x: Expr, i: Expr, j: Expr) -> bool:
    """Whether `x` stays the same when the two indices change places."""
    if type(i) is not IndexSymbol or type(j) is not IndexSymbol or i.size != j.size:
        return i == j
    return is_zero(x - x.xreplace({i: j, j: i}))


def is_independent(x: Expr, marker: ArrayNode) -> bool:
    """Whether `x` is the same for every value of the scalar `marker`."""
    return _always_zero(x, marker)


def _always_zero(x: Expr, marker: ArrayNode | None) -> bool:
    """It looks inside the newest nodes. Where that takes too many indices, it looks into fewer."""
    if x == 0:
        return True
    opened = _newest_nodes(x, _MOST_OPENED * (1 if marker is None else 4))
    free = Counter(i.size for i in indices(x))
    while max((free + _index_counts(x, {}, opened)).values(), default=0) > _LENGTH:
        if not opened:
            return False
        opened.pop()
    try:
        y = _Evaluation(opened, marker, 0).value(x, in_order(x))
        other = 0 if marker is None else _Evaluation(opened, marker, 1).value(x, in_order(x))
    except _TooLargeError:
        return False
    return bool(np.all(y == other))


def _newest_nodes(x: Expr, most: int) -> list[ArrayNode]:
    found: list[ArrayNode] = []
    pending: list[tuple[int, ArrayNode]] = []
    seen: set[ArrayNode] = set()
    while True:
        for node in x.atoms(ArrayNode) - seen:
            seen.add(node)
            if node.role in ("sum", "group"):
                heapq.heappush(pending, (-node.serial, node))
        if not pending or len(found) == most:
            return found
        found.append(heapq.heappop(pending)[1])
        x = found[-1].body


def _index_counts(
    x: Expr, known: dict[ArrayNode, Counter[Expr]], opened: Sequence[ArrayNode]
) -> Counter[Expr]:
    """For each size, the most indices that a term would sum over if `x` were multiplied out."""
    if type(x) is Entry:
        if x.node in opened and x.node not in known:
            own = Counter(i.size for i in x.node.bound)
            known[x.node] = own + _index_counts(x.node.body, known, opened)
        return known.get(x.node, Counter())
    parts = [_index_counts(arg, known, opened) for arg in x.args]
    if x.is_Mul:
        return sum(parts, Counter())
    if x.is_Pow and x.exp.is_Rational:
        return Counter({size: n * abs(x.exp.p) for size, n in parts[0].items()})
    most: Counter[Expr] = reduce(or_, parts, Counter())
    # The argument of a function is an identity of its own.
    return most if x.is_Add or max(most.values(), default=0) > _LENGTH - 2 else Counter()


class _Evaluation:
    """A sum has random weights that add up to its size, so that sizes are arbitrary too.

    The arbitrary value of anything that contains `marker` is different in each `trial`.
    """

    def __init__(self, opened: Sequence[ArrayNode], marker: ArrayNode | None, trial: int) -> None:
        self._opened, self._marker, self._trial = set(opened), marker, trial
        self._nodes: dict[ArrayNode, Data] = {}
        self._seeds: dict[Hashable, int] = {}

    def value(self, x: Expr, axes: Sequence[Expr]) -> Data:
        """An array with an axis for each of `axes`, of length 1 where it does not vary."""
        if len(axes) > _MOST_AXES:
            raise _TooLargeError
        if x.is_Rational and x.q % _PRIME:
            return np.full([1] * len(axes), x.p * pow(x.q, -1, _PRIME) % _PRIME)
        if type(x) is Entry and all(map(_runs_along, x.positions, x.node.slots)):
            return _placed(self._node(x.node), x.positions, axes)
        if type(x) is Delta and all(_runs_along(p, index(0, x.args[2])) for p in x.args[:2]):
            return _placed(np.diag(_reciprocal(self._weights(x.args[2]))), x.args[:2], axes)
        if x.is_Atom or isinstance(x, Entry | Position) or not isinstance(x, sp.Expr):
            own = in_order(x)
            pattern = x.xreplace({i: index(k, i.size) for k, i in enumerate(own)})
            return _placed(self._arbitrary(pattern, len(own)), own, axes)
        return self._combined(x, [self.value(arg, axes) for arg in x.args])

    def _combined(self, x: Expr, args: Sequence[Data]) -> Data:
        if x.is_Add:
            return sum(args) % _PRIME
        if x.is_Mul:
            return reduce(_times, args)
        if x.is_Pow and x.exp.is_Rational:
            base = args[0]
            if x.exp.q > 1:
                base = self._function(("root", x.exp.q), base)
            if x.exp < 0:
                base = _reciprocal(base)
            return _power(base, abs(x.exp.p))
        if type(x) is sp.exp:  # so that exp(-z) is 1 / exp(z)
            up, down = (self._function(sp.exp, sign * args[0] % _PRIME) for sign in (1, -1))
            return _times(up, _reciprocal(down))
        if type(x) is StepFunction:
            z, below, at, above = args
            rise, fall = self._function("step", z), self._function("step", -z % _PRIME)
            return (at + _times(rise, above - at) + _times(fall, below - at)) % _PRIME
        return self._function(x.func, *args)

    def _node(self, node: ArrayNode) -> Data:
        if node not in self._nodes:
            y = self._of_definition(node)
            y = np.broadcast_to(y, [_LENGTH if type(i) is IndexSymbol else 1 for i in node.slots])
            self._nodes[node] = _times(y + y.T, (_PRIME + 1) // 2) if node.symmetric else y
        return self._nodes[node]

    def _of_definition(self, node: ArrayNode) -> Data:
        if node in self._opened:
            y = self.value(node.body, [*node.slots, *node.bound])
            return self._total(y, node.bound[0].size) if node.bound else y
        if _is_inverse_of_cholesky(node):
            weights = self._weights(node.slots[0].size)
            rows = _times(self.value(node.body, node.slots), _times(weights[:, None], weights))
            inverse = DomainMatrix.from_list(rows.tolist(), sp.GF(_PRIME)).inv()
            return np.array(inverse.to_Matrix(), np.int64) % _PRIME
        y = self._arbitrary(node, len(node.slots))
        if node.role == "softmax":
            return _times(y, _reciprocal(self._total(y, node.slots[-1].size))[..., None])
        return y[tuple(slice(None if type(i) is IndexSymbol else 1) for i in node.slots)]

    def _total(self, y: Data, size: Expr) -> Data:
        return _times(y, self._weights(size)).sum(-1) % _PRIME

    def _weights(self, size: Expr) -> Data:
        weights = self._arbitrary(sp.Tuple(size), 1)
        weights[0] = (self.value(size, []) - weights[1:].sum()) % _PRIME
        return weights

    def _arbitrary(self, x: Expr, ndim: int) -> Data:
        if ndim > _MOST_AXES:
            raise _TooLargeError
        is_marked = self._marker in markers_in(x)
        places = np.arange(_LENGTH**ndim).reshape([_LENGTH] * ndim)
        return self._function(x, places, np.array(self._trial * is_marked))

    def _function(self, key: object, *args: Data) -> Data:
        """An arbitrary function of the elements, by the mixing step of SplitMix64."""
        if key not in self._seeds:  # both trials meet the keys in one order
            self._seeds[key] = random.Random(len(self._seeds)).getrandbits(64)
        y = np.array([self._seeds[key]], np.uint64)
        for x in args:
            y = y + np.asarray(x).astype(np.uint64)[..., None]
            for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
                y = (y ^ (y >> np.uint64(shift))) * np.uint64(factor)
        return (y % np.uint64(_PRIME - 1) + np.uint64(1)).astype(np.int64)[..., 0]


def _is_inverse_of_cholesky(node: ArrayNode) -> bool:
    """Only this inverse is computed. With every axis of one length, `X inv(X.T X) X.T` is I."""
    x = node.body
    is_of_factor = node.role == "inverse" and type(x) is Entry and x.node.role == "cholesky"
    return is_of_factor and x.positions in (node.slots, node.slots[::-1])


def _runs_along(position: Expr, slot: Expr) -> bool:
    if type(slot) is not IndexSymbol:
        return bool(position == 0)
    return type(position) is IndexSymbol and position.size == slot.size


def _times(a: Data, b: Data) -> Data:
    return a * b % _PRIME


def _power(x: Data, n: int) -> Data:
    return np.reshape([pow(int(element), n, _PRIME) for element in np.ravel(x)], np.shape(x))


def _reciprocal(x: Data) -> Data:
    """A pole gets an arbitrary value."""
    return _power(np.where(x == 0, _PRIME // 3, x), -1)


def _placed(y: Data, positions: Sequence[Expr], axes: Sequence[Expr]) -> Data:
    """`y[positions]`, with an axis for each of `axes`."""

    def along(p: Expr) -> Data:
        if type(p) is not IndexSymbol:
            return 0
        return np.arange(_LENGTH).reshape([_LENGTH if axis == p else 1 for axis in axes])

    picked = y[tuple(map(along, positions))]
    return np.reshape(picked, np.shape(picked) or [1] * len(axes))
