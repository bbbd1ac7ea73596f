"""Conditions on sizes, such as `d % 4 == 0`, and the search for integers that meet them."""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, product

from algrad.shapes.limits import MAX_BITS, SizeLimitError
from algrad.shapes.sizes import (
    Atom,
    Dim,
    Size,
    cancel,
    evaluate,
    factors,
    from_terms,
    names_of,
    substitute,
    terms_of,
)

_RELATIONS = {"==": operator.eq, "!=": operator.ne, "<=": operator.le}
_RESTARTS, _REPAIRS = 12, 12
_MAX_REMAINDERS = 256


class Condition:
    """A comparison of two sizes.

    >>> seq = Size.named("seq")
    >>> Condition(seq + 1, "<", 18), Condition(seq // 4 * 4, "==", seq)
    (seq <= 16, seq % 4 == 0)
    """

    __slots__ = ("gap", "names", "relation")

    def __init__(self, left: Dim, relation: str, right: Dim) -> None:
        if relation in (">", ">="):
            left, relation, right = right, relation.replace(">", "<"), left
        if relation == "<":
            left, relation = left + 1, "<="
        content, parts = factors(left - right)
        if relation != "<=":
            content = min(abs(content), 1)
        # It is kept as `gap <relation> 0`, without the factors that are positive anyway.
        parts = [part for part in parts if not part.is_positive()]
        self.gap: Dim = math.prod(parts, start=(content > 0) - (content < 0))
        self.relation, self.names = relation, names_of(self.gap)

    def holds(self, values: Mapping[str, int]) -> bool:
        """Whether it is true, given an integer for each name."""
        try:
            return bool(_RELATIONS[self.relation](evaluate(self.gap, values), 0))
        except ZeroDivisionError:
            return False

    def negated(self) -> Condition:
        """The condition that holds wherever this one does not."""
        return Condition(self.gap, {"==": "!=", "!=": "==", "<=": ">"}[self.relation], 0)

    def substitute(self, mapping: Mapping[str, Dim]) -> Condition:
        """The condition with some names replaced."""
        return Condition(substitute(self.gap, mapping), self.relation, 0)

    def atoms(self) -> Iterable[Atom]:
        """The atoms in it, at any depth."""
        return self.gap.atoms() if isinstance(self.gap, Size) else ()

    def is_trivially_false(self) -> bool:
        """Whether its sign alone, or a common divisor, shows that it fails at all sizes."""
        if not isinstance(self.gap, Size):
            return not self.holds({})
        if self.relation != "==":
            return self.relation == "<=" and self.gap.is_positive()
        divisor = math.gcd(*(c for term, c in self.gap.terms.items() if term))
        return bool(self.gap.terms.get((), 0) % divisor)

    def is_mistake(self) -> bool:
        """Whether it fails at all sizes, or holds only where independent names coincide."""
        return self.is_coincidence() or (solve([self]) is None and not may_defeat_search([self]))

    def is_coincidence(self) -> bool:
        """Whether it is an equation that ties one name to another, such as `batch == seq`."""
        if self.relation != "==" or len(self.names) < 2:
            return False
        names, rng = sorted(self.names), random.Random(0)
        step = _period([self], dict.fromkeys(names, 2))
        directions = set()
        for trial in range(24):
            # Try multiples of every divisor, of varied magnitudes, where some divide others.
            ranks = rng.sample(range(len(names)), len(names))
            base = step * rng.randrange(101, 997)
            point = {n: base ** (r + 1) + trial % 3 // 2 for n, r in zip(names, ranks)}
            if self.holds(point):
                return False
            for start in (point, dict.fromkeys(names, 5 + trial)):
                for name in names:
                    change = _gap_at(self, start, name, start[name] * (base + 1))
                    change -= _gap_at(self, start, name, start[name])
                    if change:
                        directions.add(change > 0)
        return len(directions) == 2

    def describe(self) -> str:
        """Its text for messages. Nested floors become remainders if possible: `n % 2 == 0`."""
        names, text = sorted(self.names), str(self)
        period = _period([self], dict.fromkeys(names, _MAX_REMAINDERS))
        if self.relation != "==" or period == 1 or period ** len(names) > _MAX_REMAINDERS:
            return text
        good = []
        for remainders in product(range(period), repeat=len(names)):
            shifted = {name: period * Size.named(name) + r for name, r in zip(names, remainders)}
            try:
                if not terms_of(substitute(self.gap, shifted)):
                    good.append(remainders)
            except SizeLimitError:
                return text
        if len(good) != 1:
            return text
        return " and ".join(f"{name} % {period} == {r}" for name, r in zip(names, good[0]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.relation, self.gap))

    def _key(self) -> object:
        return self.relation, terms_of(self.gap)

    def __repr__(self) -> str:
        gap, relation = self.gap, self.relation
        for atom in self.atoms() if relation != "<=" else ():
            assert isinstance(gap, Size)
            slope, rest = gap.split(atom)
            if atom.kind == "floor":
                top, bottom = atom.operands
                sign = cancel(slope, bottom)
                if all(isinstance(x, int) and abs(x) == 1 for x in sign):
                    remainder = rest * sign[0] * sign[1] + top
                    if isinstance(remainder, int):
                        return f"{_grouped(top)} % {_grouped(bottom)} {relation} {remainder}"
            if atom.kind == "min" and isinstance(slope, int):
                for a, b in (atom.operands, atom.operands[::-1]):
                    if not terms_of(slope * a + rest):
                        return repr(Condition(a, "<=" if relation == "==" else ">", b))
        left = from_terms({term: c for term, c in terms_of(gap).items() if c > 0 and term})
        right = left - gap
        if isinstance(left, int) and isinstance(right, Size):
            constant = right.terms.get((), 0)
            return f"{right - constant} {relation.replace('<', '>')} {-constant}"
        return f"{left} {relation} {right}"


def _grouped(size: Dim) -> str:
    text = str(size)
    return f"({text})" if set(text) & set("+-*/") else text


def related(goals: Sequence[Condition], facts: Iterable[Condition]) -> list[Condition]:
    """`goals`, and the facts that share names with them, directly or through other facts."""
    chosen, others = list(goals), list(facts)
    while True:
        names = frozenset().union(*(condition.names for condition in chosen))
        near = [fact for fact in others if fact.names & names]
        if not near:
            return chosen
        chosen += near
        others = [fact for fact in others if not fact.names & names]


def may_defeat_search(conditions: Sequence[Condition]) -> bool:
    """Whether `solve` may miss rare solutions, given a product of names or a long period."""
    if any(condition.is_trivially_false() for condition in conditions):
        return False
    gaps = [condition.gap for condition in conditions]
    gaps += [x for c in conditions for a in c.atoms() if a.kind == "floor" for x in a.operands]
    if any(len(term) > 1 for gap in gaps for term in terms_of(gap)):
        return True
    return _period(list(conditions), dict.fromkeys(names_of(*gaps), 2)) > _MAX_REMAINDERS


def solve(
    conditions: Sequence[Condition],
    names: Iterable[str] = (),
    fixed: Mapping[str, int] | None = None,
    start: Mapping[str, int] | None = None,
    restarts: int = _RESTARTS,
) -> dict[str, int] | None:
    """Small integers, for the names in `conditions` and `names`, at which all conditions hold.

    This is a local search: it repairs one broken condition at a time by moving one name. What it
    returns is certain; None means that it found nothing.

    >>> h = Size.named("h")
    >>> solve([Condition(h % 7, "==", 0), Condition(h, ">", 100)])
    {'h': 105}
    """
    conditions, fixed = list(conditions), fixed or {}
    unknowns: set[str] = set()
    for condition in conditions:  # the list grows, since a bound may hold further unknowns
        for atom in condition.atoms():
            if atom.kind == "unknown" and atom not in unknowns:
                unknowns.add(atom)
                conditions.append(Condition(Size({(atom,): 1}), "<=", atom.operands[0]))
    free = sorted(set(names).union(*(c.names for c in conditions)) - fixed.keys())
    if any(not c.holds(fixed) for c in conditions if c.names <= fixed.keys()):
        return None
    rng = random.Random(0)
    values = {name: (start or {}).get(name, v) for name, v in zip(free, count(2))} | dict(fixed)
    tied = names_of(*(c.gap for c in conditions)) - fixed.keys()
    seen = set()  # the states that the search has already visited
    for restart in range(restarts if len(tied) > 1 else 2):
        for _ in range(_REPAIRS + len(conditions)):
            broken = [c for c in conditions if not c.holds(values)]
            if not broken:
                return values
            target = rng.choice(broken) if restart else broken[0]
            if (place := (target, *(values[name] for name in tied))) in seen:
                break
            seen.add(place)
            movable = sorted(target.names - fixed.keys())
            rng.shuffle(movable)
            moves = [_move(name, target, conditions, values, name in unknowns) for name in movable]
            change, _, name, value = min(moves)
            if change > (1 if restart % 2 else -1):
                break
            values[name] = value
        values |= {name: rng.randint(1, 2 + restart * restart // 2) for name in sorted(tied)}
    return None


def _move(
    name: str,
    target: Condition,
    conditions: list[Condition],
    values: dict[str, int],
    may_be_zero: bool,
) -> tuple[float, int, str, int]:
    """The value of `name` that meets `target` and breaks the fewest other conditions."""
    affected = [c for c in conditions if name in c.names]
    before = sum(not c.holds(values) for c in affected)
    trial, best = dict(values), (math.inf, 0, name, 0)
    for value in _candidates(name, affected, values):
        trial[name] = value
        if value >= (not may_be_zero) and target.holds(trial):
            after = sum(not c.holds(trial) for c in affected)
            best = min(best, (after - before, value, name, value), key=lambda move: move[0])
            if not after:
                break
    return best


def _candidates(name: str, conditions: list[Condition], values: dict[str, int]) -> Iterator[int]:
    """Values to try for `name`: small ones first, then those near roots and multiples."""
    taken = set(values.values())
    yield from sorted(range(2, 20), key=taken.__contains__)
    yield from (1, 0)
    period = _period(conditions, values)
    roots = [root for c in conditions if (root := _root(c, values, name)) is not None]
    found = set()
    for near in [*roots, values[name], 20]:
        multiple = near // period * period
        found |= {multiple, multiple + period, multiple + 2 * period, multiple + period - 1}
        found |= set(range(near - 2, near + min(period, _MAX_REMAINDERS) + 2))
    for condition in conditions:
        gap = _gap_at(condition, values, name, values[name])
        found |= {values[name] + gap, values[name] - gap, values[name] - gap + period}
    yield from sorted(value for value in found if value.bit_length() <= MAX_BITS)


def _gap_at(condition: Condition, values: dict[str, int], name: str, value: int) -> int:
    try:
        return evaluate(condition.gap, values | {name: value})
    except ZeroDivisionError:
        return 0


def _period(conditions: list[Condition], values: dict[str, int]) -> int:
    """A number that every divisor in `conditions` divides."""
    divisors = (a.operands[1] for c in conditions for a in c.atoms() if a.kind == "floor")
    try:
        return math.lcm(*(evaluate(divisor, values) or 1 for divisor in divisors))
    except ZeroDivisionError:
        return 1


def _root(condition: Condition, values: dict[str, int], name: str) -> int | None:
    """By bisection, a value of `name` at which the gap leaves the sign that it has at 16."""

    def sign(value: int) -> int:
        gap = _gap_at(condition, values, name, value)
        return (gap > 0) - (gap < 0)

    low, first = 16, sign(16)
    high = next((2**k for k in (6, 9, 12, 16, 24, 48) if sign(2**k) != first), None)
    while high is not None and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if sign(middle) == first else (low, middle)
    return high
