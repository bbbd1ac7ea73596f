"""Which packages count as libraries, and not as the user's code. That depends on who asks."""

import sys

STANDARD = sys.stdlib_module_names
_ARRAYS = frozenset({"algrad", "jax", "numpy", "scipy", "torch"})
_TABLES = frozenset({"pandas", "xarray"})
_DISPATCHERS = frozenset({"array_api_compat", "opt_einsum", "optree"})

# A picture draws no box for a call of these.
NOT_DRAWN = _ARRAYS | _DISPATCHERS | {"contextlib"}

# These stand between the user's line and an operation, so an error names the line that called them.
NOT_BLAMED = (
    _ARRAYS
    | _TABLES
    | _DISPATCHERS
    | {"contextlib", "einops", "equinox", "flax", "functools", "jaxlib"}
    | {"beartype", "jaxtyping", "typeguard"}
)

# These ask `isinstance` to decide whether they may convert an object or read its memory. Told that
# it is a value, they go through NumPy's protocols, and so keep the derivative.
NOT_IMPERSONATED = _ARRAYS | _TABLES | _DISPATCHERS | {"dask", "sympy"}

# `ag.loops` calls the functions of these, and does not read their source.
NOT_INTERPRETED = STANDARD | _ARRAYS | _TABLES | {"sympy"}

# The objects of these keep caches and handles, which are no concern of a program. The exception is
# argparse's `Namespace`, which holds a script's settings.
NOT_SEARCHED = (
    (STANDARD - {"argparse"}) | _ARRAYS | _TABLES | {"dask", "jaxlib", "matplotlib", "sympy"}
)
