"""The costs of a whole run, as formulas and at the sizes that the caller has bound."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from algrad.checks.dry.diagnostics import Point
from algrad.checks.dry.memory import Largest, Timeline
from algrad.errors import ArgumentError, UsageError
from algrad.shapes.conditions import Condition
from algrad.shapes.sizes import Dim, evaluate, names_of, substitute
from algrad.shapes.specs import canonical_name

Amount: TypeAlias = Dim | Largest

_BUDGET = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?)\s*(?:([kmgtp])(i?))?b?\s*", re.IGNORECASE)
_LARGEST_SIZE = 2**62
_STEPS_BACK = 100_000


@dataclass
class Costs:
    sizes: Point
    forward_flops: Dim
    backward_flops: Dim | None
    parameters: Dim
    parameters_in: str  # names the arguments that hold them; empty for a model's own weights
    input_bytes: Dim
    timeline: Timeline  # with every length that depends on data at its largest
    conditions: Sequence[Condition]  # under which all this holds
    pinned: frozenset[str]  # names that the formulas hold only as integers

    @property
    def flops(self) -> Dim:
        return self.forward_flops + (0 if self.backward_flops is None else self.backward_flops)

    def bound(self, formula: Dim) -> Dim:
        return substitute(formula, self.sizes)

    @cached_property
    def peak_bytes(self) -> Amount:
        return self.timeline.mapped(self.bound).peak()

    @cached_property
    def peak_formula(self) -> Amount:
        if names_of(*self.timeline.sizes) <= self.sizes.keys():
            return self.timeline.peak_at(self.sizes)
        return self.timeline.peak()

    def largest(self, name: str, budget: float | str, ok: bool) -> int:
        """The largest value of `name` at which the run fits in `budget`, by bisection."""
        name, limit = canonical_name(name), _bytes(budget)
        self._check_free(name, ok)

        def fits(value: int) -> bool:
            point = {**self.sizes, name: value}
            return evaluate(self.timeline.peak_at(point) + self.input_bytes, point) <= limit

        low, high = 0, _LARGEST_SIZE
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(middle) else (low, middle)
        return self._allowed(name, low)

    def _check_free(self, name: str, ok: bool) -> None:
        """Raise unless memory is a formula in `name` alone."""
        names = names_of(self.input_bytes, *self.timeline.sizes)
        if not ok:
            raise UsageError("the costs of a dry run that is not ok are not the model's")
        if name in self.pinned:
            raise ArgumentError(
                f"the code needs a real integer for {name}, so its costs are known at one value",
                "Use x.shape[0] for len(x), ag.scan for a loop, and algrad.numpy to make arrays.",
            )
        if name not in names:
            raise ArgumentError(f"memory depends on {', '.join(sorted(names))}, and not on {name}")
        if unbound := sorted(names - self.sizes.keys() - {name}):
            raise ArgumentError(f"the answer depends on {', '.join(unbound)}", "Bind with `sizes`.")

    def _allowed(self, name: str, value: int) -> int:
        """The largest value up to this one that meets the model's requirements."""
        conditions = [
            c for c in self.conditions if name in c.names and c.names - {name} <= {*self.sizes}
        ]
        for _ in range(_STEPS_BACK):
            broken = next((c for c in conditions if not c.holds({**self.sizes, name: value})), None)
            if broken is None or value < 1:
                return max(value, 0)
            value = self._below(broken, name, value)
        return 0

    def _below(self, broken: Condition, name: str, value: int) -> int:
        """The next value to try below `value`. Bisection skips to a broken upper bound."""

        def excess(value: int) -> int:
            return evaluate(broken.gap, {**self.sizes, name: value})

        # A remainder is periodic, so bisection does not apply to it.
        sign = (excess(value) > 0) - (excess(value) < 0)
        if not sign or "%" in str(broken):
            return value - 1
        low, high = 0, value
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if sign * excess(middle) > 0 else (middle, high)
        return low


def _bytes(budget: float | str) -> float:
    if isinstance(budget, str) and (match := _BUDGET.fullmatch(budget)):
        power = " kmgtp".index((match[2] or " ").lower())
        return float(match[1]) * float(1024 if match[3] else 1000) ** power
    if isinstance(budget, str) or not 0 <= budget < math.inf:
        raise ArgumentError(
            f'a budget is a number of bytes or a text like "16 GiB", not {budget!r}'
        )
    return budget
