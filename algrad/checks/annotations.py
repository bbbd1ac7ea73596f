"""Specs from a function's annotations: `Annotated[np.ndarray, "n d"]`, and jaxtyping's."""

from __future__ import annotations

import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from types import ModuleType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

from algrad.algebra.arraytype import FLOAT, ArrayType, DType
from algrad.algebra.trees import Tree, leaves_of
from algrad.checks.dry.declared import Declared
from algrad.checks.dry.libraries import library_of_class
from algrad.checks.dry.request import ALGEBRA, map_specs, takes_algebra
from algrad.errors import UsageError
from algrad.frontends.libraries import forward_of
from algrad.shapes.sizes import names_of
from algrad.shapes.specs import parse_spec

Hint: typing.TypeAlias = Any

_DEFAULTS = {"torch": "float32 int64 complex64 uint8", "jax": "float32 int32 complex64 uint32"}
_NUMPY_DEFAULTS = "float64 int64 complex128 uint64"


class Specs(NamedTuple):
    args: tuple[Tree, ...]
    options: dict[str, Tree]
    out: Tree


def annotated_specs(f: Callable[..., Tree], library: str | None = None) -> Specs:
    """What to pass `f`, and what it declares. A parameter with no spec keeps its default."""
    f = forward_of(f)
    hints, serials = _hints(f), count(1)
    as_input = partial(_as_input, defaults=_DEFAULTS.get(library or "", _NUMPY_DEFAULTS))
    args: list[Tree] = []
    options: dict[str, Tree] = {}
    for i, (name, parameter) in enumerate(inspect.signature(f).parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        spec = map_specs(as_input, _spec(hints.get(name), serials))
        if spec is None and parameter.default is parameter.empty:
            spec = ALGEBRA if i == 0 and takes_algebra(parameter) else _unspecified(name, hints)
        if parameter.kind is not parameter.KEYWORD_ONLY and len(args) == i and spec is not None:
            args.append(spec)
        elif spec is not None:
            options[name] = spec
    out = None if _changes_result(f) else _spec(hints.get("return"), serials)
    return Specs(tuple(args), options, out)


def annotated_library(f: Callable[..., Tree]) -> str | None:
    """The library whose arrays the annotations name, as `Float[torch.Tensor, "n d"]` does."""

    def named_in(hint: Hint) -> Iterator[str | None]:
        yield library_of_class(hint.array_type if _is_jaxtyping(hint) else hint)
        for argument in get_args(hint):
            yield from named_in(argument)

    hints = _hints(forward_of(f)).values()
    return next((name for hint in hints for name in named_in(hint) if name), None)


def annotated_functions(module: ModuleType) -> dict[str, Callable[..., Tree]]:
    """The functions that a module defines and whose parameters have specs.

    A class of PyTorch counts if its `forward` has them, and it can be made with no arguments.
    """
    return {
        name: f
        for name, f in vars(module).items()
        if callable(f)
        and getattr(f, "__module__", None) == module.__name__
        and inspect.isfunction(inspect.unwrap(source := _forward_of_class(f) or f))
        and not _is_transformed_by_library(f)
        and _is_annotated(source)
    }


def _forward_of_class(kind: object) -> Callable[..., Tree] | None:
    if not (isinstance(kind, type) and library_of_class(kind) == "torch"):
        return None
    try:
        inspect.signature(kind).bind()
    except (TypeError, ValueError):
        return None
    return getattr(kind, "forward", None) if hasattr(kind, "named_modules") else None


def _is_transformed_by_library(f: Callable[..., Tree]) -> bool:
    """Whether it is such as `jax.vmap(g)`, which has the annotations of `g` and other shapes."""
    home = getattr(f, "__globals__", {}).get("__name__", "")
    is_own = home.startswith(("jax.", "torch._functorch.apis"))
    return is_own or (hasattr(f, "__wrapped__") and _is_transformed_by_library(f.__wrapped__))


def names_in_annotations(f: Callable[..., Tree]) -> frozenset[str]:
    types = [x for x in leaves_of(annotated_specs(f)[:2]) if isinstance(x, ArrayType)]
    return names_of(*(n for of in types for n in of.shape))


def _is_annotated(f: Callable[..., Tree]) -> bool:
    written = [p.annotation for p in inspect.signature(f).parameters.values()]
    postponed = [h for h in written if isinstance(h, str)]
    try:
        return any(_holds_spec(h) for name, h in _hints(f).items() if name != "return")
    except UsageError:
        return any(re.search(r"""\[.*,\s*["']""", text) for text in postponed)


def _holds_spec(hint: Hint) -> bool:
    origin: object = get_origin(hint)
    if origin is Annotated and _text_of(hint) is not None:
        return True
    return _is_jaxtyping(hint) or any(map(_holds_spec, get_args(hint)))


def _changes_result(f: Callable[..., Tree]) -> bool:
    """Whether a transform has given `f` the annotations of a function with another result."""
    if not hasattr(f, "__wrapped__"):
        return False
    home = f.__globals__["__name__"] if inspect.isfunction(f) else type(f).__module__
    package, _, module = home.rpartition(".")
    changes = package == "algrad.transforms" and module not in ("jit", "control", "custom")
    return changes or _is_transformed_by_library(f) or _changes_result(f.__wrapped__)


def _hints(f: Callable[..., Tree]) -> dict[str, Hint]:
    source = inspect.unwrap(getattr(f, "func", f))
    source = source if inspect.isroutine(source) else type(source).__call__
    try:
        return typing.get_type_hints(source, include_extras=True)
    except (NameError, SyntaxError, TypeError, AttributeError) as error:
        raise UsageError(
            f"the annotations of {getattr(f, '__name__', f)} cannot be read: {error}",
            "Import the names in them at the top of the module, or give the specs to check.",
        ) from None


def _unspecified(name: str, hints: dict[str, Hint]) -> Tree:
    if hints.get(name) is float:
        return ArrayType((), FLOAT, weak=True)
    raise UsageError(
        f"there is no spec for the parameter {name}",
        f'Write {name}: Annotated[np.ndarray, "n d"], give it a default, or give check the specs.',
    )


def _spec(hint: Hint, serials: Iterator[int]) -> Tree:
    """A `Declared`, a tuple of them, or None where the hint says nothing of shapes."""
    origin: object = get_origin(hint)
    arguments = get_args(hint)
    if origin is Annotated:
        if (text := _text_of(hint)) is None:
            return _spec(arguments[0], serials)
        shape, dtype = parse_spec(text)
        return Declared(shape, _dtypes_in(arguments[0]) if dtype is None else (dtype,))
    if _is_jaxtyping(hint):
        axes = [_translated(axis, hint.dim_str, serials) for axis in hint.dim_str.split()]
        return Declared(parse_spec(f"[{' '.join(axes)}]")[0], _family(hint))
    if origin in (Union, UnionType):
        return next((spec for x in arguments if (spec := _spec(x, serials)) is not None), None)
    if origin is tuple and ... not in arguments:
        items = tuple(_spec(x, serials) for x in arguments)
        if any(item is not None for item in items):
            return tuple(Declared(()) if x in (float, int) else s for x, s in zip(arguments, items))
    return None


def _text_of(hint: Hint) -> str | None:
    """The spec in an `Annotated` array type. A string beside `int` or `str` is not a spec."""
    base, *extras = get_args(hint)
    text = next((extra for extra in extras if isinstance(extra, str)), None)
    is_array = (get_origin(base) or base) not in (int, float, str, bool, bytes, list, dict, tuple)
    return text if is_array or (base is float and text == "") else None


def _dtypes_in(base: Hint) -> tuple[DType, ...]:
    """The dtype in `NDArray[np.float32]`."""
    for argument in get_args(base):
        if isinstance(argument, type) and argument in np.sctypeDict.values():
            return (np.dtype(argument),)
        if found := _dtypes_in(argument):
            return found
    return ()


def _is_jaxtyping(hint: Hint) -> bool:
    jaxtyping = sys.modules.get("jaxtyping")
    return bool(jaxtyping and isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray))


