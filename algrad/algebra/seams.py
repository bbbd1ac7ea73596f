"""The one place where this layer reaches those above it. They fill it in as algrad is imported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

# From `backends`: the algebra for arguments that name none.
default_algebra: Callable[[Sequence[Any]], Algebra]

# From `numpy`: a value's answers to NumPy's protocols.
array_ufunc: Callable[..., Any]
array_function: Callable[..., Any]
array_namespace: Callable[[], Any]

# From `display`: a value, type or program as HTML.
html: Callable[[Any], str]
