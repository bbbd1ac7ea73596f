"""All that generated code assumes about the insides of CPython and NumPy.

The offsets follow the public headers of CPython 3.11 to 3.14 and NumPy 2, on 64-bit machines.
The tests compare each with the running interpreter.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from algrad.compiler.llvm.ir import I32, I64, PTR, Element, Function, Operand, Register, load

HEADER = object.__basicsize__
"""The bytes of a `PyObject`, which ends with its type."""

TYPE = HEADER - 8
SCALAR_VALUE = HEADER  # In a Python float and in a NumPy scalar.
ARRAY_DATA = HEADER
ARRAY_NDIM = HEADER + 8
ARRAY_SHAPE = HEADER + 16
ARRAY_DTYPE = HEADER + 40
ARRAY_FLAGS = HEADER + 48
CONTIGUOUS_AND_ALIGNED = 0x0001 | 0x0100

NUMPY_SLOTS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182}
"""Indices in the table of NumPy's C API, which NumPy promises never to change."""

_FASTCALL_WITH_KEYWORDS = 0x0080 | 0x0002


def address(name: str) -> int:
    """The address of a function of CPython's or NumPy's C API."""
    if name in NUMPY_SLOTS:
        return int(ctypes.c_uint64.from_address(_numpy_table() + 8 * NUMPY_SLOTS[name]).value)
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


def call(f: Function, name: str, *arguments: Operand, returns: Element = PTR) -> Register:
    """Write a call to the C API. The result of a void function is not to be used."""
    return f.call(address(name), arguments, returns)


def pointer(f: Function, immortal: object) -> Register:
    """The address of an object that outlives the code."""
    return f.constant(id(immortal), PTR)


def owned(instance: Register) -> Register:
    """A new reference to an object, which may be null."""
    call(instance.function, "Py_IncRef", instance)
    return instance


def new_array(dtype: Register, ndim: Register, shape: Register) -> Register:
    """Write a call like `np.empty(shape, dtype)`. It gives null if that raises."""
    f = dtype.function
    null = f.constant(0, PTR)
    defaults = null, null, f.constant(0, I32), null
    kind = pointer(f, np.ndarray)
    return call(f, "PyArray_NewFromDescr", kind, owned(dtype), ndim, shape, *defaults)


def monotonic_ns(f: Function) -> Register:
    """Write a call like `time.monotonic_ns()`, which needs no GIL."""
    if sys.version_info >= (3, 13):
        call(f, "PyTime_MonotonicRaw", result := f.alloca(I64), returns=I32)
        return load(result, I64)
    return call(f, "_PyTime_GetMonotonicClock", returns=I64)


def keep_forever(instance: object) -> None:
    """Never free an object, not even while the interpreter shuts down."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(address("Py_IncRef"))(instance)


class Method(ctypes.Structure):
    """A `PyMethodDef` for `code(self, arguments, count, keywords)`. It must outlive its uses."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )

    def __init__(self, name: bytes, code: int) -> None:
        super().__init__(name, code, _FASTCALL_WITH_KEYWORDS, None)

    def bind(self, owner: object) -> Callable[..., Any]:
        """A builtin function that keeps `owner`, and passes it as `self`."""
        signature = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        new = signature(address("PyCFunction_NewEx"))
        builtin: Callable[..., Any] = new(ctypes.addressof(self), ctypes.py_object(owner), None)
        return builtin


@cache
def _numpy_table() -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(signature(address("PyCapsule_GetPointer"))(_multiarray_umath._ARRAY_API, None))
