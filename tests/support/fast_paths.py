"""Every fast path: how to switch it off, and a function on which it applies.

The tests compare results with and without each one. benchmarks/fast_paths.py compares times.
"""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np

from algrad.algebra import views
from algrad.algebra.dispatch import Dispatcher
from algrad.algebra.operations import analytic, indexing, reductions
from algrad.backends.fast_path.kernels import KERNELS, TRANSCENDENTAL
from algrad.backends.fast_path.record import FastRecording
from algrad.backends.fast_path.vjps import VJPS
from algrad.backends.graph import backward
from algrad.transforms import arguments


class FastPath(NamedTuple):
    off: Callable  # gives a context manager
    function: Callable  # from one array to a scalar
    shape: tuple


def without(table, *kinds):
    @contextmanager
    def off():
        with mock.patch.dict(table):
            for kind in kinds:
                del table[kind]
            yield

    return off


def replaced(owner, name, replacement):
    return lambda: mock.patch.object(owner, name, replacement)


def small_steps(x):
    y = x
    for _ in range(20):
        y = y + 0.01 * (x - y * y) / (2 + x * x)
    return np.sum(y)


ROWS = np.random.default_rng(0).integers(-500, 500, 20_000)
EXTREMES = reductions.Max, reductions.Min
FAST_PATHS = {
    "record": FastPath(replaced(FastRecording, "bind", Dispatcher.bind), small_steps, (4,)),
    "optimistic sweep": FastPath(
        replaced(backward, "optimistic_sweep", lambda *_: None), small_steps, (4,)
    ),
    "cached slices": FastPath(
        replaced(views, "literal_key", lambda *_: None),
        lambda x: sum(x[i] * x[i + 1 :][0] for i in range(19)),
        (20,),
    ),
    "one array": FastPath(replaced(arguments, "is_one_array", lambda _: False), np.sum, (4,)),
    "threads": FastPath(without(KERNELS, *TRANSCENDENTAL), lambda x: np.sum(np.sin(x)), (2**20,)),
    "sum by product": FastPath(
        without(KERNELS, reductions.Sum),
        lambda x: np.sum(np.sum(x, 1) ** 2) + np.sum(np.sum(x, 0) ** 2),
        (20_000, 3),
    ),
    "extreme by columns": FastPath(
        without(KERNELS, *EXTREMES), lambda x: np.sum(x.max(1) * x.min(1)), (20_000, 3)
    ),
    "gather by columns": FastPath(
        without(KERNELS, indexing.Gather), lambda x: np.sum(x[ROWS] * x[0] + x[1]), (500, 3)
    ),
    "scatter on one axis": FastPath(
        without(KERNELS, indexing.Scatter),
        lambda x: np.sum(x[ROWS] ** 2) + np.sum(x[:, ROWS[:9] % 3] ** 3),
        (500, 3),
    ),
    "tanh from its result": FastPath(
        without(VJPS, analytic.Tanh), lambda x: np.sum(np.tanh(x)), (50_000,)
    ),
    "sole winners": FastPath(
        without(VJPS, *EXTREMES), lambda x: np.sum(x.max(1) * x.min(1)), (100, 500)
    ),
}


@contextmanager
def general_path():
    """Switch every fast path off."""
    with ExitStack() as stack:
        for path in FAST_PATHS.values():
            stack.enter_context(path.off())
        yield
