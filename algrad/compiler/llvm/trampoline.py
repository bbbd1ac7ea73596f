"""The native half of `entry`: one routine, compiled once, that interprets a `CallPlan`."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from algrad.compiler.llvm import cpython_abi as py
from algrad.compiler.llvm import engine, scratch
from algrad.compiler.llvm.ir import (
    BOOL,
    F64,
    I8,
    I32,
    I64,
    PTR,
    Element,
    Function,
    Module,
    Register,
    load,
    offset,
    select,
    store,
)

ALIGNMENT = 64
CELL_BYTES = 32
"""A cell holds one scalar argument or result, up to the widest NumPy scalar."""
FIRST_EXIT = 2
"""The status with which `main` hands its arguments to the first of its `exits`."""


class DescriptorKind(IntEnum):
    """What a `Descriptor` describes."""

    ARRAY = 0
    NUMPY_SCALAR = 1
    FLOAT = 2
    INT = 3
    BOOL = 4
    TUPLE = 5
    NONE = 6


class Descriptor(NamedTuple):
    """An input or a result, as 64-bit words. `items` points to a shape, or to child numbers."""

    kind: int
    slot: int = 0
    type: int = 0
    dtype: int = 0
    length: int = 0
    items: int = 0


class CallPlan(NamedTuple):
    """One builtin, as 64-bit words. `cells`, `objects` and `scratch` are offsets in the block."""

    main: int
    release_gil: int
    message: int
    otherwise: int
    exits: int
    inputs: int
    input_count: int
    results: int
    result_count: int
    extras: int
    extra_count: int
    leaf_count: int
    block_bytes: int
    cells: int
    objects: int
    scratch: int


class Trampoline(NamedTuple):
    """The compiled routine, and a function that frees the idle blocks of scratch memory."""

    method: py.Method  # Its `self` is a tuple that starts with the plan, as an array.
    trim: Callable[[], None]
    code: engine.Code


@engine.once
def compiled() -> Trampoline:
    module = Module()
    shared = {"plan": PTR, "block": PTR}
    scratch.define(module)
    _enter(module.function("enter", {"self": PTR, "args": PTR, "count": I64, "names": PTR}, PTR))
    _accept(module.function("accept", {**shared, "args": PTR}, BOOL))
    _run(module.function("run", {**shared, "status": PTR}, PTR))
    code = engine.compile(module)
    trim = ctypes.PYFUNCTYPE(None)(code.address("trim"))
    return Trampoline(py.Method(b"compiled", code.address("enter")), trim, code)


class _Struct:
    """Reads the words of a `CallPlan` or a `Descriptor` by name."""

    def __init__(self, layout: type[CallPlan] | type[Descriptor], start: Register) -> None:
        self._fields = layout._fields
        self._start = start

    def place(self, name: str) -> Register:
        return offset(self._start, self._fields.index(name), I64)

    def __getitem__(self, name: str) -> Register:
        return load(self.place(name), I64)

    def pointer(self, name: str) -> Register:
        return load(self.place(name), PTR)


def _enter(f: Function) -> None:
    """Borrow a block of scratch memory, and do the call there."""
    start = _field(py.call(f, "PyTuple_GetItem", f["self"], 0), py.ARRAY_DATA)
    plan = _Struct(CallPlan, start)
    refused = py.pointer(f, NotImplemented)
    with f.when((f["count"] == plan["input_count"]) & (f["names"] == 0)):
        borrowed = f.call("borrow", [plan["block_bytes"]], PTR)
        with f.when(borrowed == 0, rare=True):
            f.ret(borrowed)
        memory = _field(borrowed, py.ARRAY_DATA)
        block = offset(memory, -memory.convert(I64) % ALIGNMENT)
        accepted = f.call("accept", [start, block, f["args"]], BOOL)
        store(status := f.alloca(I32), f.constant(0, I32))
        (result,) = f.choose(
            accepted, lambda: [f.call("run", [start, block, status], PTR)], lambda: [refused]
        )
        f.call("put_back", [borrowed])
        with f.when((number := load(status, I32).convert(I64) - FIRST_EXIT) >= 0):
            handler = py.owned(py.call(f, "PyList_GetItem", plan.pointer("exits"), number))
            answer = py.call(f, "PyObject_Vectorcall", handler, f["args"], f["count"], f["names"])
            py.call(f, "Py_DecRef", handler)
            f.ret(answer)
        with f.when(accepted):
            f.ret(result)
    otherwise = plan.pointer("otherwise")
    with f.when(otherwise != 0):
        f.ret(py.call(f, "PyObject_Vectorcall", otherwise, f["args"], f["count"], f["names"]))
    f.ret(py.owned(refused))


def _accept(f: Function) -> None:
    """Check the guards on the arguments, and point the table at them."""
    plan = _Struct(CallPlan, f["plan"])
    overflow = f.alloca(I32)
    with _nodes(plan, "input") as (number, node):
        argument = load(f["args"], PTR, number)
        _require(_field(argument, py.TYPE) == node.pointer("type"))
        store(f["block"], offset(argument, py.SCALAR_VALUE), number)
        with f.when(node["kind"] == DescriptorKind.ARRAY):
            _require_array(argument, node)
            store(f["block"], _field(argument, py.ARRAY_DATA), number)
        with f.when(node["kind"] >= DescriptorKind.INT):
            value = py.call(f, "PyLong_AsLongLongAndOverflow", argument, overflow, returns=I64)
            _require(load(overflow, I32) == 0)
            cell = _cell(f, node)
            store(cell, value)
            store(f["block"], cell, number)
    f.ret(True)


def _require_array(array: Register, node: _Struct) -> None:
    f = array.function
    flags = _field(array, py.ARRAY_FLAGS, I32)
    _require(flags & py.CONTIGUOUS_AND_ALIGNED == py.CONTIGUOUS_AND_ALIGNED)
    _require(_field(array, py.ARRAY_NDIM, I32).convert(I64) == node["length"])
    with f.loop(0, node["length"]) as axis:
        size = load(_field(array, py.ARRAY_SHAPE), I64, axis.index)
        _require(size == load(node.pointer("items"), I64, axis.index))
    dtype, wanted = _field(array, py.ARRAY_DTYPE), node.pointer("dtype")
    with f.when(dtype != wanted):  # An unpickled array has a dtype object of its own.
        _require(py.call(f, "PyArray_EquivTypes", dtype, wanted, returns=I8) != 0)


def _run(f: Function) -> None:
    """Make the outputs, run `main` and give the nest; or give null, with an exception set."""
    plan = _Struct(CallPlan, f["plan"])
    objects = offset(f["block"], plan["objects"])
    with f.loop(0, plan["result_count"]) as each:
        store(objects, f.constant(0, PTR), each.index)
    # Each stage runs unless one before it failed. `objects` owns all that is made, until the end.
    failed = f.alloca(BOOL)
    store(failed, f.constant(False, BOOL))
    for stage in (_allocate, _call_main, _box):
        with f.when(~load(failed, BOOL)):
            stage(plan, objects, failed)
    root = load(objects, PTR, plan["result_count"] - 1)
    result = py.owned(select(load(failed, BOOL), 0, root))
    with f.loop(0, plan["result_count"]) as each:
        py.call(f, "Py_DecRef", load(objects, PTR, each.index))
    f.ret(result)


def _allocate(plan: _Struct, objects: Register, failed: Register) -> None:
    f = objects.function
    with _nodes(plan, "result") as (number, node):
        with f.when(node["kind"] < DescriptorKind.TUPLE):
            store(f["block"], _cell(f, node), node["slot"])
        with f.when((node["kind"] == DescriptorKind.ARRAY) & ~load(failed, BOOL)):
            shape = node["length"].convert(I32), node.pointer("items")
            array = py.new_array(node.pointer("dtype"), *shape)
            store(objects, array, number)
            store(failed, array == 0)
            with f.when(array != 0):
                store(f["block"], _field(array, py.ARRAY_DATA), node["slot"])


def _call_main(plan: _Struct, objects: Register, failed: Register) -> None:
    f = objects.function
    rest = offset(f["block"], plan["leaf_count"], PTR)
    store(rest, offset(f["block"], plan["scratch"]))
    with f.loop(0, plan["extra_count"]) as each:
        store(rest, load(plan.pointer("extras"), PTR, each.index), each.index + 1)

    def main() -> list[Register]:
        return [f.call(plan.pointer("main"), [f["block"]], I32)]

    def main_without_gil() -> list[Register]:
        thread = py.call(f, "PyEval_SaveThread")
        status = main()
        py.call(f, "PyEval_RestoreThread", thread)
        return status

    (status,) = f.choose(plan["release_gil"] != 0, main_without_gil, main)
    store(failed, status != 0)
    store(f["status"], status)
    with f.when(status == 1), f.when(py.call(f, "PyErr_Occurred") == 0):
        py.call(f, "PyErr_SetObject", py.pointer(f, IndexError), plan.pointer("message"))


def _box(plan: _Struct, objects: Register, failed: Register) -> None:
    f = objects.function
    with _nodes(plan, "result") as (number, node):
        cell, dtype, null = _cell(f, node), node.pointer("dtype"), f.constant(0, PTR)
        makers: dict[DescriptorKind, Callable[[], Register]] = {
            DescriptorKind.NUMPY_SCALAR: lambda: py.call(f, "PyArray_Scalar", cell, dtype, null),
            DescriptorKind.FLOAT: lambda: py.call(f, "PyFloat_FromDouble", load(cell, F64)),
            DescriptorKind.INT: lambda: py.call(f, "PyLong_FromLongLong", load(cell, I64)),
            DescriptorKind.BOOL: lambda: py.call(
                f, "PyBool_FromLong", load(cell, BOOL).convert(I64)
            ),
            DescriptorKind.TUPLE: lambda: _tuple(node, objects),
            DescriptorKind.NONE: lambda: py.owned(py.pointer(f, None)),
        }
        wanted = select(load(failed, BOOL), DescriptorKind.ARRAY, node["kind"])
        for kind, make in makers.items():
            with f.when(wanted == kind):
                made = make()
                store(objects, made, number)
                store(failed, made == 0)


def _tuple(node: _Struct, objects: Register) -> Register:
    f = objects.function
    made = py.call(f, "PyTuple_New", node["length"])
    with f.when(made != 0), f.loop(0, node["length"]) as each:
        child = load(objects, PTR, load(node.pointer("items"), I64, each.index))
        py.call(f, "PyTuple_SetItem", made, each.index, py.owned(child), returns=I32)
    return made


@contextmanager
def _nodes(plan: _Struct, role: str) -> Iterator[tuple[Register, _Struct]]:
    first = plan.pointer(f"{role}s")
    with first.function.loop(0, plan[f"{role}_count"]) as each:
        yield (
            each.index,
            _Struct(Descriptor, offset(first, each.index * len(Descriptor._fields), I64)),
        )


def _cell(f: Function, node: _Struct) -> Register:
    return offset(f["block"], _Struct(CallPlan, f["plan"])["cells"] + node["slot"] * CELL_BYTES)


def _field(instance: Register, place: int, element: Element = PTR) -> Register:
    return load(offset(instance, place), element)


def _require(condition: Register) -> None:
    with condition.function.when(~condition, rare=True):
        condition.function.ret(False)
