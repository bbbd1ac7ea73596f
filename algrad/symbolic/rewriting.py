"""Shortens formulas that are in matrix notation already, and finds their norms and means."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product as choices

import sympy as sp

from algrad.symbolic import matrix_classes
from algrad.symbolic.array_functions import Mean, Norm, Variance
from algrad.symbolic.matrices import (
    elementwise,
    hadamard,
    is_applied,
    map_parts,
    product,
    split_scalar,
    total,
    transpose,
    upright,
)
from algrad.symbolic.measure import marks
from algrad.symbolic.numbers import Expr
from algrad.symbolic.scalar_functions import Z

_MOST_TERMS = 16

Rule = Callable[[Expr], Expr]


def bottom_up(rule: Rule) -> Rule:
    """The function that applies `rule` to each part of a formula, the innermost first."""

    @cache
    def visit(x: Expr) -> Expr:
        return rule(map_parts(visit, x))

    return visit


def regrouped(x: Expr) -> Expr:
    """A sum or product of matrices, multiplied out and factored anew if that is shorter."""
    if x.is_Mul and not x.is_Matrix:
        return _regrouped_scalar(x)
    if not isinstance(x, sp.MatAdd | sp.MatMul) or not 1 < len(terms := _terms(x)) <= _MOST_TERMS:
        return x
    return min(total(*terms), x, key=marks)


def with_upright_factors(x: Expr) -> Expr:
    return map_parts(upright, x) if isinstance(x, sp.MatMul | sp.HadamardProduct) else x


def _regrouped_scalar(x: Expr) -> Expr:
    """Cancels numbers that SymPy has multiplied into a sum, and takes a minus into a trace."""
    contents, rests = zip(*(f.primitive() if f.is_Add else (1, f) for f in x.args))
    x = min(x, sp.Mul(*contents, *rests), key=marks)
    for factor in x.args if x.is_Mul and x.could_extract_minus_sign() else ():
        if isinstance(factor, sp.Trace):
            flipped = product(-1, factor.arg)
            if split_scalar(flipped)[0] == 1:
                return -x / factor * factor.func(flipped)
    return x


def _terms(x: Expr) -> list[Expr]:
    """Multiplies out only the sums of products, so `x - mu` and `X - 1 mu.T` stay."""
    if isinstance(x, sp.MatAdd):
        return [term for arg in x.args for term in _terms(arg)]
    scale, chain = split_scalar(x)
    sums = [_terms(m) if _has_products(m) or (len(chain) == 1 and m != x) else [m] for m in chain]
    if sp.prod(map(len, sums)) > _MOST_TERMS:
        return [x]
    return [product(scale, *choice) for choice in choices(*sums)]


def _has_products(x: Expr) -> bool:
    chains = [split_scalar(term)[1] for term in x.args] if isinstance(x, sp.MatAdd) else []
    return any(len(chain) > 1 or isinstance(chain[0], sp.Identity) for chain in chains) and not any(
        isinstance(m, sp.OneMatrix) for chain in chains for m in chain
    )


def with_norm(x: Expr) -> Expr:
    """The norm for `x.T x`, `tr(A.T A)` or the sum of absolute values. The entries must be real."""
    if not isinstance(x, sp.Trace):
        return x
    chain = split_scalar(x.arg)[1]
    half = len(chain) // 2
    is_mirrored = half and [transpose(m) for m in reversed(chain[:half])] == chain[half:]
    if is_mirrored and chain != [chain[0]] * 2:  # for a symmetric A, tr(A A) is as short
        sides = product(*chain[half:]), product(*chain[:half])
        return Norm(min(sides, key=marks), 2) ** 2
    if is_applied(sp.Abs, summed := _summed(x)):
        return Norm(summed.expr, 1)
    return x


def _summed(x: Expr) -> Expr:
    """The matrix, if `x` is the sum of all its entries, and otherwise None."""
    if not isinstance(x, sp.Trace) or x.arg.shape != (1, 1):
        return None
    first, *rest = split_scalar(x.arg)[1]
    if not rest or not isinstance(first, sp.OneMatrix):
        return None
    return product(*(rest[:-1] if rest[1:] and isinstance(rest[-1], sp.OneMatrix) else rest))


def statistics(x: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Parts of `x`, each with the same as a multiple of a mean or of a standard deviation."""
    for part in sp.postorder_traversal(x):
        if (summed := _summed(part)) is not None:
            yield part, summed.rows * summed.cols * Mean(summed)
        elif isinstance(part, Norm) and part.args[1] == 2:
            for mean in sp.ordered(part.atoms(Mean)):
                v = mean.args[0]
                ones = product(-mean, matrix_classes.OneMatrix(*v.shape))
                if part.args[0] in (centred := total(v, ones), product(-1, centred)):
                    yield part, sp.sqrt(v.rows * v.cols) * sp.sqrt(Variance(v))


