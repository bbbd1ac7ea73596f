"""Turns a module of IR into machine code, which lives as long as the object returned.

>>> import ctypes
>>> from algrad.compiler.llvm.ir import F64, Module
>>> module = Module()
>>> f = module.function("square", {"x": F64}, returns=F64)
>>> f.ret(f["x"] * f["x"])
>>> code = compile(module)
>>> ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address("square"))(3.0)
9.0

No optimisation pass runs: the IR goes straight to code generation, and all that LLVM built on the
way is freed once the code is loaded. Above level 0 the time grows with the square of the length
of a straight run of instructions, so a run of many thousands belongs in a `quick` function.
"""

import weakref
from functools import cache

import llvmlite.binding as llvm

from algrad.compiler.llvm.ir import Module
from algrad.compiler.llvm.targets import Target, host

__all__ = ["Code", "Target", "assembly", "compile", "host"]

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Code:
    """Machine code in memory. Its addresses are valid only while this object is alive."""

    def __init__(self, library: llvm.JITLibraryBuilder) -> None:
        # A JIT never forgets a library, so each has its own. JITLink keeps code and constants
        # together, which the small code model needs.
        jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._library = library.link(jit, "algrad")
        weakref.finalize(self, _unload, self._library, jit).atexit = False

    def address(self, name: str) -> int:
        """The address of a function of the module."""
        return int(self._library[name])


def compile(module: Module, level: int = 1) -> Code:
    """Generate and load code. Level 0 compiles fastest, and `quick` functions always get it."""
    library = llvm.JITLibraryBuilder().add_current_process()
    # The `optnone` attribute saves none of the time, so quick functions get their own object file.
    for quick in sorted({function.quick for function in module.functions.values()}):
        text, machine = module.text(quick), _machine(module.target, 0 if quick else level)
        with llvm.create_context() as context, _parse(text, machine, context) as parsed:
            library.add_object_img(machine.emit_object(parsed))
    for name in module.functions:
        library.export_symbol(name)
    for name, address in module.symbols.items():
        library.import_symbol(name, address)
    return Code(library)


def assembly(module: Module, level: int = 1) -> str:
    """The machine code for a module, as text."""
    machine = _machine(module.target, level)
    with llvm.create_context() as context, _parse(module.text(), machine, context) as parsed:
        return str(machine.emit_assembly(parsed))


def _unload(library: llvm.ResourceTracker, jit: llvm.LLJIT) -> None:
    library.close()
    jit.close()


def _parse(text: str, machine: llvm.TargetMachine, context: llvm.ContextRef) -> llvm.ModuleRef:
    parsed = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}', context)
    try:
        parsed.verify()  # Code generation would abort the process on broken IR.
    except RuntimeError:
        parsed.close()
        raise
    return parsed


@cache
def _machine(target: Target, level: int) -> llvm.TargetMachine:
    # llvmlite holds one lock around every call into LLVM, so threads can share a machine.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
    )
