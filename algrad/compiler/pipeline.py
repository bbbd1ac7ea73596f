"""The passes in order, from a traced program to something that runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.backends.foreign import default_algebra
from algrad.compiler.passes.columns import SplitColumns
from algrad.compiler.passes.simplify import Simplify

if TYPE_CHECKING:
    from algrad.compiler.native import Native


def simplified(program: Program) -> Program:
    return Simplify.rewrite(program)


def executable(
    program: Program, nest: Structure, otherwise: Callable[..., Data] | None
) -> Native | Replay:
    """A function of the program's inputs, which gives its outputs in the tuples of `nest`."""
    if find_spec("llvmlite") is None:  # it has no wheel for some platforms
        return Replay(simplified(program), nest)
    from algrad.compiler.native import Native

    return Native(SplitColumns.rewrite(program), nest, otherwise)  # which simplifies as it goes


class Replay:
    """Runs a program operation by operation, in whichever algebra its inputs call for."""

    entry = None

    def __init__(self, program: Program, nest: Structure, captured: Sequence[Data] = ()) -> None:
        self._program, self._nest, self._captured = program, nest, captured

    def __call__(self, *inputs: Data) -> Data:
        g = default_algebra(inputs)
        ys = self._program.run(g, *inputs, *self._captured)
        return self._nest.unflatten([g.copy(y if is_value(y) else g.constant(y)) for y in ys])


def listings(program: Program) -> dict[str, str]:
    """The program as text, before and after each pass."""
    from algrad.compiler.emit.assembly import Assembly
    from algrad.compiler.lowering.fuse import fuse
    from algrad.compiler.lowering.listing import Listing
    from algrad.compiler.lowering.lower import lower

    split = SplitColumns.rewrite(program)
    fuse(routine := lower(split))
    lines = Listing(routine).lines()
    left = [line.strip() for line in lines if line.lstrip().startswith("NumPy:")]
    return {
        "traced": repr(program),
        "simplified": repr(simplified(program)),
        "split": repr(split),
        "fused": "\n".join(lines),
        "numpy": "\n".join(left),
        "llvm": Assembly(routine).module.text(),
    }
