"""The table of rules. A rule has the parameters of PyTorch's function, and takes values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar

import torch

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.shapes.sizes import Dim, Shape, Size

F = TypeVar("F", bound=Callable[..., Data])
# How the result lies in memory: contiguous always, or if the inputs are, or for all we know never.
# A "view" keeps its tie to an argument, and a "plain" result goes back as it is.
Result = Literal["contiguous", "like inputs", "any layout", "view", "plain"]


class Rule(NamedTuple):
    function: Callable[..., Data]  # it gives NotImplemented to leave the call to PyTorch
    signature: inspect.Signature
    result: Result
    linted: bool  # whether its broadcasts and reshapes are those that the user wrote
    fused: bool  # whether PyTorch saves little but the arguments for its backward pass


RULES: dict[str, Rule] = {}


def rule(
    names: str = "", result: Result = "like inputs", linted: bool = False, fused: bool = False
) -> Callable[[F], F]:
    """Register a function for these names, or its own. `name_` in place comes with `name`."""

    def register(function: F) -> F:
        entry = Rule(function, inspect.signature(function), result, linted, fused)
        RULES.update(dict.fromkeys(names.split() or [function.__name__.rstrip("_")], entry))
        return function

    return register


def named_results(name: str, *ys: Data) -> Data:
    """The tuple with fields such as `values` and `indices` that PyTorch's function returns."""
    return getattr(torch.return_types, name)(ys)


def as_size(n: Data) -> Dim:
    return n if isinstance(n, Size) else int(n)


def sizes_in(given: Sequence[Data]) -> Shape:
    """The sizes of `f(2, 3)` or of `f((2, 3))`."""
    sizes = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
    return tuple(map(as_size, sizes))


def axes_in(given: Sequence[Data]) -> tuple[int, ...]:
    return tuple(map(int, sizes_in(given)))


def each(setting: Data, rank: int) -> tuple[Data, ...]:
    """A setting such as `stride` for each of `rank` axes."""
    items = tuple(setting) if isinstance(setting, tuple | list) else (setting,)
    return tuple(int(n) if is_value(n) else n for n in (items * rank if len(items) == 1 else items))
