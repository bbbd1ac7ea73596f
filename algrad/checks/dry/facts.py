"""What is known about the named sizes at one point of a run, and integers that agree with it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from algrad.checks.dry.branches import DryPath
from algrad.checks.dry.diagnostics import Diagnostic, Line, Point
from algrad.shapes.conditions import Condition, may_defeat_search, related, solve
from algrad.shapes.sizes import Dim, Size, names_of, substitute, terms_of

# Pins are small, since one may be a loop's length, and mostly prime, to avoid chance divisibility.
_PINS = (7, 5, 11, 3, 13, 6, 9, 10)


@dataclass(frozen=True)
class RunConfig:
    """What a run starts from: the caller's options, and what earlier runs have learned."""

    names: frozenset[str]
    assumed: tuple[Condition, ...] = ()
    bound: Point = field(default_factory=dict)
    avoided: frozenset[int] = frozenset()  # integers that a pin should not coincide with
    preferred: Point = field(default_factory=dict)  # where the search for a pin starts
    constraints: tuple[Diagnostic, ...] = ()  # requirements that pins and branches must meet
    retried_lines: tuple[Line, ...] = ()  # the line of each constraint so far, even if replaced
    integer_elements: frozenset[str] = frozenset()  # names that enter an ndarray as integers
    concrete: frozenset[str] = frozenset()  # names that are integers even in the inputs' shapes
    keep_going: bool = True  # whether to go on after an error
    max_ops: float = math.inf  # a limit on operations, for a run whose sizes are a guess
    path: DryPath = field(default_factory=DryPath)  # through the branches on data
    stored_are_dry: bool = True  # if not, stored arrays are real copies
    small_pins: bool = False  # whether nested loops call for the least pins that will do
    independent: str | None = None  # the size along which examples must not affect one another
    outgrown: bool = False  # whether names are concrete because a formula grew past its limit


