"""Functions of PyTorch and JAX, as functions of NumPy arrays. Each library is imported on use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol, cast

from algrad.algebra import hooks
from algrad.algebra.arraytype import ArrayType
from algrad.algebra.operation import Args
from algrad.algebra.trees import Tree
from algrad.errors import ArgumentError, UsageError
from algrad.frontends.translation.observer import Observer
from algrad.transforms.wrappers import Transformed

LIBRARIES = "torch", "jax"


class Translator(Protocol):
    """One function or model of a library."""

    function: Callable[..., Tree]
    uses_bfloat16: bool  # whether float16 stands for that, in a dry run

    def weight_types(self) -> list[ArrayType]:
        """The type of each of its own weights."""

    def as_spec(self, argument: Tree) -> Tree:
        """The argument, with the type of each of the library's arrays in place of that array."""

    def __call__(
        self, args: Sequence[Tree], options: Mapping[str, Tree], weights: Args, observer: Observer
    ) -> Tree:
        """Call it on algrad's values. If there are `weights`, they stand for its own."""


def model_of(f: Callable[..., Tree]) -> object:
    """What holds the weights of `f`: itself, or the object whose method it is."""
    return model_of(f.func) if type(f) is partial else getattr(f, "__self__", f)


def forward_of(f: Callable[..., Tree]) -> Callable[..., Tree]:
    """What has the signature and annotations of `f`, which a module of PyTorch does not."""
    if type(f) is partial:
        return partial(forward_of(f.func), *f.args, **f.keywords)
    return getattr(f, "forward", f) if hasattr(type(f), "named_modules") else f


def translator(library: str, f: Callable[..., Tree]) -> Translator:
    if library not in LIBRARIES:
        raise ArgumentError(f'library is "torch" or "jax", not {library!r}', "Omit it for NumPy.")
    if not callable(f):
        raise UsageError(f"from_{library} takes a function or a model, not {type(f).__name__}")
    try:
        module = hooks.load(f"algrad.frontends.{library}.translator")
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise UsageError(f"{library} is not installed", f"Run: pip install {library}") from None
    return cast(Translator, module.Translator(f))


def _converted(library: str, f: Callable[..., Tree], transform: Callable[..., Tree]) -> Transformed:
    translated = translator(library, f)

    def call(*args: Tree, **options: Tree) -> Tree:
        return translated(args, options, (), Observer())

    result = Transformed(call, transform, f)
    vars(result).update(
        __wrapped__=forward_of(f), __name__=getattr(f, "__name__", type(f).__name__)
    )
    return result


def from_torch(f: Callable[..., Tree]) -> Callable[..., Tree]:
    """A function or module of PyTorch, as a function of NumPy arrays that every transform takes.

    `detach`, `no_grad` and the `backward` of an `autograd.Function` mean what they do in PyTorch.
    Random draws are refused.

    :param f: a function or a `torch.nn.Module`. Arrays and floats reach it as tensors. A module's
        weights are constants, and neither they nor its other state are changed.
    :returns: a function with the parameters of `f`, which takes and gives NumPy arrays.

    For example::

        loss = ag.from_torch(lambda w, x: torch.softmax(x @ w, -1).square().sum())
        ag.grad(loss)(np.ones((3, 2)), np.ones((5, 3)))
    """
    return _converted("torch", f, from_torch)


def from_jax(f: Callable[..., Tree]) -> Callable[..., Tree]:
    """A function of JAX, as a function of NumPy arrays that every transform takes.

    :param f: a function that `jax.jit` could trace. Arrays and floats reach it as JAX's arrays, and
        other arguments as they are. If any is in double precision, it runs with JAX's 64-bit types.
        Its `custom_jvp` and `custom_vjp` rules are kept.
    :returns: a function with the parameters of `f`, which takes and gives NumPy arrays.

    >>> import algrad as ag, jax.numpy as jnp, numpy as np
    >>> ag.grad(from_jax(lambda x: jnp.sum(x**3)))(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    return _converted("jax", f, from_jax)
