"""The interpreter for arrays of a library other than NumPy. It follows NumPy's type promotion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

import array_api_compat
import numpy as np

from algrad.algebra import hooks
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
from algrad.algebra.operations import comparison, indexing, layout, ordering, reductions
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.digits import Ldexp
from algrad.algebra.operations.fourier import Irfft, Rfft
from algrad.algebra.operations.linalg.eig import Eig
from algrad.backends.devices import elementwise, linalg, sequences
from algrad.backends.devices.elementwise import Rules, evaluated
from algrad.backends.devices.indexing import RULES as INDEXING_RULES
from algrad.backends.eval import NUMPY
from algrad.backends.expansions import NEEDS_NUMPY
from algrad.backends.lifted import LiftingAlgebra
from algrad.errors import UnsupportedError, UsageError

# Most operations promote all their arguments to one dtype. These leave the given ones as they are.
_UNPROMOTED: dict[type[Operation], slice] = {
    comparison.Where: slice(1),
    indexing.Scatter: slice(2, None),
    **dict.fromkeys((indexing.Gather, indexing.LastWrite, indexing.Nonzero), slice(None)),
    **dict.fromkeys((Astype, reductions.Any, reductions.All, Eig), slice(None)),
}
_FIRST_INDEX: dict[type[Operation], int] = {indexing.Gather: 1, indexing.Scatter: 2}
_LOGICAL = {comparison.LogicalAnd, comparison.LogicalOr, comparison.LogicalNot}
# The standard has no arithmetic or order on booleans, so other operations get them as integers.
_ON_BOOLEANS = {
    *(comparison.BitwiseAnd, comparison.BitwiseOr, comparison.BitwiseXor, comparison.BitwiseInvert),
    *(comparison.Equal, comparison.NotEqual, comparison.Where, indexing.Slice, indexing.Update),
    *(layout.Reshape, layout.Permute, layout.Broadcast, layout.Concat),
}
_GIVE_INDICES = {reductions.Argmax, reductions.Argmin, ordering.Argsort, ordering.Searchsorted}


class Device(LiftingAlgebra):
    """The algebra behind `Eval(xp)` for any library but NumPy.

    It makes new arrays on the device of the last array that it saw.
    """

    rules: ClassVar[Rules] = elementwise.RULES | INDEXING_RULES | sequences.RULES | linalg.RULES

    def __init__(self, xp: Namespace, device: Data = None) -> None:
        # Only the wrapped namespace is sure to follow the standard: CuPy's asarray has no device=.
        self.xp = array_api_compat.array_namespace(xp.asarray(False))
        self.device = device
        self._has_doubles: dict[str, bool] = {}  # by the name of the device

    def __repr__(self) -> str:
        return f"Eval({self._library})"

    @property
    def _library(self) -> str:
        return str(self.xp.__name__).removeprefix("array_api_compat.")

    def constant(self, x: Data) -> Data:
        x = self.asarray(x)
        if is_value(x) or type(x) in WEAK_TYPES:
            return x
        self.track_device([x])
        return self.converted(x) if is_on_host(x) else self.copy(x)

    def copy(self, x: Data) -> Data:
        if is_value(x) or is_on_host(x):
            return super().copy(x)
        return self.xp.asarray(x, copy=True)

    def export_result(self, data: Data, inputs: Sequence[Data]) -> Data:
        """A copy, since `data` may be a broadcast view, or be returned as two results."""
        return self.converted(data) if is_on_host(data) else self.copy(data)

    def converted(self, x: Data, dtype: DType | None = None) -> Data:
        """`x` on the device, in the given dtype or its own."""
        dtype = dtype_of(x) if dtype is None else dtype
        if not is_on_host(x):
            return x if dtype_of(x) == dtype else self.xp.astype(x, self._dtype(dtype))
        x = np.array(x, dtype, order="C")
        if x.ndim:
            return self.xp.asarray(x, dtype=self._dtype(dtype), device=self.device)
        return self.xp.full((), x.item(), dtype=self._dtype(dtype), device=self.device)

    def require(self, holds: Data, error: Callable[[], Exception]) -> None:
        """Raise unless a flag on the device holds. This waits for the device."""
        if not holds:
            raise error()

    def has_contents(self, x: Data) -> bool:
        """Whether the elements of `x` can be read, as they cannot while a program is staged."""
        return True

    def _dtype(self, dtype: DType) -> Data:
        if not hasattr(self.xp, dtype.name):
            raise UnsupportedError(f"{self._library} has no dtype {dtype}")
        if self.lacks(dtype):
            raise UnsupportedError(
                f"the device {self.device} has no {dtype}",
                "Convert arrays with .astype(np.float32) and models with nn.astype. By NumPy's "
                "rules,\n  int64 with a float32 or with a Python float gives float64.",
            )
        return getattr(self.xp, dtype.name)

    def lacks(self, dtype: DType) -> bool:
        """Whether `dtype` is of double precision and the device has none, as Apple's GPUs."""
        if dtype.char not in "dD":
            return False
        if (name := str(self.device)) not in self._has_doubles:
            try:
                self.xp.zeros((), dtype=self.xp.float64, device=self.device)
            except (TypeError, ValueError, AttributeError):
                self._has_doubles[name] = False
        return not self._has_doubles.setdefault(name, True)

    def track_device(self, args: Args) -> None:
        """Make new arrays where `args` are, which must all be on one device."""
        devices = [array_api_compat.device(x) for x in args if not is_on_host(x)]
        for device in devices[1:]:
            if device != devices[0]:
                raise UsageError(
                    f"these arrays are on two devices, {devices[0]} and {device}",
                    "Move them to one before the call: algrad copies nothing between devices.",
                )
        self.device = devices[0] if devices else self.device

    def apply(self, op: Operation, *args: Data) -> Data:
        self.track_device(args)
        if isinstance(op, Call):  # its functions are given the library's own arrays
            return op.expand(self, *args)
        if type(op) in self.rules or isinstance(op, NEEDS_NUMPY):
            return self._apply_promoted(op, args)
        # Nothing says which arguments may be promoted, so they keep their dtypes.
        if all(type(x) in WEAK_TYPES for x in args):
            return NUMPY.apply(op, *args)
        return super().apply(op, *(x if type(x) in WEAK_TYPES else self.converted(x) for x in args))

    def _apply_promoted(self, op: Operation, args: Args) -> Data:
        """Apply `op` with NumPy's dtypes for its arguments and results."""
        of = infer_types(op, [type_of(x) for x in args])
        if type(of) is not tuple and of.weak:
            return NUMPY.apply(op, *args)
        types = of if type(of) is tuple else (of,)
        dtypes = promoted_dtypes(type(op), args, types)
        # Where the device has no doubles, scalars such as a learning rate are computed on the host.
        needs_host = any(map(self.lacks, [*dtypes, *(t.dtype for t in types)]))
        if needs_host and all(is_on_host(x) or not x.ndim for x in args):
            return NUMPY.apply(op, *map(_to_host, args))
        # Constant indices stay on the host, where their bounds can be checked without waiting.
        first_index = _FIRST_INDEX.get(type(op), len(args))
        operands = map(self.converted, args[:first_index], dtypes)
        y = super().apply(op, *operands, *args[first_index:])
        if type(of) is tuple:
            return tuple(self.converted(part, t.dtype) for part, t in zip(y, types))
        return self.converted(y, of.dtype)

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        """By the rule in the tables, or else by `op.evaluate` with this library as `xp`."""
        if type(op) in self.rules:
            return self.rules[type(op)](self, op, *args)
        if isinstance(op, NEEDS_NUMPY):
            return NotImplemented
        return _unless_on_host(evaluated(self, op, *args))

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        if isinstance(op, NEEDS_NUMPY):
            return NotImplemented
        return _unless_on_host(super().apply_evaluation(op, args))

    def refusal_of(self, op: Operation) -> Exception:
        return UnsupportedError(
            f"the algebra {self!r} has no operation {op.name}",
            "Write it with functions of the Array API, or move the arrays to NumPy yourself.",
        )


