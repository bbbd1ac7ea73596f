"""A program as one `jax.jit`, with the loops and branches of `jax.lax`."""

from __future__ import annotations

from operator import attrgetter

import jax
import numpy as np
from jax import lax

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.algebra.program import Program, all_instructions
from algrad.algebra.trees import Structure
from algrad.backends.devices.jax import JaxDevice, raise_when_run
from algrad.compiler.engines.engine import Engine, Region
from algrad.compiler.engines.executable import Entry, Executable
from algrad.control.scan import Scan
from algrad.errors import NeedsDataError

_TYPE = attrgetter("__class__", "shape", "dtype")
_WIDE = "f8", "i8", "u8", "c16"  # which JAX narrows, unless it is told not to


class Xla(Engine, JaxDevice):
    def branch(self, test: Data, if_true: Region, if_false: Region, operands: Args) -> Args:
        return list(lax.cond(test, if_true, if_false, *operands))

    def repeat(self, step: Region, first: Args, fixed: Args) -> Args:
        return list(lax.while_loop(lambda xs: xs[0], lambda xs: step(*xs, *fixed), tuple(first)))

    def scan(self, op: Scan, step: Region, first: Args, xs: Args, fixed: Args) -> Args:
        def body(carry: Args, rows: Args) -> tuple[Args, Args]:
            ys = step(*carry, *rows, *fixed)
            return ys[: len(first)], ys[len(first) :]

        last, stacks = lax.scan(body, tuple(first), tuple(xs), op.length, op.reverse)
        return *last, *stacks

    def isolated(self, args: Args) -> Args:
        return list(lax.optimization_barrier(tuple(args)))


class Jitted(Executable):
    def __init__(self, program: Program, nest: Structure, inputs: Args, otherwise: Entry) -> None:
        super().__init__(program, nest)
        errors = self.errors

        def algrad_program(*inputs: Data) -> Args:
            with jax.enable_x64(True):
                return Xla().staged(program, errors, *inputs)

        self._function = jax.jit(algrad_program)
        results = (y for step in all_instructions(program) for y in step.results)
        self._is_wide = any(x.dtype.str[1:] in _WIDE for x in (*program.inputs, *results))
        try:
            with jax.enable_x64(self._is_wide or jax.config.jax_enable_x64):
                self._function.trace(*inputs)  # JAX keeps this trace for the first call
        except jax.errors.ConcretizationTypeError as error:
            raise NeedsDataError("an operation reads the contents of an array") from error
        # Where a guard fails, the caller must be there to find what runs next.
        if otherwise and not program.has_effect and all(isinstance(x, jax.Array) for x in inputs):
            self._types, self._otherwise = list(map(_TYPE, inputs)), otherwise
            self.entry = self._enter

    def run(self, *inputs: Data) -> Args:
        if not self._is_wide or jax.config.jax_enable_x64:
            return self._function(*inputs)  # type: ignore[no-any-return]
        with jax.enable_x64(True):
            return self._function(*inputs)  # type: ignore[no-any-return]

    def read(self, x: Data) -> Data:
        return None if isinstance(x, jax.core.Tracer) else np.asarray(x).item()

    def check_unread(self, status: Data) -> None:
        raise_when_run(status, self.errors)

    def _enter(self, /, *args: Data, **options: Data) -> Data:
        try:
            is_same = not options and list(map(_TYPE, args)) == self._types
        except AttributeError:
            is_same = False
        return self(*args) if is_same else self._otherwise(*args, **options)


def compiled(program: Program, nest: Structure, inputs: Args, otherwise: Entry) -> Executable:
    return Jitted(program, nest, inputs, otherwise)
