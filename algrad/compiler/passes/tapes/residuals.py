"""Chooses the residuals: the values of a pass that go on the tape for its backward pass.

The rest of what the backward pass reads is computed again. An element that was read from an array
which the loop changes is always saved, so a write never has to save the array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from algrad.algebra.operation import Call
from algrad.algebra.operations.conversion import StopGradient
from algrad.algebra.operations.indexing import Gather, Slice
from algrad.algebra.operations.layout import Arange, Broadcast, Permute, Reshape
from algrad.algebra.program import Instruction, Program, Var, has_effect
from algrad.compiler.emit.intrinsics import INTRINSICS

_MOVES = Arange, Broadcast, Gather, Permute, Reshape, Slice, StopGradient
_CHEAP = 4  # instructions, for which it is quicker to compute a value than to store and load it
_LARGE = 2048  # bytes in one pass, from which a tape's memory matters more than the arithmetic


def is_cheap(step: Instruction) -> bool:
    rule = INTRINSICS.get(type(step.op))
    return rule.cost <= _CHEAP if rule else type(step.op) in _MOVES


def recomputable(program: Program, known: Iterable[Var]) -> set[Var]:
    """The variables that follow cheaply from the `known` ones."""
    found = set(known)
    for step in program.instructions:
        if is_cheap(step) and found.issuperset(step.variables):
            found.update(step.results)
    return found


def choose(
    program: Program, needed: set[Var], free: set[Var], stable: set[Var]
) -> tuple[list[Var], list[Instruction]]:
    """The variables to save, and the instructions that give the other `needed` ones again.

    The `free` inputs need not be saved. Of those, only the `stable` ones are cheap to keep.
    """
    saved = _saved(program, needed, free, stable, is_cheap)
    if _bytes(saved) > _LARGE:
        fewer = _saved(program, needed, free, stable, _is_plain, from_inputs=True)
        saved = fewer if 2 * _bytes(fewer) < _bytes(saved) else saved
    missing, steps = needed - set(saved), []
    for step in reversed(program.instructions):
        if not missing.isdisjoint(step.results):
            steps.append(step)
            missing.update(x for x in step.variables if x not in saved)
    return sorted(saved, key=lambda x: -x.dtype.itemsize), steps[::-1]


def _is_plain(step: Instruction) -> bool:
    return not (isinstance(step.op, Call) or has_effect(step.op))


def _saved(
    program: Program,
    needed: set[Var],
    free: set[Var],
    stable: set[Var],
    may_repeat: Callable[[Instruction], bool],
    from_inputs: bool = False,
) -> dict[Var, None]:
    """Save each needed variable, unless it follows from what is at hand by `may_repeat` steps."""
    needed, cheap = set(needed), recomputable(program, stable)
    for step in reversed(program.instructions):
        if may_repeat(step) and not needed.isdisjoint(step.results):
            sources = {x for x in step.variables if x not in cheap}
            if from_inputs or _bytes(sources - needed) < _bytes(step.results):
                needed |= sources
    saved = {x: None for x in program.inputs if x in needed and x not in free}
    at_hand = stable | needed.intersection(program.inputs)
    for step in program.instructions:
        if may_repeat(step) and at_hand.issuperset(step.variables):
            at_hand.update(step.results)
        elif not needed.isdisjoint(step.results):
            saved.update((y, None) for y in step.results if y in needed)
            at_hand.update(needed.intersection(step.results))
    return saved


def _bytes(variables: Iterable[Var]) -> int:
    return sum(int(x.type.size) * x.dtype.itemsize for x in variables)
