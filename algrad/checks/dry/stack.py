"""What the call stack says about the operation that a dry run is at."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import FrameType

from algrad.algebra.arraytype import Data
from algrad.checks.dry.holdings import parts_of
from algrad.frontends.translation.observer import BATCH_NORM
from algrad.introspection import outer_frames


def model_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the model's call, from the innermost."""
    return outer_frames(frame, until="algrad.checks.dry.model_run")


def is_in_batch_norm() -> bool:
    """Only a name tells batch normalisation from a layer normalisation over the wrong axis."""
    return any(
        BATCH_NORM.search(frame.f_code.co_qualname) for frame in model_frames(sys._getframe(1))
    )


def layer_at(frames: Iterable[FrameType]) -> str:
    """The innermost layer that is running, as "Net.blocks[2] (Linear)"; empty for a whole model."""
    methods = (f for f in frames if f.f_code.co_varnames[:1] in (("self",), ("function",)))
    running = [f.f_locals.get(f.f_code.co_varnames[0]) for f in methods][::-1]
    if modules := [x for x in running if hasattr(type(x), "named_modules")]:
        return _submodule_at(modules)
    path, holder = "", None
    for x in running:
        if x is holder or not (callable(x) or parts_of(x)):
            continue
        if holder is not None and (place := _place_of(x, holder, 3)):
            path, holder = (path or type(holder).__name__) + place, x
        elif not path:
            holder = x
    return path and f"{path} ({getattr(holder, '__name__', type(holder).__name__)})"


def _submodule_at(modules: list[Data]) -> str:
    """The innermost of these modules of PyTorch, under the name that the outermost has for it."""
    root, layer = modules[0], modules[-1]
    name = next((name for name, x in root.named_modules() if x is layer), "")
    return name and f"{type(root).__name__}.{name} ({type(layer).__name__})"


def _place_of(x: Data, holder: Data, depth: int) -> str:
    """Where an object holds `x`, itself or in its containers."""
    for key, item in (parts_of(holder) or {}).items():
        is_container = depth > 1 and issubclass(type(item), list | tuple | dict)
        rest = _place_of(x, item, depth - 1) if is_container else ""
        if item is x or rest:
            return (f"[{key!r}]" if isinstance(holder, list | tuple | dict) else f".{key}") + rest
    return ""
