"""Adds to the error of a conversion whose code it was in, and whether `adapt` would mend it."""

from __future__ import annotations

import builtins
import inspect
import re
import sys
from traceback import walk_tb
from types import FrameType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import callee_at, site_at
from algrad.errors import AlgradError, Location, is_users
from algrad.frontends.adapt import is_adapted
from algrad.frontends.adapt.targets import OPAQUE
from algrad.frontends.drop_ins import ROOTS, has_drop_in, original_of
from algrad.frontends.drop_ins.interpolators import is_interpolator_class
from algrad.introspection import CONVERSION_METHODS, frame_module, frame_package, outer_frames

_REJECTED = re.compile(r"(not|got) '?Value\b")  # in the words of CPython, and of Cython


def advise_on_conversion(error: AlgradError) -> None:
    """Rewrite the advice of `error`, which is being raised now."""
    stack = list(outer_frames(sys._getframe(1)))
    depth = next((i for i, frame in enumerate(stack) if is_users(frame)), None)
    if not depth or site_at(stack[depth]).instruction.argrepr == "%":  # a format, as in "%f" % x
        return
    frame, called = stack[depth], stack[depth - 1]
    name, callee = _callee(frame)
    if callee is None and frame_package(called) in ROOTS:  # as in splines[i](x)
        name, callee = _function_of(called)
    inside, caller = _around_transform(stack[depth:])
    package = frame_package(frame)
    if is_interpolator_class(kind := type(called.f_locals.get("self"))):
        error.advice = (
            f"This {kind.__name__} is SciPy's own. Build it with algrad.scipy.interpolate, which "
            "takes values,\n  or in a module that `ag.adapt` has already adapted."
        )
    elif _is_opaque(callee) and called.f_code.co_name in CONVERSION_METHODS:
        error.advice = f"{name} is compiled code, such as C, which cannot be adapted.\n  {OPAQUE}"
    elif _is_opaque(callee) and frame_package(called) != "algrad":
        error.advice = f"algrad has no version of {name}, so adapt does not help.\n  {OPAQUE}"
    elif is_adapted(frame):
        error.advice = _out_of_reach(frame, name, callee)
    elif caller and package not in ("", "__main__", frame_package(caller)):
        error.advice = (
            f"This line is in {package}. `ag.adapt({package})` makes it take algrad's values, "
            "with no edit."
        )
    else:
        is_here = package in ("", "__main__") or (caller and caller.f_globals is frame.f_globals)
        target = "__name__" if is_here else package
        error.advice += f"\n  Or leave the code as it is, and call `ag.adapt({target})`."
    if frame_package(inside) != package:
        line = Location(inside.f_code, inside.f_lineno, inside.f_lasti)
        error.advice = f"called from {line}\n  {error.advice}"


def explain_rejection(error: BaseException) -> None:
    """Add a note to the `TypeError` of compiled code that takes nothing but a real ndarray."""
    frame = [frame for frame, _ in walk_tb(error.__traceback__)][-1]
    is_call = "CALL" in site_at(frame).instruction.opname and frame_package(frame) != "algrad"
    if is_call and _REJECTED.search(str(error)) and not hasattr(error, "__notes__"):
        name = ".".join(callee_at(frame)) or "The function that this line calls"
        error.add_note(
            f"  {name} is compiled code, such as C, which cannot be adapted.\n  {OPAQUE}"
        )


def _around_transform(stack: list[FrameType]) -> tuple[FrameType, FrameType | None]:
    """The function that the innermost transform was given, and the code that called that."""
    for i, frame in enumerate(stack):
        if frame_module(frame).startswith(("algrad.transforms", "algrad.checks")):
            return next(filter(is_users, stack[i::-1])), next(filter(is_users, stack[i:]), None)
    return stack[0], None


def _callee(frame: FrameType) -> tuple[str, Data]:
    """The name and the function that `frame` is calling, found without running any code."""
    parts = callee_at(frame)
    if not parts:
        return "", None
    found = original_of({**vars(builtins), **frame.f_globals, **frame.f_locals}.get(parts[0]))
    for part in parts[1:]:
        look_up = getattr if type(found) is ModuleType else inspect.getattr_static
        found = original_of(look_up(found, part, None))
    return ".".join(parts), found


def _function_of(frame: FrameType) -> tuple[str, Data]:
    """The name of the function that `frame` is running, and that function or its class."""
    name = frame.f_code.co_qualname.partition(".")[0]
    return name, frame.f_globals.get(name)


def _is_opaque(f: Data) -> bool:
    """Whether `f` converts its arguments, whichever of the modules around it are adapted."""
    owner = getattr(f, "__objclass__", f)
    is_harmless = owner is np.ndarray or getattr(owner, "__module__", None) == "builtins"
    return callable(f) and not is_harmless and not has_drop_in(f)


def _is_a_write(frame: FrameType) -> bool:
    instruction = site_at(frame).instruction
    return instruction.opname.startswith("STORE_") or instruction.argrepr.endswith("=")


def _out_of_reach(frame: FrameType, name: str, callee: Data) -> str:
    """Why a conversion happened although its module is adapted."""
    module = frame.f_globals.get("__name__", "This module")
    if has_drop_in(callee):
        return (
            f"{module} is adapted, but {name} is still the original here. Either it was stored in "
            "a place\n  that adapt does not reach, or the module compares it with `is`. Call it "
            "through its own module, as in math.exp(x)."
        )
    if _is_a_write(frame):
        return (
            f"{module} is adapted, but an array that was made outside the transform, or by other "
            "code, cannot\n  take a value. Write to a copy of it that the function makes with "
            "np.array."
        )
    return (
        f"{module} is adapted, so this line reaches something that adapt does not: compiled code, "
        f"or a\n  function such as math.exp that was stored earlier.\n  {OPAQUE}"
    )
