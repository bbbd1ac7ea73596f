"""The interpreter for arrays of a library other than NumPy. It keeps NumPy's rules for dtypes."""

from __future__ import annotations

from collections.abc import Sequence

import array_api_compat
import numpy as np

from algrad.algebra.arraytype import (
    BOOL,
    WEAK_TYPES,
    ArrayType,
    Data,
    DType,
    Namespace,
    dtype_of,
    result_dtype,
    type_of,
)
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Operation, infer_types
from algrad.algebra.protocols import Algebra
from algrad.backends.devices import elements, linalg, moves, sequences
from algrad.backends.eval import NUMPY
from algrad.backends.lifted import on_values
from algrad.errors import UnsupportedError, UsageError

_FORMS = elements.FORMS | moves.FORMS | sequences.FORMS | linalg.FORMS

# Most operations take every argument in one dtype. These take the given ones as they come.
_UNCONVERTED = {
    "gather": slice(None),
    "scatter": slice(2, None),
    "last_write": slice(None),
    "where": slice(1),
    **dict.fromkeys(("astype", "nonzero", "any", "all", "eig"), slice(None)),
}
# The standard has no arithmetic or order on booleans, and so only these keep them.
_ON_BOOLEANS = """logical_and logical_or logical_not bitwise_and bitwise_or bitwise_xor
    bitwise_invert equal not_equal where reshape permute broadcast concat slice update""".split()  # noqa: SIM905
_TO_POSITIONS = "argmax", "argmin", "argsort", "searchsorted"


class Device(Algebra):
    """What `Eval(xp)` is for any `xp` but NumPy. New arrays go where the last one seen was."""

    def __init__(self, xp: Namespace, device: Data = None) -> None:
        self.xp = array_api_compat.array_namespace(xp.asarray(False, device=device))
        self.device = device

    def __repr__(self) -> str:
        return f"Eval({self._library})"

    @property
    def _library(self) -> str:
        return str(self.xp.__name__).removeprefix("array_api_compat.")

    def constant(self, x: Data) -> Data:
        x = self.asarray(x)
        if is_value(x) or type(x) in WEAK_TYPES:
            return x
        self._follow([x])
        return self.converted(x) if _is_on_host(x) else self.copy(x)

    def copy(self, x: Data) -> Data:
        if is_value(x) or _is_on_host(x):
            return super().copy(x)
        return self.xp.asarray(x, copy=True)

    def export_result(self, data: Data, inputs: Sequence[Data]) -> Data:
        """A copy, since `data` may be a broadcast view, or stand for two results."""
        return self.converted(data) if _is_on_host(data) else self.copy(data)

    def converted(self, x: Data, dtype: DType | None = None) -> Data:
        """`x` on the device, in the given dtype or its own."""
        dtype = dtype_of(x) if dtype is None else dtype
        if not _is_on_host(x):
            return x if dtype_of(x) == dtype else self.xp.astype(x, self._dtype(dtype))
        x = np.array(x, dtype, order="C")
        if x.ndim:
            return self.xp.asarray(x, dtype=self._dtype(dtype), device=self.device)
        return self.xp.full((), x.item(), dtype=self._dtype(dtype), device=self.device)

    def _dtype(self, dtype: DType) -> Data:
        if not hasattr(self.xp, dtype.name):
            raise UnsupportedError(f"{self._library} has no dtype {dtype}")
        return getattr(self.xp, dtype.name)

    def _follow(self, args: Args) -> None:
        devices = [array_api_compat.device(x) for x in args if not _is_on_host(x)]
        for device in devices[1:]:
            if device != devices[0]:
                raise UsageError(
                    f"these arrays are on two devices, {devices[0]} and {device}",
                    "Move them to one before the call: algrad copies nothing between devices.",
                )
        self.device = devices[0] if devices else self.device

    def apply(self, op: Operation, *args: Data) -> Data:
        self._follow(args)
        if isinstance(op, Call):
            return op.expand(self, *args)
        if not type(op).__module__.startswith("algrad."):
            return self._user_operation(op, args)
        of = infer_types(op, [type_of(x) for x in args])
        if type(of) is not tuple and of.weak:
            return NUMPY.apply(op, *args)
        types = of if type(of) is tuple else (of,)
        y = _FORMS.get(op.name, Device.expanded)(self, op, *self._operands(op, args, types))
        if type(of) is tuple:
            return tuple(self.converted(part, t.dtype) for part, t in zip(y, types))
        return self.converted(y, of.dtype)

    def _operands(self, op: Operation, args: Args, results: Sequence[ArrayType]) -> Args:
        """The arguments on the device, in the dtype in which NumPy would compute."""
        kept = range(len(args))[_UNCONVERTED.get(op.name, slice(0))]
        common = [x for i, x in enumerate(args) if i not in kept]
        positional = op.name in (*_TO_POSITIONS, "rfft")
        dtype = result_dtype(*common, *([] if positional else results)) if common else BOOL
        if op.name.startswith("logical_"):
            dtype = BOOL
        elif op.name == "rfft":
            dtype = np.finfo(results[0].dtype).dtype
        elif dtype == BOOL and op.name not in _ON_BOOLEANS:
            dtype = np.dtype(np.int32)
        return [self.converted(x, None if i in kept else dtype) for i, x in enumerate(args)]

    def expanded(self, op: Operation, *args: Data) -> Data:
        y = op.expand(self, *args)
        if y is NotImplemented:
            raise self.lacks(op)
        return y

    def lacks(self, op: Operation) -> Exception:
        return UnsupportedError(
            f"the algebra {self!r} has no operation {op.name}",
            "Write it with functions of the Array API, or move the arrays to NumPy yourself.",
        )

    def _user_operation(self, op: Operation, args: Args) -> Data:
        args = [x if type(x) in WEAK_TYPES else self.converted(x) for x in args]
        if all(map(_is_on_host, args)):
            return NUMPY.apply(op, *args)
        try:
            y = op.evaluate(self.xp, *args)
        except AttributeError as error:
            if error.obj is not self.xp:
                raise
            y = on_values(self, op.expand, args)
        if y is NotImplemented or any(map(_is_on_host, y if isinstance(y, tuple) else [y])):
            raise self.lacks(op)
        return y


def _is_on_host(x: Data) -> bool:
    return isinstance(x, np.ndarray | np.generic | int | float | complex)


def device_algebra(arrays: Sequence[Data]) -> Device:
    """The algebra for these arrays, which must be of one library and on one device."""
    try:
        xp = array_api_compat.array_namespace(*arrays)
        for x in arrays:
            dtype_of(x).type(0)
    except TypeError as error:
        raise UsageError(
            f"the arrays must be of one library, in dtypes that NumPy has too: {error}",
            "Convert them before the call.",
        ) from None
    g = Device(xp, array_api_compat.device(arrays[0]))
    g._follow(arrays)
    return g
