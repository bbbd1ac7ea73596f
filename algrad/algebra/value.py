"""The value that a model sees in place of an ndarray."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import hooks, impersonation, uses, views
from algrad.algebra.arraytype import Data, count, type_of
from algrad.algebra.deferral import NEVER_DEFERRED_TO
from algrad.algebra.dispatch import contents_of, is_value, refreshed, snapshot
from algrad.algebra.flat import Flat
from algrad.algebra.operators import Operators
from algrad.algebra.sparse_protocol import as_opaque, is_in_sparse_operator, sparse_callers
from algrad.algebra.uses import Use
from algrad.errors import MemberError, NoLengthError, ShapeError, UnsupportedError, UsageError
from algrad.shapes.sizes import Dim


def _method(function: Callable[..., Data]) -> Callable[..., Data]:
    """The ndarray method that does what one of NumPy's functions does."""

    def method(self: Value, *args: Data, **options: Data) -> Data:
        return function(self, *args, **options)

    method.__name__, method.__doc__ = function.__name__, f"As `numpy.{function.__name__}`."
    return method


def _about_memory(name: str) -> property:
    def get(self: Value) -> Data:
        # An array that `algrad.numpy` made is an ndarray underneath, until a value is written in.
        if refreshed(self).algebra.holds_ndarrays and name != "resize":
            return getattr(read_only(self.payload), name)
        raise MemberError(
            f"a value has no .{name}, since it has no fixed place in memory",
            "Use reshape, astype, copy and NumPy's functions.",
        )

    return property(get, doc="Refused: a value has no fixed place in memory.")


