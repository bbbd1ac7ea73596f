"""The passes in order, from a traced program to something that runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import Data
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.backends.eval import NUMPY
from algrad.compiler.columns import SplitColumns
from algrad.compiler.simplify import Simplify

if TYPE_CHECKING:
    from algrad.compiler.native import Native


def simplified(program: Program) -> Program:
    return Simplify.rewrite(program)


def executable(program: Program) -> Native | Replay:
    if find_spec("llvmlite") is None:  # it has no wheel for some platforms
        return Replay(simplified(program))
    from algrad.compiler.native import Native

    return Native(SplitColumns.rewrite(program))  # which simplifies as it goes


class Replay:
    """Runs a program through NumPy."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def run(self, *args: Data) -> Sequence[Data]:
        return [NUMPY.copy(y) for y in self._program.run(NUMPY, *args)]

    def entry(self, result: Structure, otherwise: Callable[..., Data]) -> None:
        return None


def listings(program: Program) -> dict[str, str]:
    """The program as text, before and after each pass."""
    from algrad.compiler.emit.assembly import Assembly
    from algrad.compiler.fuse import fuse
    from algrad.compiler.listing import Listing
    from algrad.compiler.lower import lower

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
