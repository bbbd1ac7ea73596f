"""Queries about an array's shape and dtype, and `astype`."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra import views
from algrad.algebra.arraytype import Axes, Data, DType, count, normal_axes, sample, type_of
from algrad.algebra.dispatch import is_value
from algrad.numpy.operands import Casting, DTypeArg, operand
from algrad.numpy.registry import implements
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Shape


def _dtype_sample(x: Data) -> Data:
    return sample(type_of(x)) if is_value(x) or isinstance(x, Scalar) else x


def _array_like(x: Data) -> Data:
    """Something with `x`'s shape and dtype, made without computing if that is possible."""
    return x if is_value(x) or isinstance(x, Scalar) else operand(x)


@implements(np.shape)
def shape(a: Data) -> Shape:
    """The size of each axis."""
    return tuple(_array_like(a).shape)


@implements(np.ndim)
def ndim(a: Data) -> int:
    """The number of axes."""
    return len(shape(a))


@implements(np.size)
def size(a: Data, axis: Axes = None) -> Dim:
    """The number of elements, in all or along the given axes."""
    sizes = shape(a)
    return count(sizes[i] for i in normal_axes(axis, len(sizes)))


@implements(np.isscalar)
def isscalar(element: Data) -> bool:
    """Whether `element` is a number, or a value that stands for one."""
    return isinstance(element, Scalar) or (is_value(element) and views.is_scalar(element))


@implements(np.iscomplexobj)
def iscomplexobj(x: Data) -> bool:
    """Whether the dtype is complex."""
    return bool(_array_like(x).dtype.kind == "c")


@implements(np.isrealobj)
def isrealobj(x: Data) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Data) -> DType:
    """The dtype that arithmetic on all the arguments would give."""
    return np.result_type(*map(_dtype_sample, arrays_and_dtypes))


@implements(np.common_type)
def common_type(*arrays: Data) -> type:
    """The floating type that can hold all the arguments."""
    return np.common_type(*(np.ones(1, x.dtype) for x in arrays))


@implements(np.can_cast)
def can_cast(from_: Data, to: DTypeLike, casting: Casting = "safe") -> bool:
    """Whether a cast is allowed by the given rule."""
    return np.can_cast(from_.dtype, to, casting)


@implements(np.astype, view=True)
def astype(x: Data, dtype: DTypeArg, /, *, copy: bool = True, device: object = None) -> Data:
    """`x` in another dtype. A cast to integers has no derivative."""
    return operand(x).astype(dtype, copy=copy)
