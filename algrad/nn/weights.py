"""Finding, naming and converting the arrays in a model."""

from collections.abc import Callable

import numpy as np
import optree
from numpy.typing import DTypeLike

from algrad.algebra.arraytype import Data, dtype_of, is_inexact
from algrad.algebra.trees import NAMESPACE, Structure, Tree, flatten, is_numeric, opened, tree_map
from algrad.backends.foreign import DEVICE, kind_of, lifting
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UsageError
from algrad.nn.layer import Frozen, Layer
from algrad.tensors import Tensor, tensor


def parameters(model: Tree) -> dict[str, Data]:
    """List the arrays that an optimiser would train.

    :param model: a layer or any other tree.
    :returns: a dict of the arrays, under the names that they have in a weight file.

    >>> import algrad as ag, numpy as np
    >>> list(parameters(ag.nn.Sequential(np.tanh, ag.nn.LayerNorm(3))))
    ['1.weight', '1.bias']
    """
    leaves, structure = flatten_trainable(model)
    return by_name([(name, x) for name, x in zip(names_of(structure), leaves) if is_parameter(x)])


@lifting
def astype(model: Tree, dtype: DTypeLike) -> Tree:
    """Convert a model to another precision.

    :param model: a layer or any other tree, which is not changed.
    :param dtype: a floating dtype, such as `np.float32`.
    :returns: a new model, in which every real floating array has that dtype.

    >>> import algrad as ag
    >>> astype(ag.nn.LayerNorm(3), "float32").weight.dtype
    dtype('float32')
    """
    if np.dtype(dtype).kind not in "fc":
        raise ArgumentError(f"weights of {np.dtype(dtype)} could not be trained", "Use a float.")

    def cast(x: Data) -> Data:
        if not is_numeric(x) or dtype_of(x).kind != "f":
            return x
        return in_style_of(x, owner(contents(x)).astype(contents(x), dtype))

    return tree_map(cast, opened(model))


def as_tensors(model: Tree) -> Tree:
    """Prepare a model for training in PyTorch's style, with `backward`.

    :param model: a layer or any other tree, which is not changed.
    :returns: a new model, in which each parameter is a `Tensor` that requires a gradient.

    >>> import algrad as ag, numpy as np
    >>> layer = as_tensors(ag.nn.LayerNorm(2))
    >>> layer(np.array([1.0, 3.0])).sum().backward()
    >>> layer.bias.grad.tolist()
    [1.0, 1.0]
    """
    leaves, structure = flatten_trainable(model)
    return structure.unflatten(
        tensor(contents(x), requires_grad=True) if is_parameter(x) else x for x in leaves
    )


def flatten_trainable(model: Tree) -> tuple[list[Data], Structure]:
    """The leaves and structure of a model, where each `Frozen` subtree counts as one leaf."""
    return flatten_until(model, lambda node: isinstance(node, Frozen))


def flatten_until(tree: Tree, is_leaf: Callable[[Tree], bool]) -> tuple[list[Data], Structure]:
    return optree.tree_flatten(opened(tree), is_leaf, namespace=NAMESPACE)


def is_parameter(leaf: object) -> bool:
    if isinstance(leaf, Tensor):
        return leaf.requires_grad
    return (is_numeric(leaf) or is_on_device(leaf)) and is_inexact(leaf)


def is_on_device(x: object) -> bool:
    """Whether `x` is an array of another library than NumPy."""
    return kind_of(x) is DEVICE


def contents(x: Data) -> Data:
    """The array in a Tensor; anything else as it is."""
    return x.data if isinstance(x, Tensor) else x


def in_style_of(old: Data, new: Data) -> Data:
    """`new`, wrapped in a fresh Tensor if `old` is a Tensor."""
    return tensor(new, requires_grad=old.requires_grad) if isinstance(old, Tensor) else new


def names_of(structure: Structure) -> list[str]:
    """For each leaf, its path with dots between the steps."""
    return [
        ".".join(
            str(getattr(step, "field", step.entry))
            for step in path
            if not (issubclass(step.type, Layer) and step.entry == step.type._unnamed)
        )
        or "value"
        for path in structure.accessors()
    ]


def by_name(named: list[tuple[str, Data]]) -> dict[str, Data]:
    found = {}
    for name, x in named:
        if name in found:
            raise ArgumentError(f"two arrays would both be named {name!r}", "Rename one of them.")
        found[name] = x
    return found


def refuse_hidden_weights(name: str, leaf: object) -> None:
    """Raise if `leaf` holds arrays but is not a tree, since they would not be trained or saved."""
    if is_numeric(leaf) or isinstance(leaf, Frozen | type):
        return
    inside, _ = flatten(list(getattr(leaf, "__dict__", {}).values()))
    if any(getattr(x, "shape", ()) and is_parameter(x) for x in inside):
        kind = type(leaf).__name__
        raise UsageError(
            f"the {kind} at {name!r} holds arrays, but is not a tree, so they are out of reach",
            f"Make {kind} a subclass of nn.Layer.",
        )
