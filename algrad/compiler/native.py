"""A program as machine code, with two ways in: for any arrays, and straight from the user's call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.compiler.emit.assembly import Assembly
from algrad.compiler.fuse import fuse
from algrad.compiler.llvm.entry import Array, Leaf, builtin
from algrad.compiler.lower import lower

_WORTH_THE_GIL = 50_000  # work below which releasing it costs more than it gives
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float}


class Native:
    def __init__(self, program: Program) -> None:
        routine = lower(program)
        fuse(routine)
        assembly = Assembly(routine)
        code, table = assembly.load()
        self._inputs = [_leaf(x.type) for x in program.inputs]
        self._outputs = [_leaf(of) for of in program.output_types]
        self._builtin = partial(
            builtin,
            code,
            self._inputs,
            scratch_bytes=assembly.table.arena_bytes,
            extras=(0, table),
            release_gil=assembly.work > _WORTH_THE_GIL,
            index_error="an index is out of range; call the function without jit to see which",
            keep=assembly.kept,
        )
        self._run = self._builtin(tuple(self._outputs))

    def run(self, *args: Data) -> Sequence[Data]:
        results: Sequence[Data] = self._run(*args)
        if results is NotImplemented:
            results = self._run(*map(_conformed, args, self._inputs))
        if results is NotImplemented:
            raise OverflowError("a Python integer under jit must fit 64 bits")
        return results

    def entry(
        self, result: Structure, otherwise: Callable[..., Data]
    ) -> Callable[..., Data] | None:
        """A function that returns the outputs as a tree, if that has only tuples and None.

        It passes arguments that are not exactly of the inputs' types to `otherwise`.
        """
        if result.num_leaves != len(self._outputs) or not _only_tuples(result):
            return None
        return self._builtin(result.unflatten(self._outputs), otherwise=otherwise)


def _only_tuples(tree: Structure) -> bool:
    return tree.type in (None, tuple, type(None)) and all(map(_only_tuples, tree.children()))


def _leaf(of: ArrayType) -> Leaf:
    if of.shape:
        return Array(of.dtype, tuple(map(int, of.shape)))
    return _PYTHON_TYPES.get(of.dtype.kind, of.dtype.type) if of.weak else of.dtype.type


def _conformed(x: Data, leaf: Leaf) -> Data:
    """A strided, unaligned or byte-swapped array, or a 0-d one, as compiled code takes it."""
    return np.require(x, leaf.dtype, ["C", "A", "E"]) if isinstance(leaf, Array) else leaf(x)
