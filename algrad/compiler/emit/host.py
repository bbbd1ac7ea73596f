"""Host callbacks: steps that call Python, so that NumPy runs what has no machine code."""

from __future__ import annotations

import ctypes
import traceback
from collections.abc import Callable
from itertools import starmap, zip_longest

import numpy as np

from algrad.algebra.arraytype import Data, shape_of, type_of
from algrad.algebra.operation import is_builtin
from algrad.algebra.program import Var
from algrad.backends.eval import NUMPY
from algrad.compiler.emit import schedule
from algrad.compiler.llvm import cpython_abi
from algrad.compiler.llvm.ir import I8, I32, PTR, Module
from algrad.compiler.lowering.nodes import HostCall
from algrad.compiler.lowering.views import BufferView
from algrad.errors import ShapeError

_CPYTHON = "PyGILState_Ensure", "PyGILState_Release", "PyObject_CallFunction", "Py_DecRef"


def host_step(module: Module, count: int) -> str:
    """Emit a step whose pointers are a Python function and `count` addresses to pass to it."""
    name = f"host.{count}"
    if name not in module.functions:
        for symbol in _CPYTHON:
            module.symbols[symbol] = cpython_abi.address(symbol)
        f = module.function(name, schedule.STEP, I32)
        callback, *pointers = schedule.addresses(f["frame"], f["pointers"], 1 + count)
        state = f.call("PyGILState_Ensure", [], I32)
        listed = ", ".join(map(str, [callback, f.table([*b"n" * count, 0], I8), *pointers]))
        module.declarations["PyObject_CallFunction"] = (
            "declare ptr @PyObject_CallFunction(ptr, ptr, ...)"
        )
        result = f.assign(f"call ptr (ptr, ptr, ...) @PyObject_CallFunction({listed})", PTR)
        f.call("Py_DecRef", [result])  # it accepts null, and leaves the exception set
        f.call("PyGILState_Release", [state])
        f.ret((result == 0).convert(I32))
    return name


def passed(node: HostCall) -> list[BufferView]:
    """The views whose addresses a node's callback takes."""
    return node.operands + node.results + ([node.where] if node.where else [])


def callback(node: HostCall) -> Callable[..., None]:
    """The Python function for a node, which takes the addresses of its operands and results."""
    op, args, several = node.op, node.args, node.several
    arrays = list(starmap(_array_at, zip_longest(passed(node), node.complex)))
    trusted = is_builtin(op)

    def argument(x: Var, array: Data) -> Data:
        if not x.shape:
            return array.item() if x.weak else array[()]
        return array if trusted else array.copy()  # a user's operation may keep what it is given

    def compute(addresses: tuple[int, ...]) -> None:
        found = [at(address) for at, address in zip(arrays, addresses)]
        where, rest = found.pop() if node.where else ..., iter(found)
        given = [argument(x, next(rest)) if type(x) is Var else x for x in args]
        y = NUMPY.apply(op, *([x[where] for x in given] if node.where else given))
        for target, result in zip(rest, y if several else (y,), strict=True):
            if shape_of(result) != target[where].shape or not np.can_cast(
                type_of(result).dtype, target.dtype, "same_kind"
            ):
                raise ShapeError(
                    f"{op.name} gave {type_of(result)}, but jit expected {type_of(target)}",
                    "Under jit, a result's shape and dtype must follow from the arguments' alone.",
                )
            target[where] = result

    def run(*addresses: int) -> None:
        try:
            compute(addresses)
        except BaseException as error:
            # Its frames hold views of scratch memory, which may be freed before a debugger looks.
            if trusted:
                traceback.clear_frames(error.__traceback__)
            raise

    return run


def _array_at(view: BufferView, is_complex: bool | None) -> Callable[[int], Data]:
    """A function from the address of the view's first element to an ndarray."""
    dtype, shape, size = view.buffer.dtype, view.shape, view.buffer.dtype.itemsize
    if is_complex:
        dtype, shape = np.result_type(dtype, 1j), shape[:-1]
    if not view.size:
        return lambda address: np.empty(shape, dtype)
    memory: Data = ctypes.c_char * view.buffer.bytes
    start, strides = view.offset * size, tuple(x * size for x in view.strides[: len(shape)])
    return lambda address: np.ndarray(
        shape, dtype, memory.from_address(address - start), start, strides
    )
