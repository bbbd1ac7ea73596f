"""A function's program for one signature, and the way from that program's outputs to a tree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra import trees
from algrad.algebra.trees import Tree
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.compiler.executable import executable
from algrad.compiler.passes.simplify import simplify
from algrad.compiler.replay import Replay
from algrad.transforms.arguments import Function
from algrad.transforms.jit.draws import Draws, frozen_randomness_refused
from algrad.transforms.jit.signature import Signature

if TYPE_CHECKING:
    from algrad.compiler.native import Native


class Tracing:
    """The program of a function for one signature."""

    def __init__(self, f: Function, signature: Signature) -> None:
        trace = Trace()
        draws = Draws(trace)
        with Running(trace), frozen_randomness_refused(f, signature.leaves):
            args, options = signature.arguments(trace, draws)
            leaves, self.structure = trees.flatten_result(f(*args, **options))
            self.others = {i: x for i, x in enumerate(leaves) if not trees.is_numeric(x)}
            outputs = [x for i, x in enumerate(leaves) if i not in self.others]
            self.program, self.captured = trace.program(outputs)
        self.draws = draws.recorded


class Specialization:
    """A traced function, ready to run. `entry` takes the user's arguments directly, if any can."""

    def __init__(self, f: Function, signature: Signature, otherwise: Function) -> None:
        traced = Tracing(f, signature)
        self._structure, self._others, self._draws = traced.structure, traced.others, traced.draws
        self.reusable = not traced.captured
        self._direct = not self._others and _only_tuples(traced.structure)
        flat = trees.flatten((0,) * len(traced.program.outputs))[1]
        nest = traced.structure if self._direct else flat
        self._run: Native | Replay
        if traced.captured:
            self._run = Replay(traced.program, nest, traced.captured)
        elif signature.foreign:
            self._run = Replay(simplify(traced.program), nest)
        else:
            enters = self._direct and not traced.draws and signature.is_flat
            self._run = executable(traced.program, nest, otherwise if enters else None)
        self.entry = self._run.entry

    def call(self, signature: Signature) -> Tree:
        generators = signature.generators
        result = self._run(*signature.inputs, *(draw(generators[i]) for i, draw in self._draws))
        if self._direct:
            return result
        leaves = list(result)
        for i, other in self._others.items():
            leaves.insert(i, other)
        return trees.unflatten(self._structure, leaves)


def _only_tuples(tree: trees.Structure) -> bool:
    return tree.type in (None, tuple, type(None)) and all(map(_only_tuples, tree.children()))
