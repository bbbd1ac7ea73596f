"""A function of one example as a function of a batch."""

from __future__ import annotations

from numbers import Integral

import optree

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import Data, normal_axis, shape_of
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.records import is_dataclass_instance
from algrad.algebra.tables import is_table
from algrad.algebra.trees import Tree
from algrad.backends.drivers import with_batch_axis
from algrad.backends.foreign import lifting
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UsageError
from algrad.shapes.constraints import unify
from algrad.transforms.arguments import Function, as_result
from algrad.transforms.divergence import run_on_batch
from algrad.transforms.wrappers import Transformed


def vmap(f: Function, in_axes: Tree = 0, out_axes: Tree = 0) -> Function:
    """`f` on each example of a batch, by batched operations and not by a loop.

    :param f: a function of one example.
    :param in_axes: the axis of the arguments that holds the examples. It is one number for all, or
        a tuple with an entry for each argument, where None marks one that the examples share. The
        entry for a tree may be a tree too. Keyword arguments are mapped over axis 0.
    :param out_axes: the axis of the results that gets the examples, in the same form.
    :returns: a function of a batch, which gives the results of `f` stacked along `out_axes`.

    >>> import numpy as np
    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @lifting
    def batched(*args: Tree, **options: Tree) -> Tree:
        args, options = trees.opened((args, options), _holds_array)
        leaves, structure = trees.flatten_to_tables((args, options))
        axes = _axes(in_axes, args, "in_axes") + _axes(0, options, "in_axes")
        leaves = [
            hooks.elements_of(x, "vmap") if axis is not None and is_table(x) else unboxed(x)
            for x, axis in zip(leaves, axes)
        ]
        g, size = owner(*leaves), _size(leaves, axes)
        leaves = [x if a is None else g.moveaxis(g.asarray(x), a, 0) for x, a in zip(leaves, axes)]
        layout: list[Data] = []

        def flat(_: Algebra, *values: Data) -> Args:
            args, options = trees.unflatten(structure, values)
            result = trees.without_labels(trees.opened(f(*args, **options)))
            ys, out_structure = trees.flatten(result)
            if layout and layout[0] != out_structure:
                raise UsageError(
                    "under vmap every example must give a result of one structure, but there are "
                    f"{layout[0]} and {out_structure}"
                )
            layout[:] = out_structure, _axes(out_axes, result, "out_axes")
            return ys

        ys, links = run_on_batch(g, flat, leaves, [axis is not None for axis in axes])
        g = owner(*ys, default=g)
        results = [_leaving(g, *each, size) for each in zip(ys, links, layout[1])]
        return trees.unflatten(layout[0], results)

    return Transformed(batched, vmap, f, in_axes, out_axes)


def _holds_array(x: object) -> bool:
    """Whether `x` is a dataclass with something to map over. One of scalars is shared."""
    return is_dataclass_instance(x) and any(map(shape_of, trees.leaves_of(trees.opened(x))))


def _axes(axes: Tree, tree: Tree, name: str) -> list[int | None]:
    """The axis for each leaf of `tree`; None for a leaf that is no number."""
    given, prefix = optree.tree_flatten(
        trees.opened(axes), none_is_leaf=True, namespace=trees.NAMESPACE
    )
    if not all(axis is None or isinstance(axis, Integral) for axis in given):
        raise ArgumentError(f"{name} holds integers and None, not {axes!r}")
    try:
        subtrees = prefix.flatten_up_to(tree)
    except ValueError as error:
        raise ArgumentError(f"{name}={axes!r} does not fit what it describes", str(error)) from None
    return [
        axis if trees.is_numeric(leaf) or is_table(leaf) else None
        for axis, subtree in zip(given, subtrees)
        for leaf in trees.flatten_to_tables(subtree)[0]
    ]


def _size(leaves: Args, axes: list[int | None]) -> Data:
    shapes = [(shape_of(x), axis) for x, axis in zip(leaves, axes) if axis is not None]
    if not shapes or not all(shape for shape, _ in shapes):
        raise ArgumentError(
            "vmap cannot map over a scalar" if shapes else "vmap has no array to map over",
            "In in_axes, give an axis for each batched argument and None for each shared one.",
        )
    size, *others = (shape[normal_axis(axis, len(shape))] for shape, axis in shapes)
    for other in others:
        size = unify(size, other, "vmap needs batches of one size, but {a} is not {b}")
    return size


def _leaving(g: Algebra, y: Data, link: Data, axis: int | None, size: Data) -> Data:
    if axis is not None:
        return as_result(g, g.moveaxis(y if link else with_batch_axis(g, y, size), 0, axis))
    if link:
        raise ArgumentError("out_axes is None for a result that differs between the examples")
    return y
