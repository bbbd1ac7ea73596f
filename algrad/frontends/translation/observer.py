"""What a translation tells whoever runs it, beyond the operations themselves."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.protocols import Algebra

# Only a function's qualified name tells batch normalisation from a mistake that mixes examples.
BATCH_NORM = re.compile(r"batch_?norm(?!.*<locals>)", re.IGNORECASE)


class Observer:
    """Ignores everything, as `from_torch` and `from_jax` do. A dry run has a subclass."""

    # The algebra of the dry run. Where there is one, stored arrays are not read.
    dry: Algebra | None = None

    def note(self, reason: str, advice: str = "") -> None:
        """Something was not checked in general."""

    def kernel(self, linted: bool) -> AbstractContextManager[object]:
        """The operations in this context are one call of the library, which keeps no temporaries.

        Unless it is `linted`, its reshapes and broadcasts are the translation's and not the user's.
        """
        return nullcontext()

    def fused(self, function: Callable[..., Data], *args: Data) -> Data:
        """`function(*args)`, for whose backward pass the library saves only the arguments."""
        return function(*args)

    def enter_module(self, name: str, kind: str, parameters: int) -> None:
        """A submodule is called."""

    def leave_module(self, results: Sequence[ArrayType]) -> None:
        """The latest submodule has returned these, or has raised."""
