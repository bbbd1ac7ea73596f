"""The judge of a dry run. It answers whatever the names leave open, and writes down what it said.

Where code needs a real integer, it *pins* the name to one. The name stays in the shapes, and the
integer is recognised when it comes back, so that a mistake is still told apart from a bad pin.
"""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Operation
from algrad.checks.dry.diagnostics import Diagnostic, Line, Severity, line_of, spelled
from algrad.checks.dry.examples import Examples
from algrad.checks.dry.facts import Facts, Premises, same_family
from algrad.checks.dry.lints import Lints
from algrad.errors import Location, NeedsDataError, ShapeError, user_frame, user_location
from algrad.shapes.conditions import Condition
from algrad.shapes.env import ShapeEnv
from algrad.shapes.quantities import Quantity, Scalar
from algrad.shapes.sizes import Dim, Size, substitute, terms_of

_MOST_DEMANDS = 2
_MOST_WISHES = 3  # for one line; a demand that moves with the pin can never be met


class Restart(BaseException):
    """Abandons a run. It is no `Exception`, so that the user's handlers let it through."""


class GuardRecorder(ShapeEnv):
    def __init__(self, premises: Premises) -> None:
        super().__init__()
        self.premises, self.facts = premises, Facts(premises)
        self.diagnostics: list[Diagnostic] = []
        self.lints = Lints()
        self._examples = Examples(self.lints)
        self.unmet: list[Diagnostic] = []  # requirements that this run's own choices break
        self.lucky: list[Diagnostic] = []  # requirements that its pins happen to meet
        self.settled: set[Condition] = set()  # those, and the ones that `sizes` meets
        self.squeezed: dict[Size, Location | None] = {}
        self.asked: dict[str, Location | None] = {}  # where each name was first pinned
        self.counted = False  # whether a pin went out as an integer, and not only as a float
        self.compared: Location | None = None  # the last comparison of sizes, if nothing followed
        self.whole = set(premises.whole)
        # The interpreter sets these around each operation.
        self.location: Location | None = None
        self.after_error = True
        self.mistakes = 0
        self._demands: dict[Line, set[Condition]] = defaultdict(set)
        self._suspects: set[str] = set()
        self._handed_out: dict[int, Size] = {}
        self._kept_as_objects: set[str] = set()
        for name in sorted(premises.real):
            self.integer(Size.named(name))

    # Shape rules ask these.

    def proves(self, size: Size) -> bool:
        return self.facts.proves(size)

    def named(self, size: Dim) -> Dim:
        return size if isinstance(size, Size) else self._handed_out.get(size, size)

    def require(
        self,
        condition: Condition,
        complaint: str,
        error: type[ShapeError],
        unless: Sequence[Condition] = (),
    ) -> bool:
        facts = self.facts
        if facts.implies(condition):
            return True
        here = condition.substitute(facts.values)
        met = not here.names and here.holds({})
        if not met and any(self._is_certain(other) for other in unless):
            return False
        failure = [c.negated() for c in (condition, *unless)]
        if self.is_coincidence(condition, here):
            self._refuse(condition, _coincidence(condition, complaint), failure)
        elif met:
            self.settled.add(condition)
            if condition.names & facts.free_pins.keys():
                self._note_luck(condition, complaint, failure)
        elif facts.allows(condition):
            _record(self.diagnostics, self._requirement(condition, complaint, failure))
            facts.learn(condition)
        elif self._may_wish_for(condition):
            _record(self.unmet, self._requirement(condition, complaint, failure))
        elif facts.is_beyond_search(condition):
            complaint += "; no such sizes were found, but the search is not complete"
            _record(self.diagnostics, self._requirement(condition, complaint, failure))
        else:
            self._refuse(condition, complaint + self._why_not(condition), failure)
        return True

    def presume(self, size: Size) -> bool:
        condition = Condition(size, ">=", 0)
        wished = (w.condition for w in self.premises.wishes if w.condition)
        if not self.facts.allows(condition, *wished):
            return False
        self.facts.presume(size)
        return True

    def might_be_one(self, size: Size) -> None:
        if not size.names <= self.premises.bound.keys():
            self.squeezed.setdefault(size, self.where())

    def witness(self, op: Operation, args: Args, result: Data) -> None:
        self._examples.witness(op, args, result, self.where())

    # The user's code asks these.

    def are_equal(self, a: Size, b: Dim) -> bool:
        if sys._getframe(2) is user_frame():  # two frames up is the caller of `==`
            return self.decide(a, "==", b)
        return self.facts.equal(a, b)

    def decide(self, a: Dim, relation: str, b: Dim) -> bool:
        facts, condition = self.facts, Condition(self.named(a), relation, self.named(b))
        self.compared = self.where()
        if condition.names <= facts.values.keys():
            return condition.holds(facts.values)
        if facts.implies(condition) or facts.implies(condition.negated()):
            return facts.implies(condition)
        if condition.names - self.premises.names:
            raise NeedsDataError(f"whether {condition} depends on the data")
        holds = condition.holds(facts.typical(condition.names))
        taken = condition if holds else condition.negated()
        facts.branch(taken)
        reason = f"the code branches on a size; only the case {taken} was checked"
        advice = "Choose the case with `assume` or `sizes`."
        _record(
            self.diagnostics, Diagnostic("note", reason, self.compared, advice, condition=taken)
        )
        return holds

    def integer(self, size: Size) -> int:
        self.counted = True
        return int(self._pinned(size))

    def real(self, number: Scalar) -> float:
        if (number.names & self._kept_as_objects) - self.whole:
            self.whole |= number.names  # np.arange has just chosen an array of objects for it
            raise Restart
        return float(self._pinned(number))

    def element(self, number: Scalar) -> object:
        if number.names <= self.whole:
            return self.integer(number) if isinstance(number, Size) else self.real(number)
        self._kept_as_objects |= number.names
        return number

    def combine(self, ufunc: np.ufunc, operands: Sequence[object], **options: Any) -> object:
        def number(x: Scalar) -> object:
            value = x.dtype.type(self._pinned(x))
            return value.item() if x.weak else value

        self.counted = True
        return ufunc(*[number(x) if isinstance(x, Scalar) else x for x in operands], **options)

    # The interpreter and the search ask these.

    def where(self) -> Location | None:
        return self.location or user_location()

    def diagnostic(self, severity: Severity, reason: str, location: Location | None) -> Diagnostic:
        """A diagnostic that remembers the choices made so far."""
        pins, branches = self.facts.free_pins, tuple(self.facts.branches)
        return Diagnostic(severity, reason, location, pins=pins, branches=branches)

    def suspect(self, *sizes: Dim) -> None:
        """A later mismatch of only these sizes, in a value that an error reached, is its echo."""
        self._suspects |= _words(" ".join(map(str, sizes)))

    def following(self) -> Premises | None:
        """The premises of a better run, if this one showed the need for it."""
        if self.whole != self.premises.whole:
            return replace(self.premises, whole=frozenset(self.whole))
        if not self.unmet:
            return None
        wish, premises = self.unmet[0], self.premises
        others = [w for w in premises.wishes if w.line != wish.line or self._agree(w, wish)]
        return replace(premises, wishes=(*others, wish), granted=(*premises.granted, wish.line))

    def _note_luck(self, condition: Condition, complaint: str, failure: list[Condition]) -> None:
        """A line that keeps making new demands is in a loop, and they come from its index."""
        line = line_of(self.where())
        self._demands[line].add(condition)
        if len(self._demands[line]) <= _MOST_DEMANDS:
            _record(self.lucky, self._requirement(condition, complaint, failure))
        else:
            self.lucky = [diagnostic for diagnostic in self.lucky if diagnostic.line != line]

    def _agree(self, old: Diagnostic, new: Diagnostic) -> bool:
        assert old.condition and new.condition
        both = old.condition, new.condition
        return not same_family(*both) and Facts(self.premises).allows(*both)

    def _pinned(self, number: Scalar) -> float:
        if fresh := number.names - self.facts.pins.keys():
            self.asked |= dict.fromkeys(sorted(fresh), self.where())
            # A loop over range(h - k) should run, and a length from data needs its bounds.
            self.facts.pin(fresh, [Condition(size, ">=", 2) for size in _sizes_in(number)])
        if free := self.facts.free_pins:
            for size in (*map(Size.named, number.names & self.premises.names), *_sizes_in(number)):
                value = size.evaluate(self.facts.values)
                if size.names & free.keys() and value > 2 and value not in self.premises.taken:
                    self._handed_out.setdefault(value, size)
        return number.evaluate(self.facts.values)

    def _is_certain(self, condition: Condition) -> bool:
        if condition.names <= self.facts.values.keys():
            return condition.holds(self.facts.values)
        return self.facts.implies(condition)

    def is_coincidence(self, condition: Condition, here: Condition) -> bool:
        if condition.relation == "==" and _needs_every_hit(condition):
            return True
        # Arithmetic on a pinned integer, as in n*d // 7, makes sense only at the pin.
        plain = not re.search(r"\b\d", str(condition))
        pinned = bool(condition.names & self.facts.pins.keys())
        return (here if pinned and not plain else condition).is_coincidence()

    def _may_wish_for(self, condition: Condition) -> bool:
        line = line_of(self.where())
        patient = self.premises.granted.count(line) < _MOST_WISHES
        return patient and self.facts.could_allow(condition, line)

    def _why_not(self, condition: Condition) -> str:
        if condition.is_mistake():
            return ""
        if self.premises.granted.count(line_of(self.where())) >= _MOST_WISHES:
            return f", at {spelled(self.facts.free_pins)}; it failed likewise at every size tried"
        values = {name: v for name, v in self.facts.values.items() if name in condition.names}
        others = [str(c) for c in self.facts.known if c.names & condition.names]
        against = spelled(values) or " and ".join(others)
        return f"; it needs {condition.in_words()}, but {against}" if against else ""

    def _requirement(
        self, condition: Condition, complaint: str, failure: list[Condition]
    ) -> Diagnostic:
        diagnostic = self.diagnostic(
            "requirement", f"needs {condition.in_words()}: {complaint}", self.where()
        )
        diagnostic.condition, diagnostic.counterexample = condition, self.facts.example(*failure)
        return diagnostic

    def _refuse(self, condition: Condition, reason: str, failure: list[Condition]) -> None:
        if not self.premises.recovers:
            raise ShapeError(reason)
        self.mistakes += 1
        words = condition.names or _words(reason.rpartition("but")[2])
        is_echo = self.after_error and bool(words) and words <= self._suspects
        self._suspects |= words
        diagnostic = self.diagnostic("error", reason, self.where())
        if not is_echo and not any(r.line == diagnostic.line for r in self.errors):
            diagnostic.condition, diagnostic.counterexample = (
                condition,
                self.facts.example(*failure),
            )
            self.diagnostics.append(diagnostic)

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


