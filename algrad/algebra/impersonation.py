"""Under a transform, a value answers Python's questions as the object that it stands for would.

Code often branches on `isinstance(x, np.ndarray)` or `np.isscalar(x)`, or looks a number up in a
dict. If a value answered for itself, the transform would silently run another branch.
"""

from __future__ import annotations

from numbers import Number
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import uses, views
from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import callee_at
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.handlers import RERUNS
from algrad.algebra.operations.guard import Guard
from algrad.algebra.sparse_protocol import is_in_sparse_operator
from algrad.errors import NeedsDataError, is_users_own
from algrad.introspection import package_of
from algrad.packages import NOT_IMPERSONATED

if TYPE_CHECKING:
    from algrad.algebra.value import Value

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def apparent_class(value: Value, asker: FrameType) -> type:
    """What `value.__class__` gives the code in the frame `asker`, and so what `isinstance` sees."""
    module = asker.f_globals.get("__name__", "")
    if module == "abc" and asker.f_back:  # `isinstance(x, numbers.Real)` passes through it
        return apparent_class(value, asker.f_back)
    if package_of(module) in NOT_IMPERSONATED and asker.f_code.co_name != "isscalar":
        return type(value)
    if not value.algebra.stands_in or is_in_sparse_operator(asker.f_back):  # through `isscalar`
        return type(value)
    base: Data = value
    while is_value(base.payload):
        base = base.payload
    data = base.payload
    if not (base.algebra.is_abstract or isinstance(data, np.ndarray | np.generic | int | float)):
        return type(data) if isinstance(data, Number) else type(value)
    if not views.is_scalar(value):
        return np.ndarray
    return _PYTHON_TYPES[value.dtype.kind] if value.weak else value.dtype.type


def hash_of(value: Value, asker: FrameType) -> int:
    """A scalar hashes as its number does, and raises if that is unknown or has a derivative.

    An array hashes by identity. So does a scalar that goes to `functools.cache`: a miss there is
    always right, and a hit would give a result that has no derivative.
    """
    if value.shape or not value.algebra.stands_in or _is_calling_a_cache(asker):
        return object.__hash__(value)
    return hash(np.asarray(contents_of(value, uses.HASH)).item())


def digits_of(value: Value, asker: FrameType) -> str | None:
    """The text of an integer, which code may use in a key or a name. `print` needs no guard."""
    if value.shape or value.dtype.kind not in "iub" or not value.algebra.stands_in:
        return None
    if not is_users_own(asker) or callee_at(asker) == ["print"]:
        return None
    try:
        return str(contents_of(value, uses.FORMAT))
    except NeedsDataError as error:
        if RERUNS.get():  # a call that comes this way, as it may not for a `raise`, runs in Python
            value.algebra.bind(Guard(error), value.algebra.not_equal(value, value))
        return None


def _is_calling_a_cache(frame: FrameType) -> bool:
    """Whether the frame is in a call such as `f(...)` or `self.f(...)`, of a cached function.

    The cache is written in C and has no frame, so this looks up the name that is being called.
    """
    first, *rest = callee_at(frame) or [""]
    callee = {**frame.f_globals, **frame.f_locals}.get(first)
    for name in rest:
        callee = getattr(callee, name, None)
    return hasattr(callee, "cache_info")
