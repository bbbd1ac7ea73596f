import ctypes
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from every_case import CASES

from algrad.compiler.emit.intrinsics import INTRINSICS
from algrad.compiler.llvm import c_library
from algrad.compiler.llvm.engine import assembly, compile
from algrad.compiler.llvm.ir import F32, F64, I64, PTR, Module, store
from algrad.compiler.llvm.targets import runnable

UNARY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def adder(number):
    module = Module()
    f = module.function("add", {"x": I64}, returns=I64)
    f.ret(f["x"] + number)
    return module


def test_modules_compiled_in_many_threads_keep_their_own_names():
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(lambda number: compile(adder(number)), range(12)))
    del codes[::2]
    assert [UNARY(code.address("add"))(100) for code in codes] == list(range(101, 112, 2))


def test_a_module_calls_an_address_by_name():
    callback, module = UNARY(lambda x: 2 * x), Module()
    module.symbols["twice"] = ctypes.cast(callback, ctypes.c_void_p).value
    f = module.function("f", {"x": I64}, returns=I64)
    f.ret(f.call("twice", [f["x"]], I64))
    code = compile(module)
    assert UNARY(code.address("f"))(21) == 42


def test_code_is_unloaded_when_dropped():
    code = compile(adder(1))
    library, alive = code._library, weakref.ref(code)
    del code
    assert alive() is None
    assert library.closed


def test_broken_ir_and_unknown_names_raise():
    module = Module()
    module.function("f", {}).emit("%self = add i64 %self, 1")
    with pytest.raises(RuntimeError, match="own value"):
        compile(module)
    module = Module()
    module.function("f", {}).call("no_such_function", [])
    with pytest.raises(RuntimeError):
        compile(module)


def test_an_empty_module_can_be_the_first():
    script = "from algrad.compiler.llvm import engine, ir; engine.compile(ir.Module())"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif("sse2" not in runnable(), reason="needs x86 with AVX")
def test_code_is_for_the_modules_target():
    for name, wide in [("host", True), ("sse2", False)]:
        f = Module(runnable()[name]).function("f", {"x": (F64, 4)}, returns=(F64, 4))
        f.ret(f["x"] * f["x"])
        assert ("ymm" in assembly(f.module)) == wide


@pytest.mark.parametrize("target", runnable())
def test_every_c_function_that_an_intrinsic_calls_is_listed_and_links(target):
    module = Module(runnable()[target])
    for kind, rule in INTRINSICS.items():
        for element in (F32, F64) if "f" in rule.kinds and kind.name != "where" else ():
            name, count = f"test.{kind.name}.{element}", arity(kind)
            f = module.function(name, {f"x{i}": element for i in range(count)} | {"y": PTR})
            store(f["y"], rule.function(*f.parameters[:count]))
    # The assembler's names for what is called, or has its address taken to be called.
    pattern = r"^\s*(?:callq?|bl|movabsq)\s+\$?_?([a-z]\w*)"
    called = set(re.findall(pattern, assembly(module), re.MULTILINE))
    assert {"cbrtf", "fmod", "acos"} <= called <= c_library.NAMES
    compile(module)


def arity(kind):
    return next((len(case.args) for case in CASES if type(case.op) is kind), 1)