def promoted_dtypes(kind: type[Operation], args: Args, results: Sequence[ArrayType]) -> list[DType]:
    """For each argument, the dtype in which NumPy would compute with it."""
    kept = range(len(args))[_UNPROMOTED.get(kind, slice(0))]
    common = [x for i, x in enumerate(args) if i not in kept]
    if kind in _LOGICAL or not common:
        dtype = BOOL
    elif kind is Rfft:
        dtype = np.finfo(results[0].dtype).dtype
    elif kind is Ldexp:  # whose integer exponent must not promote the result
        dtype = np.promote_types(results[0].dtype, np.float32)
    elif kind is Irfft:
        dtype = np.result_type(results[0].dtype, 1j)
    else:
        dtype = result_dtype(*common, *([] if kind in _GIVE_INDICES else results))
        if dtype == BOOL and kind not in _ON_BOOLEANS:
            dtype = np.dtype(np.int32)
    return [dtype_of(x) if i in kept else dtype for i, x in enumerate(args)]


def is_on_host(x: Data) -> bool:
    return isinstance(x, np.ndarray | np.generic | int | float | complex)


def _to_host(x: Data) -> Data:
    """An argument on the host, or a scalar on the device, as NumPy's."""
    if is_on_host(x):
        return x
    dtype = dtype_of(x)
    return dtype.type({"b": bool, "f": float, "c": complex}.get(dtype.kind, int)(x))


def _unless_on_host(y: Data) -> Data:
    """`y`, or NotImplemented if any part of it was computed off the device."""
    return NotImplemented if any(map(is_on_host, y if isinstance(y, tuple) else [y])) else y


def device_algebra(arrays: Sequence[Data]) -> Device:
    """The algebra for these arrays, which must be of one library and on one device."""
    try:
        xp = array_api_compat.array_namespace(*arrays)
        for x in arrays:
            dtype_of(dtype_of(x).type(0))  # importing JAX teaches NumPy the name bfloat16
    except TypeError as error:
        raise UsageError(
            f"the arrays must be of one library, in dtypes that NumPy has too: {error}",
            "Convert them before the call.",
        ) from None
    g = library_algebra(xp)
    g.track_device(arrays)
    return g


def library_algebra(xp: Namespace) -> Device:
    """The algebra for the arrays of a library."""
    if array_api_compat.is_jax_array(xp.asarray(False)):
        jax: Device = hooks.load("algrad.backends.devices.jax").JaxDevice()
        return jax
    return Device(xp)
