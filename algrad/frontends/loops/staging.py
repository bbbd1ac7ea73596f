"""Traces a branch or a loop of interpreted statements, and binds it as a `cond` or `while_loop`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.dispatch import snapshot
from algrad.algebra.operation import Args
from algrad.algebra.program import Program
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.control.cond import Cond
from algrad.control.while_loop import WhileLoop, bind_in_chunks
from algrad.frontends.loops.merging import JoinedVariable, Moved, Snapshot, bindings
from algrad.frontends.loops.regions import NotKept, Region
from algrad.frontends.loops.statements import NONE, Names
from algrad.frontends.loops.variables import JUMP, RESULT, Variables, VariableState, flag_of
from algrad.shapes.sizes import Dim

Block: TypeAlias = Callable[[], object]
_MOST_TRIALS = 8
_UNBOUND = bindings({"": False}, [""], 0)[""]


class Raises(BaseException):
    """Ends a region, whose last instruction is a guard that always fails."""


class Scope(NamedTuple):
    """The variables that may be read after a branch or in a loop, and those that it may assign."""

    live: Names
    assigned: Names = frozenset()


class TracedBlock(NamedTuple):
    """A traced block. It has no `state` if it always raises."""

    region: Region
    state: VariableState | None
    written: dict[int, tuple[Value, Value]]  # older arrays, and their new contents


def _traced(
    variables: Variables, block: Block, region: Region, state: Callable[[], VariableState]
) -> TracedBlock:
    """Run a block in a region, and then put the variables back as they were."""
    saved = variables.save()
    try:
        with region.opened():
            block()
            arrays = (x for x in region.journal.written() if type(x.origin) is not Moved)
            written = {id(x): (x, snapshot(x)) for x in arrays}
            return TracedBlock(region, state(), written)
    except Raises:
        return TracedBlock(region, None, {})
    except NameError as error:
        if error.name not in variables.names:
            raise
        raise NotKept(
            f"{error.name} is read before it is assigned", "Give it a first value."
        ) from None
    finally:
        variables.restore(saved)


class Merge:
    """The variables and arrays that a branch or loop changes."""

    def __init__(self, variables: Variables, epoch: int, is_loop: bool) -> None:
        self._variables, self._epoch, self._is_loop = variables, epoch, is_loop
        self.joined: dict[str, JoinedVariable] = {}
        self.arrays: dict[int, Value] = {}
        self._states: list[VariableState] = []

    def join(self, state: VariableState, written: Iterable[Value] = ()) -> bool:
        """Take in one way of getting here, and say whether that changed what is carried."""
        count = len(self.arrays), len(self.joined)
        self.arrays |= {id(x): x for x in written}
        self._states.append(state)
        changed = False
        for name, binding in state.bindings.items():
            if name not in self.joined:
                is_carried = self._is_loop and name != JUMP and not name.startswith("<has ")
                self.joined[name] = JoinedVariable(name, binding, is_carried)
            changed |= self.joined[name].join(binding, self._epoch)
        for name, variable in self.joined.items():
            if not all(name in each.bindings for each in self._states):
                variable.carry_what_is_newer(self._epoch)
                if name.startswith("<has ") and name != flag_of(RESULT):
                    changed |= variable.join(_UNBOUND, self._epoch)
        return changed or count != (len(self.arrays), len(self.joined))

    def operands(self, g: Algebra, state: VariableState | None, written: Data = ()) -> list[Data]:
        """What is carried, at one moment. Zeros stand for what is not bound, or is never read."""
        contents = [written[key][1] if key in written else x for key, x in self.arrays.items()]
        found: dict[str, Snapshot] = state.bindings if state else {}
        return contents + [
            x for name, each in self.joined.items() for x in each.operands(g, found.get(name))
        ]

    def install(self, results: Args) -> None:
        """Give the arrays and the variables these contents."""
        rest, space = iter(results), self._variables.space
        for array in self.arrays.values():
            views.overwrite(array, next(rest))
        space.update({name: variable.value(rest) for name, variable in self.joined.items()})
        for name in self.joined:
            if name.startswith("<has ") and space[name] is True:
                del space[name]

    def finish(self, results: Args, live: Iterable[str]) -> None:
        for name in self._variables.bound().keys() - self._variables.bound(live).keys():
            self._variables.unbind(name)
        self.install(results)
        for state in self._states:
            for name, binding in state.bindings.items():
                self.joined[name].retire(binding)


def _program(region: Region, outputs: Args) -> tuple[Program, list[Value]]:
    found = region.program(outputs)
    region.close()
    return found


def branch(
    g: Algebra, variables: Variables, test: Data, sides: Sequence[Block], scope: Scope
) -> None:
    """Run `if test: sides[0]() else: sides[1]()`."""
    state = partial(variables.state, *scope)
    outcomes = [_traced(variables, side, Region(), state) for side in sides]
    merge = Merge(variables, outcomes[0].region.journal.epoch, is_loop=False)
    states = [x.state for x in outcomes if x.state]
    for outcome in outcomes:
        if outcome.state:
            merge.join(outcome.state, (x for x, _ in outcome.written.values()))
    if len(states) == 1:  # the other side raises, so what this one made must still be handed out
        for variable in merge.joined.values():
            variable.carry_what_is_newer(outcomes[0].region.journal.epoch)
    (a, for_a), (b, for_b) = (
        _program(x.region, [*merge.operands(x.region, x.state, x.written), np.False_])
        for x in outcomes
    )
    results = g.bind(Cond(a, b), test, *for_a, *for_b)
    if not states:
        raise Raises
    merge.finish(results, scope.live)
    variables.narrow(frozenset().union(*(each.jumps for each in states)))


class Loop(NamedTuple):
    test: Callable[[], Data]
    body: Block
    length: Dim | None = None
    checkpoint_every: int | None = None


def loop(g: Algebra, variables: Variables, statement: Loop, scope: Scope) -> None:
    """Run `while test(): body()`. The body is traced until what it carries stays the same."""
    state = partial(variables.state, *scope)
    first, region = state(), Region()
    merge = Merge(variables, region.journal.epoch, is_loop=True)
    merge.join(first)

    def enter(region: Region, jumps: Iterable[int]) -> None:
        types = [type_of(x) for x in merge.arrays.values()]
        types += [of for variable in merge.joined.values() for of in variable.types]
        merge.install([region.variable(of) for of in types])
        variables.narrow(jumps)

    def one_pass() -> None:
        enter(region, {NONE})
        statement.body()

    for _ in range(_MOST_TRIALS):
        outcome = _traced(variables, one_pass, region, state)
        if outcome.state is None:
            raise NotKept("every pass of this loop raises")
        if not merge.join(outcome.state, (x for x, _ in outcome.written.values())):
            break
        region.close()
        region = Region()
    else:
        raise NotKept("what this loop carries does not settle on one type")
    body, for_body = _program(region, merge.operands(region, outcome.state, outcome.written))
    jumps, going = outcome.state.jumps | first.jumps, []

    def ask() -> None:
        enter(region, jumps)
        contents = [x.payload for x in merge.arrays.values()]
        going.append(statement.test())
        is_same = [x.payload is y for x, y in zip(merge.arrays.values(), contents)]
        if not all(is_same) or len(region.journal.written()) > len(contents):
            raise NotKept("the test of this loop writes to an array")

    if _traced(variables, ask, region := Region(), state).state is None:
        raise NotKept("the test of this loop raises")
    test, for_test = _program(region, [np.bool_(going[0]) if type(going[0]) is bool else going[0]])
    op, args = (
        WhileLoop(test, body, statement.length),
        [*merge.operands(g, first), *for_test, *for_body],
    )
    every = statement.checkpoint_every
    merge.finish(bind_in_chunks(g, op, args, every) if every else g.bind(op, *args), scope.live)
    variables.narrow(jumps)
