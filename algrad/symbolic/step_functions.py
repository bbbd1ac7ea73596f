"""Writes every comparison and `where` as a step function of one expression.

A step function whose branches are numbers is a mask. Masks are preferred where that is safe, since
they are factors that can leave a sum.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import sympy as sp

from algrad.algebra.operations import (
    arithmetic,
    comparison,
)
from algrad.symbolic.closed_forms import Forms
from algrad.symbolic.index_notation import Delta, Entry, IndexSymbol, indices
from algrad.symbolic.numbers import Expr

_ZERO, _ONE = sp.S.Zero, sp.S.One
_SORTED = {"eigenvalues": 1, "singular values": -1}  # the sign of their steps


class StepFunction(sp.Expr):
    """`Step(z, below, at, above)` is one of three values, by the sign of `z`."""

    is_commutative = True

    def __new__(cls, z: Expr, *branches: Expr) -> Expr:
        below, at, above = branches
        if below == at == above or z.is_zero:
            return at
        if z.is_extended_positive or z.is_extended_negative:
            return above if z.is_extended_positive else below
        if at == above and z.is_extended_nonnegative:
            return at
        return super().__new__(cls, z, *branches)

    @property
    def is_mask(self) -> bool:
        return all(branch.is_Rational for branch in self.args[1:])

    def _eval_is_real(self) -> bool | None:
        return all(branch.is_real for branch in self.args[1:]) or None

    def _eval_is_integer(self) -> bool | None:
        return all(branch.is_integer for branch in self.args[1:]) or None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return all(branch.is_extended_nonnegative for branch in self.args[1:]) or None

    def _eval_power(self, exponent: Expr) -> Expr:
        is_divisor = exponent == -1 and sp.oo in self.args[1:]  # which stands for a mask
        if is_divisor or (self.is_mask and exponent.is_Integer and exponent > 0):
            return StepFunction(self.args[0], *(branch**exponent for branch in self.args[1:]))
        return None


def step(z: Expr, *choices: Expr) -> Expr:
    """A step function in normal form, so that equal ones compare equal."""
    branches = [sp.sympify(choice) for choice in choices]
    if variable := z.as_coeff_Add()[1]:
        z /= variable.primitive()[0]
    if (found := _step_of_sorted(z, *branches)) is not None:
        return found
    for sign, possible in (1, 0), (-1, 2):
        if _extreme_over(sign * z) is not None:
            branches[0] = branches[2] = branches[possible]
    if z.could_extract_minus_sign():
        z, branches = -z, branches[::-1]
    if type(z) is sp.Max and len(z.args) == 2 and _ZERO in z.args:
        return step(sum(z.args), branches[1], *branches[1:])
    for delta in z.atoms(Delta) if z.is_Add and all(b.is_real for b in branches) else ():
        off, on = (z.xreplace({delta: value}) for value in (_ZERO, _ONE))
        if off.is_number and on.is_number:
            return (1 - delta) * step(off, *branches) + delta * step(on, *branches)
    for factor in sp.Mul.make_args(z):
        if type(factor) is StepFunction and factor.is_mask:
            rest = z / factor
            return step(factor.args[0], *(step(rest * v, *branches) for v in factor.args[1:]))
        if type(factor) is Delta and all(branch.is_real for branch in branches):
            return branches[1] + factor * (step(z / factor, *branches) - branches[1])
    for k, branch in enumerate(branches):
        branches[k] = branch.xreplace(
            {s: s.args[1 + k] for s in branch.atoms(StepFunction) if s.args[0] == z}
        )
    return _as_masks(z, branches)


def extreme_of_sorted(x: Expr, k: IndexSymbol, role: str) -> Expr:
    """The maximum or minimum over `k`, if `x` is an eigenvalue or singular value, or else None."""
    if type(x) is not Entry or x.node.role not in _SORTED or x.positions != (k,):
        return None
    if k.size != x.node.slots[0].size:
        return None
    return Entry(x.node, k.size - 1 if (role == "max") == (_SORTED[x.node.role] > 0) else _ZERO)


def _step_of_sorted(z: Expr, below: Expr, at: Expr, above: Expr) -> Expr:
    """Eigenvalues are taken to differ, so only the largest one equals the largest."""
    for x in z.atoms(Entry):
        if len(x.positions) == 1 and type(k := x.positions[0]) is IndexSymbol:
            for role, sign in ("max", -1), ("min", 1):
                extreme = extreme_of_sorted(x, k, role)
                if extreme is not None and z in (x - extreme, extreme - x):
                    rest = above if z == sign * (x - extreme) else below
                    return where(Delta(k, extreme.positions[0], k.size), at, rest)
    return None


def _as_masks(z: Expr, branches: list[Expr]) -> Expr:
    """The sum of each branch times a mask.

    It stays one step function if a branch may be undefined, or if `z` has all their entries.
    """
    used = set().union(*(branch.atoms(Entry) for branch in branches))
    is_one_function = used and used <= z.atoms(Entry)
    if is_one_function or not all(branch.is_real for branch in branches):
        return StepFunction(z, *branches)
    masks: dict[Expr, list[Expr]] = defaultdict(lambda: [_ZERO] * 3)
    for k, branch in enumerate(branches):
        coefficient, rest = branch.as_content_primitive()
        sign = -1 if rest.could_extract_minus_sign() else 1
        masks[sign * rest if branch else _ONE][k] = sign * coefficient if branch else _ZERO
    terms = []
    for rest, mask in masks.items():
        top = max(reversed(mask), key=abs) or _ONE
        terms.append(rest * top * StepFunction(z, *(value / top for value in mask)))
    return sp.Add(*terms)


def _extreme_over(z: Expr) -> IndexSymbol | None:
    """The index over which the extreme is taken, if `z` is `x - max(x)` or `min(x) - x`."""
    for extreme in z.atoms(Entry):
        if sign := {"max": 1, "min": -1}.get(extreme.node.role):
            size, at = extreme.node.bound[0].size, partial(extreme.node.at, extreme.positions)
            for i in indices(z) - indices(extreme):
                if i.size == size and z == sign * (at([i]) - extreme):
                    return i
    return None


def has_steps(x: Expr) -> bool:
    return bool(x.has(StepFunction)) or any(entry.node.has_steps for entry in x.atoms(Entry))


def counts_ties(x: Expr, k: IndexSymbol) -> bool:
    """Whether the sum of `x` over `k` is the number of elements that equal their extreme."""
    if type(x) is not StepFunction or x.args[1:] != (0, 1, 0):
        return False
    z = x.args[0]
    return k in (_extreme_over(z), _extreme_over(-z))


def where(condition: Expr, a: Expr, b: Expr) -> Expr:
    return step(condition, a, b, a)


def equal(a: Expr, b: Expr) -> Expr:
    if type(a) is type(b) is IndexSymbol and a.size == b.size:
        return Delta(a, b, a.size)
    return step(difference(a, b), 0, 1, 0)


class IsLabel(comparison.Equal):
    """`Equal` of labels and the range of classes, where each label is known to be a class."""

    name = "equal"


def is_label(a: Expr, b: Expr) -> Expr:
    for position, label in (a, b), (b, a):
        if type(position) is IndexSymbol and label.has(Entry):
            return Delta(position, label, position.size)
    return equal(a, b)


def difference(a: Expr, b: Expr) -> Expr:
    """An expression with the sign of `a - b`, even if one of them is infinite."""
    return _ZERO if a == b else a if a.is_infinite else -b if b.is_infinite else a - b


def chain(a: Expr, b: Expr) -> Expr:
    """`a * b`, which is zero where a step function is zero even if the other is undefined."""
    if a == 0 or b == 0:
        return _ZERO
    for masked, other in (a, b), (b, a):
        if masked.has(StepFunction) and not other.is_real:
            if masked.is_Add:
                plain, steps = sp.sift(masked.args, lambda t: not _masks(t), binary=True)
                return sp.Add(sp.Add(*plain) * other, *(chain(term, other) for term in steps))
            for mask in _masks(masked):
                inside = [chain(branch, other) for branch in mask.args[1:]]
                return masked / mask * step(mask.args[0], *inside)
    return a * b


def _masks(term: Expr) -> list[Expr]:
    return [f for f in sp.Mul.make_args(term) if type(f) is StepFunction and _ZERO in f.args[1:]]


# In a formula a truth value is the number 0 or 1.
LOGIC: Forms = {
    comparison.Less: lambda a, b: step(difference(a, b), 1, 0, 0),
    comparison.LessEqual: lambda a, b: step(difference(a, b), 1, 1, 0),
    comparison.Greater: lambda a, b: step(difference(a, b), 0, 0, 1),
    comparison.GreaterEqual: lambda a, b: step(difference(a, b), 0, 1, 1),
    comparison.Equal: equal,
    IsLabel: is_label,
    comparison.NotEqual: lambda a, b: where(equal(a, b), _ZERO, _ONE),
    comparison.LogicalAnd: lambda a, b: where(a, where(b, _ONE, _ZERO), _ZERO),
    comparison.LogicalOr: lambda a, b: where(a, _ONE, where(b, _ONE, _ZERO)),
    comparison.LogicalNot: lambda x: where(x, _ZERO, _ONE),
    comparison.Where: where,
    arithmetic.Chain: chain,
    arithmetic.ChainDivide: lambda a, b: chain(a, 1 / b),
}
