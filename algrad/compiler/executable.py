"""Chooses between machine code and a replay. LLVM is imported only if it is used."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.program import Program
from algrad.algebra.trees import Structure
from algrad.compiler.collector import without_collector
from algrad.compiler.passes.simplify import simplify
from algrad.compiler.replay import Replay
from algrad.errors import warn

if TYPE_CHECKING:
    from algrad.compiler.native import Native

_warned = False


@without_collector
def executable(
    program: Program, nest: Structure, otherwise: Callable[..., Data] | None
) -> Native | Replay:
    """Return a function of the program's inputs whose outputs are nested like `nest`."""
    obstacle = _obstacle()
    if obstacle is None:
        native = hooks.load("algrad.compiler.native")
        try:
            compiled: Native = native.Native(program, nest, otherwise)
            return compiled
        except native.LinkError as error:
            obstacle = str(error)
    _warn_once(obstacle)
    return Replay(simplify(program), nest)


@cache
def _obstacle() -> str | None:
    """Why no machine code can be made here, or None if the code that every call needs compiles."""
    try:
        hooks.load("algrad.compiler.llvm.trampoline").compiled()
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        # In turn: no llvmlite, no library in it, no JIT for this machine, or an unknown C API.
        return f"{type(error).__name__}: {error}"
    return None


def _warn_once(obstacle: str) -> None:
    global _warned
    if not _warned:
        message = (
            "jit cannot make machine code here, so it replays the program through NumPy. "
            f"The results are the same, but they come more slowly.\n  {obstacle}"
        )
        warn(message)
        _warned = True
