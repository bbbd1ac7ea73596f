"""A program as one `jax.jit`, with the loops and branches of `jax.lax`."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import jax
import numpy as np
from jax import lax

from algrad.algebra.arraytype import Data, is_weak
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations.layout import Permute
from algrad.algebra.operations.products import ChainMatmul
from algrad.algebra.program import Program, all_instructions
from algrad.algebra.trees import Structure
from algrad.backends.devices.jax import JaxDevice, chain_product, raise_when_run
from algrad.compiler.engines.engine import Engine, Region
from algrad.compiler.engines.executable import Entry, Executable
from algrad.control.scan import Scan

# `aval` is what `jax.typeof` gives, and is far quicker to read than the shape and the dtype.
_TYPE = attrgetter("__class__", "aval")
_WIDE = "f8", "i8", "u8", "c16"  # which JAX narrows, unless it is told not to


class Xla(Engine, JaxDevice):
    reading_errors = jax.errors.JAXTypeError, jax.errors.JAXIndexError

    def __init__(self) -> None:
        super().__init__()
        # By the id of each transpose: itself, which keeps that id in use, its source and its axes.
        self._transposes: dict[int, tuple[Data, Data, tuple[int, ...] | None]] = {}

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        if type(op) is ChainMatmul:
            _, sources, axes = zip(*(self._transposes.get(id(x), (x, x, None)) for x in args))
            return chain_product(*sources, axes)
        y = super().apply_own_rule(op, args)
        if type(op) is Permute:
            self._transposes[id(y)] = y, args[0], op.axes
        return y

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
        errors, has_numbers = self.errors, any(map(is_weak, program.outputs))

        def algrad_program(*inputs: Data) -> Data:
            with jax.enable_x64(True):
                ys = Xla().staged(program, errors, *inputs)
            return ys if errors or has_numbers else nest.unflatten(ys)

        self._function = jax.jit(algrad_program)
        results = (y for step in all_instructions(program) for y in step.results)
        self._is_wide = any(x.dtype.str[1:] in _WIDE for x in (*program.inputs, *results))
        with jax.enable_x64(self._is_wide or jax.config.jax_enable_x64):
            self._function.trace(*inputs)  # JAX keeps this trace for the first call
        # A small program takes ten microseconds, so every call in Python that is spared counts.
        call = self.run if self._is_wide else self._function
        self._call = super().__call__ if errors or has_numbers else call
        # Where a guard fails, the caller must be there to find what runs next.
        if otherwise and not program.has_effect and all(isinstance(x, jax.Array) for x in inputs):
            self.entry = _entry(self._call, inputs, otherwise)

    def __call__(self, *inputs: Data) -> Data:
        return self._call(*inputs)

    def run(self, *inputs: Data) -> Args:
        if jax.config.jax_enable_x64 or not self._is_wide:
            return self._function(*inputs)  # type: ignore[no-any-return]
        with jax.enable_x64(True):
            return self._function(*inputs)  # type: ignore[no-any-return]

    def read(self, x: Data) -> Data:
        return None if isinstance(x, jax.core.Tracer) else np.asarray(x).item()

    def check_unread(self, status: Data) -> None:
        raise_when_run(status, self.errors)


def _entry(call: Callable[..., Data], inputs: Args, otherwise: Callable[..., Data]) -> Entry:
    """A function that calls `call` on arrays like `inputs`, and `otherwise` on anything else."""
    types = [*map(_TYPE, inputs)]

    def enter(*args: Data, **options: Data) -> Data:
        try:
            is_same = [*map(_TYPE, args)] == types
        except AttributeError:
            is_same = False
        return call(*args) if is_same and not options else otherwise(*args, **options)

    return enter


def compiled(program: Program, nest: Structure, inputs: Args, otherwise: Entry) -> Executable:
    return Jitted(program, nest, inputs, otherwise)