def _translated(axis: str, whole: str, serials: Iterator[int]) -> str:
    """A jaxtyping axis as a size. `#d` is checked at its full size, and `*batch` as one axis."""
    if "{" in axis or "?" in axis:
        raise UsageError(
            f'the axis {axis} in "{whole}" depends on the arguments, and a dry run has none',
            "Give it a name, or give check the specs.",
        )
    name = axis.rpartition("=")[2].lstrip("#*")
    if axis == "...":
        return "_leading"
    return f"_{next(serials)}" if name.startswith("_") or not name else name


def _family(hint: Hint) -> tuple[DType, ...]:
    """The dtypes that a jaxtyping hint such as `Float` allows."""
    if not isinstance(hint.dtypes, list | tuple):
        return ()
    names = ["float16"] if list(hint.dtypes) == ["bfloat16"] else hint.dtypes
    known = [name for name in names if name in np.sctypeDict and np.dtype(name).kind in "biufc"]
    if not known:
        raise UsageError(f"NumPy has no dtype for {hint.__name__}")
    return tuple(dict.fromkeys(np.dtype(name) for name in known))


def _as_input(spec: Declared, defaults: str) -> ArrayType:
    """The input for a spec. Of several allowed dtypes, it takes the library's default."""
    usual = list(map(np.dtype, defaults.split()))
    allowed = [dtype for dtype in usual if dtype in spec.dtypes]
    return ArrayType(spec.shape, next(iter([*allowed, *spec.dtypes, *usual])))
