"""The base class that makes an object a tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from numbers import Number
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import optree

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.trees import NAMESPACE, Tree, is_numeric
from algrad.backends.foreign import DEVICE, kind_of, lifting


class Layout(NamedTuple):
    """Which attributes are branches of the tree, and the values of the others."""

    branches: tuple[str, ...] = ()
    settings: tuple[tuple[str, object], ...] = ()

    def __eq__(self, other: object) -> bool:
        """The settings 2 and 2.0 are equal in Python, and need different compiled code."""
        return self is other or (tuple.__eq__(self, other) is True and repr(self) == repr(other))

    def __hash__(self) -> int:
        return tuple.__hash__(self)


class Layer:
    """Subclass it to write a layer: set attributes in `__init__`, and compute in `__call__`.

    Arrays, layers and containers are the branches of a tree, which transforms see into. Numbers,
    strings, functions and tuples of these are settings, which are neither trained nor traced.

    >>> import algrad as ag, numpy as np
    >>> class Power(ag.nn.Layer):
    ...     def __init__(self, size, exponent):
    ...         self.gain, self.exponent = np.ones(size), exponent
    ...     def __call__(self, x):
    ...         return self.gain * x**self.exponent
    >>> Power(2, 3)
    Power(gain=float64[2], exponent=3)
    >>> ag.grad(lambda layer: layer(np.array([1.0, 2.0])).sum())(Power(2, 3)).gain
    array([1., 8.])
    """

    _unnamed: ClassVar[str] = ""  # an attribute whose name is left out of the keys of weights

    if TYPE_CHECKING:
        __call__: Callable[..., Data]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(vars(cls).get("__call__"), FunctionType):
            cls.__call__ = _on_any_device(cls.__call__)  # type: ignore[method-assign]
        optree.register_pytree_node(
            cls,  # type: ignore[arg-type]
            _flatten,  # type: ignore[arg-type]
            cls._unflatten,  # type: ignore[arg-type]
            path_entry_type=optree.GetAttrEntry,
            namespace=NAMESPACE,
        )

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        vars(self)["_layout"] = _layout_of(self)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        vars(self)["_layout"] = _layout_of(self)

    @classmethod
    def _unflatten(cls, layout: Layout, branches: Iterable[Tree]) -> Self:
        layer = object.__new__(cls)
        vars(layer).update(zip(layout.branches, branches), _layout=layout)
        vars(layer).update(layout.settings)
        return layer

    def __repr__(self) -> str:
        branches, layout, names = _flatten(self)
        parts: list[str] = []
        for name, value in (*zip(names, branches), *layout.settings):
            if name == self._unnamed:
                parts += map(_short_repr, value if type(value) is tuple else [value])
            else:
                parts.append(f"{name}={_short_repr(value)}")
        return f"{type(self).__name__}({_joined(parts)})"

    def _repr_html_(self) -> str:
        return hooks.html(self)


def _on_any_device(call: Callable[..., Data]) -> Callable[..., Data]:
    """Wrap other libraries' arrays in values for the call, so that NumPy's functions take them."""
    lifted = lifting(call)

    @wraps(call)
    def dispatched(*args: Tree, **options: Tree) -> Tree:
        is_foreign = any(kind_of(x) is DEVICE for x in args)
        return (lifted if is_foreign else call)(*args, **options)

    return dispatched


def _flatten(layer: Layer) -> tuple[list[Tree], Layout, tuple[str, ...]]:
    attributes = vars(layer)
    layout = attributes.get("_layout") or _layout_of(layer)  # a frozen dataclass skips __setattr__
    return [attributes[name] for name in layout.branches], layout, layout.branches


def _layout_of(layer: Layer) -> Layout:
    # An attribute stays a branch whatever it holds later, so a gradient has its model's structure.
    attributes = dict(vars(layer))
    known = attributes.pop("_layout", Layout()).branches
    branches = tuple(name for name, x in attributes.items() if name in known or not _is_setting(x))
    return Layout(branches, tuple(item for item in attributes.items() if item[0] not in branches))


def _is_setting(x: object) -> bool:
    if type(x) is tuple:
        return all(map(_is_setting, x))
    is_function = callable(x) and hasattr(x, "__name__")
    return is_function or isinstance(x, Number | str | np.generic | np.dtype | None)


def _short_repr(x: Tree) -> str:
    if type(x) in (tuple, list) and not _is_setting(x):
        return f"[{_joined(list(map(_short_repr, x)))}]"
    if type(x) is dict:
        return f"{{{_joined([f'{key!r}: {_short_repr(item)}' for key, item in x.items()])}}}"
    if (is_numeric(x) and not isinstance(x, Number)) or kind_of(x) is DEVICE:
        return repr(type_of(x))
    return getattr(x, "__name__", None) or repr(x)


def _joined(parts: list[str]) -> str:
    """The parts on one line if they fit, and otherwise each on its own line."""
    line = ", ".join(parts)
    if len(line) <= 72 and "\n" not in line:
        return line
    return "".join(f"\n{part}," for part in parts).replace("\n", "\n    ") + "\n"


class Frozen(Layer):
    """A layer or array that optimisers leave alone. Calling it runs `value` in evaluation mode.

    :param value: the layer, array or tree. It is kept as the attribute `value`.

    >>> import algrad as ag, numpy as np
    >>> model = {"fixed": Frozen(np.ones(1)), "free": np.ones(1)}
    >>> grads = ag.grad(lambda m: (m["fixed"].value + m["free"]).sum())(model)
    >>> sgd = ag.nn.SGD(0.5)
    >>> model, _ = sgd.step(model, grads, sgd.init(model))
    >>> model["fixed"].value, model["free"]
    (array([1.]), array([0.5]))
    """

    _unnamed = "value"

    def __init__(self, value: Tree) -> None:
        self.value = value

    def __call__(self, *args: Data, **options: Data) -> Data:
        return self.value(*args, **options)
