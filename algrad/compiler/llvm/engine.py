"""Turns a module of IR into machine code, which lives as long as the object returned.

>>> import ctypes
>>> from algrad.compiler.llvm.ir import F64, Module
>>> module = Module()
>>> f = module.function("square", {"x": F64}, returns=F64)
>>> f.ret(f["x"] * f["x"])
>>> code = compile(module)
>>> ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address("square"))(3.0)
9.0

Unless a function asks for the optimiser, its IR goes straight to code generation. All that LLVM
built is freed once the code is loaded. Above level 0 the time grows with the square of the length
of a straight run of instructions, so a run of many thousands belongs in a `quick` function.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import llvmlite.binding as llvm

from algrad.algebra.locks import awaited_by_fork
from algrad.compiler.llvm import c_library, cpython_abi
from algrad.compiler.llvm.ir import Module
from algrad.compiler.llvm.targets import LLVM_VERSION, Target, host

__all__ = ["Code", "LinkError", "Target", "assembly", "compile", "host", "once"]

P = ParamSpec("P")
T = TypeVar("T")

_FOR_RUNTIME_DYLD = {"reloc": "static", "codemodel": "jitdefault", "jit": True}

if sys.maxsize < 2**32 or sys.byteorder != "little":
    raise ImportError("generated code needs a 64-bit little-endian processor")

_creating = awaited_by_fork(threading.RLock())
awaited_by_fork(llvm.ffi.lib._lock)  # llvmlite holds this around every call into LLVM.
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class LinkError(RuntimeError):
    """This machine will not load the code: it lacks a symbol, or forbids executable memory."""


def once(create: Callable[P, T]) -> Callable[P, T]:
    """Cache a function that compiles code for the whole process. The code is never freed.

    Threads take turns, or the loser of a race would be dropped while other code pointed to it.
    """

    @cache
    def cached(*args: P.args, **options: P.kwargs) -> T:
        cpython_abi.keep_forever(result := create(*args, **options))
        return result

    @wraps(create)
    def locked(*args: P.args, **options: P.kwargs) -> T:
        with _creating:
            return cached(*args, **options)  # type: ignore[arg-type]

    return locked


class Code:
    """Machine code in memory. Its addresses are valid only while this object is alive."""

    def __init__(self, library: llvm.JITLibraryBuilder) -> None:
        try:  # A JIT never forgets a library, so each library has its own.
            jit = llvm.create_lljit_compiler(use_jit_link=_has_jitlink(), suppress_errors=True)
            self._library = library.link(jit, "algrad")
        except RuntimeError as error:
            raise LinkError(str(error)) from None
        weakref.finalize(self, _unload, self._library, jit).atexit = False

    def address(self, name: str) -> int:
        """The address of a function of the module."""
        return int(self._library[name])


def compile(module: Module, level: int = 1) -> Code:
    """Generate and load code. Level 0 compiles fastest, and `quick` functions always get it."""
    library = llvm.JITLibraryBuilder().add_current_process()
    # The `optnone` attribute saves none of the time, so quick functions get their own object file.
    for own in sorted({function.level for function in module.functions.values()}):
        text, machine = module.text(own), _machine(module.target, level if own == 1 else own)
        with _context() as context, _parse(text, machine, context) as parsed:
            if own == 2:
                _optimise(parsed, machine)
            library.add_object_img(machine.emit_object(parsed))
    for name in module.functions:
        library.export_symbol(name)
    for name, address in (c_library.symbols() | module.symbols).items():
        library.import_symbol(name, address)
    return Code(library)


def assembly(module: Module, level: int = 1) -> str:
    """The machine code for a module, as text."""
    machine = _machine(module.target, level)
    with _context() as context, _parse(module.text(), machine, context) as parsed:
        return str(machine.emit_assembly(parsed))


def _optimise(parsed: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """LLVM's usual passes. Vectorising is left out, since it is slow and our loops have had it."""
    with llvm.create_pipeline_tuning_options(speed_level=2) as options:
        options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
        with llvm.create_pass_builder(machine, options) as b, b.getModulePassManager() as passes:
            passes.run(parsed, b)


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
    """A code generator. Threads can share it, because of llvmlite's lock.

    JITLink keeps code and constants together, which the small code model needs. The older linker,
    RuntimeDyld, may put them any distance apart, so it needs the large one: the default for a JIT.
    """
    model = {"reloc": "pic", "codemodel": "small"} if _has_jitlink() else _FOR_RUNTIME_DYLD
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, **model
    )


@cache
def _has_jitlink() -> bool:
    """Whether llvmlite has LLVM's newer linker. On Windows it does not."""
    try:
        llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True).close()
    except RuntimeError:
        return False
    return True


def _context() -> llvm.ContextRef:
    if LLVM_VERSION >= 17:
        return llvm.create_context()
    # llvmlite 0.44 has one switch for opaque pointers in the whole process, and Numba needs it off.
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
