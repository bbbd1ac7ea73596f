"""Hides a global or builtin name from only the code that calls it, or reads an attribute of it.

Bound to the name `float`, no stand-in could pass `type(x) is float`, or be a dtype to every
library. So the name keeps its meaning, and the drop-in goes into the module's globals under a
private key that hashes as the name does. Python then asks that key whether it equals the name, and
it agrees only where the name is about to be called. Every other look-up goes on to the original.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Container
from typing import Any, Self

from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import Role, site_at
from algrad.backends.plain import running
from algrad.frontends.adapt.stand_ins import may_meet_values
from algrad.frontends.drop_ins.interpolators import is_interpolator_class


class Shadow(str):
    """The key that hides `name` in `names` in these `roles`, for as long as it means `original`."""

    name: str
    names: dict[str, Any]
    original: Data
    roles: Container[Role]
    is_awake: Callable[[], object]

    def __new__(
        cls, name: str, names: dict[str, Any], original: Data, roles: Container[Role]
    ) -> Self:
        key = super().__new__(cls, f"_adapted_{name}")
        key.name, key.names, key.original, key.roles = name, names, original, roles
        # A Tensor answers for itself, so only a transform needs the builtins that ask questions.
        is_conversion = name in names or original in (float, complex)
        key.is_awake = may_meet_values if is_conversion and "passed" not in roles else running
        if is_interpolator_class(original):  # what it makes now may meet a value later
            key.is_awake = lambda: True
        return key

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        if type(other) is not str or not self.is_awake() or other != self.name:
            return self is other
        frame = sys._getframe(1)
        if frame.f_code is Shadow.__eq__.__code__:  # the look-up in the last line below
            return False
        site = site_at(frame)
        if site.role not in self.roles or not site.instruction.opname.startswith("LOAD_"):
            return False
        # A global is also an attribute of its module, and a builtin is not.
        missing = self.original if site.loads_global else None
        return self.names.get(other, missing) is self.original

    def __reduce__(self) -> tuple[Data, ...]:
        return str, (str(self),)

    def bind(self, stand_in: Data) -> None:
        """Put the key into the globals, ahead of the name if that is there too."""
        names, name = self.names, self.name
        if name not in names:
            names[self] = stand_in
            return
        # Of two keys with one hash, a dict tries the older first. So the name is entered again.
        cover = _Cover(name, names, None, ())
        names[cover] = x = names[name]
        del names[name]
        names[self], names[name] = stand_in, x
        del names[cover]


class _Cover(Shadow):
    """Answers other threads in the moment for which the name is missing."""

    __hash__ = Shadow.__hash__

    def __eq__(self, other: object) -> bool:
        is_own = sys._getframe(1).f_globals is globals()
        return self is other or (type(other) is str and other == self.name and not is_own)
