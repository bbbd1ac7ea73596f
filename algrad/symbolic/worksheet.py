"""The lines of one or more formulas, and the choice of the parts that get a line of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count

import sympy as sp
from sympy.core.symbol import Str

from algrad.symbolic.array_functions import Factor, Softmax
from algrad.symbolic.let import SymmetricMatrix, name_like
from algrad.symbolic.matrices import is_symmetric, split_scalar
from algrad.symbolic.matrix_classes import ElementwiseApplyFunction
from algrad.symbolic.measure import marks, shown_parts
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import sigmoid_argument
from algrad.symbolic.rewriting import Rule, bottom_up, replacing, statistics

LONGEST_LINE = 60
_SHORTEST_VARIABLE, _SHORTEST_REPEAT = 3, 10  # what a name must stand for, or save, in marks
_MOST_REPEATS = 12


@dataclass
class Worksheet:
    """`definitions` has the value of each name, in any order. The names are still provisional."""

    results: list[Expr]
    definitions: dict[Expr, Expr]
    # The user's variables that are still to be looked for, in the order in which they were made.
    variables: list[tuple[str, Expr]]
    wishes: dict[Expr, str] = field(default_factory=dict)  # what the user's code calls a name
    _serials: Iterator[int] = field(default_factory=count)

    @property
    def lines(self) -> list[Expr]:
        return [*self.results, *self.definitions.values()]

    def rewrite(self, rule: Rule, keep: Collection[Expr] = ()) -> None:
        """Apply `rule` to everything but the definitions of the names in `keep`."""
        self.results = [*map(rule, self.results)]
        self.definitions = {k: x if k in keep else rule(x) for k, x in self.definitions.items()}
        self.variables = [(wish, rule(x)) for wish, x in self.variables]

    def needed_by(self, x: Expr) -> list[Expr]:
        """The names that `x` depends on, each after those that its own definition needs."""
        order: dict[Expr, None] = {}
        stack = self._names_in(x)[::-1]
        while stack:  # a loop, since a model may be deeper than Python's stack
            value = self.definitions[stack[-1]]
            if missing := [name for name in self._names_in(value) if name not in order]:
                stack += missing[::-1]
            else:
                order[stack.pop()] = None
        return list(order)

    def _names_in(self, x: Expr) -> list[Expr]:
        return [part for part in sp.preorder_traversal(x) if part in self.definitions]

    def _shortens(self, rule: Rule, keep: Collection[Expr] = ()) -> bool:
        lines = [*self.results, *(x for name, x in self.definitions.items() if name not in keep)]
        changed = [(x, y) for x in lines if (y := rule(x)) != x]
        return sum(marks(y) - marks(x) for x, y in changed) < 0

    def _new_name(self, value: Expr) -> Expr:
        text = f"#w{next(self._serials)}"
        if value.is_Matrix and is_symmetric(value):
            return SymmetricMatrix(Str(text), *value.shape)
        return name_like(text, value)

    def _define(self, value: Expr) -> Expr:
        """Give `value` a name, and use that everywhere."""
        if (name := next((k for k, x in self.definitions.items() if x == value), None)) is None:
            name = self._new_name(value)
        self.rewrite(replacing(value, name), [name, *self.needed_by(value)])
        self.definitions[name] = value
        return name

    def find_statistics(self) -> None:
        """Write a sum as a mean or a variance, where the size that this brings in cancels."""
        tried: set[Expr] = set()
        while pair := next((p for x in self.lines for p in statistics(x) if p[0] not in tried), ()):
            part, statistic = pair
            tried.add(part)
            rule = _substituting(part, statistic)
            if self._shortens(rule):
                self.rewrite(rule)

    def name_factors(self) -> None:
        while True:
            parts = (p for x in self.lines for p in sp.postorder_traversal(x) if p is not x)
            wholes = (x for x in self.results if isinstance(x, Factor))
            factor = next((p for p in (*parts, *wholes) if isinstance(p, Factor)), None)
            if factor is None:
                break
            self._define(factor)
        for value in list(self.definitions.values()):  # a decomposition is shown whole
            for factor in getattr(value, "factors", ()):
                self._define(factor)

    def name_variables(self) -> list[Expr]:
        """Use each of the user's variables where it shortens the lines. Returns the new names."""
        names = []
        while self.variables:
            wish, value = self.variables.pop(0)
            known = (k for k, x in self.definitions.items() if value in (k, x))
            if (name := next(known, None)) is not None:
                self.wishes.setdefault(name, wish)
            elif marks(value) >= _SHORTEST_VARIABLE and _can_be_undone(value):
                trial = replacing(value, self._new_name(value))
                if self._shortens(trial, self.needed_by(value)):
                    names.append(self._define(value))
                    self.wishes[names[-1]] = wish
        return names

    def name_repeats(self) -> list[Expr]:
        """Name the long parts that occur more than once. Returns the new names."""
        names: list[Expr] = []
        while len(names) < _MOST_REPEATS:
            uses = self._uses()
            savings = {x: (n - 1) * (marks(x) - 1) for x, n in uses.items() if _may_be_named(x)}
            savings |= {x: LONGEST_LINE for x, n in uses.items() if n > 1 and self._has_letter(x)}
            best = max(savings, key=savings.__getitem__, default=None)
            if best is None or savings[best] < _SHORTEST_REPEAT:
                break
            names.append(self._define(best))
        return names

    def _has_letter(self, x: Expr) -> bool:
        return bool(self.usual_letter(x)) and not any(s.is_Dummy for s in x.free_symbols)

    def usual_letter(self, x: Expr) -> str | None:
        """What a textbook calls `x`, if it is a factor, a column of one, or a probability."""
        if isinstance(x, Softmax):
            return "pP"[x.args[1]]
        if (
            isinstance(x, ElementwiseApplyFunction)
            and sigmoid_argument(x.function.expr) is not None
        ):
            return "pP"[x.cols != 1]
        if isinstance(x, sp.MatrixSlice) and x.cols == 1 and x.rows != 1:
            whole = self.definitions.get(x.parent)
            return whole.letter.lower() if isinstance(whole, Factor) and whole.cols != 1 else None
        return x.letter if isinstance(x, Factor) else None

    def _uses(self) -> Counter[Expr]:
        uses: Counter[Expr] = Counter()
        pending = self.lines
        while pending:
            uses[part := pending.pop()] += 1
            pending += shown_parts(part)
        return uses

    def drop_needless_names(self, candidates: Collection[Expr]) -> None:
        """Write out each candidate that is used once and fits its line, and every mere alias."""
        for name in reversed(list(self.definitions)):
            value = self.definitions[name]
            if value in self.definitions:
                if name in self.wishes:
                    self.wishes.setdefault(value, self.wishes[name])
            elif name not in candidates:
                continue
            elif marks(value) >= _SHORTEST_VARIABLE or self.usual_letter(value):
                hosts = [x for x in self.lines if x.has(name)]
                is_long = any(
                    marks(x) > 2 and marks(x) + marks(value) > LONGEST_LINE for x in hosts
                )
                if self._uses()[name] > 1 or is_long:
                    continue
            del self.definitions[name]
            self.rewrite(_substituting(name, value))


def _substituting(old: Expr, new: Expr) -> Rule:
    return bottom_up(lambda x: new if x == old else x)


def _can_be_undone(value: Expr) -> bool:
    """A variable `c M` is found wherever `M` is, so its scalar `c` must never be zero."""
    if not value.is_Matrix:
        return not hasattr(value, "shape")
    scale, chain = split_scalar(value)
    has_structure = len(chain) > 1 or marks(chain[0]) > 2
    return has_structure and bool(sp.numer(scale).is_nonzero)


def _may_be_named(x: Expr) -> bool:
    """Whether `x` is a scalar or a matrix that has no variable of an enclosing sum or function."""
    if not isinstance(x, sp.Expr) or marks(x) < 5 or x.is_number:
        return False
    if not x.is_Matrix and hasattr(x, "shape"):
        return False
    return _can_be_undone(x) and not any(symbol.is_Dummy for symbol in x.free_symbols)
