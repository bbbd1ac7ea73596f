"""Cancels the `- max(z)` that keeps a softmax from overflowing, which a formula does not need."""

from __future__ import annotations

from itertools import product

import sympy as sp

from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.index_notation import Entry, unused_index
from algrad.symbolic.numbers import Expr
from algrad.symbolic.step_functions import counts_ties

_MOST_ROUNDS, _LONGEST = 4, 200


def _is_shift(term: Expr) -> bool:
    return any(entry.node.role == "max" for entry in term.atoms(Entry))


def exponential(x: Expr) -> Expr:
    """`exp(z - m)` as `exp(z) exp(-m)`, whose second factor can leave a sum."""
    shifts, rest = sp.sift(sp.Add.make_args(x), _is_shift, binary=True)
    logs, rest = sp.sift(rest, lambda term: type(term.as_coeff_Mul()[1]) is sp.log, binary=True)
    return sp.Mul(*map(sp.exp, shifts + logs), sp.exp(sp.Add(*rest)))


def logarithm(x: Expr) -> Expr:
    """`log(exp(-m) s)` as `log(s) - m`."""
    exponentials, rest = sp.sift(
        sp.Mul.make_args(x), lambda f: type(f) is sp.exp and bool(f.exp.is_real), binary=True
    )
    return sp.Add(*(f.exp for f in exponentials), sp.log(sp.Mul(*rest)))


def is_cotangent_of_shift(nodes: NodeTable, cotangent: Expr, ties: Expr) -> bool:
    """Whether `cotangent / ties` is the cotangent of a maximum that was only a shift.

    Such a cotangent is zero, which shows once the newest sums in it are multiplied out.
    """
    if not (
        type(ties) is Entry
        and ties.node.bound
        and counts_ties(ties.node.body, *ties.node.bound[:1])
    ):
        return False
    x = cotangent
    for _ in range(_MOST_ROUNDS):
        sums = [e for e in x.atoms(Entry) if e.node.role == "sum" and _has_terms(e.node.body)]
        if x == 0 or not sums or sp.count_ops(x) > _LONGEST:
            break
        newest = max(entry.node.dummy_index for entry in sums)
        opened = {e: _multiplied_out(nodes, e) for e in sums if e.node.dummy_index == newest}
        x = _expanded(x.xreplace(opened))
    return bool(x == 0)


def _has_terms(x: Expr) -> bool:
    return any(factor.is_Add for factor in sp.Mul.make_args(x))


def _expanded(x: Expr) -> Expr:
    """`x` with its products of sums multiplied out, but not inside functions."""
    if x.is_Add:
        return sp.Add(*map(_expanded, x.args))
    if not (x.is_Mul and _has_terms(x)):
        return x
    choices = product(*(sp.Add.make_args(_expanded(factor)) for factor in x.args))
    return sp.Add(*(sp.Mul(*choice) for choice in choices))


def _multiplied_out(nodes: NodeTable, entry: Entry) -> Expr:
    k = unused_index(entry.node.bound[0].size, entry)
    terms = sp.Add.make_args(_expanded(entry.node.at(entry.positions, [k])))
    return sp.Add(*(nodes.sum(term, [k]) for term in terms))
