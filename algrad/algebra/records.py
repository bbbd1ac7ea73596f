"""Instances of users' classes as nodes of trees, without registering those classes anywhere."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from types import MemberDescriptorType
from typing import NamedTuple

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation


class RecordLayout(NamedTuple):
    kind: type
    names: tuple[str, ...]

    def __repr__(self) -> str:
        return self.kind.__name__


class Record:
    """An instance, taken apart. It is put together without `__init__`, as `copy.copy` does."""

    def __init__(self, kind: type, values: dict[str, Data]) -> None:
        self.kind, self.values = kind, values

    def flatten(self) -> tuple[list[Data], RecordLayout, tuple[str, ...]]:
        layout = RecordLayout(self.kind, tuple(self.values))
        return list(self.values.values()), layout, layout.names

    @staticmethod
    def unflatten(layout: RecordLayout, values: Iterable[Data]) -> object:
        instance: object = layout.kind.__new__(layout.kind)  # type: ignore[call-overload]
        for name, value in zip(layout.names, values):
            set_attribute(instance, name, value)
        return instance


def is_dataclass_instance(x: object) -> bool:
    """Whether `x` is an instance of a user's dataclass. algrad's own are never trees."""
    kind = type(x)
    return (
        hasattr(kind, "__dataclass_fields__")
        and not kind.__module__.startswith("algrad.")
        and not isinstance(x, Operation)
    )


def attributes(x: object) -> dict[str, Data]:
    """What an instance holds, in its `__dict__` and in its slots."""
    found: dict[str, Data] = {}
    with suppress(AttributeError):  # a class's own `__getattr__` is not asked
        found.update(object.__getattribute__(x, "__dict__"))
    if hasattr(type(x), "__slots__"):
        for kind in type(x).__mro__:
            for name, member in vars(kind).items():
                if type(member) is MemberDescriptorType:
                    with suppress(AttributeError):
                        found[name] = member.__get__(x)
    return found


def set_attribute(x: object, name: str, value: Data) -> None:
    """Set what `attributes` reads, without running any of the class's code."""
    member = getattr(type(x), name, None)
    if type(member) is MemberDescriptorType:
        member.__set__(x, value)
    else:
        vars(x)[name] = value
