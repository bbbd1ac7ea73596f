"""The `ShapeEnv` of a dry run. It decides conditions on sizes, and records each as a guard.

Where code needs a real integer, it *pins* (specialises) the name to one. The name stays in the
shapes, and the integer is recognised when it comes back, so that a mistake in the model can still
be told from a badly chosen pin.
"""

from __future__ import annotations

import math
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Operation
from algrad.checks.dry.branches import Branches
from algrad.checks.dry.diagnostics import Diagnostic, Line, Severity, format_point, line_of
from algrad.checks.dry.examples import PerExampleLineage
from algrad.checks.dry.facts import Facts, RunConfig, same_family
from algrad.checks.dry.lints import Lints
from algrad.checks.dry.stack import layer_at, model_frames
from algrad.errors import Location, ShapeError, user_frame, user_location
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.env import ShapeEnv
from algrad.shapes.quantities import Quantity, Scalar
from algrad.shapes.sizes import Dim, Size, substitute, terms_of

_MAX_CONDITIONS = 2  # a line with more distinct conditions is taken to be in a loop
_MAX_PASSES = 100
_MAX_RETRIES = 3  # for one line; a condition that changes with the pin can never be met


class Restart(BaseException):
    """Abandons a run. It is no `Exception`, so that the user's handlers let it through."""


