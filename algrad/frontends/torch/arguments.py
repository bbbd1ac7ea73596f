"""The containers in which PyTorch's functions take and give tensors."""

from collections.abc import Callable, Iterable

import torch

from algrad.algebra.arraytype import Data


def mapped(function: Callable[[Data], Data], x: Data) -> Data:
    """Apply a function to the leaves of a call's arguments or results."""
    kind = type(x)
    if kind in (tuple, list, torch.Size):
        return (list if kind is list else tuple)([mapped(function, item) for item in x])
    if kind is dict:
        return {key: mapped(function, item) for key, item in x.items()}
    if kind is slice:
        return slice(*mapped(function, (x.start, x.stop, x.step)))
    if isinstance(x, tuple) and kind.__module__ == "torch.return_types":
        return kind([mapped(function, item) for item in x])
    return function(x)


def leaves(x: Data, wanted: Callable[[Data], object]) -> list[Data]:
    found: list[Data] = []
    mapped(lambda leaf: found.append(leaf) if wanted(leaf) else None, x)
    return found


def refilled(x: Data, wanted: Callable[[Data], object], new: Iterable[Data]) -> Data:
    """The inverse of `leaves`."""
    rest = iter(new)
    return mapped(lambda leaf: next(rest) if wanted(leaf) else leaf, x)
