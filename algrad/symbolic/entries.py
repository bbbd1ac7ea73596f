"""Index notation: an array is one scalar expression, in an index for each of its axes.

`X @ w - y` is `Entry(Xw, i) - Entry(y, i)`, where the node `Xw` stands for a sum that SymPy
cannot see into. So SymPy simplifies what is elementwise, and no expression grows deep.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.numbers import Expr, floor


class Index(sp.Symbol):
    """A position from 0 to `size - 1`. Axis k of an array has the number k."""

    number: int
    size: Expr


def index(number: int, size: Expr) -> Expr:
    """An axis of size 1 needs no index: its position is 0."""
    if size == 1:
        return sp.S.Zero
    i = Index(f"i{number}<{size}", integer=True, nonnegative=True)
    i.number, i.size = number, size
    return i


@cacheit
def indices(x: Expr) -> frozenset[Index]:
    return frozenset([x]) if type(x) is Index else frozenset().union(*map(indices, x.args))


def in_order(x: Expr) -> list[Index]:
    return sorted(indices(x), key=lambda i: i.number)


def unused_index(size: Expr, *beside: Expr) -> Expr:
    """An index that neither names an axis nor occurs in the expressions."""
    return index(1 + max([99, *(i.number for x in beside for i in indices(x))]), size)


class Node(sp.Dummy):
    """An array known by name. `body` defines it in terms of the indices `slots` and `bound`."""

    role: str  # given, group, sum, prod, max, min, inverse or det
    body: Expr  # of a given array, the SymPy object that stands for it
    slots: tuple[Expr, ...]
    bound: tuple[Index, ...]
    weight: int  # roughly, what it adds to the length of a formula
    has_pieces: bool  # whether there is a step in it, at any depth
    symmetric = False

    def at(self, positions: Sequence[Expr], bound: Sequence[Index] = ()) -> Expr:
        """The body, with other indices put in."""
        pairs = zip((*self.slots, *self.bound), (*positions, *bound))
        return self.body.xreplace({old: new for old, new in pairs if type(old) is Index})


def _as_its_node(fact: str) -> Callable[[Any], Any]:
    return lambda entry: getattr(entry.node, fact)


class Entry(sp.Expr):
    """One element of a node. Here "real" also promises that it is defined everywhere."""

    is_commutative = True

    def __new__(cls, node: Node, *positions: Expr) -> Expr:
        if node.symmetric:
            positions = tuple(sp.ordered(positions))
        if node.role == "given" and all(p.is_Integer for p in positions):
            if isinstance(node.body, sp.MatrixBase):
                return node.body[(*positions, 0)[:2]]
            if isinstance(node.body, sp.NDimArray):
                return node.body[positions]
        return super().__new__(cls, node, *positions)

    @property
    def node(self) -> Node:
        return self.args[0]

    @property
    def positions(self) -> tuple[Expr, ...]:
        return self.args[1:]

    _eval_is_real = _as_its_node("is_real")
    _eval_is_integer = _as_its_node("is_integer")
    _eval_is_extended_positive = _as_its_node("is_extended_positive")
    _eval_is_extended_nonnegative = _as_its_node("is_extended_nonnegative")


class Position(sp.Expr):
    is_commutative = is_integer = is_nonnegative = True


class Delta(Position):
    """1 where two positions on an axis of the given size agree, and 0 elsewhere."""

    def __new__(cls, a: Expr, b: Expr, size: Expr) -> Expr:
        gap = a - b
        if gap == 0 or size == 1:
            return sp.S.One
        for whole, other in (a, b), (b, a):
            if type(whole) is Pack:
                positions, sizes = whole.args
                parts = [Part(other, sizes, k) for k in range(len(sizes))]
                return sp.Mul(*map(Delta, positions, parts, sizes))
        if _is_never_zero(gap):
            return sp.S.Zero
        if len(moving := in_order(gap)) == 2 and moving[0].size == moving[1].size:
            i, j = moving
            if gap in (i - j, j - i):
                a, b, size = i, j, i.size
        return super().__new__(cls, *sp.ordered([a, b]), size)

    def _eval_power(self, exponent: Expr) -> Expr:
        return self if exponent.is_positive else None


def _is_never_zero(gap: Expr) -> bool:
    """Whether a gap that is linear in its indices keeps one sign, by its values at their ends."""
    offset, slopes = gap.as_independent(*indices(gap), as_Add=True)
    least = most = offset
    for term in sp.Add.make_args(slopes) if slopes else ():
        slope, i = term.as_coeff_Mul()
        if type(i) is not Index:
            return False
        least, most = least + min(slope, 0) * (i.size - 1), most + max(slope, 0) * (i.size - 1)
    return bool(least.is_positive or most.is_negative)


class Pack(Position):
    """The position on one axis that stands for positions on several, in row-major order."""

    def __new__(cls, positions: Sequence[Expr], sizes: Sequence[Expr]) -> Expr:
        packed = super().__new__(cls, sp.Tuple(*positions), sp.Tuple(*sizes))
        if len(sizes) == 1 or all(p.is_Integer for p in positions):
            return packed.spelled_out()
        if type(positions[0]) is Part:
            whole = positions[0].args[0]
            if list(positions) == [Part(whole, sizes, k) for k in range(len(sizes))]:
                return whole
        return packed

    def spelled_out(self) -> Expr:
        positions, sizes = self.args
        return sp.Add(*(p * math.prod(sizes[k + 1 :]) for k, p in enumerate(positions)))


class Part(Position):
    """The inverse of `Pack`: the position on axis `k`."""

    def __new__(cls, whole: Expr, sizes: Sequence[Expr], k: int) -> Expr:
        sizes = sp.Tuple(*sizes)
        if len(sizes) == 1:
            return whole
        if type(whole) is Pack and whole.args[1] == sizes:
            return whole.args[0][k]
        part = super().__new__(cls, whole, sizes, sp.Integer(k))
        return part.spelled_out() if whole.is_Integer else part

    def spelled_out(self) -> Expr:
        whole, sizes, k = self.args
        quotient = floor(whole / math.prod(sizes[k + 1 :]))
        return sp.Mod(quotient, sizes[k]) if k else quotient


@cacheit
def weight(x: Expr) -> int:
    """An estimate of the length of `x` as a formula."""
    if type(x) is Entry:
        return x.node.weight
    return 1 if isinstance(x, Position) else 1 + sum(map(weight, x.args))


@cacheit
def factors(x: Expr) -> tuple[Expr, ...]:
    """The factors of `x`, with what the terms of a sum have in common taken out of the sum."""
    found = []
    for factor in sp.Mul.make_args(x):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer and power > 0:
            common, rest = common_factor(base)
            found += [common**power, rest**power]
        else:
            found.append(factor)
    coefficients, others = zip(*(factor.as_coeff_Mul() for factor in found))
    return sp.Mul(*coefficients), *sp.Mul.make_args(sp.Mul(*others))


def common_factor(total: Expr) -> tuple[Expr, Expr]:
    """A sum as a product, whose second factor is the same for any multiple of the sum."""
    content, total = total.primitive()
    powers = [term.as_powers_dict() for term in total.args]
    common = sp.S.One
    for base in powers[0]:
        exponents = [sp.sympify(p.get(base, 0)) for p in powers]
        if len(set(exponents)) == 1 and not base.is_Number:
            common *= base ** exponents[0]
        elif all(e.is_Rational for e in exponents) and min(exponents) * max(exponents) > 0:
            common *= 1 if base.is_Number else base ** min(exponents, key=abs)
    rest = sp.Add(*(term / common for term in total.args))
    sign = leading_sign(rest)
    return sign * content * common, sign * rest


def leading_sign(x: Expr) -> int:
    """The sign of the number in a sum, or else of its heaviest term: `1 - p` and `X w - y`."""

    def rank(term: Expr) -> tuple[bool, int, object]:
        unsigned = term.as_coeff_Mul()[1]
        return unsigned == 1, weight(unsigned), sp.default_sort_key(unsigned)

    return -1 if max(sp.Add.make_args(x), key=rank).as_coeff_Mul()[0].is_negative else 1
