"""Turns a module of IR into machine code, which lives as long as the object returned.

>>> import ctypes
>>> from algrad.compiler.llvm.ir import F64, Module
>>> module = Module()
>>> f = module.function("square", {"x": F64}, returns=F64)
>>> f.ret(f["x"] * f["x"])
>>> code = compile(module)
>>> ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address("square"))(3.0)
9.0

No optimisation pass runs: the IR goes straight to code generation. The object file is linked
into one JIT that the process shares, and everything else that LLVM built is freed at once.
"""

import itertools
import threading
from functools import cache

import llvmlite.binding as llvm

from algrad.compiler.llvm.ir import Module
from algrad.compiler.llvm.targets import Target, host

__all__ = ["Code", "Target", "assembly", "compile", "host"]

_library_numbers = itertools.count()
_starting = threading.Lock()


class Code:
    """Machine code in memory. Its addresses are valid only while this object is alive."""

    def __init__(self, library: llvm.ResourceTracker, jit: llvm.LLJIT) -> None:
        self._library = library
        self._jit = jit

    def address(self, name: str) -> int:
        """Where a function of the module starts."""
        return int(self._library[name])


def compile(module: Module, level: int = 1) -> Code:
    """Generate and load code. Level 0 is soonest, and `function(quick=True)` always gets it."""
    library = llvm.JITLibraryBuilder().add_current_process()
    with llvm.create_context() as context, _parse(module, context) as parsed:
        library.add_object_img(_machine(module.target, level).emit_object(parsed))
    for name in module.functions:
        library.export_symbol(name)
    for name, address in module.symbols.items():
        library.import_symbol(name, address)
    with _starting:
        jit = _jit()
    return Code(library.link(jit, f"algrad{next(_library_numbers)}"), jit)


def assembly(module: Module, level: int = 1) -> str:
    """The machine code that `compile` would load, as text."""
    with llvm.create_context() as context, _parse(module, context) as parsed:
        return str(_machine(module.target, level).emit_assembly(parsed))


def _parse(module: Module, context: llvm.ContextRef) -> llvm.ModuleRef:
    layout = _machine(module.target, 0).target_data
    parsed = llvm.parse_assembly(f'target datalayout = "{layout}"\n{module.text()}', context)
    try:
        parsed.verify()  # Code generation would abort the process on broken IR.
    except RuntimeError:
        parsed.close()
        raise
    return parsed


@cache
def _machine(target: Target, level: int) -> llvm.TargetMachine:
    # llvmlite holds one lock around every call into LLVM, so threads can share a machine.
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
    )


@cache
def _jit() -> llvm.LLJIT:
    # JITLink keeps code and constants together, which the small code model needs.
    jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    jit._owned = True  # Never disposed: code may be dropped, or running, as the process exits.
    return jit
