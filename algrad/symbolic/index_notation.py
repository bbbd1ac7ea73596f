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
from algrad.symbolic.printing.layout import sigmoid_argument


class IndexSymbol(sp.Symbol):
    """An index that runs from 0 to `size - 1`. That of an array's axis k has the `number` k."""

    number: int
    size: Expr


def index(number: int, size: Expr) -> Expr:
    """The index with this number, or the constant 0 for an axis of size 1."""
    if size == 1:
        return sp.S.Zero
    i = IndexSymbol(f"i{number}<{size}", integer=True, nonnegative=True)
    i.number, i.size = number, size
    return i


@cacheit
def indices(x: Expr) -> frozenset[IndexSymbol]:
    return frozenset([x]) if type(x) is IndexSymbol else frozenset().union(*map(indices, x.args))


def in_order(x: Expr) -> list[IndexSymbol]:
    return sorted(indices(x), key=lambda i: i.number)


def unused_index(size: Expr, *beside: Expr) -> Expr:
    """An index that neither names an axis nor occurs in the expressions."""
    return index(1 + max([99, *(i.number for x in beside for i in indices(x))]), size)


class ArrayNode(sp.Dummy):
    """An array that SymPy sees as one symbol, such as an input or the result of a sum.

    `body` defines it, in terms of the free indices `slots` and the indices `bound` that it reduces.
    """

    role: str  # given, group, sum, prod, max, min, softmax, inverse, det, or a factor's name
    body: Expr  # for an input or a constant, the SymPy object that stands for it
    slots: tuple[Expr, ...]
    bound: tuple[IndexSymbol, ...]
    weight: int  # roughly, what it adds to the length of a formula
    has_steps: bool  # whether it contains a step function, at any depth
    serial: int  # a node is newer than those in its body
    markers: frozenset[ArrayNode]  # those of `optional_terms.py` that it contains, at any depth
    symmetric = False

    def at(self, positions: Sequence[Expr], bound: Sequence[IndexSymbol] = ()) -> Expr:
        """The body, with these substituted for its free and bound indices."""
        pairs = zip((*self.slots, *self.bound), (*positions, *bound))
        return self.body.xreplace({old: new for old, new in pairs if type(old) is IndexSymbol})


def _inherited_from_node(fact: str) -> Callable[[Any], Any]:
    return lambda entry: getattr(entry.node, fact)


class Entry(sp.Expr):
    """One element of a node. Here "real" also promises that it is defined everywhere."""

    is_commutative = True

    def __new__(cls, node: ArrayNode, *positions: Expr) -> Expr:
        if node.symmetric:
            positions = tuple(sp.ordered(positions))
        if node.role == "given" and all(p.is_Integer for p in positions):
            if isinstance(node.body, sp.MatrixBase):
                return node.body[(*positions, 0)[:2]]
            if isinstance(node.body, sp.NDimArray):
                return node.body[positions]
        return super().__new__(cls, node, *positions)

    @property
    def node(self) -> ArrayNode:
        return self.args[0]

    @property
    def positions(self) -> tuple[Expr, ...]:
        return self.args[1:]

    _eval_is_real = _inherited_from_node("is_real")
    _eval_is_integer = _inherited_from_node("is_integer")
    _eval_is_extended_positive = _inherited_from_node("is_extended_positive")
    _eval_is_extended_nonnegative = _inherited_from_node("is_extended_nonnegative")


class Position(sp.Expr):
    """An integer that is computed from indices alone."""

    is_commutative = is_integer = is_nonnegative = True


class Delta(Position):
    """The Kronecker delta of two positions on an axis of the given size."""

    def __new__(cls, a: Expr, b: Expr, size: Expr) -> Expr:
        gap = a - b
        if gap == 0 or size == 1:
            return sp.S.One
        for whole, other in (a, b), (b, a):
            if type(whole) is RavelIndex:
                positions, sizes = whole.args
                parts = [UnravelIndex(other, sizes, k) for k in range(len(sizes))]
                return sp.Mul(*map(Delta, positions, parts, sizes))
        if _is_never_zero(gap):
            return sp.S.Zero
        if len(involved := in_order(gap)) == 2 and involved[0].size == involved[1].size:
            i, j = involved
            if gap in (i - j, j - i):
                a, b, size = i, j, i.size
        return super().__new__(cls, *sp.ordered([a, b]), size)

    def _eval_power(self, exponent: Expr) -> Expr:
        return self if exponent.is_positive else None


def _is_never_zero(gap: Expr) -> bool:
    """Whether `gap` is linear in its indices and has one sign over their whole range."""
    offset, slopes = gap.as_independent(*indices(gap), as_Add=True)
    least = most = offset
    for term in sp.Add.make_args(slopes) if slopes else ():
        slope, i = term.as_coeff_Mul()
        if type(i) is not IndexSymbol:
            return False
        least, most = least + min(slope, 0) * (i.size - 1), most + max(slope, 0) * (i.size - 1)
    return bool(least.is_positive or most.is_negative)


class RavelIndex(Position):
    """The flat position of positions on several axes, as `np.ravel_multi_index` gives it."""

    def __new__(cls, positions: Sequence[Expr], sizes: Sequence[Expr]) -> Expr:
        packed = super().__new__(cls, sp.Tuple(*positions), sp.Tuple(*sizes))
        if len(sizes) == 1 or all(p.is_Integer for p in positions):
            return packed.spelled_out()
        if type(positions[0]) is UnravelIndex:
            whole = positions[0].args[0]
            if list(positions) == [UnravelIndex(whole, sizes, k) for k in range(len(sizes))]:
                return whole
        return packed

    def spelled_out(self) -> Expr:
        positions, sizes = self.args
        return sp.Add(*(p * math.prod(sizes[k + 1 :]) for k, p in enumerate(positions)))


class UnravelIndex(Position):
    """The position on axis `k` of a flat position, as `np.unravel_index` gives it."""

    def __new__(cls, whole: Expr, sizes: Sequence[Expr], k: int) -> Expr:
        sizes = sp.Tuple(*sizes)
        if len(sizes) == 1:
            return whole
        if type(whole) is RavelIndex and whole.args[1] == sizes:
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
    if (u := sigmoid_argument(x)) is not None:
        return 1 + min(weight(u), weight(-u)) + (x.exp != -1)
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
    """Split a sum into a common factor and the rest, which is the same for all its multiples."""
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
    """The sign of a sum's constant, or else of its largest term, or of the last in the alphabet.

    It is 1 for `1 - p`, `X w - y` and `x - mu`.
    """

    def rank(term: Expr) -> tuple[bool, int, int, str, object]:
        unsigned = term.as_coeff_Mul()[1]
        name = getattr(unsigned.node.body, "name", "") if type(unsigned) is Entry else ""
        axes = len(indices(unsigned))
        return unsigned == 1, axes, weight(unsigned), name, sp.default_sort_key(unsigned)

    return -1 if max(sp.Add.make_args(x), key=rank).as_coeff_Mul()[0].is_negative else 1


def markers_in(x: Expr) -> frozenset[ArrayNode]:
    return frozenset().union(*(node.markers for node in x.atoms(ArrayNode)))
