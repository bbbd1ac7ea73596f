"""Drop-ins for the builtins that would convert a value, or branch on it without need.

Each is a function that stands for *calling* the builtin, even where that is a class.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import reduce
from types import FrameType
from typing import get_args

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, is_weak, result_dtype, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.impersonation import apparent_class
from algrad.algebra.value import Value
from algrad.numpy.operands import owner
from algrad.numpy.python_numbers import converted, item, plain_numbers, rounding
from algrad.numpy.registry import Function


def _is_unknown(x: Data) -> bool:
    return is_value(x) and plain_numbers(x) is None


def _float(*args: Data, **options: Data) -> Data:
    return converted(args[0], float) if len(args) == 1 and not options else float(*args, **options)


def _complex(*args: Data, **options: Data) -> Data:
    if not any(map(is_value, (*args, *options.values()))):
        return complex(*args, **options)
    return _from_parts(*args, **options)


def _from_parts(real: Data = 0, imag: Data = None) -> Data:
    real = converted(real, complex)
    return real if imag is None else real + 1j * converted(imag, complex)


def _int(*args: Data, **options: Data) -> Data:
    if len(args) == 1 and not options and _is_unknown(args[0]):
        return converted(args[0], int)
    return int(*args, **options)


def _round(number: Data, ndigits: int | None = None) -> Data:
    if ndigits is None and _is_unknown(number) and not number.shape:
        return rounding(np.rint)(number)
    return round(number, ndigits)


def _type(*args: Data, **options: Data) -> Data:
    """The class that `isinstance` sees, so that `type(x) is float` is as in the plain call."""
    if len(args) == 1 and is_value(args[0]):
        return apparent_class(args[0], sys._getframe(1))
    if len(args) == 3:  # a new class, which would otherwise claim to be from this module
        module = sys._getframe(1).f_globals.get("__name__")
        args = *args[:2], {"__module__": module, **args[2]}
    return type(*args, **options)


def _example(x: Value, asker: FrameType) -> Data:
    """An object of the class that `x` stands for, which needs no memory."""
    kind = apparent_class(x, asker)
    if kind is np.ndarray:
        shape = tuple(n if type(n) is int else 2 for n in x.shape)
        return np.broadcast_to(np.ones((), x.dtype), shape)
    return kind(1) if issubclass(kind, int | float | complex | np.generic) else x


def _isinstance(x: Data, classes: Data, /) -> bool:
    """A scalar value has the methods of an array, and so would pass for `Iterable` or `Sized`."""
    if not is_value(x):
        return isinstance(x, classes)
    return isinstance(_example(x, sys._getframe(1)), classes) or _names_a_base(classes, type(x))


def _names_a_base(classes: Data, kind: type) -> bool:
    """Whether `classes`, which may be a tuple or a union, has one that `kind` inherits from."""
    several = classes if type(classes) is tuple else get_args(classes)
    return classes in kind.__mro__ or any(_names_a_base(one, kind) for one in several)


def _hasattr(x: Data, name: str, /) -> bool:
    return hasattr(_example(x, sys._getframe(1)) if is_value(x) else x, name)


def _extreme(original: Function, beats: Callable[[Data, Data], Data]) -> Function:
    """`min` or `max`. Among scalars that are not known it selects, where Python would branch."""

    def select(best: Data, x: Data) -> Data:
        if not (is_value(best) or is_value(x)):
            return original(best, x)
        y = owner(x, best).where(beats(x, best), x, best)
        return item(y) if is_weak(best) and is_weak(x) else y

    def drop_in(*args: Data, **options: Data) -> Data:
        if options or not args:
            return original(*args, **options)
        xs = list(args[0] if len(args) == 1 else args)
        if any(map(_is_unknown, xs)) and all(map(_is_real_scalar, xs)) and _fit_one_dtype(xs):
            return reduce(select, xs)
        return original(xs)

    return drop_in


def _is_real_scalar(x: Data) -> bool:
    is_number = is_value(x) or isinstance(x, int | float | np.generic)
    return is_number and not shape_of(x) and dtype_of(x).kind in "iuf"


def _fit_one_dtype(xs: list[Data]) -> bool:
    """Whether selecting changes the precision of none but Python's numbers."""
    dtype = result_dtype(*xs)
    return all(dtype_of(x) == dtype or is_weak(x) for x in xs)


BUILTINS: dict[Function, Function] = {
    float: _float,
    complex: _complex,
    int: _int,
    round: _round,
    type: _type,
    isinstance: _isinstance,
    hasattr: _hasattr,
    min: _extreme(min, operator.lt),
    max: _extreme(max, operator.gt),
}
