"""The programs of one signature: one for each path that calls have taken through Python's branches.

They form a trace tree, as in a tracing JIT. A call starts in the oldest program. Where a guard
fails, it goes on to the program that was traced from that side exit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.handlers import DATA_ERRORS
from algrad.algebra.locks import cached_property
from algrad.algebra.trees import Tree
from algrad.backends.plain import owner
from algrad.compiler.engines import Handoff
from algrad.compiler.executable import executable
from algrad.compiler.replay import Replay
from algrad.errors import AlgradError
from algrad.transforms.arguments import Function
from algrad.transforms.jit.compiled_call import CompiledCall
from algrad.transforms.jit.effects import overlaps
from algrad.transforms.jit.guards import RunInPython, SideExit
from algrad.transforms.jit.signature import Signature
from algrad.transforms.jit.tracing import Tracing

if TYPE_CHECKING:
    from algrad.compiler.native import Native

MOST_PATHS = 64
# A new path costs one credit, and a call that reuses a path earns one. With none left, compiling
# is not paying off, and calls run in Python: this many at first, and twice as many each time.
FIRST_CREDIT, MOST_CREDIT, FIRST_REST = 12, 16, 512


class CompiledPath:
    """One traced program, ready to run."""

    def __init__(self, traced: Tracing, otherwise: Function) -> None:
        self._program, self._captured, self._effects = (
            traced.program,
            traced.captured,
            traced.effects,
        )
        self._places, self._draws, self._written = traced.places, traced.draws, traced.written
        self._is_foreign = traced.signature.foreign
        enters = self._effects.is_direct and not traced.draws and traced.signature.is_flat
        self._is_handled = traced.reruns.is_needed
        self._otherwise = otherwise if enters and not self._is_handled else None
        self.has_guards = traced.program.has_effect
        self.branches: dict[SideExit, CompiledPath] = {}

    @cached_property
    def runner(self) -> Native | Handoff | Replay:
        flat = trees.flatten((0,) * len(self._program.outputs))[1]
        nest = self._effects.structure if self._effects.is_direct else flat
        if self._captured:
            return Replay(self._program, nest, self._captured)
        if self._is_foreign:
            return Handoff(self._program, nest, self._otherwise)
        return executable(self._program, nest, self._otherwise)

    @cached_property
    def _operation(self) -> CompiledCall:
        return CompiledCall(self._program)

    def run(self, signature: Signature, roots: Sequence[object]) -> Tree:
        """The result of a call, whose function and arguments are the `roots`."""
        inputs = [signature.inputs[place] for place in self._places]
        written = [signature.inputs[place] for place in self._written]
        if written and overlaps(written, inputs):
            raise RunInPython
        sources = signature.generators.values() if self._draws else ()
        states = [(x.bit_generator, x.bit_generator.state) for x in sources]
        try:
            inputs += [draw(signature.generators[place]) for place, draw in self._draws]
            outputs = self._outputs(inputs, signature.is_tracked)
        except Exception as error:
            for source, state in states:  # whatever runs next must get the same numbers
                source.state = state
            if self._is_handled and isinstance(error, DATA_ERRORS):
                raise RunInPython from None
            raise
        if self._effects.is_direct and not signature.is_tracked:
            return outputs
        return self._effects.apply(outputs, roots, written)

    def _outputs(self, inputs: list[Data], is_tracked: bool) -> Data:
        if not is_tracked:
            return self.runner(*inputs)
        g = owner(*inputs, *self._captured)
        if self._captured:
            return self._program.run(g, *inputs, *self._captured)
        return g.bind(self._operation, *inputs)


class Miss(NamedTuple):
    """Where a call left the tree: at no path if the tree is empty."""

    path: CompiledPath | None = None
    side_exit: SideExit | None = None


class Paths:
    """A trace tree. If settings are constants in it, `cause` is the error that made them so."""

    def __init__(self, cause: AlgradError | None = None) -> None:
        self.cause = cause
        self.obstacle: AlgradError | None = None  # why calls cannot be compiled at all
        self.root: CompiledPath | None = None
        self.count = self._rest = 0
        self._credit, self._next_rest = FIRST_CREDIT, FIRST_REST

    def run(self, signature: Signature, roots: Sequence[object]) -> Tree | Miss:
        if self.obstacle or self._rest:
            self._rest = max(self._rest - 1, 0)
            raise RunInPython(self.obstacle)
        path, miss = self.root, Miss()
        while path is not None:
            try:
                result = path.run(signature, roots)
            except SideExit as side_exit:
                miss = Miss(path, side_exit.with_traceback(None))
                path = path.branches.get(side_exit)
                continue
            self._credit = min(self._credit + 1, MOST_CREDIT)
            return result
        return miss

    def charge(self, miss: Miss) -> None:
        """Account for a miss. Raises if it is not worth another path."""
        self._credit -= 1
        if self._credit < 0:
            self._credit, self._rest, self._next_rest = 2, self._next_rest, 2 * self._next_rest
        if self._rest or self.count >= MOST_PATHS:
            raise RunInPython(miss.side_exit)

    def attach(self, path: CompiledPath, miss: Miss) -> None:
        self.count += 1
        if miss.path is None or miss.side_exit is None:
            self.root = path
        else:
            miss.path.branches[miss.side_exit] = path

    def entry(self) -> Function | None:
        """A way into machine code that runs no Python, once the paths are known to be reused."""
        if self.root is None or (self.root.has_guards and self._credit < MOST_CREDIT):
            return None
        pending = [self.root] if self.root.runner.entry else []
        while pending:
            path = pending.pop()
            for side_exit, branch in path.branches.items():
                # A path that has run only inside a transform has no machine code yet.
                if "runner" in vars(branch) and branch.runner.entry:
                    path.runner.link(side_exit, branch.runner.entry)  # type: ignore[union-attr]
                    pending.append(branch)
        return self.root.runner.entry
