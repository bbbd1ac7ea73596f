"""Nested containers of arrays, as optree sees them in the namespace "algrad"."""

from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import optree

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.errors import ArgumentError

Tree: TypeAlias = Any  # tuples, lists, dicts, None and registered classes, with leaves of any kind
Structure: TypeAlias = optree.PyTreeSpec

NAMESPACE = "algrad"
_LEAF = optree.treespec_leaf(namespace=NAMESPACE)


def flatten(tree: Tree) -> tuple[list[Data], Structure]:
    if isinstance(tree, (Handle, np.ndarray)):  # quicker than optree's lookup of the type
        return [tree], _LEAF
    return optree.tree_flatten(tree, namespace=NAMESPACE)


def leaves_of(tree: Tree) -> list[Data]:
    return flatten(tree)[0]


def unflatten(structure: Structure, leaves: Iterable[Data]) -> Tree:
    return structure.unflatten(leaves)


def tree_map(function: Callable[..., Data], tree: Tree, *others: Tree) -> Tree:
    return optree.tree_map(function, tree, *others, namespace=NAMESPACE)


def leaves_like(structure: Structure, tree: Tree, what: str) -> list[Data]:
    """What `tree` has at each leaf of `structure`, where it may have None."""
    try:
        return structure.flatten_up_to(tree)
    except ValueError as error:
        raise ArgumentError(f"{what} must have the structure {structure}", str(error)) from None


def is_numeric(leaf: object) -> bool:
    """Whether a leaf is a number or an array of them, and not a function, string or the like."""
    if isinstance(leaf, Handle):
        return True
    if isinstance(leaf, (np.ndarray, np.generic)):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, Number) or hasattr(leaf, "weak")