def _record(diagnostics: list[Diagnostic], new: Diagnostic) -> None:
    """Add a diagnostic, in place of the weaker one that an earlier pass of a loop has left."""
    for i, old in enumerate(diagnostics):
        alike = old.severity == new.severity and same_family(old.condition, new.condition)
        if alike and old.line == new.line:
            diagnostics[i] = new
            return
    diagnostics.append(new)


def _needs_every_hit(condition: Condition) -> bool:
    """Whether it says that a mask keeps all that it is given, as `?1 == 6` may."""
    bounds = {str(a): a.operands[0] for a in condition.atoms() if a.kind == "unknown"}
    plain = all(atom.kind in ("name", "unknown") for atom in condition.atoms())
    return bool(bounds) and plain and not terms_of(substitute(condition.gap, bounds))


def _coincidence(condition: Condition, complaint: str) -> str:
    unknowns = [atom for atom in condition.atoms() if atom.kind == "unknown"]
    if unknowns:
        return f"{complaint}; the length {unknowns[0]} depends on the data"
    return f"{complaint}; it works only where {condition}"


def _sizes_in(number: object) -> list[Size]:
    if isinstance(number, Quantity):
        return [size for x in number.operands for size in _sizes_in(x)]
    return [number] if isinstance(number, Size) else []


def _words(text: str) -> set[str]:
    return set(re.findall(r"\??\w+", text))
