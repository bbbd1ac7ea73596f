"""Drop-ins for SciPy's interpolators, which are often built long before they meet a value."""

from __future__ import annotations

from functools import cache

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data


def is_interpolator_class(x: object) -> bool:
    """Whether `x` is one of SciPy's classes of which `algrad.scipy.interpolate` has a subclass."""
    if type(x) is not type or not str(x.__module__).startswith("scipy.interpolate._"):
        return False
    return x.__name__ in hooks.load("algrad.scipy.interpolate").__all__


@cache
def portable_subclass(original: type) -> type:
    """algrad's subclass of such a class, with instances that pickle as those of `original`."""

    def reduce(self: object, protocol: int) -> tuple[Data, ...]:
        return object.__new__, (original,), self.__getstate__()

    subclass = getattr(hooks.load("algrad.scipy.interpolate"), original.__name__)
    return type(original.__name__, (subclass,), {"__reduce_ex__": reduce})


def taking_values(f: Data) -> Data:
    """An instance of the subclass, which shares the arrays of SciPy's interpolator `f`."""
    original: type = type(f)
    twin: Data = object.__new__(portable_subclass(original))
    state = f.__getstate__()
    for attributes in state if type(state) is tuple else [state]:  # a dict's, and then slots
        for name, x in (attributes or {}).items():
            setattr(twin, name, x)
    if hasattr(f, "extend"):  # the one method that changes its object
        twin.extend = f.extend
    return twin
