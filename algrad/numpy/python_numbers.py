"""Values that stand for Python's numbers, and drop-ins for the functions that take those."""

from __future__ import annotations

from functools import partial, wraps

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value, refreshed
from algrad.algebra.handlers import as_python_raises
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.backends.batch import Batch
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.numpy.registry import Function


def item(x: Data) -> Data:
    """The scalar `x` as a Python number, or as a value that stands for one."""
    is_already = is_value(x) and x.weak and views.is_scalar(x)
    return x if is_already else owner(x).bind(AS_PYTHON, x)


def converted(x: Data, kind: type) -> Data:
    """`kind(x)`, where that is `float`, `complex` or `int`, without losing a derivative."""
    if not is_value(x := unboxed(x)):
        return kind(x)
    if x.shape or x.dtype.kind == "c":
        # Python and NumPy decide, on a small sample, what they refuse and what they warn of.
        shape = tuple(1 if n == 1 else 2 for n in x.shape)
        kind(1j if x.weak else np.ones(shape, x.dtype)[()])
        x = x[(0,) * x.ndim] if shape else x
    dtype = np.dtype(kind)
    return item(x if x.dtype == dtype else x.algebra.astype(x, dtype))


def plain_numbers(x: Data) -> Data:
    """The numbers in `x`, or None while it is traced, batched, symbolic or on another device.

    Unlike `peek`, it gives only what Python's own functions can take, and it asks no algebra.
    """
    if not is_value(x):
        return x
    while is_value(x):
        g = refreshed(x).algebra
        if g.is_abstract or (isinstance(g, Batch) and x.link):
            return None
        x = x.payload
    return x if isinstance(x, np.ndarray | np.generic | int | float | complex) else None


def smooth(original: Function, rule: Function, kind: type = float) -> Function:
    """The drop-in for a function of Python numbers of the given `kind`.

    `rule` computes on values. Where their contents are known `original` sees them first, so that
    it raises its own errors for arguments that are outside its domain.
    """

    @wraps(original, ("__name__", "__qualname__", "__doc__"))
    def drop_in(*args: Data, **options: Data) -> Data:
        if not any(map(is_value, args)):
            return original(*args, **options)
        args = tuple(x if type(x) is int else converted(x, kind) for x in args)
        contents = list(map(plain_numbers, args))
        if None not in contents:
            y = original(*contents, **options)
            if not any(map(is_value, args)):
                return y
        with np.errstate(all="ignore"):
            y = rule(*args, **options)
        if None in contents:
            as_python_raises(partial(original, **options), args, y, ValueError, OverflowError)
        return tuple(map(item, y)) if type(y) is tuple else item(y)

    return drop_in


def stepwise(original: Function, rule: Function) -> Function:
    """The drop-in for a function that gives an integer or a boolean, and so has no derivative.

    It gives a real Python number where contents are known, and uses `rule` where they are not.
    """

    @wraps(original, ("__name__", "__qualname__", "__doc__"), ())
    def drop_in(*args: Data, **options: Data) -> Data:
        if any(is_value(x) and plain_numbers(x) is None for x in (*args, *options.values())):
            return item(rule(*args, **options))
        return original(
            *map(plain_numbers, args), **{name: plain_numbers(x) for name, x in options.items()}
        )

    return drop_in


def rounding(ufunc: np.ufunc) -> Function:
    """A rule that rounds a scalar by `ufunc`, and gives an integer."""
    return lambda x: converted(x if x.dtype.kind in "biu" else ufunc(converted(x, float)), int)


def closeness(kind: type) -> Function:
    """The rule of `isclose`, which unlike NumPy's is symmetric and has no absolute tolerance."""

    def rule(a: Data, b: Data, *, rel_tol: Data = 1e-9, abs_tol: Data = 0.0) -> Data:
        a, b = converted(a, kind), converted(b, kind)
        if any(x is not None and x < 0 for x in map(plain_numbers, (rel_tol, abs_tol))):
            raise ValueError("tolerances must be non-negative")
        tolerance = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
        return (a == b) | (np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= tolerance))

    return rule
