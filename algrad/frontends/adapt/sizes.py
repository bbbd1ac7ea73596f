"""Lets unedited code such as `np.eye(len(y))` run on named sizes, which are not integers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.frontends.adapt import Adaptation
from algrad.frontends.adapt.namespace import Globals
from algrad.frontends.adapt.shadows import Shadow


def _length(x: Data, /) -> Data:
    """Python's own `len` insists on an `int`."""
    return x.shape[0] if is_value(x) and x.shape else len(x)


@contextmanager
def with_named_sizes(module: Globals) -> Iterator[None]:
    """Adapt one module, and have its calls of `len` give the size as it is."""
    with Adaptation([module], (), submodules=False):
        shadow = Shadow("len", module, len, ("called",))
        shadow.bind(_length)
        try:
            yield
        finally:
            module.pop(shadow, None)
