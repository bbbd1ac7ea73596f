"""Recognises a softmax, however it was written, and lets its shift by the maximum cancel."""

from __future__ import annotations

import sympy as sp

from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.index_notation import ArrayNode, Entry, in_order, index
from algrad.symbolic.numbers import Expr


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


class Softmaxes:
    """Once something is divided by `S = sum(exp(z))`, this writes each `exp(z)` as `softmax(z) S`.

    The backward pass then cancels every `S`, and is left with the softmax alone.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._of_sum: dict[ArrayNode, ArrayNode] = {}

    def __bool__(self) -> bool:
        return bool(self._of_sum)

    def note_divisor(self, x: Expr) -> None:
        """Note that `x` is a denominator, or the argument of a logarithm."""
        for total in (f.node for f in sp.Mul.make_args(x) if type(f) is Entry):
            if total.role == "sum" and type(total.body) is sp.exp:
                at = [*total.slots, index(len(total.slots), total.bound[0].size)]
                scores = total.at(total.slots, at[-1:]).exp
                facts = {"positive": True} if total.is_real else {}
                self._of_sum[total] = self._nodes.derived("softmax", scores, (), at, **facts).node

    def rewritten(self, x: Expr) -> Expr:
        found = {}
        for power in x.atoms(sp.exp) if self._of_sum else ():
            for k in in_order(power):
                total = self._nodes.find("sum", power, [k])
                if total is not None and total.node in self._of_sum:
                    share = Entry(self._of_sum[total.node], *total.positions, k)
                    found[power] = share * total
        return x.xreplace(found)
