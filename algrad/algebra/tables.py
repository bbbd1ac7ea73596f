"""Recognises the tables of pandas and xarray, without importing either. See `algrad.tables`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from algrad.algebra import hooks
from algrad.introspection import package_of

_BASES = {
    ("pandas", "Series"),
    ("pandas", "DataFrame"),
    ("xarray", "DataArray"),
    ("xarray", "Dataset"),
    ("xarray", "Variable"),
    ("algrad", "Table"),
}


@lru_cache(maxsize=256)
def is_table_type(kind: type) -> bool:
    """Whether this is a class of pandas or xarray with labels, or algrad's stand-in for one."""
    return any((package_of(cls.__module__), cls.__name__) in _BASES for cls in kind.__mro__)


def is_table(x: object) -> bool:
    return is_table_type(type(x))  # type: ignore[arg-type]


def is_tracked_table(x: object) -> bool:
    return is_table(x) and hooks.holds_value(x)


def has_table(xs: Iterable[object]) -> bool:
    for x in xs:  # noqa: SIM110  (quicker than `any`, and every NumPy function pays for it)
        if is_table_type(type(x)):  # type: ignore[arg-type]
            return True
    return False
