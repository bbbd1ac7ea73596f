"""Jumps whose test is out of sight: in an iteration, a custom rule, or another solver.

Their speed is unknown, so they can only be refused. Such code is usually smooth, but for steps of
the size of its tolerance, so it is judged by its values and not by its tests.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra.arraytype import Data, count, dtype_of, is_inexact, shape_of
from algrad.algebra.operation import Args, Call, is_builtin
from algrad.algebra.program import Instruction, Program, all_instructions
from algrad.algebra.protocols import Algebra
from algrad.backends.plain import owner
from algrad.control.callback import Callback
from algrad.control.cond import Cond
from algrad.control.custom import CustomJvp, CustomVjp
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.errors import UnsupportedError
from algrad.solvers.implicit import Implicit
from algrad.solvers.straight_line import is_switch

# Takes a vector of places, and gives the function's values as a row for each.
Sampler: TypeAlias = Callable[[Data], Data]

# A jump counts if it is this much of the values beside it, and of the largest ones anywhere.
_LEAST_LOCALLY, LEAST_OVERALL = 1e-3, 1e-5
_NARROWEST, _FEWEST_FLOATS = 2.0**-36, 4096  # a bracket's share of the first, and floats inside it
_NUDGE = 1e-6
_KINKS = frozenset({"abs", "maximum", "minimum", "relu", "max", "min", "cummax", "cummin", "sort"})


def may_hide(step: Instruction, with_kinks: bool) -> bool:
    """Whether a step of straight-line code may jump, or have a kink, though it is no switch."""
    for inner in all_instructions(Program([], [step], [])):
        op = inner.op
        is_opaque = isinstance(op, Call | Callback) and not isinstance(op, Cond | Scan | WhileLoop)
        if is_opaque or not is_builtin(op) or (with_kinks and op.name in _KINKS):
            return True
        if inner is not step and (is_switch(op, inner.args) or op.name == "discrete_quantile"):
            return True
    return False


def refusal(what: str, suspects: list[Instruction], way_out: str) -> UnsupportedError:
    """The error for a jump of `what` inside one of these steps."""
    places = " or ".join(dict.fromkeys(map(_description, suspects)))
    error = UnsupportedError(
        f"{what} inside {places}, at a place that moves, and algrad cannot see how fast",
        f"Make that test outside it, with `if` or np.where, or smooth it.\n  Or {way_out}.",
    )
    error.location = suspects[0].location or error.location
    return error


def _description(step: Instruction) -> str:
    op = step.op
    if type(op) is Cond:  # which only keeps one step from running where it is not reached
        return _description(op.if_true.instructions[0])
    if isinstance(op, CustomJvp | CustomVjp):
        return f"the custom rule of {op.label}"
    return "a loop" if "loop" in op.name or type(op) is Scan else getattr(op, "label", op.name)


class Bracket(NamedTuple):
    """An interval, with the function's values at five even places along it."""

    left: Data
    width: Data
    rows: Data
    narrowest: Data

    @property
    def ends(self) -> Data:
        return self.left + self.width * np.array([0.0, 1.0])

    def jumps(self, floor: Data) -> Data:
        """The height of the jump in each element, or zero. A cusp has no such single step."""
        g, gaps = owner(self.rows), abs(self.rows[1:] - self.rows[:-1])
        most = g.max(gaps, 0)
        is_step = (most > 10 * (g.sum(gaps, 0) - most)) & (most > _least(self.rows, floor))
        return g.where(is_step & (self.width <= self.narrowest), most, 0.0)


def _least(rows: Data, floor: Data) -> Data:
    return _LEAST_LOCALLY * owner(rows).max(abs(rows), 0) + floor + np.finfo(float).tiny


def bracket(sample: Sampler, left: Data, width: Data, magnitude: Data) -> Bracket:
    """The first one. The function rounds its places as floats of this `magnitude` are rounded."""
    narrowest = np.maximum(_NARROWEST * width, _FEWEST_FLOATS * np.finfo(float).eps * magnitude)
    return Bracket(left, width, sample(left + width * np.linspace(0, 1, 5)), narrowest)


def narrowed(sample: Sampler, first: Bracket, floor: Data, loop: Callable[..., Data]) -> Bracket:
    """Bisect until the function looks smooth, or the bracket has closed on a jump above `floor`.

    A third difference shrinks eightfold with each halving, unless its points straddle a jump.
    """

    def differences(rows: Data) -> Data:
        third = (rows[3:] - rows[:2] - 3 * (rows[2:4] - rows[1:3])) / _least(rows, floor)
        return owner(third).where(abs(third) < np.inf, third, 0.0)

    def is_rough(x: Bracket) -> Data:
        third = differences(x.rows)
        return (x.width > x.narrowest) & np.any(abs(third[1] - third[0]) > 1)

    def halve(x: Bracket) -> Bracket:
        g, third = owner(x.rows), abs(differences(x.rows))
        is_left, width = g.max(third[0]) > g.max(third[1]), x.width / 2
        left, old = (
            g.where(is_left, x.left, x.left + width),
            g.where(is_left, x.rows[:3], x.rows[2:]),
        )
        new = sample(left + width * np.array([0.25, 0.75]))
        return Bracket(left, width, g.stack([old[0], new[0], old[1], new[1], old[2]]), x.narrowest)

    last: Bracket = loop(is_rough, halve, first)
    return last


def phases(g: Algebra, x: Data, seed: int) -> Data:
    """An angle for each element of `x`, in no regular pattern."""
    places = g.reshape(g.astype(g.arange(count(shape_of(x))), float), shape_of(x))
    return 2.399963 * g.square(places) + 1.7 * seed


def nudged(x: Data, seed: int) -> Data:
    """`x`, with each element a little larger, by irregular shares. A jump that moves then does."""
    if not is_inexact(x):
        return x
    g = owner(x)
    share = _NUDGE * (2 + g.sin(phases(g, x, seed)))
    return g.astype(x + share * g.where(x == 0, 1, x), dtype_of(x))


def follow_nudges(suspects: list[Instruction]) -> bool:
    """A solver searches with copies of its parameters that have no derivative, so get no nudge."""
    steps = all_instructions(Program([], suspects, []))
    return not any(isinstance(step.op, Implicit) for step in steps)


def has_moved(jumps: Data, rows: Data) -> Data:
    """Which `jumps` are gone from between two `rows`, which were found with nudged parameters."""
    return ~(abs(rows[1] - rows[0]) > jumps / 2)


def is_at_switch(switches: Callable[[Data], Args], first: Bracket, last: Bracket) -> Data:
    """Whether a switch that is in sight is thrown in the `last` bracket, by a smooth margin."""
    (a, _), (b, before), (c, after), (d, _) = map(
        switches, (first.left, last.left, last.left + last.width, first.left + first.width)
    )
    is_smooth = ~(abs(c - b) > 1e-3 * (abs(b - a) + abs(d - c)))
    return np.any(((before < after) | (before > after)) & is_smooth)
