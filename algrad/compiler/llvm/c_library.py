"""The functions of the C library that generated code may call, and where they are on Windows."""

import ctypes
import sys
from functools import cache

LIBM = frozenset({
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
})  # fmt: skip
"""The mathematical functions that IR may call by name. Each has a float32 form that ends in f."""

# LLVM itself calls these, where a processor has no instruction for them.
_IMPLICIT = frozenset({"fmod", "floor", "ceil", "trunc", "rint"})

NAMES = frozenset(name + suffix for name in LIBM | _IMPLICIT for suffix in ("", "f"))


@cache
def symbols() -> dict[str, int]:
    """The addresses that the linker should not look for by itself.

    On Windows it would take each name from whichever loaded library has it first, which may be the
    old msvcrt.dll.
    """
    found: dict[str, int] = {}
    if sys.platform == "win32":
        library = ctypes.CDLL("ucrtbase")
        for name in NAMES:
            function = library[name]
            found[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
    return found
