"""Tells when a function with a custom rule needs real arrays, and so must be called back.

The types of its results are then learnt by running it once.
"""

from __future__ import annotations

import numpy as np

from algrad.algebra import uses
from algrad.algebra.arraytype import ArrayType, Data, dtype_of, is_weak, type_of
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.operation import Args
from algrad.algebra.questions import peek
from algrad.backends.batch import Batch
from algrad.backends.drivers import Flat
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import Interpreter
from algrad.backends.plain import outside_transforms, running
from algrad.backends.trace import Trace
from algrad.control.staged import strong_type
from algrad.errors import NeedsDataError, PathVariesError


def is_opaque(error: Exception, args: Args, settings: Args) -> bool:
    """Whether a function that raised `error` on these arguments might run on real arrays."""
    if any(g.is_abstract and not isinstance(g, Trace) for g in running()):
        return False  # a dry run is to compute nothing
    is_compiled = any(isinstance(g, Trace) and g.is_compiled for g in running())
    if is_compiled and isinstance(error, PathVariesError) and any(map(_is_int, settings)):
        return False  # jit traces again, with Python's integers as constants
    return any(is_value(x) and peek(x) is None for x in args)


def _is_int(x: Data) -> bool:
    return is_weak(x) and dtype_of(x).kind == "i"


def result_types(label: str, function: Flat, args: Args, error: Exception) -> list[ArrayType]:
    """The types of what `function` gives for arguments like these. It has raised `error`."""
    samples = list(map(sample, args))
    given = [_made_up(type_of(x), error) if y is None else y for x, y in zip(args, samples)]
    try:
        with outside_transforms(), np.errstate(all="ignore"):
            ys = function(NUMPY, *map(NUMPY.copy, given))
    except Exception as failure:
        if all(x is not None for x in samples):
            raise failure from None  # as the plain call does
        raise NeedsDataError(
            f"algrad cannot see into {label}, and here has no real arguments with which to learn "
            f"the shapes of its results. On made-up ones it raised {failure!r}",
            "Call it outside the loop's body or the branch, or define it as an ag.Operation with "
            "an infer method.",
        ) from error
    if any(map(is_value, ys)):  # it captured one
        raise error
    return list(map(strong_type, ys))


def sample(x: Data) -> Data:
    """The contents of `x` in the call that is being traced, and in a batch's first example."""
    if not is_value(x):
        return x
    g = refreshed(x).algebra
    if isinstance(g, Trace):
        return sample(g.oracle(x, uses.SAMPLE))
    if isinstance(g, Batch) and x.link:
        batch = sample(x.payload)
        return batch[0] if batch is not None and len(batch) else None
    return sample(x.payload) if isinstance(g, Interpreter) else peek(x)


def _made_up(of: ArrayType, error: Exception) -> Data:
    """Numbers that most functions accept. A square matrix is symmetric and positive definite."""
    shape = [n for n in of.shape if type(n) is int]
    if len(shape) < len(of.shape):
        raise error
    x = np.full(shape, 0.5 if of.dtype.kind in "fc" else 0)
    if of.dtype.kind in "fc" and len(shape) > 1 and shape[-1] == shape[-2]:
        x = (x + np.eye(shape[-1])) / 2
    return x.astype(of.dtype).item() if of.weak else x.astype(of.dtype)[()]