def with_broadcast_scalar(x: Expr) -> Expr:
    """`v + c 1` as a function of each element of `v`, which needs no size to be evaluated."""
    if not isinstance(x, sp.MatAdd):
        return x
    ones, rest = sp.sift(
        x.args, lambda term: isinstance(split_scalar(term)[1][-1], sp.OneMatrix), binary=True
    )
    offsets = [term for term in ones if len(split_scalar(term)[1]) == 1]
    if len(offsets) != 1:
        return x
    rest += [term for term in ones if term not in offsets]
    matrix, sign = rest[0] if len(rest) == 1 else matrix_classes.MatAdd(*rest), 1
    if len(rest) == 1 and split_scalar(matrix)[0].could_extract_minus_sign():
        scale, chain = split_scalar(matrix)
        matrix, sign = product(-scale, *chain), -1
    return elementwise(sign * Z + split_scalar(offsets[0])[0], matrix)


def replacing(value: Expr, name: Expr) -> Rule:
    """The function that puts `name` for `value`, also as part of a longer sum or product."""
    if value.is_Matrix:
        scale, chain = split_scalar(value)
        coefficient, chain = split_scalar(product(*chain))
        core, other = product(*chain), product(1 / (scale * coefficient), name)
        pairs = [(core, other), (transpose(core), transpose(other))]
    else:
        scale, core = value.as_coeff_Mul()
        pairs = [(core, name / scale)]

    @cache
    def visit(x: Expr) -> Expr:
        for core, other in pairs:
            if x == core:
                return other
            if bool(x.is_Matrix) == bool(core.is_Matrix) and isinstance(x, sp.Expr):
                x = (_within_matrix if x.is_Matrix else _within_scalar)(x, core, other)
        return map_parts(visit, x)

    return visit


def _within_matrix(x: Expr, core: Expr, other: Expr) -> Expr:
    if isinstance(x, sp.MatMul) and isinstance(core, sp.MatMul):
        (scale, chain), wanted = split_scalar(x), list(core.args)
        for k in range(len(chain)):
            if chain[k : k + len(wanted)] == wanted:
                chain[k : k + len(wanted)] = [other]
        return x if chain == split_scalar(x)[1] else product(scale, *chain)
    if type(x) is type(core) is sp.HadamardProduct and set(core.args) <= set(x.args):
        return hadamard(other, *(part for part in x.args if part not in core.args))
    if isinstance(x, sp.MatAdd) and isinstance(core, sp.MatAdd):
        terms, parts = ({tuple(c): s for s, c in map(split_scalar, y.args)} for y in (x, core))
        if parts.keys() <= terms.keys():
            ratios = {terms.pop(chain) / scale for chain, scale in parts.items()}
            if len(ratios) == 1:
                ratio = ratios.pop()
                return total(product(ratio, other), *(product(s, *c) for c, s in terms.items()))
    return x


def _within_scalar(x: Expr, core: Expr, other: Expr) -> Expr:
    if core.is_Add and x.is_Add:
        scale, term = core.args[-1].as_coeff_Mul()
        ratio = x.as_coefficients_dict().get(term, 0) / scale
        rest = sp.Add(x, *(-ratio * part for part in core.args))
        is_all_there = len(sp.Add.make_args(rest)) - (rest == 0) == len(x.args) - len(core.args)
        return rest + ratio * other if is_all_there else x
    if core.is_Add or x.is_Atom:
        return x
    # Otherwise a whole power of the product or power `core` may be among the factors of `x`.
    have, wanted = (dict(f.as_base_exp() for f in sp.Mul.make_args(y)) for y in (x, core))
    ratios = {have.get(base, 0) / exponent for base, exponent in wanted.items()}
    if len(ratios) == 1 and (n := ratios.pop()).is_Integer and n:
        return sp.Mul(other**n, *(base**p for base, p in have.items() if base not in wanted))
    return x