class Value(Operators):
    """An array that belongs to an algebra. It has ndarray's operators and methods, and answers
    NumPy's functions. Algebras and transforms make values; you need the class only to annotate.
    """

    __slots__ = ()
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    @property
    def data(self) -> Data:
        """The contents, as the algebra underneath has them."""
        data = refreshed(self).payload
        return snapshot(data) if is_value(data) else read_only(data)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return count(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Dim:
        """The bytes in all elements."""
        return self.size * self.itemsize

    @property
    def device(self) -> Data:
        """Where the contents are."""
        return getattr(self.payload, "device", "cpu")

    @property
    def T(self) -> Data:
        """A view with the axes reversed."""
        return views.permuted(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Data:
        """A view with the last two axes swapped."""
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Data:
        """A view of the real part."""
        return views.complex_part(self, "real") if self.dtype.kind == "c" else self

    @real.setter
    def real(self, v: Data) -> None:
        self.real[...] = v

    @property
    def imag(self) -> Data:
        """A view of the imaginary part."""
        if self.dtype.kind == "c":
            return views.complex_part(self, "imag")
        return views.read_only_view(self, np.zeros_like)

    @imag.setter
    def imag(self, v: Data) -> None:
        self.imag[...] = v

    @property
    def _mask(self) -> Data:
        """`numpy.ma` asks every operand for its mask, which is the moment to refuse it."""
        contents_of(self, uses.MASKED_ARRAY)
        return np.False_

    @property
    def flat(self) -> Flat:
        """The elements in row-major order, to index and to assign to."""
        return Flat(self)

    def reshape(self, *shape: Data, **options: Data) -> Data:
        """As `numpy.reshape`; the sizes may be given one by one."""
        target = shape[0] if len(shape) == 1 else shape
        if options:
            return np.reshape(self, target, **options)
        return views.reshaped(self, target)

    def transpose(self, *axes: Data) -> Data:
        """As `numpy.transpose`; the axes may be given one by one."""
        one = len(axes) == 1 and not isinstance(axes[0], int)
        return np.transpose(self, axes[0] if one else axes or None)

    def flatten(self, order: Data = "C") -> Data:
        """A copy with one axis."""
        return np.ravel(self, order).copy()

    def copy(self, order: str = "C") -> Data:
        """The same contents, out of reach of writes to this value."""
        copy = snapshot(self)
        if order == "C" and not views.is_scalar(self):
            copy.origin = views.CONTIGUOUS
        return copy

    def astype(
        self, dtype: Data, order: str = "K", casting: Data = "unsafe", *, copy: bool = True
    ) -> Data:
        """The contents in another dtype. A cast to integers has no derivative."""
        if not np.can_cast(self.dtype, dtype, casting):
            raise UsageError(f"{self.dtype} cannot become {dtype} by the rule {casting!r}")
        result = self.algebra.astype(self, dtype)
        return result.copy(order) if result is self and copy else result

    def view(self, *args: Data, **options: Data) -> Data:
        """Another handle on the same contents. The dtype and the class cannot change."""
        example = np.ones(16, self.dtype).view(*args, **options)
        if type(example) is np.ndarray and example.dtype == self.dtype:
            return self if views.is_scalar(self) else self[...]
        if refreshed(self).algebra.holds_ndarrays:
            return read_only(self.payload).view(*args, **options)
        what = example.dtype if type(example) is np.ndarray else type(example).__name__
        raise UnsupportedError(
            f"{type_of(self)} cannot be viewed as {what}, since a value has no fixed memory",
            "For another dtype, use astype. In place of a subclass of ndarray, use bare arrays.",
        )

    @property
    def is_integer(self) -> Callable[[], Data]:
        """As `float.is_integer`. It is a property, since only a real scalar has this method."""
        if not views.is_scalar(self) or self.dtype.kind == "c":
            raise MemberError(f"{type_of(self)} has no .is_integer, which is for real scalars")
        return lambda: np.isfinite(self) & (self == np.floor(self))

    def fill(self, v: Data) -> None:
        """Set every element."""
        self[...] = v

    def sort(self, *args: Data, **options: Data) -> None:
        """Sort in place."""
        views.store(self, np.sort(self, *args, **options))

    def partition(self, *args: Data, **options: Data) -> None:
        """Partition in place."""
        views.store(self, np.partition(self, *args, **options))

    def compress(self, condition: Data, axis: int | None = None) -> Data:
        """As `numpy.compress`."""
        return np.compress(condition, self, axis)

    def item(self, *index: int) -> Data:
        """One element as a Python number; refused where that would drop a derivative."""
        if not index:
            self._check_single(uses.ITEM)
        if _is_kept_by_adapt(self):
            key = index[0] if len(index) == 1 else index or 0
            return hooks.python_numbers(self[key] if type(key) is tuple else self.flat[key])
        return np.asarray(contents_of(self, uses.ITEM)).item(*index)

    def tolist(self) -> Data:
        """Nested lists of Python numbers; refused where that would drop a derivative."""
        if _is_kept_by_adapt(self):
            return hooks.python_numbers(self)
        return np.asarray(contents_of(self, uses.TO_LIST)).tolist()

    def to_device(self, device: Data, /, *, stream: None = None) -> Data:
        """The value itself, which must be on `device` already."""
        if device != self.device:
            raise UsageError("a value cannot change device", "Move the array before the call.")
        return self

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    clip = _method(np.clip)
    conj = conjugate = _method(np.conjugate)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    put = _method(np.put)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)
    base, ctypes, flags, resize, strides, tobytes = map(
        _about_memory, ("base", "ctypes", "flags", "resize", "strides", "tobytes")
    )

    __getitem__ = views.select

    def __setitem__(self, key: Data, v: Data) -> None:
        views.assign(self, key, v)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return impersonation.apparent_class(self, sys._getframe(1))

    def __hash__(self) -> int:
        return impersonation.hash_of(self, sys._getframe(1))

    if TYPE_CHECKING:

        def __len__(self) -> int: ...

    else:

        @property
        def __len__(self):
            """A property, so that `hasattr(x, "__len__")` is false for a scalar."""
            if not self.shape:
                raise NoLengthError("a scalar has no len()")
            return partial(operator.index, self.shape[0])

    def __iter__(self) -> Iterator[Data]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Data) -> bool:
        return bool(np.any(self == item))

    def __copy__(self) -> Data:
        return snapshot(self)

    def __deepcopy__(self, memo: object) -> Data:
        return snapshot(self)

    def __reduce__(self) -> Data:
        return np.asarray, (contents_of(self, uses.PICKLE),)

    def _check_single(self, use: Use) -> None:
        if self.size != 1:
            raise ShapeError(
                f"{use} needs one element, but this is {type_of(self)}",
                "Reduce it first, with sum, any or all, or pick one element.",
            )

    def _number(self, use: Use) -> Data:
        contents = contents_of(self, use)
        self._check_single(use)
        return contents[(0,) * self.ndim] if self.shape else contents

    def __bool__(self) -> bool:
        return bool(self._number(uses.BRANCH))

    def __int__(self) -> int:
        return int(self._number(uses.INT))

    def __index__(self) -> int:
        if self.shape or not (self.dtype.kind in "iu" or (self.dtype.kind == "b" and self.weak)):
            raise UsageError(f"only an integer scalar can be a size or a position, not {self!r}")
        return operator.index(self._number(uses.INDEX))

    def __float__(self) -> float:
        return float(self._number(uses.FLOAT))

    def __complex__(self) -> complex:
        return complex(self._number(uses.COMPLEX))

    def __round__(self, digits: int | None = None) -> Data:
        return round(self._number(uses.ROUND)) if digits is None else np.round(self, digits)

    def __floor__(self) -> int:
        return math.floor(self._number(uses.FLOOR))  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._number(uses.CEIL))  # type: ignore[no-any-return]

    __trunc__ = __int__

    def __array__(self, dtype: Data = None, copy: bool | None = None) -> Data:
        if is_in_sparse_operator(caller := sys._getframe().f_back):
            return as_opaque(self)
        use = uses.SPARSE if any(sparse_callers(caller)) else uses.ARRAY
        array = np.array(contents_of(self, use), dtype, copy=copy)
        return array if copy else read_only(array)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Data, **options: Data) -> Data:
        return hooks.array_ufunc(ufunc, method, args, options)

    def __array_function__(self, function: Data, types: Data, args: Data, options: Data) -> Data:
        return hooks.array_function(function, args, options)

    def __array_namespace__(self, *, api_version: str | None = None) -> Data:
        return hooks.array_namespace()

    def __format__(self, spec: str) -> str:
        return format(self._number(uses.FORMAT), spec) if spec else self._text(sys._getframe(1))

    def __str__(self) -> str:
        return self._text(sys._getframe(1))

    def _text(self, asker: FrameType) -> str:
        return impersonation.digits_of(self, asker) or repr(self)

    def _repr_html_(self) -> str:
        return hooks.html(self)

    def __repr__(self) -> str:
        data = self.payload
        while is_value(data):
            data = data.payload
        known = not self.algebra.is_abstract and isinstance(data, np.ndarray | np.generic | float)
        contents = f" {np.array2string(np.asarray(data), threshold=20)}" if known else ""
        return f"<{type(self.algebra).__name__} {type_of(self)}{contents}>"


NEVER_DEFERRED_TO.add(Value)


def _is_kept_by_adapt(value: Value) -> bool:
    """Whether the code that called `item` or `tolist` is to get values in place of numbers."""
    return "algrad.frontends.adapt" in sys.modules and hooks.keeps_values(value, sys._getframe(2))


def read_only(data: Data) -> Data:
    if isinstance(data, np.ndarray):
        data = data.view()
        data.flags.writeable = False
    return data
