"""The local variables of one call, and the jump that it is making."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import EPOCH, new_level
from algrad.frontends.loops.merging import Snapshot, bindings
from algrad.frontends.loops.statements import NONE, Names

# The interpreter's own variables, which are merged and carried just as the user's are.
JUMP, RESULT, CHOSEN = "<jump>", "<the result>", "<the chosen value>"


def flag_of(name: str) -> str:
    """The variable that says whether `name` is bound, where that depends on data."""
    return f"<has {name}>"


class VariableState(NamedTuple):
    bindings: dict[str, Snapshot]
    jumps: frozenset[int]


class Variables:
    """`space` serves the function's code as globals and locals at once."""

    def __init__(self, space: dict[str, Data], local_names: Names) -> None:
        self.space, self.names = space, {*local_names, JUMP, RESULT, CHOSEN}
        self._always_live = [JUMP, RESULT]
        self.jump(NONE)
        EPOCH[0] = self._epoch = new_level()

    def jump(self, kind: int) -> None:
        self.space[JUMP], self.jumps = kind, frozenset({kind})

    def narrow(self, jumps: Iterable[int]) -> None:
        """Say which jumps are possible. If there is only one, it needs no variable."""
        self.jumps = frozenset(jumps)
        if len(self.jumps) == 1:
            self.jump(*self.jumps)

    def land(self, kind: int) -> None:
        """End a jump of this kind, wherever it is being made."""
        if kind != NONE and kind in self.jumps:
            jump, rest = self.space[JUMP], self.jumps - {kind} | {NONE}
            if len(rest) > 1:
                self.space[JUMP] = jump.algebra.where(jump == kind, NONE, jump)
            self.narrow(rest)

    @contextmanager
    def hidden(self, first: Data) -> Iterator[str]:
        """The name of a new variable, which is live until the block ends."""
        self._always_live.append(name := f"<counter {len(self._always_live)}>")
        self.names.add(name)
        self.space[name] = first
        try:
            yield name
        finally:
            self.unbind(self._always_live.pop())

    def save(self) -> tuple[dict[str, Data], frozenset[int]]:
        return dict(self.space), self.jumps

    def restore(self, saved: tuple[dict[str, Data], frozenset[int]]) -> None:
        self.space.clear()
        self.space.update(saved[0])
        self.jumps = saved[1]

    def unbind(self, name: str) -> None:
        self.space.pop(name, None)
        self.space.pop(flag_of(name), None)

    def bound(self, live: Iterable[str] | None = None) -> dict[str, Data]:
        """The bound local variables among the `live` ones."""
        names = (
            self.names if live is None else self.names.intersection(live).union(self._always_live)
        )
        return {name: self.space[name] for name in sorted(names) if name in self.space}

    def state(self, live: Names, names: Names) -> VariableState:
        """The bindings of `names` and of their flags, with what aliases them among the `live`."""
        variables = self.bound(live)
        wanted = [name for name in variables if name in names or name in (JUMP, RESULT)]
        flags = {flag_of(x): self.space.get(flag_of(x), True) for x in wanted}
        return VariableState(
            bindings(variables | flags, [*wanted, *flags], self._epoch), self.jumps
        )
