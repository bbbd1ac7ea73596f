"""Runs a few lines of IR on NumPy arrays."""

import ctypes

import numpy as np

from algrad.compiler.llvm.engine import compile
from algrad.compiler.llvm.ir import PTR, Module, element_of, load, store


def run(body, *arrays, target=None, quick=False):
    """Call `body(f, *pointers)` to write a function, and run that on the arrays."""
    module = Module(target)
    f = module.function("test", {f"p{i}": PTR for i in range(len(arrays))}, quick=quick)
    body(f, *f.parameters)
    code = compile(module)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(code.address("test"))
    function(*(array.ctypes.data for array in arrays))


def elementwise(function, dtype, *arrays, lanes=1, **options):
    """The results of a function of registers, for arrays whose size `lanes` divides."""
    out = np.empty(arrays[0].size, dtype)

    def body(f, result, *pointers):
        with f.loop(0, out.size, lanes) as loop:
            xs = [load(p, element_of(x.dtype), loop.index, lanes) for p, x in zip(pointers, arrays)]
            value = function(*xs)
            assert value.element is element_of(dtype)
            store(result, value, loop.index)

    run(body, out, *arrays, **options)
    return out
