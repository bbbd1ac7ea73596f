"""What the rules may ask of the translation that is running: its observer, and its dtypes."""

from __future__ import annotations

from contextvars import ContextVar
from functools import reduce

import numpy as np
import torch

from algrad.algebra.arraytype import ArrayType, Data, DType, dtype_of, result_dtype
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import Plain, owner
from algrad.errors import ArgumentError, UnsupportedError
from algrad.frontends.translation.observer import Observer
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Shape

_NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
_TO_TORCH = {dtype: kind for kind, dtype in _TO_NUMPY.items()}
_TO_NUMPY |= {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(np.float64)}
CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
HALF = np.dtype(np.float16)
# A dry run computes constants up to this size, since code often branches on them.
LARGEST_CONSTANT = 1024


class Context:
    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.half = torch.float16  # what a value of float16 stands for


CONTEXT: ContextVar[Context] = ContextVar("torch_context")


def dry() -> Algebra | None:
    """The algebra of the dry run, if this is one."""
    return CONTEXT.get().observer.dry


def stand_in_dtype(dtype: Data) -> DType:
    """NumPy has no bfloat16, so where only shapes and bytes matter, float16 stands for it."""
    if dtype is torch.bfloat16:
        return HALF
    if dtype not in _TO_NUMPY:
        raise UnsupportedError(f"NumPy has no dtype for {dtype}", "Use float32 or another.")
    return _TO_NUMPY[dtype]


def numpy_dtype(dtype: Data) -> DType:
    if dtype is torch.bfloat16:
        if not dry():
            raise UnsupportedError("NumPy has no bfloat16", "Convert the model with .float().")
        CONTEXT.get().half = dtype
    return stand_in_dtype(dtype)


def torch_dtype(dtype: DType) -> Data:
    if dtype not in _TO_TORCH:
        raise UnsupportedError(f"PyTorch cannot compute with {dtype}", "Use int64 or float32.")
    return CONTEXT.get().half if dtype == HALF else _TO_TORCH[dtype]


def default_float() -> DType:
    return numpy_dtype(torch.get_default_dtype())


class Constants(Plain):
    """Owns the values whose contents are known. All are handles, so that views follow writes."""

    def writable(self, y: Data) -> Data:
        return tuple(map(self.constant, y)) if type(y) is tuple else self.constant(y)


CONSTANTS = Constants()


def is_constant(x: Value) -> bool:
    return isinstance(x.algebra, Plain)


def as_value(x: Data) -> Value:
    """A new handle on a value's contents, or on an ndarray."""
    x = unboxed(x)
    value: Value = snapshot(x) if is_value(x) else CONSTANTS.constant(np.asarray(x))
    return value


def cast(x: Data, dtype: DType | None) -> Data:
    if dtype is None:
        return x
    return (dry() or owner(x) if isinstance(x, Scalar) else owner(x)).astype(x, dtype)


def floating(x: Data) -> Data:
    """`x` in the default dtype, if it holds integers."""
    return x if dtype_of(x).kind in "fc" else cast(x, default_float())


def _wider(a: DType, b: DType) -> DType:
    low, high = sorted((a, b), key=lambda dtype: CATEGORIES[dtype.kind])
    same = (low.kind in "fc") == (high.kind in "fc")
    return np.promote_types(a, b) if same else high


def common_dtype(*xs: Data) -> DType:
    """By PyTorch's rule, a scalar counts only if it is of a higher kind than the arrays."""
    tiers: list[list[DType]] = [[], [], []]
    for x in xs:
        dtype = dtype_of(x)
        if is_value(x) or isinstance(x, np.ndarray | np.generic):
            tiers[not x.shape].append(dtype)
        elif dtype.kind in "fc":
            tiers[2].append(np.result_type(default_float(), 1j if dtype.kind == "c" else 1.0))
        else:
            tiers[2].append(dtype)
    found, *lower = (reduce(_wider, tier) for tier in tiers if tier)
    for dtype in lower:
        if CATEGORIES[dtype.kind] > CATEGORIES[found.kind]:
            found = np.result_type(found, 1j) if found.kind == "f" else dtype
    return found


def promoted(*xs: Data, inexact: bool = False) -> tuple[Data, ...]:
    """The operands, cast where NumPy would otherwise give another dtype than PyTorch."""
    dtype = common_dtype(*xs)
    dtype = default_float() if inexact and dtype.kind not in "fc" else dtype
    if any(map(is_value, xs)) and result_dtype(*xs) == dtype:
        return xs
    return tuple(cast(x, dtype) for x in xs)


def require_one_dtype(name: str, *xs: Data) -> None:
    """Products and layers do not promote. `from_torch` lets them, to check float32 models."""
    dtypes = list(dict.fromkeys(str(x.dtype) for x in xs if x is not None))
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        if not dry():
            raise UnsupportedError("algrad does not follow autocast", "Call it outside autocast.")
    elif len(dtypes) > 1 and dry():
        raise ArgumentError(
            f"{name} needs operands of one dtype, but they are {' and '.join(dtypes)}",
            "Convert one with .to(dtype), or give the dtype in the spec, as in int64[n].",
        )


def drawn(shape: Shape, dtype: DType) -> Data:
    """Random numbers, of which a dry run needs only the type."""
    if (g := dry()) is None:
        raise UnsupportedError(
            "this draws random numbers, so it is not a function of its arguments",
            "Call .eval() on the module, or pass the noise in as an argument.",
        )
    return g.variable(ArrayType(shape, dtype))
