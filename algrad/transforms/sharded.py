"""A sum over blocks of rows, computed by Dask wherever the blocks are."""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from types import ModuleType

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.locks import per_process_lock
from algrad.algebra.trees import Tree
from algrad.algebra.value import read_only
from algrad.errors import ShapeError, UsageError
from algrad.transforms.arguments import Function
from algrad.transforms.wrappers import Transformed

_FAN_IN = 8  # results that one task adds
_FUNCTIONS_KEPT = 16  # by each worker, with the code that they have compiled


def sharded(f: Function) -> Function:
    """Sum a function over the blocks of rows of Dask arrays, on one machine or several.

    It runs on the current Dask `Client`, or on Dask's local scheduler. Other transforms go inside:
    `sharded(jit(grad(loss)))`.

    :param f: a function `f(params, *blocks)` that returns a number, an array or a tree of them.
    :returns: a function of `(params, *dask_arrays)`, which gives the sum of the results of `f`.

    >>> import algrad as ag, numpy as np, pytest
    >>> rows = pytest.importorskip("dask.array").arange(5.0, chunks=2)
    >>> float(sharded(ag.grad(lambda w, x: np.sum(w * x)))(1.0, rows))
    10.0
    """
    dask = _dask()

    def total(params: Tree, *arrays: Data) -> Tree:
        _check_params(dask, params)
        _check_rows(dask, arrays)
        step = dask.delayed(_BlockJob(f, params), traverse=False)
        terms = [dask.delayed(_term)(step, *row) for row in zip(*map(_blocks, arrays))]
        while len(terms) > 1:
            groups = (terms[i : i + _FAN_IN] for i in range(0, len(terms), _FAN_IN))
            terms = [dask.delayed(_sum)(*group) for group in groups]
        return terms[0].compute()

    return Transformed(total, sharded, f)


def _dask() -> ModuleType:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("ag.sharded needs Dask: pip install 'algrad[dask]'") from error
    return dask  # type: ignore[no-any-return]


def _check_params(dask: ModuleType, params: Tree) -> None:
    leaves = trees.leaves_of(params)
    if any(map(is_value, leaves)):
        raise UsageError(
            "a transform cannot reach into Dask's workers",
            "Put it inside: ag.sharded(ag.grad(f)), and not ag.grad(ag.sharded(f)).",
        )
    if any(map(dask.is_dask_collection, leaves)):
        raise UsageError(
            "the first argument goes whole to every block, so it cannot be a Dask array",
            "Pass the parameters first (None will do), and the data after them.",
        )


def _check_rows(dask: ModuleType, arrays: Sequence[Data]) -> None:
    if not arrays or not all(isinstance(x, dask.array.Array) and x.ndim for x in arrays):
        raise UsageError(
            "after the parameters, a sharded function takes one or more Dask arrays with rows",
            "Split data with dask.array.from_array, and put what is shared in the parameters.",
        )
    for position, x in enumerate(arrays[1:], 2):
        for block, (m, n) in enumerate(zip_longest(arrays[0].chunks[0], x.chunks[0])):
            # After a mask Dask has NaN for a size, and `_term` looks at the blocks themselves.
            if m != n and (None in (m, n) or not math.isnan(m + n)):
                m, n = ("no" if rows is None else rows for rows in (m, n))
                raise _misaligned(
                    f"block {block} has {m} rows in array 1 and {n} in array {position}"
                )


def _misaligned(facts: str) -> ShapeError:
    return ShapeError(
        f"the blocks of the arrays must line up, but {facts}",
        "Give arrays of one length the same blocks with y.rechunk({0: x.chunks[0]}).",
    )


def _blocks(x: Data) -> Data:
    """Each block of whole rows. Left unoptimised, arrays from one source still read it once."""
    split = [axis for axis in range(1, x.ndim) if x.numblocks[axis] > 1]
    whole = x.rechunk(dict.fromkeys(split, -1)) if split else x
    return whole.to_delayed(optimize_graph=False).ravel()


class _BlockJob:
    """What all the blocks of one call share. As one node of the graph it is sent once, and
    unlike scattered data it survives the loss of a worker.
    """

    def __init__(self, f: Function | bytes, params: Tree) -> None:
        self.f, self.params = f, params

    def __reduce__(self) -> Data:
        import cloudpickle  # type: ignore[import-untyped]  # which Dask brings

        f = self.f if isinstance(self.f, bytes) else cloudpickle.dumps(self.f)
        return _BlockJob, (f, self.params)

    def function(self) -> Function:
        """A worker that meets a function again uses its old copy, and so compiles only once."""
        with _LOADING():
            return _loaded(self.f) if isinstance(self.f, bytes) else self.f


_LOADING = per_process_lock()
_loaded = lru_cache(_FUNCTIONS_KEPT)(pickle.loads)


def _term(step: _BlockJob, *blocks: Data) -> Tree:
    rows = [shape_of(block)[0] for block in blocks]
    if len(set(rows)) > 1:
        raise _misaligned(f"those at one place have {rows} rows")
    # Other tasks, and later calls, see these same arrays.
    result = step.function()(trees.tree_map(read_only, step.params), *map(read_only, blocks))
    return trees.tree_map(_summand, result)


def _summand(leaf: Data) -> Data:
    if not (trees.is_numeric(leaf) or hasattr(leaf, "shape")):
        raise UsageError(f"the results for the blocks are added, but one holds {leaf!r}")
    return 0 + leaf  # booleans are counted, and nothing stays a view of a block


def _sum(first: Tree, *others: Tree) -> Tree:
    def added(*leaves: Data) -> Data:
        if len(shapes := set(map(shape_of, leaves))) > 1:
            raise ShapeError(
                f"the results for the blocks are added, but they have the shapes {sorted(shapes)}",
                "Sum over the rows inside the function.",
            )
        return sum(leaves[1:], leaves[0])

    return trees.tree_map(added, first, *others)