class Facts:
    """The conditions and pins that a run has gathered so far."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.required = {_family(c): c for c in config.assumed}
        self.branches: list[Condition] = []  # taken by the user's code
        self.implicit: dict[object, Condition] = {}  # bounds under which no slice overruns
        self.pins: dict[str, int] = {}  # the names for which a real integer was handed out
        self.values = dict(config.bound)  # the pins, and the sizes that the caller has bound
        self._implied: set[Condition] = set()
        self._answers: dict[object, bool] = {}

    @property
    def known(self) -> list[Condition]:
        return [*self.required.values(), *self.branches]

    @property
    def free_pins(self) -> dict[str, int]:
        return {name: v for name, v in self.pins.items() if name not in self.config.bound}

    @property
    def is_general(self) -> bool:
        """Whether the run has neither branched on a size nor used a bound one as an integer."""
        return not self.branches and self.pins.keys().isdisjoint(self.config.bound)

    def learn(self, condition: Condition) -> None:
        self.required[_family(condition)] = condition
        self._answers.clear()

    def assume_nonnegative(self, size: Dim) -> None:
        """Assume that `size >= 0`. For `min(a, b) >= c`, assume `a >= c` and `b >= c`."""
        if not isinstance(size, Size) or self.proves(size):
            return
        for atom in size.atoms():
            slope, rest = size.split(atom)
            if atom.kind == "min" and isinstance(slope, int) and slope > 0:
                for operand in atom.operands:
                    self.assume_nonnegative(slope * operand + rest)
                return
        condition = Condition(size, ">=", 0)
        self.implicit[_family(condition)] = condition
        self._answers.clear()

    def branch(self, condition: Condition) -> None:
        self.branches.append(condition)
        self._answers.clear()

    def implies(self, condition: Condition) -> bool:
        """Whether the search finds no sizes that reach this point and break `condition`."""
        if condition not in self._implied:
            known = self.known
            if condition not in known and solve(related([condition.negated()], known)) is not None:
                return False
            self._implied.add(condition)
        return True

    def proves(self, size: Size) -> bool:
        """Whether `size >= 0` holds always, or follows from a single known condition."""
        if self.pins and size.names <= self.pins.keys() & self.config.bound.keys():
            return size.evaluate(self.values) >= 0  # the run is specialised to these sizes
        if size not in self._answers:
            bounds = [c for c in (*self.known, *self.implicit.values()) if c.names & size.names]
            margins = [size, *(size + c.gap for c in bounds if c.relation != "!=")]
            margins += [size - c.gap for c in bounds if c.relation == "=="]
            self._answers[size] = any(
                m.is_nonnegative() if isinstance(m, Size) else m >= 0 for m in margins
            )
        return self._answers[size]

    def equal(self, a: Size, b: Dim) -> bool:
        """Whether two different polynomials are certainly equal. Two bound names never are."""
        if not (self.values or self.required or self.branches):
            return False
        key = hash(a), hash(b), type(b)
        if key not in self._answers:
            one_sided = not (names_of(a) & self.values.keys() and names_of(b) & self.values.keys())
            equations = [c for c in self.known if c.relation == "==" and c.names & names_of(a, b)]
            self._answers[key] = (one_sided and not terms_of(substitute(a - b, self.values))) or (
                bool(equations) and self.implies(Condition(a, "==", b))
            )
        return self._answers[key]

    def allows(self, *conditions: Condition) -> bool:
        """Whether they can hold, given all that this run has assumed and chosen."""
        facts = [*self.known, *self.implicit.values()]
        return solve(related(conditions, facts), fixed=self.values) is not None

    def could_allow(self, condition: Condition, line: Line) -> bool:
        """Whether it could hold in a run with other pins and branches."""
        facts = [*self.required.values(), *self._constraints(but=line)]
        return solve(related([condition], facts), fixed=self.config.bound) is not None

    def is_beyond_search(self, condition: Condition) -> bool:
        """Whether sizes may meet it though the search finds none. Never if a name is pinned."""
        here = condition.substitute(self.values)
        if not here.names or condition.names & self.free_pins.keys():
            return False
        return may_defeat_search(related([here], [c.substitute(self.values) for c in self.known]))

    def example(self, *conditions: Condition) -> dict[str, int] | None:
        """Sizes that reach this point and meet `conditions`, as near to this run's as can be."""
        implicit = list(self.implicit.values())
        for fixed, soft in (self.values, implicit), ({}, implicit), ({}, []):
            found = solve([*conditions, *self.known, *soft], self.config.names, fixed, self.values)
            if found is not None:
                return found
        return None

    def typical(self, names: Iterable[str], liked: Sequence[Condition] = ()) -> dict[str, int]:
        """Ordinary values for `names`, which meet every constraint and differ from one another."""
        names = sorted(set(names) - self.values.keys())
        taken = self.config.avoided | set(self.values.values())
        # A 2 is not recognised as a name when it comes back, and the examples' size must be.
        least = 2 + (self.config.independent in names)
        pins = count(least) if self.config.small_pins else chain(_PINS, count(14))
        fresh = (value for value in pins if value not in taken)
        start = dict(zip(names, fresh)) | dict(self.config.preferred)
        known = [*self.known, *self.implicit.values()]
        needed = [*known, *self._constraints()]
        sizes = [Size.named(name) for name in names if name not in self.config.preferred]
        apart = [Condition(size, "!=", value) for size in sizes for value in (1, *sorted(taken))]
        apart += [Condition(a, "!=", b) for i, a in enumerate(sizes) for b in sizes[:i]]
        floors = {a for c in needed for a in c.atoms() if a.kind == "floor" and a.names & {*names}}
        ample = [Condition(Size({(atom,): 1}), ">=", 2) for atom in sorted(floors)]
        everything = self.config.names | {*names}
        plain = solve(needed, everything, self.values, start)
        if plain is None:
            return solve(known, everything, self.values, start) or start | self.values
        for wanted in [*liked, *apart, *ample], [*liked, *apart], apart:
            if found := solve([*needed, *wanted], everything, self.values, start, restarts=3):
                return found
        return plain

    def pin(self, names: Iterable[str], liked: Sequence[Condition] = ()) -> None:
        """Give each name an integer for the rest of the run, meeting `liked` if possible."""
        names = set(names) - self.pins.keys()
        if names:
            point = self.values if names <= self.values.keys() else self.typical(names, liked)
            self.pins |= {name: point[name] for name in sorted(names)}
            self.values |= self.pins
            self._answers.clear()

    def _constraints(self, but: Line | None = None) -> list[Condition]:
        return [c.condition for c in self.config.constraints if c.condition and c.line != but]


def _family(condition: Condition) -> object:
    """A key that is equal for `n >= 3` and `n >= 4`, so a later bound replaces an earlier."""
    if condition.relation != "<=":
        return condition
    return frozenset((term, c) for term, c in terms_of(condition.gap).items() if term)


def same_family(a: Condition | None, b: Condition | None) -> bool:
    return a is not None and b is not None and _family(a) == _family(b)
