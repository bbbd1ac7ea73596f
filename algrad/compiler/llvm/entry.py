"""The entry from Python: a builtin function around compiled code, with little call overhead.

The code is `i32 main(ptr table)`. The table holds a pointer to each input, to each output (in the
order in which the nest is written), to the scratch block, and then the `extras`. Scalars also go
by pointer: a Python float is an f64, an int an i64, and a bool a byte. Inputs are read-only.

>>> from algrad.compiler.llvm import engine
>>> from algrad.compiler.llvm.ir import F64, I32, PTR, Module, load, reduce, store
>>> module = Module()
>>> f = module.function("main", {"table": PTR}, returns=I32)
>>> x, scale, total, y = (load(f["table"], PTR, at=i) for i in range(4))
>>> scaled = load(x, F64, lanes=2) * load(scale, F64)
>>> store(total, reduce("add", scaled))
>>> store(y, scaled)
>>> f.ret(0)
>>> pair = ArraySpec(np.dtype("float64"), (2,))
>>> run = builtin(engine.compile(module), inputs=[pair, float], outputs=(np.float64, pair))
>>> run(np.array([1.0, 2.0]), 10.0)
(np.float64(30.0), array([10., 20.]))
>>> run(np.array([1.0, 2.0]), 10)
NotImplemented

A wrapper reaches its latest builtin with no Python frame if its class has
`__slots__ = ("__call__", ...)` and it assigns `self.__call__ = builtin(..., otherwise=slow)`.
Arguments that do not fit then go to `slow`, which finds or compiles another builtin. If `slow`
refers to the wrapper only weakly, the code is freed without waiting for the garbage collector.
`slow` must not hand the arguments back to a builtin that may refuse them, or it will recurse.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from algrad.compiler.llvm import trampoline
from algrad.compiler.llvm.engine import Code
from algrad.compiler.llvm.trampoline import ALIGNMENT, CallPlan, Descriptor, DescriptorKind


class ArraySpec(NamedTuple):
    """Exactly an ndarray of this dtype and shape, C-contiguous and aligned."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


Leaf: TypeAlias = ArraySpec | type
"""An array, or a scalar of exactly this type: `float`, `int`, `bool` or one of NumPy's numbers."""

Nest: TypeAlias = "Leaf | tuple[Nest, ...] | None"
"""The structure to return. `None` is returned as it is, and has no slot in the table."""

_PYTHON_SCALARS: dict[type, DescriptorKind] = {
    float: DescriptorKind.FLOAT,
    int: DescriptorKind.INT,
    bool: DescriptorKind.BOOL,
}


def builtin(
    code: Code,
    inputs: Sequence[Leaf],
    outputs: Nest,
    *,
    scratch_bytes: int = 0,
    extras: Sequence[int] = (),
    release_gil: bool = False,
    index_error: str = "index out of range",
    keep: object = None,
    otherwise: Callable[..., Any] | None = None,
    exits: list[Callable[..., Any]] | None = None,
) -> Callable[..., Any]:
    """A function that checks its arguments, runs `main` and returns fresh outputs.

    Arguments that do not fit `inputs` are passed to `otherwise`, or get `NotImplemented`. If `main`
    returns 1, the function raises the exception that `main` set, or else `IndexError(index_error)`.
    If it returns `FIRST_EXIT + i`, the arguments go to `exits[i]`, which may be replaced later.
    Scratch is aligned to 64 bytes and is not cleared. `keep` lives as long as the function: it is
    for the owners of `extras` and of addresses in the code.
    """
    layout = _DescriptorBuilder()
    guards = [layout.leaf(leaf) for leaf in inputs]
    layout.nest(outputs)
    # The block holds the table, a cell and an object for each node, and then the scratch.
    cells = 8 * (layout.leaves + 1 + len(extras))
    objects = cells + trampoline.CELL_BYTES * layout.leaves
    scratch = -(-(objects + 8 * len(layout.results)) // ALIGNMENT) * ALIGNMENT
    plan = CallPlan(
        main=code.address("main"),
        release_gil=release_gil,
        message=id(index_error),
        otherwise=0 if otherwise is None else id(otherwise),
        exits=id(exits),
        inputs=layout.words([word for node in guards for word in node]),
        input_count=len(guards),
        results=layout.words([word for node in layout.results for word in node]),
        result_count=len(layout.results),
        extras=layout.words(extras),
        extra_count=len(extras),
        leaf_count=layout.leaves,
        block_bytes=scratch + scratch_bytes + ALIGNMENT,
        cells=cells,
        objects=objects,
        scratch=scratch,
    )
    shared, words = trampoline.compiled(), np.array(plan, np.int64)
    # The shared blocks may have grown for this function alone, so they must not outlive it.
    weakref.finalize(words, shared.trim).atexit = False
    return shared.method.bind((words, (code, layout.kept, index_error, otherwise, exits, keep)))


class _DescriptorBuilder:
    """Describes inputs and outputs as `Descriptor`s, and keeps what those point to."""

    def __init__(self) -> None:
        self.leaves = 0
        self.results: list[Descriptor] = []
        self.kept: list[object] = []

    def words(self, numbers: Sequence[int]) -> int:
        array = np.array(numbers, np.int64)
        self.kept.append(array)
        return array.ctypes.data

    def leaf(self, leaf: Leaf) -> Descriptor:
        slot = self.leaves
        self.leaves += 1
        if leaf in _PYTHON_SCALARS:
            return Descriptor(_PYTHON_SCALARS[leaf], slot, id(leaf))
        dtype = np.dtype(leaf.dtype if isinstance(leaf, ArraySpec) else leaf)
        if dtype.kind not in "biufc" or not dtype.isnative:
            raise TypeError(f"compiled code takes numbers in native byte order, not {leaf}")
        self.kept += [leaf, dtype]
        if not isinstance(leaf, ArraySpec):
            return Descriptor(DescriptorKind.NUMPY_SCALAR, slot, id(leaf), id(dtype))
        shape = self.words(leaf.shape)
        return Descriptor(
            DescriptorKind.ARRAY, slot, id(np.ndarray), id(dtype), len(leaf.shape), shape
        )

    def nest(self, nest: Nest) -> int:
        """Add the results for a nest, children first, and give the number of its root."""
        if nest is None:
            node = Descriptor(DescriptorKind.NONE)
        elif isinstance(nest, ArraySpec | type):
            node = self.leaf(nest)
        else:
            children = [self.nest(child) for child in nest]
            node = Descriptor(
                DescriptorKind.TUPLE, length=len(children), items=self.words(children)
            )
        self.results.append(node)
        return len(self.results) - 1
