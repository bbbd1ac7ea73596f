"""The drop-in form of a ufunc."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.numpy.hooks import array_ufunc
from algrad.numpy.operands import as_writable, operand
from algrad.numpy.registry import involves_algrad, with_own_arrays


class Ufunc:
    """One of NumPy's ufuncs, which also takes lists that hold values.

    Inside a transform, tracked elements can be written into a floating result, even one that was
    computed from ndarrays.

    >>> import algrad as ag, algrad.numpy as np
    >>> float(ag.grad(lambda x: np.square([x, 2 * x]).sum())(1.0))
    10.0
    """

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self.__name__, self.__doc__ = ufunc.__name__, ufunc.__doc__

    def __call__(self, *args: Data, **options: Data) -> Data:
        ufunc = self._ufunc
        if not options and len(args) == ufunc.nin and isinstance(args[0], Handle):
            return array_ufunc(ufunc, "__call__", args, options)
        try:
            y = ufunc(*_stack_lists(args), **options)
        except ValueError:
            if not (arrays := with_own_arrays(args)):
                raise
            return ufunc(*_stack_lists(arrays), **options)
        is_new = type(y) is np.ndarray and y.dtype.kind in "fc" and "out" not in options
        return as_writable(y, args) if is_new else y

    def reduce(self, array: Data, *args: Data, **options: Data) -> Data:
        """Combine the elements along an axis."""
        return self._ufunc.reduce(*_stack_lists((array,)), *args, **options)

    def accumulate(self, array: Data, *args: Data, **options: Data) -> Data:
        """The running result of `reduce`."""
        return self._ufunc.accumulate(*_stack_lists((array,)), *args, **options)

    def reduceat(self, array: Data, *args: Data, **options: Data) -> Data:
        """Combine the elements of consecutive slices."""
        return self._ufunc.reduceat(*_stack_lists((array,)), *args, **options)

    def outer(self, a: Data, b: Data, /, **options: Data) -> Data:
        """Apply the ufunc to all pairs."""
        return self._ufunc.outer(*_stack_lists((a, b)), **options)

    def at(self, a: Data, indices: Data, /, *b: Data) -> None:
        """Apply the ufunc in place, once for each index, even a repeated one."""
        self._ufunc.at(a, indices, *_stack_lists(b))

    def __getattr__(self, name: str) -> Data:
        return getattr(self._ufunc, name)

    def __reduce__(self) -> Data:
        return Ufunc, (self._ufunc,)

    def __eq__(self, other: object) -> bool:
        return self._ufunc is getattr(other, "_ufunc", other)

    def __hash__(self) -> int:
        return hash(self._ufunc)

    def __repr__(self) -> str:
        return repr(self._ufunc)


def ufunc_or_fallback(rule: Callable[..., Data]) -> Callable[..., Data]:
    """NumPy's ufunc with the name of `rule`, or on an older NumPy `rule` itself, for any arrays."""
    if hasattr(np, rule.__name__):
        return Ufunc(getattr(np, rule.__name__))

    @wraps(rule, assigned=("__name__", "__qualname__", "__doc__"))
    def fallback(*args: Data) -> Data:
        return as_writable(rule(*map(operand, args)), args)

    fallback.__module__ = "algrad.numpy"  # where pickle finds it
    return fallback


def _stack_lists(args: tuple[Data, ...]) -> list[Data]:
    return [operand(x) if type(x) in (list, tuple) and involves_algrad(x) else x for x in args]