class GuardRecorder(ShapeEnv):
    def __init__(self, config: RunConfig) -> None:
        super().__init__()
        self.config, self.facts = config, Facts(config)
        self.diagnostics: list[Diagnostic] = []
        self.lints, self.branches = Lints(), Branches(config.path)
        self._examples = PerExampleLineage(self.lints)
        self.unmet: list[Diagnostic] = []  # requirements that this run's own choices break
        self.met_by_pins: list[Diagnostic] = []  # requirements that its pins happen to meet
        self.satisfied: set[Condition] = set()  # the conditions that pins or `sizes` meet
        self.squeezed: dict[Size, Location | None] = {}
        self.pinned_at: dict[str, Location | None] = {}  # where each name was first pinned
        self.gave_integer = False  # whether a pin was used as an integer, not just a float
        self.last_comparison: Location | None = None  # of sizes; None once an operation follows
        self.integer_elements = set(config.integer_elements)
        self.small_pins = config.small_pins
        # The interpreter sets these around each operation.
        self.location: Location | None = None
        self.after_error = True
        self.error_count = 0
        self._conditions_by_line: dict[Line, set[Condition]] = defaultdict(set)
        self._sizes_in_errors: set[str] = set()
        self._handed_out: dict[int, Size] = {}
        self._loops: dict[Location, int] = {}  # the length of each
        self._kept_as_objects: set[str] = set()
        for name in sorted(config.concrete):
            self.integer(Size.named(name))

    # Shape rules ask these.

    def proves(self, size: Size) -> bool:
        return self.facts.proves(size)

    def named(self, size: Dim) -> Dim:
        return size if isinstance(size, Size) else self._handed_out.get(size, size)

    def require(
        self,
        condition: Condition,
        message: str,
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
            self._report_error(condition, _coincidence(condition, message), failure)
        elif met:
            self.satisfied.add(condition)
            if condition.names & facts.free_pins.keys():
                self._record_met_by_pins(condition, message, failure)
        elif facts.allows(condition):
            _record(self.diagnostics, self._requirement(condition, message, failure))
            facts.learn(condition)
        elif self._may_retry_with(condition):
            _record(self.unmet, self._requirement(condition, message, failure))
        elif facts.is_beyond_search(condition):
            message += "; no such sizes were found, but the search is not complete"
            _record(self.diagnostics, self._requirement(condition, message, failure))
        else:
            self._report_error(condition, message + self._explanation(condition), failure)
        return True

    def assume_nonnegative(self, size: Size) -> bool:
        condition = Condition(size, ">=", 0)
        constraints = (c.condition for c in self.config.constraints if c.condition)
        if not self.facts.allows(condition, *constraints):
            return False
        self.facts.assume_nonnegative(size)
        return True

    def might_be_one(self, size: Size) -> None:
        if not size.names <= self.config.bound.keys():
            self.squeezed.setdefault(size, self.where())

    def observe_example(self, op: Operation, args: Args, result: Data) -> None:
        self._examples.observe_example(op, args, result, self.where())

    # The user's code asks these.

    def are_equal(self, a: Size, b: Dim) -> bool:
        if sys._getframe(2) is user_frame():  # two frames up is the caller of `==`
            return self.decide(a, "==", b)
        return self.facts.equal(a, b)

    def decide(self, a: Dim, relation: str, b: Dim) -> bool:
        facts, condition = self.facts, Condition(self.named(a), relation, self.named(b))
        self.last_comparison = self.where()
        if condition.names <= facts.values.keys():
            return condition.holds(facts.values)
        if facts.implies(condition) or facts.implies(condition.negated()):
            return facts.implies(condition)
        if condition.names - self.config.names:
            return self._decide_by_data(condition)
        holds = condition.holds(facts.typical(condition.names))
        taken = condition if holds else condition.negated()
        facts.branch(taken)
        reason = f"the code branches on a size; only the case {taken} was checked"
        advice = "Choose the case with `assume` or `sizes`."
        _record(
            self.diagnostics,
            Diagnostic("note", reason, self.last_comparison, advice, condition=taken),
        )
        return holds

    def _decide_by_data(self, condition: Condition) -> bool:
        """The answer to a question about a mask's length, which is a branch on data."""
        holds, self.last_comparison = self.branches.choose(), None
        self.facts.learn(condition if holds else condition.negated())
        return holds

    def integer(self, size: Size) -> int:
        self.gave_integer = True
        value = int(self._pinned(size))
        if not self.small_pins and size.names & self.facts.free_pins.keys():
            self._watch_loop(value)
        return value

    def _watch_loop(self, length: int) -> None:
        """Start again with smaller pins if loops over them would multiply to many passes."""
        location = self.where()
        if location and re.search(r"\bfor\b", location.text):
            self._loops[location] = max(length, 1)
            if len(self._loops) > 2 and math.prod(self._loops.values()) > _MAX_PASSES:
                self.small_pins = True
                raise Restart

    def real(self, number: Scalar) -> float:
        if (number.names & self._kept_as_objects) - self.integer_elements:
            # `np.arange` has just made an array of objects for it. Next time, give it an integer.
            self.integer_elements |= number.names
            raise Restart
        return float(self._pinned(number))

    def element(self, number: Scalar) -> object:
        if number.names <= self.integer_elements:
            return self.integer(number) if isinstance(number, Size) else self.real(number)
        self._kept_as_objects |= number.names
        return number

    def combine(self, ufunc: np.ufunc, operands: Sequence[object], **options: Any) -> object:
        def number(x: Scalar) -> object:
            value = x.dtype.type(self._pinned(x))
            return value.item() if x.weak else value

        self.gave_integer = True
        return ufunc(*[number(x) if isinstance(x, Scalar) else x for x in operands], **options)

    # The interpreter and the search ask these.

    def where(self) -> Location | None:
        return self.location or user_location()

    def diagnostic(self, severity: Severity, reason: str, location: Location | None) -> Diagnostic:
        """A diagnostic that remembers the choices made so far."""
        pins, branches = self.facts.free_pins, tuple(self.facts.branches)
        layer = layer_at(model_frames(sys._getframe()))
        return Diagnostic(severity, reason, location, pins=pins, branches=branches, layer=layer)

    def note_sizes_in_error(self, *sizes: Dim) -> None:
        """Note sizes involved in an error, to suppress the cascading errors about them."""
        self._sizes_in_errors |= _words(" ".join(map(str, sizes)))

    def next_config(self) -> RunConfig | None:
        """The configuration for another run, if this one has shown that it needs one."""
        if self.integer_elements != self.config.integer_elements:
            return replace(self.config, integer_elements=frozenset(self.integer_elements))
        if self.small_pins != self.config.small_pins:
            return replace(self.config, small_pins=True)
        if not self.unmet:
            return None
        new, config = self.unmet[0], self.config
        others = [
            c for c in config.constraints if c.line != new.line or self._are_compatible(c, new)
        ]
        return replace(
            config, constraints=(*others, new), retried_lines=(*config.retried_lines, new.line)
        )

    def _record_met_by_pins(
        self, condition: Condition, message: str, failure: list[Condition]
    ) -> None:
        """Record a requirement that the pins meet, unless it seems to come from a loop's index."""
        line = line_of(self.where())
        self._conditions_by_line[line].add(condition)
        if len(self._conditions_by_line[line]) <= _MAX_CONDITIONS:
            _record(self.met_by_pins, self._requirement(condition, message, failure))
        else:
            self.met_by_pins = [
                diagnostic for diagnostic in self.met_by_pins if diagnostic.line != line
            ]

    def _are_compatible(self, old: Diagnostic, new: Diagnostic) -> bool:
        """Whether `old` should be kept beside `new`: it is no weaker copy, and both can hold."""
        assert old.condition and new.condition
        both = old.condition, new.condition
        return not same_family(*both) and Facts(self.config).allows(*both)

    def _pinned(self, number: Scalar) -> float:
        """The value of `number`, after pinning those of its names that have none yet."""
        if fresh := number.names - self.facts.pins.keys():
            self.pinned_at |= dict.fromkeys(sorted(fresh), self.where())
            # Prefer sizes of at least 2, so that a loop over range(h - k) really runs.
            self.facts.pin(fresh, [Condition(size, ">=", 2) for size in _sizes_in(number)])
        if free := self.facts.free_pins:
            for size in (*map(Size.named, number.names & self.config.names), *_sizes_in(number)):
                value = size.evaluate(self.facts.values)
                if size.names & free.keys() and value > 2 and value not in self.config.avoided:
                    self._handed_out.setdefault(value, size)
        return number.evaluate(self.facts.values)

    def _is_certain(self, condition: Condition) -> bool:
        if condition.names <= self.facts.values.keys():
            return condition.holds(self.facts.values)
        return self.facts.implies(condition)

    def is_coincidence(self, condition: Condition, here: Condition) -> bool:
        """Whether `condition` holds only by chance. `here` is it with the known values put in."""
        if condition.relation == "==" and _needs_all_true_mask(condition):
            return True
        # Arithmetic on a pinned integer, as in n*d // 7, makes sense only at the pin.
        plain = not re.search(r"\b\d", str(condition))
        pinned = bool(condition.names & self.facts.pins.keys())
        return (here if pinned and not plain else condition).is_coincidence()

    def _may_retry_with(self, condition: Condition) -> bool:
        """Whether another run, with other pins or branches, could meet `condition`."""
        line = line_of(self.where())
        has_retries = self.config.retried_lines.count(line) < _MAX_RETRIES
        return has_retries and self.facts.could_allow(condition, line)

    def _explanation(self, condition: Condition) -> str:
        """A suffix for the error's message, which says what rules `condition` out."""
        if condition.is_mistake():
            return ""
        if self.config.retried_lines.count(line_of(self.where())) >= _MAX_RETRIES:
            return (
                f", at {format_point(self.facts.free_pins)}; it failed likewise at every size tried"
            )
        values = {name: v for name, v in self.facts.values.items() if name in condition.names}
        others = [str(c) for c in self.facts.known if c.names & condition.names]
        against = format_point(values) or " and ".join(others)
        return f"; it needs {condition.describe()}, but {against}" if against else ""

    def _requirement(
        self, condition: Condition, message: str, failure: list[Condition]
    ) -> Diagnostic:
        diagnostic = self.diagnostic(
            "requirement", f"needs {condition.describe()}: {message}", self.where()
        )
        diagnostic.condition, diagnostic.counterexample = condition, self.facts.example(*failure)
        return diagnostic

    def _report_error(self, condition: Condition, reason: str, failure: list[Condition]) -> None:
        """Record an error, unless it follows from an earlier one or its line already has one."""
        if not self.config.keep_going:
            raise ShapeError(reason)
        self.error_count += 1
        words = condition.names or _words(reason.rpartition("but")[2])
        is_cascading = self.after_error and bool(words) and words <= self._sizes_in_errors
        self._sizes_in_errors |= words
        diagnostic = self.diagnostic("error", reason, self.where())
        if not is_cascading and not any(r.line == diagnostic.line for r in self.errors):
            diagnostic.condition, diagnostic.counterexample = (
                condition,
                self.facts.example(*failure),
            )
            never = all(solve([c.negated()]) is None for c in failure)
            diagnostic.fails_always = never and self.facts.is_general
            self.diagnostics.append(diagnostic)

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


def _record(diagnostics: list[Diagnostic], new: Diagnostic) -> None:
    """Add a diagnostic, in place of the weaker one from an earlier iteration of a loop."""
    for i, old in enumerate(diagnostics):
        alike = old.severity == new.severity and same_family(old.condition, new.condition)
        if alike and old.line == new.line:
            diagnostics[i] = new
            return
    diagnostics.append(new)


def _needs_all_true_mask(condition: Condition) -> bool:
    """Whether it says that a mask keeps all that it is given, as `?1 == 6` may."""
    bounds = {str(a): a.operands[0] for a in condition.atoms() if a.kind == "unknown"}
    plain = all(atom.kind in ("name", "unknown") for atom in condition.atoms())
    return bool(bounds) and plain and not terms_of(substitute(condition.gap, bounds))


def _coincidence(condition: Condition, message: str) -> str:
    unknowns = [atom for atom in condition.atoms() if atom.kind == "unknown"]
    if unknowns:
        return f"{message}; the length {unknowns[0]} depends on the data"
    return f"{message}; it works only where {condition}"


def _sizes_in(number: object) -> list[Size]:
    if isinstance(number, Quantity):
        return [size for x in number.operands for size in _sizes_in(x)]
    return [number] if isinstance(number, Size) else []


def _words(text: str) -> set[str]:
    return set(re.findall(r"\??\w+", text))
