"""Runs a program on another library's arrays: by its compiler, or else by a replay."""

from __future__ import annotations

from collections.abc import Sequence

import array_api_compat

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.program import Program, all_instructions
from algrad.algebra.trees import Structure
from algrad.backends.foreign import default_algebra, kind_of
from algrad.compiler.engines.engine import prepared
from algrad.compiler.engines.executable import Entry, Executable
from algrad.compiler.passes.simplify import simplify
from algrad.compiler.purity import is_pure
from algrad.compiler.replay import Replay
from algrad.errors import NeedsDataError, warn

# PyTorch's own kernels serve on the CPU, where torch.compile would need a C++ compiler. Tests and
# benchmarks set this to take the route of an accelerator there.
_COMPILES_CPU_TENSORS = False


class Handoff:
    """Calling it returns the outputs, nested in tuples like `nest`.

    Its `entry` is a shorter way in, which passes other arguments than these on to `otherwise`.
    """

    def __init__(self, program: Program, nest: Structure, otherwise: Entry = None) -> None:
        self._program, self._nest, self._otherwise = program, nest, otherwise
        self._runners: dict[object, Executable | Replay] = {}
        self.entry: Entry = None

    def __call__(self, *inputs: Data) -> Data:
        # JAX compiles again for each device by itself.
        key = tuple(x.device for x in inputs if array_api_compat.is_torch_array(x))
        if key not in self._runners:
            self._runners[key] = self._runner(inputs)
            self.entry = self._runners[key].entry
        return self._runners[key](*inputs)

    def _runner(self, inputs: Sequence[Data]) -> Executable | Replay:
        default_algebra(inputs)  # which refuses arrays of two libraries, or on two devices
        if engine := _engine_for(inputs):
            try:
                _check_pure(program := prepared(self._program))
                module = hooks.load(f"algrad.compiler.engines.{engine}")
                if runner := module.compiled(program, self._nest, inputs, self._otherwise):
                    return runner  # type: ignore[no-any-return]
            except NeedsDataError as error:
                message = f"jit runs this function one operation at a time: {error.reason}"
                warn(f"{message}\n  {error.location or ''}".rstrip(), error.location)
        return Replay(simplify(self._program), self._nest)


def _engine_for(inputs: Sequence[Data]) -> str | None:
    array = next(filter(kind_of, inputs), None)
    if array_api_compat.is_jax_array(array):
        return "jax"
    is_tensor = array_api_compat.is_torch_array(array)
    return "torch" if is_tensor and (_COMPILES_CPU_TENSORS or not array.is_cpu) else None  # type: ignore[union-attr]


def _check_pure(program: Program) -> None:
    for step in all_instructions(program):
        if not is_pure(step.op):
            error = NeedsDataError(
                f"the operation {step.op.name} may do more than compute, and so must run each time"
            )
            error.location = step.location
            raise error
