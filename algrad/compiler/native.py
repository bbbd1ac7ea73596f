"""A program as machine code that Python can call."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure, unflatten
from algrad.compiler.emit.assembly import Assembly
from algrad.compiler.llvm import tapes
from algrad.compiler.llvm.engine import LinkError
from algrad.compiler.llvm.entry import ArraySpec, Leaf, builtin
from algrad.compiler.pipeline import fused, optimised
from algrad.errors import PythonIntegerError

__all__ = ["LinkError", "Native"]

_WORTH_THE_GIL = 50_000  # with less work than this, releasing the GIL costs more than it gains
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float}

Function: TypeAlias = Callable[..., Data]


class Native:
    """A compiled program. Calling it returns the outputs, nested in tuples like `nest`."""

    def __init__(self, program: Program, nest: Structure, otherwise: Function | None) -> None:
        assembly = Assembly(fused(optimised(program)))
        code, table = assembly.load()
        self._inputs = [_leaf(x.type) for x in program.inputs]
        self._guards = assembly.guards
        if assembly.tapes:  # their idle blocks must not outlive the code that filled them
            weakref.finalize(code, tapes.trim).atexit = False
        function = partial(
            builtin,
            code,
            self._inputs,
            unflatten(nest, map(_leaf, program.output_types)),
            scratch_bytes=assembly.schedule.arena_bytes,
            extras=(0, 0, table),
            release_gil=assembly.has_control_flow or assembly.work > _WORTH_THE_GIL,
            index_error="an index is out of range; call the function without jit to see which",
            keep=assembly.kept,
        )
        self._function = function(exits=[guard.fail for guard in self._guards])
        # The entry runs no Python. Where it has no answer, it passes its arguments to `otherwise`.
        self.entry: Function | None = None
        if otherwise:
            self._exits = [otherwise] * len(self._guards)
            self.entry = function(otherwise=otherwise, exits=self._exits)

    def __call__(self, *args: Data) -> Data:
        result = self._function(*args)
        if result is NotImplemented:
            result = self._function(*map(_conformed, args, self._inputs))
        return result

    def link(self, error: Exception, entry: Function) -> None:
        """Send the arguments of `self.entry` to another entry, where a guard would raise this."""
        for i, guard in enumerate(self._guards):
            if guard.error is error:
                self._exits[i] = entry


def _leaf(of: ArrayType) -> Leaf:
    if of.shape:
        return ArraySpec(of.dtype, tuple(map(int, of.shape)))
    return _PYTHON_TYPES.get(of.dtype.kind, of.dtype.type) if of.weak else of.dtype.type


def _conformed(x: Data, leaf: Leaf) -> Data:
    """Convert a strided, unaligned, byte-swapped or 0-d array to what compiled code takes."""
    if isinstance(leaf, ArraySpec):
        return np.require(x, leaf.dtype, ["C", "A", "E"])
    if leaf is int and not -(2**63) <= x < 2**63:
        raise PythonIntegerError(
            f"under jit an integer has 64 bits, and {x} needs more",
            "Pass it as a float, or list it in static_argnums.",
        )
    return leaf(x)
