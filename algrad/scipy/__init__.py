"""A drop-in for SciPy, in which the submodules of `__all__` also take algrad's values.

On ordinary arrays every function is SciPy's, and so is any name not defined here.

>>> import algrad as ag, algrad.scipy as scipy, numpy as np
>>> ag.grad(scipy.special.logsumexp)(np.zeros(4))
array([0.25, 0.25, 0.25, 0.25])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algrad.scipy import (
        integrate,
        interpolate,
        linalg,
        ndimage,
        optimize,
        signal,
        sparse,
        special,
        stats,
    )

from algrad.algebra.hooks import load as _load

__all__ = [
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "special",
    "stats",
]


def __getattr__(name: str) -> Any:
    """Each submodule loads on first use, as SciPy's do."""
    if name in __all__:
        return _load(f"{__name__}.{name}")
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("scipy"), name)
