"""Nested containers of arrays, as optree sees them in the namespace "algrad"."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import optree

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.records import Record, attributes, is_dataclass_instance
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import has_table, is_table
from algrad.errors import ArgumentError

Tree: TypeAlias = Any  # tuples, lists, dicts, None and registered classes, with leaves of any kind
Structure: TypeAlias = optree.PyTreeSpec

NAMESPACE = "algrad"
_LEAF = optree.treespec_leaf(namespace=NAMESPACE)


def flatten(tree: Tree) -> tuple[list[Data], Structure]:
    if isinstance(tree, (Handle, np.ndarray)):  # quicker than optree's lookup of the type
        return [tree], _LEAF
    leaves, structure = optree.tree_flatten(tree, namespace=NAMESPACE)
    if "xarray" in sys.modules and has_table(leaves):  # whose containers may hold values
        return optree.tree_flatten(with_table_nodes(tree, hooks.holds_value), namespace=NAMESPACE)
    return leaves, structure


def flatten_to_tables(tree: Tree) -> tuple[list[Data], Structure]:
    """As `flatten`, but every table of pandas or xarray is one leaf."""
    if "pandas" not in sys.modules or isinstance(tree, (Handle, np.ndarray)):
        return flatten(tree)
    return optree.tree_flatten(tree, is_table, namespace=NAMESPACE)


def opened(tree: Tree, test: Callable[[object], bool] = is_dataclass_instance) -> Tree:
    """`tree`, with each dataclass made into a node. Unflattening gives instances again.

    This goes only through Python's own containers, so a dataclass in a layer stays a setting.
    """
    if isinstance(tree, (Handle, np.ndarray, float)):
        return tree
    leaves, structure = optree.tree_flatten(tree, _is_no_container, namespace=NAMESPACE)
    if not any(map(test, leaves)):
        return tree

    def record(x: object) -> Record:
        return Record(type(x), {name: opened(y, test) for name, y in attributes(x).items()})

    return structure.unflatten([record(x) if test(x) else x for x in leaves])


def _is_no_container(x: object) -> bool:
    return not isinstance(x, (tuple, list, dict))


def flatten_result(tree: Tree) -> tuple[list[Data], Structure]:
    """As `flatten`, for a result that is to leave a transform with no value hidden in a table."""
    leaves, structure = flatten(tree := opened(tree))
    if "pandas" in sys.modules and has_table(leaves):
        return flatten(with_table_nodes(tree, hooks.hides_value))
    return leaves, structure


def map_tables(function: Callable[[Data], Data], tree: Tree) -> Tree:
    """`tree`, with a function applied to each of its tables."""
    if "pandas" not in sys.modules or isinstance(tree, Handle):
        return tree
    leaves, structure = flatten_to_tables(tree)
    if not has_table(leaves):
        return tree
    return structure.unflatten([function(x) if is_table(x) else x for x in leaves])


def with_table_nodes(tree: Tree, only: Callable[[Data], bool] = is_table) -> Tree:
    """`tree`, with its tables made into nodes whose leaves are arrays. They unflatten as tables."""
    return map_tables(lambda x: hooks.as_node(x) if only(x) else x, tree)


def without_labels(tree: Tree, only: Callable[[Data], bool] = is_table) -> Tree:
    """`tree`, with an array in place of each table."""
    return map_tables(lambda x: hooks.unlabelled(x) if only(x) else x, tree)


def with_labels(tree: Tree, like: Tree, only: Callable[[Data], bool] = is_table) -> Tree:
    """The inverse of `without_labels(like, only)`, for another tree of the same structure."""
    tables, structure = flatten_to_tables(like)
    if not has_table(tables):
        return tree
    pairs = zip(tables, structure.flatten_up_to(tree))
    return structure.unflatten(
        [hooks.relabelled(t, x) if is_table(t) and only(t) else x for t, x in pairs]
    )


def with_sparse_nodes(tree: Tree) -> Tree:
    """`tree` with each of SciPy's sparse arrays as a node, whose one leaf is its entries.

    Those classes are not registered themselves: to most transforms, one is a constant.
    """
    return tree_map(lambda x: hooks.as_sparse_node(x) if is_sparse(x) else x, tree)


def leaves_of(tree: Tree) -> list[Data]:
    return flatten(tree)[0]


def unflatten(structure: Structure, leaves: Iterable[Data]) -> Tree:
    return structure.unflatten(leaves)


def tree_map(function: Callable[..., Data], tree: Tree, *others: Tree) -> Tree:
    if "xarray" in sys.modules:
        tree, *rest = (with_table_nodes(x, hooks.holds_value) for x in (tree, *others))
        others = tuple(rest)
    return optree.tree_map(function, tree, *others, namespace=NAMESPACE)


def leaves_like(structure: Structure, tree: Tree, what: str) -> list[Data]:
    """What `tree` has at each leaf of `structure`, where it may have None."""
    with suppress(ValueError):
        return structure.flatten_up_to(tree)
    try:
        return structure.flatten_up_to(opened(tree))
    except ValueError as error:
        if any(map(is_sparse, leaves_of(tree))):
            return leaves_like(structure, with_sparse_nodes(tree), what)
        raise ArgumentError(f"{what} must have the structure {structure}", str(error)) from None


def is_numeric(leaf: object) -> bool:
    """Whether a leaf is a number or an array of them, and not a function, string or the like."""
    if isinstance(leaf, Handle):
        return True
    if isinstance(leaf, (np.ndarray, np.generic)):
        return leaf.dtype.kind in "biufc"
    # A member of an IntEnum is told apart with `is`, so it must reach the function as it is.
    return (isinstance(leaf, Number) and not isinstance(leaf, Enum)) or hasattr(leaf, "weak")


def register_node(kind: type, flatten: Callable[..., Any], unflatten: Callable[..., Any]) -> None:
    optree.register_pytree_node(kind, flatten, unflatten, namespace=NAMESPACE)


register_node(Record, Record.flatten, Record.unflatten)
