"""Chooses between machine code and a replay. LLVM is imported only if it is used."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from algrad.algebra.arraytype import Data
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.compiler.passes.simplify import simplify
from algrad.compiler.replay import Replay

if TYPE_CHECKING:
    from algrad.compiler.native import Native


def executable(
    program: Program, nest: Structure, otherwise: Callable[..., Data] | None
) -> Native | Replay:
    """Return a function of the program's inputs whose outputs are nested like `nest`."""
    if find_spec("llvmlite") is None:  # it has no wheel for some platforms
        return Replay(simplify(program), nest)
    from algrad.compiler.native import Native

    return Native(program, nest, otherwise)
