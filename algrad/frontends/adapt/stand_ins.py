"""What `adapt` binds in a module: objects that are the original until they are given a value."""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Iterable
from types import FrameType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import site_at
from algrad.backends.plain import running
from algrad.frontends.drop_ins import StandsIn, drop_in_for, is_numba_function, original_of
from algrad.frontends.drop_ins.interpolators import is_interpolator_class, portable_subclass
from algrad.numpy.registry import involves_algrad
from algrad.numpy.scalar_types import is_scalar_type

# NumPy hands values over from these without any help, and a class is more than its constructor.
_BETTER_PASSED_AS_THEY_ARE = type, np.ufunc, type(np.sum)
_OWN_ATTRIBUTES = frozenset({"__reduce_ex__", "__mro_entries__"})


def may_meet_values() -> bool:
    """Whether a transform is running, or there may be Tensors, which need none."""
    return bool(running()) or "algrad.tensors" in sys.modules


def stand_in_for(x: Data) -> Data:
    """A stand-in if `x` has a drop-in, and otherwise `x`."""
    if issubclass(type(x), StandsIn) or drop_in_for(x) is x:
        return x
    return _modules.setdefault(id(x), StandIn(x)) if isinstance(x, ModuleType) else CallStandIn(x)


def stand_in_to_pass(x: Data) -> Data:
    """What to hand on in place of `x`, to code that may call it or may ask what it is."""
    is_kept = issubclass(type(x), _BETTER_PASSED_AS_THEY_ARE) or is_numba_function(x)
    return x if is_kept else stand_in_for(x)


def _as_seen_from(frame: FrameType, x: Data) -> Data:
    """What the instruction that `frame` is running should get, where it loads `x`."""
    if type(x) is ModuleType:
        return stand_in_for(x)
    if not (may_meet_values() or is_interpolator_class(x)) or (drop_in := drop_in_for(x)) is x:
        return x
    role = site_at(frame).role
    if role == "called":
        return drop_in if running() else CallStandIn(x)
    return x if role == "compared" else stand_in_to_pass(x)


class StandIn(StandsIn):
    """Passes for the original in all but `is`. Its attributes are drop-ins where those help."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Data:
        if name in _OWN_ATTRIBUTES:
            return object.__getattribute__(self, name)
        found = getattr(original_of(self), name)
        return found if name[0] == "_" else _as_seen_from(sys._getframe(1), found)

    def __setattr__(self, name: str, x: Data) -> None:
        setattr(original_of(self), name, original_of(x))

    def __delattr__(self, name: str) -> None:
        delattr(original_of(self), name)

    def __dir__(self) -> list[str]:
        return dir(original_of(self))

    def __eq__(self, other: object) -> bool:
        return bool(original_of(self) == original_of(other))

    def __hash__(self) -> int:
        return hash(original_of(self))

    def __repr__(self) -> str:
        return repr(original_of(self))

    def __reduce_ex__(self, protocol: object) -> tuple[Data, ...]:
        # The pickle holds the original, and so opens where there is no algrad.
        x = original_of(self)
        if isinstance(x, ModuleType):
            return importlib.import_module, (x.__name__,)
        return operator.getitem, ((x,), 0)


_modules: dict[int, StandIn] = {}  # one for each, so that adapted modules agree on `xp is np`


class CallStandIn(StandIn):
    """Stands in for a function, a class, or an object such as `np.r_` or `scipy.stats.norm`."""

    __slots__ = ()

    def __call__(self, /, *args: Data, **options: Data) -> Data:
        return _chosen(self, (*args, *options.values()))(*args, **options)

    def __getitem__(self, key: Data) -> Data:
        is_class = isinstance(original_of(self), type)
        return (original_of(self) if is_class else _chosen(self, [key]))[key]

    def __getattribute__(self, name: str) -> Data:
        x = original_of(self)
        if name in _OWN_ATTRIBUTES:
            return object.__getattribute__(self, name)
        if name in ("dtype", "__numpy_dtype__") and is_scalar_type(x):
            return np.dtype(x)  # NumPy takes any object with such an attribute as a dtype
        return _as_seen_from(sys._getframe(1), getattr(x, name))

    def __instancecheck__(self, instance: object) -> bool:
        x = original_of(self)
        drop_in = drop_in_for(x)
        return isinstance(instance, (x, drop_in) if isinstance(drop_in, type) else x)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(original_of(subclass), original_of(self))

    def __mro_entries__(self, bases: object) -> tuple[Data, ...]:
        return (original_of(self),)

    def __or__(self, other: Data) -> Data:
        return original_of(self) | original_of(other)

    def __ror__(self, other: Data) -> Data:
        return other | original_of(self)


def _chosen(stand_in: StandIn, args: Iterable[object]) -> Data:
    x = original_of(stand_in)
    if running() or involves_algrad(args):
        return drop_in_for(x)
    return portable_subclass(x) if is_interpolator_class(x) else x


class ImportedFrom(StandIn):
    """The module of a `from` import, whose names go on to be used in ways not yet known."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Data:
        found = getattr(original_of(self), name)
        return found if name[0] == "_" else stand_in_for(found)
