"""xarray's containers. They hold a value as they hold any duck array, so xarray does the work."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from algrad.algebra import trees, views
from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.dispatch import is_value


def is_xarray(x: object, *kinds: str) -> bool:
    xarray = sys.modules.get("xarray")
    names = kinds or ("DataArray", "Dataset", "Variable")
    return xarray is not None and isinstance(x, tuple(getattr(xarray, name) for name in names))


def _variables(x: Data) -> dict[Data, Data]:
    """What holds the numbers of `x`, by name."""
    found = x.data_vars if is_xarray(x, "Dataset") else {None: x}
    return {name: v for name, v in found.items() if v.dtype.kind in "biufc"}


def holds_value(x: Data) -> bool:
    # `.data` would load a variable that is still on disk, which cannot be a value.
    variables: list[Data] = [getattr(v, "variable", v) for v in _variables(x).values()]
    return any(is_value(v._data) for v in variables)


def elementwise(function: Callable[..., Data], operands: Sequence[Data], nout: int = 1) -> Data:
    """An operator or a ufunc, aligned and broadcast by the names of dimensions."""
    xarray = sys.modules["xarray"]
    return xarray.apply_ufunc(
        function,
        *operands,
        output_core_dims=[()] * nout,
        join=xarray.get_options()["arithmetic_join"],
        dask="allowed",
    )


def dtypes_of(x: Data) -> list[Data]:
    return [v.dtype for v in _variables(x).values()]


class ContainerNode:
    """A container of xarray's as a node of a tree. It is unflattened as a container again."""

    def __init__(self, container: Data) -> None:
        self.arrays = [v.data for v in _variables(container).values()]
        self.layout = _ContainerLayout(container)

    def was_changed(self) -> bool:
        """Whether the container that was last made from this node has been written to."""
        if (made := vars(self.layout).pop("made", None)) is None:
            return False
        now = ContainerNode(made[0])
        is_same = now.layout == self.layout and all(map(operator.is_, now.arrays, made[1]))
        self.layout.is_void = not is_same
        return not is_same


class _ContainerLayout:
    """A container with blanks for its numbers. One that `is_void` finds no compiled program."""

    def __init__(self, x: Data) -> None:
        self.shapes = {name: v.shape for name, v in _variables(x).items()}
        self.blank = self._filled(x, list(map(_blank, self.shapes.values())))
        self.is_void = False

    def _filled(self, x: Data, arrays: Sequence[Data]) -> Data:
        if not is_xarray(x, "Dataset"):
            return x.copy(data=arrays[0]) if arrays else x.copy()
        others = {name: v.data.copy() for name, v in x.data_vars.items() if name not in self.shapes}
        return x.copy(deep=True, data=others | dict(zip(self.shapes, arrays)))

    def around(self, arrays: Sequence[Data]) -> Data:
        if list(map(shape_of, arrays)) != list(self.shapes.values()):  # as when scan stacks them
            return dict(zip(self.shapes, arrays)) if is_xarray(self.blank, "Dataset") else arrays[0]
        container = self._filled(self.blank, arrays)
        if any(is_value(x) and x.origin is views.ARGUMENT for x in arrays):
            self.made = container, arrays
        return container

    def __hash__(self) -> int:
        return hash(tuple(self.shapes))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ContainerLayout) or self.is_void or other.is_void:
            return False
        is_alike = type(self.blank) is type(other.blank) and [*self.shapes] == [*other.shapes]
        return is_alike and bool(self.blank.identical(other.blank))


@lru_cache(maxsize=64)
def _blank(shape: tuple[int, ...]) -> Data:
    """One object for each shape, since xarray does not compare an array with itself."""
    return np.broadcast_to(False, shape)


trees.register_node(ContainerNode, lambda node: (node.arrays, node.layout), _ContainerLayout.around)
