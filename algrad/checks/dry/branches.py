"""Answers Python's branches on data during one run, so as to keep it on a chosen path."""

from __future__ import annotations

import operator
import sys
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra.operations import comparison
from algrad.algebra.operations.layout import Reshape
from algrad.checks.dry.lineage import LineageNode, same_contents
from algrad.checks.dry.stack import model_frames
from algrad.errors import Location, NeedsDataError, is_users

# A branch, and the calls that led to it, since a helper such as `require(ok)` serves many.
Site: TypeAlias = tuple[Location, ...]
Relation: TypeAlias = Callable[[float, float], bool]

_CALLERS, _REMEMBERED, _MOST_DECISIONS = 3, 16, 5_000
_PERIOD = 3  # a site that is met again gives the other answer each third time, which ends loops
_NEGATIONS = comparison.LogicalNot, comparison.BitwiseInvert
_RELATIONS: dict[type, Relation] = {
    comparison.Less: operator.lt,
    comparison.LessEqual: operator.le,
    comparison.Greater: operator.gt,
    comparison.GreaterEqual: operator.ge,
    comparison.Equal: operator.eq,
    comparison.NotEqual: operator.ne,
}


@dataclass(frozen=True)
class DryPath:
    """The first answer at each site. Any other site takes the side that is not yet `covered`."""

    answers: Mapping[Site, bool] = field(default_factory=dict)
    covered: frozenset[tuple[Site, bool]] = frozenset()
    # All runs share these: the answer that gets past each assertion, or None where neither does.
    assertions: dict[Site, bool | None] = field(default_factory=dict)


class BranchTaken(NamedTuple):
    site: Site
    answer: bool
    test: LineageNode | None  # None for a question about a mask's length


class _Question(NamedTuple):
    """Whether `holds` is true of one value, or of the difference of two. It changes at `bound`."""

    subject: Sequence[LineageNode]
    holds: Callable[[float], bool]
    bound: float = 0.0


class Branches:
    def __init__(self, path: DryPath) -> None:
        self.path = path
        self.decisions: list[BranchTaken] = []
        self.first: dict[Site, bool] = {}
        self._visits: Counter[Site] = Counter()
        self._answered: deque[tuple[_Question, bool]] = deque(maxlen=_REMEMBERED)

    def truth(self, test: LineageNode) -> bool:
        """An answer to `bool(test)` that agrees with the earlier ones about the same values."""
        question = _question(test)
        possible = self._possible(question)
        answer = possible.pop() if len(possible) == 1 else self.choose(test)
        self._answered.append((question, answer))
        return answer

    def choose(self, test: LineageNode | None = None) -> bool:
        """The path's answer at the branch that the user's code is at."""
        if len(self.decisions) >= _MOST_DECISIONS:
            raise NeedsDataError("this branches on data too often to follow")
        frames = islice(filter(is_users, model_frames(sys._getframe())), _CALLERS)
        site = tuple(Location(f.f_code, f.f_lineno, f.f_lasti) for f in frames)
        if (answer := self.path.assertions.get(site)) is None:
            is_new = (site, True) not in self.path.covered or (site, False) in self.path.covered
            first = self.first.setdefault(site, self.path.answers.get(site, is_new))
            self._visits[site] += 1
            answer = first == bool(self._visits[site] % _PERIOD)
        self.decisions.append(BranchTaken(site, answer, test))
        return answer

    def _possible(self, question: _Question) -> set[bool]:
        known = [(q, a) for q, a in self._answered if _are_same(q.subject, question.subject)]
        bounds = sorted({question.bound, *(q.bound for q, _ in known)})
        trials = [-np.inf, *bounds, *((a + b) / 2 for a, b in pairwise(bounds)), np.inf]
        return {question.holds(x) for x in trials if all(q.holds(x) == a for q, a in known)}


def _are_same(a: Sequence[LineageNode], b: Sequence[LineageNode]) -> bool:
    return len(a) == len(b) and all(map(same_contents, a, b))


def _question(test: LineageNode) -> _Question:
    if isinstance(test.op, Reshape):
        return _question(test.sources[0])
    if isinstance(test.op, _NEGATIONS) and test.sources[0].type.dtype.kind == "b":
        inner = _question(test.sources[0])
        return inner._replace(holds=lambda x: not inner.holds(x))
    if (relation := _RELATIONS.get(type(test.op))) is None:
        return _Question([test], bool)
    a, b = test.sources
    if (right := _number(b)) is not None:
        return _Question([a], lambda x: relation(x, right), right)
    if (left := _number(a)) is not None:
        return _Question([b], lambda x: relation(left, x), left)
    if (a.serial, id(a)) <= (b.serial, id(b)):  # one order for `a < b` and `b > a`
        return _Question([a, b], lambda x: relation(x, 0))
    return _Question([b, a], lambda x: relation(0, x))


def _number(node: LineageNode) -> float | None:
    is_real = node.op is None and isinstance(node.constant, int | float | np.integer | np.floating)
    return float(node.constant) if is_real and abs(node.constant) < sys.float_info.max else None
