"""Calls a function or module of PyTorch, with algrad's values for its tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass

import numpy as np
import torch

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, dtype_of, is_weak
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.operation import Args
from algrad.algebra.trees import Tree
from algrad.backends.interpreter import unboxed
from algrad.frontends.libraries import model_of
from algrad.frontends.torch import layout, sizes
from algrad.frontends.torch.context import as_value, cast, stand_in_dtype
from algrad.frontends.torch.functions import apply_function
from algrad.frontends.torch.internals import intercepting_apply, uncompiled
from algrad.frontends.torch.mode import Translation
from algrad.frontends.torch.modules import following_modules
from algrad.frontends.translation.observer import Observer
from algrad.numpy.operands import as_writable


class Translator:
    def __init__(self, f: Callable[..., Tree]) -> None:
        self.function, self._module = f, model_of(f)
        self.uses_bfloat16 = False

    def _type_of(self, tensor: Data) -> ArrayType:
        self.uses_bfloat16 |= tensor.dtype is torch.bfloat16
        return ArrayType(tuple(tensor.shape), stand_in_dtype(tensor.dtype))

    def _weights(self) -> list[Data]:
        if not isinstance(self._module, torch.nn.Module):
            return []
        return [w for w in self._module.parameters() if not torch.nn.parameter.is_lazy(w)]

    def weight_types(self) -> list[ArrayType]:
        return list(map(self._type_of, self._weights()))

    def as_spec(self, argument: Tree) -> Tree:
        return self._type_of(argument) if torch.is_tensor(argument) else argument

    def __call__(
        self, args: Sequence[Tree], options: Mapping[str, Tree], weights: Args, observer: Observer
    ) -> Tree:
        mode = Translation(observer)
        mode.context.half = torch.bfloat16 if self.uses_bfloat16 else torch.float16
        with mode.reopened(), torch.enable_grad():
            for tensor, value in zip(self._weights() if weights else (), weights):
                value = _own(value) if tensor.requires_grad else layout.detached(_own(value))
                mode.stand_in(tensor, value)
            shared: dict[int, Data] = {}  # attention asks whether `query is key`

            def as_tensor(x: Data) -> Data:
                is_array = is_value(x) or isinstance(x, np.ndarray | np.floating)
                if not (is_array or (isinstance(x, float) and not observer.dry)):
                    return sizes.to_torch(x)
                return shared.setdefault(id(x), mode.proxy(_own(x)))

            inputs, named = trees.tree_map(as_tensor, (args, dict(options)))
            with following_modules(mode, self._module, inputs, named):
                with uncompiled(), intercepting_apply(apply_function), mode.resumed():
                    result = self.function(*inputs, **named)
                return _exported(mode, result)


def _own(x: Data) -> Data:
    """A handle whose writes do not reach the caller's."""
    if not is_value(x):
        return layout.marked_contiguous(as_value(np.array(x, order="C")))
    return layout.marked_contiguous(as_value(cast(x, dtype_of(x)) if is_weak(x) else x))


def _exported(mode: Translation, result: Tree) -> Tree:
    def convert(y: Data) -> Data:
        if isinstance(y, Mapping):  # such as the outputs of `transformers`
            return {key: _exported(mode, item) for key, item in y.items()}
        if is_dataclass(y) and not isinstance(y, type):
            return convert(vars(y))
        if isinstance(y, torch.Size):
            return tuple(map(sizes.to_algrad, y))
        if not torch.is_tensor(y):
            return sizes.to_algrad(y)
        y = unboxed(snapshot(mode.value_of(y)))
        return y if is_value(y) else as_writable(np.array(y)[()], ())

    return trees.tree_map(convert, result)
