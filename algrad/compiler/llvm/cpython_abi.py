"""All that generated code assumes about the insides of CPython and NumPy.

The offsets follow the public headers of CPython 3.11 to 3.14 and NumPy 2, on 64-bit machines.
The tests compare each with the running interpreter.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from algrad.compiler.llvm.ir import PTR, Element, Function, Operand, Register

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
