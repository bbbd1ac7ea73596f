"""Cancels what the chain rule leaves behind: `y / p - (1 - y) / (1 - p)` times `p * (1 - p)`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.index_notation import common_factor, factors
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import sigmoid_argument
from algrad.symbolic.scalar_functions import cost

_MOST_TERMS, _MOST_UNKNOWNS = 200, 9  # a larger polynomial is not worth multiplying out
_HIGHEST_POWER = 8
_COST_OF_MIXING = 12  # a textbook has p * (1 - p), though p * sigmoid(-z) is shorter


@cacheit
def shortest(x: Expr) -> Expr:
    """The shortest of a few equal forms of `x`, seen as a rational function of its other parts."""
    if not (x.is_Add or x.is_Mul or x.is_Pow):
        return x
    x = x.func(*map(shortest, x.args))
    if x.is_Mul and len(pulled := factors(x)) <= len(x.args):  # so some factors have cancelled
        x = min(x, sp.Mul(*pulled), key=cost)
    unknowns: dict[Expr, Expr] = {}
    uses: Counter[Expr] = Counter()
    rational = _with_unknowns(x, unknowns, uses)
    has_sum = x.is_Add or any(f.as_base_exp()[0].is_Add for f in x.args)
    if not (has_sum and uses) or len(unknowns) > _MOST_UNKNOWNS:
        return x
    logistic = _logistic_unknowns(rational, unknowns)
    if max(uses.values()) < 2 and not logistic:
        return x
    if max(_term_counts(rational)) > _MOST_TERMS:
        return x
    meanings = {symbol: part for part, symbol in unknowns.items()}
    forms = list(_forms(rational, meanings))
    if growth := {s: 1 / s for s, part in meanings.items() if type(part) is sp.exp}:
        inverted = {s: 1 / part if s in growth else part for s, part in meanings.items()}
        forms += _forms(rational.xreplace(growth), inverted)
    for sign in (1, -1) if logistic else ():
        odds = {u: (u / (1 - u)) ** sign for u in logistic}
        sigmoids = {u: 1 / (1 + meanings[u] ** -sign) for u in logistic}
        forms += _forms(rational.xreplace(odds), meanings | sigmoids)
    return min([x, *forms], key=lambda y: cost(y) + _mixes_sigmoids(y) * _COST_OF_MIXING)


def _mixes_sigmoids(x: Expr) -> bool:
    """Whether `x` has `sigmoid(u)`, and beside it `sigmoid(-u)` or an exponential of `u`."""
    sigmoids = {p: u for p in x.atoms(sp.Pow) if (u := sigmoid_argument(p)) is not None}
    rest = x.xreplace({p: sp.Dummy() for p in sigmoids})
    others = {sign * power.exp for power in rest.atoms(sp.exp) for sign in (1, -1)}
    return any(u in others or -u in sigmoids.values() for u in sigmoids.values())


def _logistic_unknowns(rational: Expr, unknowns: dict[Expr, Expr]) -> list[Expr]:
    """The exponentials `u` with `1 + u` or `1 + 1/u` in a denominator: the odds of a sigmoid."""
    divisors = {power.base for power in rational.atoms(sp.Pow) if power.exp.is_negative}
    return [
        u for part, u in unknowns.items() if type(part) is sp.exp and divisors & {1 + u, 1 + 1 / u}
    ]


def _with_unknowns(x: Expr, unknowns: dict[Expr, Expr], uses: Counter[Expr]) -> Expr:
    """`x` with a symbol for each part that is not a sum, a product or a whole power."""
    if x.is_Rational and x.q < 1000:  # a small constant, such as 1e-5, is better left as it is
        return x
    if x.is_Add or x.is_Mul or (x.is_Pow and x.exp.is_Integer and abs(x.exp) < _HIGHEST_POWER):
        return x.func(*(_with_unknowns(arg, unknowns, uses) for arg in x.args))
    power: Expr = 1
    if type(x) is sp.exp:  # exp(-2 z) is a power of exp(z)
        multiple, z = x.exp.primitive()
        sign = -1 if z.could_extract_minus_sign() else 1
        if multiple.is_Integer and multiple < _HIGHEST_POWER:
            x, power = sp.exp(sign * z), sign * multiple
    uses[x] += 1
    return unknowns.setdefault(x, sp.Symbol(f"u{len(unknowns)}")) ** power


def _term_counts(x: Expr) -> tuple[int, int]:
    """Upper bounds on the number of terms in the numerator and denominator of `x`."""
    if x.is_Pow:
        above, below = (math.comb(n + abs(x.exp) - 1, n - 1) for n in _term_counts(x.base))
        return (above, below) if x.exp > 0 else (below, above)
    parts = [_term_counts(arg) for arg in x.args]
    below = math.prod(n for _, n in parts)
    if x.is_Add:
        return sum(m * below // n for m, n in parts), below
    return math.prod(m for m, _ in parts), below


def _forms(rational: Expr, meanings: dict[Expr, Expr]) -> Iterator[Expr]:
    """Yield the function in lowest terms, first factored and then with its terms collected.

    They are collected by the unknowns that occur in no sum in the denominator.
    """
    field = sp.QQ.frac_field(*meanings).field
    try:
        lowest = field.from_expr(rational)
    except ZeroDivisionError:
        return
    yield _factored(lowest).xreplace(meanings)
    sums = [factor for factor, _ in lowest.denom.factor_list()[1] if len(factor) > 1]
    free = [all(factor.degree(u) == 0 for factor in sums) for u in field.ring.gens]
    groups: dict[tuple[int, ...], Expr] = defaultdict(lambda: field.ring.zero)
    for powers, coefficient in lowest.numer.terms():
        key = tuple(p * is_free for p, is_free in zip(powers, free))
        groups[key] += field.ring({powers: coefficient})
    collected = sp.Add(*(_factored(field(part) / lowest.denom) for part in groups.values()))
    if collected.is_Add:
        yield sp.Mul(*common_factor(collected)).xreplace(meanings)


def _factored(fraction: Expr) -> Expr:
    parts = []
    for polynomial, sign in (fraction.numer, 1), (fraction.denom, -1):
        content, found = polynomial.factor_list()
        parts.append(sp.QQ.to_sympy(content) ** sign)
        powers = dict(found)
        for u in polynomial.ring.gens:  # the slope of tanh is best left as it is
            if u + 1 in powers and powers[u + 1] == powers.get(u - 1):
                del powers[u - 1]
                powers[u**2 - 1] = powers.pop(u + 1)
        parts += [factor.as_expr() ** (sign * power) for factor, power in powers.items()]
    return sp.Mul(*parts)
