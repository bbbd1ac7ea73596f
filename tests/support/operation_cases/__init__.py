"""Examples of every operation, for tests/algebra/test_operations.py.

Each module here has a list `CASES`. An elementwise operation that is named after one of NumPy's or
SciPy's ufuncs needs no entry if it is smooth for arguments between 0.1 and 0.9. It does need a
line in scalar_answers.py.
"""

import numpy as np


class Case:
    """`reference(np, *args)` gives the result independently, with `np` NumPy or `jax.numpy`.

    `jax` is False where the reference cannot run in JAX, or a function of (jax.numpy, *args) that
    can. Derivatives are checked up to `order`.
    """

    def __init__(self, op, args, reference, *, jax=True, order=2):
        self.op, self.args, self.reference, self.order = op, tuple(args), reference, order
        self.jax = reference if jax is True else jax


def uniform(*shape, low=0.1, high=0.9, seed=0):
    """Distinct float64 numbers, the same for the same arguments."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def signed(*shape, seed=0):
    return uniform(*shape, low=-2, high=2, seed=seed)


def complex_(*shape, seed=0):
    return signed(*shape, seed=seed) + 1j * signed(*shape, seed=seed + 100)
