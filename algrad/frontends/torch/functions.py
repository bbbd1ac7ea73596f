"""A `torch.autograd.Function`, as a function with a custom rule."""

from __future__ import annotations

import torch

from algrad.algebra.arraytype import Data, is_inexact, type_of
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.operation import Args
from algrad.backends.plain import owner
from algrad.errors import UnsupportedError
from algrad.frontends.torch import layout
from algrad.frontends.torch.arguments import leaves, mapped, refilled
from algrad.frontends.torch.internals import has_setup_context
from algrad.frontends.torch.mode import MODE, Translation, unobserved
from algrad.transforms.custom import custom_vjp


class FunctionContext:
    """What `forward` and `backward` get as `ctx`."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Data, ...] = ()
        self.non_differentiable: tuple[Data, ...] = ()

    def save_for_backward(self, *tensors: Data) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Data) -> None:
        self.non_differentiable = tensors

    def save_for_forward(self, *tensors: Data) -> None:
        """Forward mode is the transpose of `backward`, and needs nothing more."""

    def set_materialize_grads(self, value: bool) -> None:
        """`backward` must accept zeros in any case."""

    def mark_dirty(self, *tensors: Data) -> None:
        raise UnsupportedError(
            "an autograd.Function that writes to its input is not supported",
            "Return a new tensor from forward.",
        )


def apply_function(function: Data, *args: Data, **options: Data) -> Data:
    if (mode := MODE.get()) is None:
        return NotImplemented
    if mode.observer.dry:  # the shapes and costs are those of `forward`
        return _forward(function, args, options)[0]
    return unobserved(_with_rule, mode, function, args, options)


def _forward(function: Data, args: Args, options: Data) -> tuple[Data, FunctionContext]:
    ctx = FunctionContext(tuple(torch.is_tensor(x) and x.is_floating_point() for x in args))
    if not has_setup_context(function):
        return function.forward(ctx, *args, **options), ctx
    y = function.forward(*args, **options)
    function.setup_context(ctx, args, y)
    return y, ctx


def _with_rule(mode: Translation, function: Data, args: Args, options: Data) -> Data:
    places = [i for i, x in enumerate(args) if torch.is_tensor(x)]
    latest: list[Data] = []  # the result and context of `forward`, for what is not a tensor in them

    def as_values(tree: Data) -> Data:
        return mapped(lambda x: snapshot(mode.value_of(x)) if torch.is_tensor(x) else x, tree)

    def as_tensors(xs: Args) -> list[Data]:
        return [mode.proxy(owner(x).copy(x)) for x in xs]

    def forward(*xs: Data) -> tuple[Args, Args]:
        given = dict(zip(places, as_tensors(xs)))
        with mode.resumed(), torch.enable_grad():
            latest[:] = y, ctx = _forward(
                function, [given.get(i, x) for i, x in enumerate(args)], options
            )
        return as_values(leaves(y, torch.is_tensor)), as_values(leaves(vars(ctx), torch.is_tensor))

    def backward(saved: Args, cotangents: Args) -> Args:
        ctx = FunctionContext(())
        with mode.reopened():
            vars(ctx).update(refilled(vars(latest[1]), torch.is_tensor, as_tensors(saved)))
            seeds = refilled(latest[0], torch.is_tensor, as_tensors(cotangents))
            with mode.resumed(), torch.enable_grad():
                found = function.backward(ctx, *(seeds if isinstance(seeds, tuple) else [seeds]))
            found = as_values(list(found) if isinstance(found, tuple) else [found])
        return tuple(_fitted(found[i], of) for i, of in zip(places, types))

    values = [mode.value_of(args[i]) for i in places]
    values = values if torch.is_grad_enabled() else list(map(layout.detached, values))
    types = list(map(type_of, values))
    custom = custom_vjp(lambda *xs: forward(*xs)[0])
    custom.defvjp(forward, backward)
    ys = list(map(mode.held, custom(*values)))
    constant = [
        any(y is x for x in latest[1].non_differentiable)
        for y in leaves(latest[0], torch.is_tensor)
    ]
    ys = [layout.detached(y) if flag else y for y, flag in zip(ys, constant)]
    return refilled(latest[0], torch.is_tensor, as_tensors(ys))


def _fitted(cotangent: Data, of: Data) -> Data:
    """PyTorch sums and casts what `backward` gives to the type of the argument."""
    if not is_value(cotangent) or not is_inexact(of):
        return None
    g = owner(cotangent)
    return g.astype(g.unbroadcast(cotangent, of.shape), of.dtype)
