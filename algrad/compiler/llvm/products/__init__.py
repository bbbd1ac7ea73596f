"""Matrix products (GEMM) of static shapes, as functions of a module.

>>> import ctypes
>>> from algrad.compiler.llvm.engine import compile
>>> module = Module()
>>> a, b, c = np.array([[1.0, 0.0], [3.0, 4.0]]), np.array([[5.0, np.inf]]).T, np.empty((2, 1))
>>> callee = product(module, np.float64, (), 2, 1, 2, (2, 1), (1, 2), (1, 1), zero_wins=True)
>>> code, scratch = compile(module), np.empty(callee.scratch_bytes, np.uint8)
>>> run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(code.address(callee.name))
>>> run(*(x.ctypes.data for x in (a, b, c, scratch)))
>>> c.tolist()
[[5.0], [inf]]

From another function of the module, that is `f.call(callee.name, [a, b, c, scratch])`.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from algrad.compiler.llvm.ir import I64, PTR, Element, Function, Module, element_of, load, on_stack
from algrad.compiler.llvm.products.blocks import Task, add_stages, clear
from algrad.compiler.llvm.products.matrices import steps
from algrad.compiler.llvm.products.plan import ProductPlan, plan
from algrad.compiler.llvm.products.problem import BatchAxis, ProductProblem, Strides
from algrad.compiler.llvm.subnormals import flushed
from algrad.compiler.llvm.threads import parallel_for, thread_count

__all__ = ["ProductFunction", "product", "worth_blas"]


class ProductFunction(NamedTuple):
    """A function `void name(ptr a, ptr b, ptr c, ptr scratch)`, and the scratch that it needs."""

    name: str
    scratch_bytes: int


def product(
    module: Module,
    dtype: DTypeLike,
    batch: Sequence[int],
    m: int,
    n: int,
    k: int,
    a_strides: Sequence[int],
    b_strides: Sequence[int],
    c_strides: Sequence[int],
    *,
    threads: bool = True,
    accumulate: bool = False,
    zero_wins: bool = False,
    flush: bool = False,
) -> ProductFunction:
    """Add `c[*batch, m, n] = a[*batch, m, k] @ b[*batch, k, n]` to a module, unless it is there.

    Strides count elements, one for each axis, and may be negative, or zero in `a` and `b`. No two
    entries of `c` may share memory, with each other or with anything else. Scratch holds nothing
    between calls, and is best aligned to 64 bytes. A call also takes up to 128 KiB of stack.

    With `threads`, a product that is large enough uses the pool. With `accumulate`, it is added
    to `c`. With `zero_wins`, a term with a factor of zero is zero, even against NaN or infinity.
    With `flush`, subnormal numbers may count as zero.
    """
    element = element_of(dtype)
    if element.kind != "f":
        raise TypeError(f"products are of float32 or float64, not {np.dtype(dtype)}")
    problem = _problem(element, batch, (m, n, k), a_strides, b_strides, c_strides)
    options = "".join(compress("tazf", (threads, accumulate, zero_wins, flush)))
    layout = [*problem.batch, (problem.m, problem.n, problem.k), problem.a, problem.b, problem.c]
    name = f"product.{element}.{options}." + ".".join("_".join(map(str, part)) for part in layout)

    if 0 in (*batch, m, n, k):
        if name not in module.functions:
            f = module.function(name, _PARAMETERS)
            if not accumulate and 0 not in (*batch, m, n):
                clear(problem, element, f["c"])
        return ProductFunction(name, 0)

    chosen = plan(problem, module.target, thread_count() if threads else None)
    if name not in module.functions:
        f = module.function(name, _PARAMETERS, quick=chosen.shares and not chosen.staged)
        _emit(f, chosen, element, accumulate, zero_wins, flush)
    staged_entries = problem.count * chosen.splits * problem.m * problem.n if chosen.staged else 0
    return ProductFunction(name, staged_entries * element.bytes)


def worth_blas(dtype: DTypeLike, batch: Sequence[int], m: int, n: int, k: int) -> bool:
    """Whether a product is so large that it is better left to NumPy.

    On two cores, OpenBLAS is level with `product` for sides of 512, and from 1024 it is 10 to 20%
    ahead. Its threads spin against ours after a call, which slows the rest of a program far more.
    """
    return min(m, n, k) >= 512 and m * n * k >= 1024**3


_PARAMETERS = dict.fromkeys(["a", "b", "c", "scratch"], PTR)


def _problem(
    element: Element, batch: Sequence[int], sizes: tuple[int, int, int], *strides: Sequence[int]
) -> ProductProblem:
    if any(len(each) != len(batch) + 2 for each in strides):
        raise ValueError(f"each matrix needs {len(batch) + 2} strides, but they are {strides}")
    shape = (*batch, *sizes[:2])
    if all(shape) and any(size > 1 and not stride for size, stride in zip(shape, strides[2])):
        raise ValueError(f"a result of shape {shape} cannot have the strides {strides[2]}")
    axes = tuple(BatchAxis(*axis) for axis in zip(batch, *strides))
    a, b, c = (Strides(*each[-2:]) for each in strides)
    return ProductProblem(element.bytes, axes, *sizes, a, b, c).simplified()


def _emit(
    f: Function, plan: ProductPlan, element: Element, accumulate: bool, zero_wins: bool, flush: bool
) -> None:
    a, b = (f["b"], f["a"]) if plan.transposed else (f["a"], f["b"])
    addresses, count = [a, b, f["scratch" if plan.staged else "c"]], math.prod(plan.grid)
    if plan.threaded and count > 1:
        task = f.module.function(
            f"{f.name}.task", {"context": PTR, "index": I64}, quick=plan.shares
        )
        context = on_stack(addresses)
        a, b, c = (load(task["context"], PTR, i) for i in range(len(addresses)))
        with flushed(task, flush):
            Task(task, plan, element, accumulate, zero_wins).emit(a, b, c, task["index"])
        parallel_for(f, task, context, count)
    else:
        with flushed(f, flush), steps(f.constant(count)) as index:
            Task(f, plan, element, accumulate, zero_wins).emit(a, b, addresses[2], index)
    if plan.staged:
        add_stages(plan, element, f["scratch"], f["c"], accumulate)
