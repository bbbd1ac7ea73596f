"""What a tensor says of itself, and its conversions. Every tensor claims to be on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from algrad.algebra.arraytype import Data, normal_axis, type_of
from algrad.algebra.dispatch import is_value
from algrad.errors import UnsupportedError
from algrad.frontends.torch import layout
from algrad.frontends.torch.context import (
    CONTEXT,
    as_value,
    cast,
    common_dtype,
    drawn,
    dry,
    is_constant,
    numpy_dtype,
    torch_dtype,
)
from algrad.frontends.torch.rules.registry import rule
from algrad.frontends.torch.sizes import to_torch

_CPU = torch.device("cpu")
_QUESTIONS: dict[str, Callable[..., Data]] = {
    ".ndim dim ndimension": lambda input: input.ndim,
    ".dtype": lambda input: torch_dtype(input.dtype),
    ".device": lambda input: _CPU,
    ".is_cpu": lambda input: True,
    ".is_meta .is_cuda .is_mps is_pinned": lambda input: False,
    ".grad .grad_fn retain_grad": lambda input: None,
    "get_device": lambda input: -1,
    "numel nelement": lambda input: to_torch(input.size),
    "element_size .itemsize": lambda input: input.dtype.itemsize,
    ".nbytes": lambda input: to_torch(input.nbytes),
    "is_floating_point": lambda input: input.dtype.kind == "f",
    "is_complex": lambda input: input.dtype.kind == "c",
    "is_signed": lambda input: input.dtype.kind not in "bu",
    "result_type": lambda tensor, other: torch_dtype(common_dtype(tensor, other)),
    "__bool__ is_nonzero": lambda input: bool(input),
    "__int__": lambda input: int(input),
    "__index__": lambda input: int(input),
    "__float__": lambda input: float(layout.detached(input)),
    "tolist": lambda input: layout.detached(input).tolist(),
    "__format__": lambda input, spec: format(input, spec),
    "__repr__": lambda input, tensor_contents=None: f"tensor({type_of(input)})",
}
for _names, _answer in _QUESTIONS.items():
    rule(_names, "plain")(_answer)


@rule("size .shape", "plain")
def size(input: Data, dim: int | None = None) -> Data:
    if dim is None:
        return torch.Size([to_torch(n) for n in input.shape])
    return to_torch(input.shape[normal_axis(dim, input.ndim)])


@rule(result="plain")
def stride(input: Data, dim: int | None = None) -> Data:
    strides = tuple(map(to_torch, layout.strides_of(input) or layout.row_major(input.shape)))
    return strides if dim is None else strides[dim]


@rule(result="plain")
def is_contiguous(input: Data, memory_format: Data = torch.contiguous_format) -> bool:
    return memory_format is torch.contiguous_format and layout.is_contiguous(input) is not False


@rule(result="view")
def item(input: Data) -> Data:
    """A dry run goes on with a tensor of no axes, which can be printed, compared and added."""
    if dry() and not is_constant(input):
        return layout.reshaped(input, ())
    return layout.detached(input).item()


@rule(result="plain")
def numpy(input: Data, force: bool = False) -> Data:
    return np.asarray(input) if is_constant(input) else layout.detached(input)


@rule("__array__", "plain")
def as_array(input: Data, dtype: Data = None) -> Data:
    return np.asarray(layout.detached(input), dtype)


@rule("detach .data", "view")
def detach(input: Data) -> Data:
    return layout.detached(input)


@rule("detach_", "view")
def detach_in_place(input: Data) -> Data:
    if not (dry() or is_constant(input)):
        raise UnsupportedError("detach_ is not supported", "Write x = x.detach().")
    return input


@rule("cpu cuda pin_memory requires_grad_ share_memory_ resolve_conj resolve_neg", "view")
def unchanged(input: Data, *settings: Data, **options: Data) -> Data:
    return input


@rule(result="view")
def contiguous(input: Data, memory_format: Data = torch.contiguous_format) -> Data:
    if memory_format is torch.contiguous_format:
        return layout.contiguous(input)
    return layout.of_unknown_layout(input)


@rule(result="view")
def clone(input: Data, memory_format: Data = torch.preserve_format) -> Data:
    keeps = memory_format is torch.preserve_format and layout.is_contiguous(input)
    copy = input.algebra.copy(input)
    return (
        layout.marked_contiguous(copy)
        if keeps or memory_format is torch.contiguous_format
        else copy
    )


rule("__deepcopy__", "view")(lambda input, memo: clone(input))


@rule(result="view", linted=True)
def to(input: Data, *targets: Data, **options: Data) -> Data:
    for target in (*targets, *options.values()):
        if is_value(target) or isinstance(target, torch.dtype | type):
            dtype = target.dtype if is_value(target) else numpy_dtype(target)
            if dtype != input.dtype:
                y = as_value(input.algebra.astype(input, dtype))
                input = layout.marked_contiguous(y) if layout.is_contiguous(input) else y
    if options.get("memory_format", torch.preserve_format) is not torch.preserve_format:
        input = contiguous(input, options["memory_format"])
    return clone(input) if options.get("copy") else input


rule("type_as", "view", linted=True)(lambda input, other: to(input, other))


def _conversion(dtype: Data) -> Callable[..., Data]:
    return lambda input: to(input, dtype)


_DTYPES = "bool short int long half bfloat16 float double cfloat cdouble"
for _name in _DTYPES.split():
    rule(_name, "view", linted=True)(_conversion(getattr(torch, _name)))
rule("byte", "view")(_conversion(torch.uint8))
rule("char", "view")(_conversion(torch.int8))


@rule(result="view")
def type_(input: Data, dtype: Data = None, non_blocking: bool = False) -> Data:
    if dtype is None:
        return torch.empty((), dtype=torch_dtype(input.dtype)).type()
    return to(input, dtype if isinstance(dtype, torch.dtype) else torch.empty(()).type(dtype).dtype)


def _without_autograd(name: str) -> None:
    if not dry():
        raise UnsupportedError(
            f"{name} cannot see the operations that algrad runs",
            "Take the inner derivative with ag.grad, outside from_torch.",
        )
    CONTEXT.get().observer.note(f"the backward pass of {name} is not followed or counted")


@rule("torch.autograd.grad", "any layout")
def autograd_grad(outputs: Data, inputs: Data, **options: Data) -> Data:
    _without_autograd("torch.autograd.grad")
    return tuple(cast(drawn(x.shape, x.dtype), x.dtype) for x in inputs)


@rule("backward register_hook", "plain")
def backward(input: Data, *settings: Data, **options: Data) -> None:
    _without_autograd("Tensor.backward or a tensor's hook")


@rule("torch._assert _assert_async", "plain")
def assertion(condition: Data, message: str = "") -> None:
    if not (dry() and is_value(condition)):
        assert condition, message
