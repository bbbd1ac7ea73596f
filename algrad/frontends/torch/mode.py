"""The mode that receives each of PyTorch's calls, and the tensors that stand for values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, handle_torch_function, redispatch_function

from algrad.algebra import views
from algrad.algebra.arraytype import ArrayType, Data, check_broadcasts, type_of
from algrad.algebra.dispatch import is_value, refreshed, snapshot
from algrad.algebra.value import Value
from algrad.backends.plain import PLAIN
from algrad.errors import ArgumentError, UnsupportedError, UsageError, last_user_location, located
from algrad.frontends.torch import internals, layout, sizes
from algrad.frontends.torch.arguments import leaves, mapped, refilled
from algrad.frontends.torch.context import (
    CATEGORIES,
    CONTEXT,
    LARGEST_CONSTANT,
    Context,
    as_value,
    cast,
    is_constant,
    numpy_dtype,
)
from algrad.frontends.torch.fallback import call_unknown, tensor_from
from algrad.frontends.torch.rules import RULES
from algrad.frontends.torch.rules.registry import Rule
from algrad.frontends.translation.observer import Observer
from algrad.shapes.quantities import Scalar

MODE: ContextVar[Translation | None] = ContextVar("torch_mode", default=None)
_UNUSED_DTYPE = torch.float8_e5m2fnuz  # marks what code unseen by the mode has made from a proxy
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_IN_PLACE_OPERATORS = {f"__i{name}__": f"__{name}__" for name in ("and", "or", "xor", "floordiv")}
_IN_PLACE_OPERATORS |= {"__ipow__": "pow", "__imod__": "remainder", "__idiv__": "div"}


class Proxy(torch.Tensor):
    """A tensor with no memory, which stands for one of algrad's values."""

    _value: Value

    @classmethod
    def __torch_function__(
        cls, func: Data, types: Data, args: Sequence[Data] = (), kwargs: Data = None
    ) -> Data:
        # The mode comes first, so this is reached only by one that a cache has kept past its run.
        def real(x: Data) -> Data:
            if not isinstance(x, Proxy):
                return x
            if not is_constant(x._value):
                raise UsageError(
                    "this tensor was made while algrad ran the code, and has no contents",
                    "Clear the cache or the global variable that has kept it.",
                )
            return tensor_from(np.asarray(x._value))

        return func(*mapped(real, args), **mapped(real, kwargs or {}))


def unobserved(function: Callable[..., Data], *args: Data) -> Data:
    """Call a function with the mode off, from code that runs with it on."""
    return handle_torch_function(unobserved, (), function, *args)


class Translation(TorchFunctionMode):
    """A real tensor gets a value on first use, and writes go to that value, so it never changes."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.observer, self._dry = observer, observer.dry
        self._stored: dict[int, tuple[Data, Value]] = {}  # holds the tensor, so that its id is kept
        self._blank = torch.empty((), dtype=_UNUSED_DTYPE, device="meta")
        self.context = Context(observer)

    @contextmanager
    def reopened(self) -> Iterator[None]:
        """A context for the rules and for `proxy`. A custom `backward` opens it again later."""
        token = CONTEXT.set(self.context)
        try:
            yield
        finally:
            CONTEXT.reset(token)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """A context for the user's code."""
        token = MODE.set(self)
        try:
            with self:
                yield
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            if internals.is_from_functorch(error):
                with located(last_user_location(error)):
                    raise _unseen() from None
            raise
        finally:
            MODE.reset(token)

    def proxy(self, x: Data) -> Data:
        """A tensor for a value or an ndarray. The mode must be off."""
        blank = torch.empty((), dtype=_UNUSED_DTYPE, device="meta")
        tensor = blank.as_subclass(Proxy)
        tensor._value = blank.untyped_storage()._value = self.held(x)
        return tensor

    def held(self, x: Data) -> Value:
        """`x` as a value. In a dry run, a large constant gives up its contents."""
        x = x if is_value(x) and x.algebra is not PLAIN else as_value(x)
        if self._dry and is_constant(x) and x.size > LARGEST_CONSTANT:
            self._forget_contents(x)
        value: Value = x
        return value

    def _forget_contents(self, x: Value) -> None:
        assert self._dry is not None
        while isinstance(x.origin, views.View) and x.origin.base.size >= x.size:
            x = x.origin.base
        x.origin = None if isinstance(x.origin, views.View) else x.origin
        if is_constant(x):
            views.overwrite(x, self._dry.constant(x.payload))

    def stand_in(self, tensor: Data, value: Value) -> None:
        """Let `value` stand for a real tensor."""
        self._stored[id(tensor)] = tensor, value

    def value_of(self, tensor: Data) -> Value:
        """The value that a tensor stands for. The mode must be off."""
        if isinstance(tensor, Proxy):
            return refreshed(tensor._value)
        if id(tensor) not in self._stored:
            self.stand_in(tensor, self._read(tensor))
        return refreshed(self._stored[id(tensor)][1])

    def _read(self, tensor: Data) -> Value:
        if tensor.dtype is _UNUSED_DTYPE:
            # `torch.autograd.Variable(x)` detaches behind the mode's back, but keeps the storage.
            if tensor.ndim or not hasattr(storage := tensor.untyped_storage(), "_value"):
                raise _unseen()
            detached: Value = layout.detached(storage._value)
            return detached
        if torch.nn.parameter.is_lazy(tensor):
            return self._lazy(tensor)
        if tensor.layout is not torch.strided or tensor.is_nested:
            raise UnsupportedError("algrad takes only dense tensors", "Use .to_dense().")
        of = ArrayType(tuple(tensor.shape), numpy_dtype(tensor.dtype))
        # Code branches on counters and flags, so a dry run does read those.
        is_flag = not (of.shape or tensor.is_meta or tensor.is_floating_point())
        if self._dry and not is_flag:
            value: Value = self._dry.variable(of)
        elif tensor.is_meta:
            raise UsageError(
                "a tensor on the meta device has no contents", "Only ag.check takes it."
            )
        else:
            array = tensor.numpy(force=True).view()
            array.flags.writeable = False
            value = as_value(array)
        return layout.marked_contiguous(value) if tensor.is_contiguous() else value

    def _lazy(self, tensor: Data) -> Value:
        if not self._dry:
            raise UsageError(
                "this lazy module has no weights yet", "Call it once in PyTorch first."
            )
        return as_value(np.zeros(0, numpy_dtype(tensor.dtype)))

    def __torch_function__(
        self, func: Data, types: Data, args: Sequence[Data] = (), kwargs: Data = None
    ) -> Data:
        if func is unobserved:
            return args[0](*args[1:])
        name, options = internals.name_of(func), kwargs or {}
        if name.startswith(".") and name not in RULES:
            return self._attribute(func, name, args)
        if isinstance(func, torch.ScriptMethod):
            raise _unseen()
        rule, in_place = _find_rule(name)
        with np.errstate(all="ignore"):
            if (
                rule
                and (y := self._apply(rule, name, in_place, args, options)) is not NotImplemented
            ):
                return y
            if not internals.is_python(func):
                return self._unknown(func, name, args, options)
        with self.observer.kernel(linted=False), self:
            return redispatch_function(func, types, args, options)

    def _attribute(self, func: Data, name: str, args: Sequence[Data]) -> Data:
        """An attribute that does not depend on shape or contents, such as `is_sparse`."""
        if name == ".data=":
            return self._rebind(*args)
        if name.endswith("="):
            return None
        return func(self._blank if isinstance(args[0], Proxy) else args[0])

    def _rebind(self, tensor: Data, new: Data) -> None:
        """`tensor.data = new`."""
        value = snapshot(self.value_of(new))
        old = self.value_of(tensor)
        if type_of(old) == type_of(value):
            views.overwrite(layout.detached(old), value)
        else:
            self._relabel(tensor, value)

    def _operands(
        self, args: Sequence[Data], options: Mapping[str, Data]
    ) -> tuple[list[Data], dict[str, Data], list[tuple[Data, Value]]]:
        """The arguments in algrad's terms, and each tensor among them with its value."""
        tensors: list[tuple[Data, Value]] = []
        has_names, detaches = False, not torch.is_grad_enabled()

        def convert(x: Data) -> Data:
            nonlocal has_names
            if isinstance(x, torch.Tensor):
                value = self.value_of(x)
                tensors.append((x, layout.detached(value) if detaches else value))
                return tensors[-1][1]
            if isinstance(x, sizes.Named):
                has_names = True
                return x.number
            return x.item() if isinstance(x, np.generic) else x

        converted = [mapped(convert, x) for x in args]
        named = {_SYNONYMS.get(key, key): mapped(convert, x) for key, x in options.items()}
        for _, value in tensors if has_names and self._dry else ():
            if is_constant(value):  # NumPy could not combine it with a named size
                self._forget_contents(value)
                refreshed(value)
        return converted, named, tensors

    def _apply(
        self,
        rule: Rule,
        name: str,
        in_place: bool,
        args: Sequence[Data],
        options: Mapping[str, Data],
    ) -> Data:
        xs, named, tensors = self._operands(args, options)
        out = named.pop("out", None)
        if not _fits(rule.signature, xs, named):
            return NotImplemented
        with self.observer.kernel(rule.linted):
            y = self._fused(rule, xs, named) if rule.fused else rule.function(*xs, **named)
            if y is NotImplemented:
                return y
            if in_place and rule.result == "view" and y.shape != xs[0].shape:
                return self._relabel(args[0], y)
            if in_place or out is not None:
                return self._written(
                    xs[0] if in_place else out, y, name, args[0] if in_place else options["out"]
                )
        return y if rule.result == "plain" else self._results(y, rule.result, tensors)

    def _fused(self, rule: Rule, args: list[Data], options: dict[str, Data]) -> Data:
        def call(*values: Data) -> Data:
            xs, named = refilled((args, options), is_value, values)
            with self.reopened():
                return rule.function(*xs, **named)

        return self.observer.fused(call, *leaves((args, options), is_value))

    def _relabel(self, tensor: Data, view: Value) -> Data:
        """Give a tensor another shape, as `unsqueeze_` does."""
        if isinstance(tensor, Proxy):
            tensor._value = view
        else:
            self.stand_in(tensor, view)
        return tensor

    def _written(self, target: Data, y: Data, name: str, tensor: Data) -> Data:
        for old, new in zip(target, y) if isinstance(y, tuple) else [(target, y)]:
            if new is old:
                continue
            if CATEGORIES[new.dtype.kind] > CATEGORIES[old.dtype.kind]:
                raise ArgumentError(
                    f"{name} cannot write a result of {new.dtype} into a tensor of {old.dtype}",
                    "Use the form that makes a new tensor.",
                )
            check_broadcasts(new.shape, old.shape, "writing in place")
            views.store(old, cast(self.held(new), old.dtype))
        return tensor

    def _results(self, y: Data, kind: str, tensors: Sequence[tuple[Data, Value]]) -> Data:
        is_contiguous = kind == "contiguous" or (
            kind == "like inputs" and all(layout.is_contiguous(value) for _, value in tensors)
        )

        def convert(x: Data) -> Data:
            if isinstance(x, Scalar):
                return sizes.to_torch(x)
            if not (is_value(x) or isinstance(x, np.ndarray | np.generic)):
                return x
            if kind == "view" and is_value(x):
                same = [tensor for tensor, value in tensors if value is x]
                return same[0] if same else self.proxy(x)
            value = as_value(x)
            return self.proxy(
                layout.marked_contiguous(value) if is_contiguous or not x.shape else value
            )

        return mapped(convert, y)

    def _unknown(
        self, func: Data, name: str, args: Sequence[Data], options: Mapping[str, Data]
    ) -> Data:
        xs, named, tensors = self._operands(args, {k: v for k, v in options.items() if k != "out"})
        in_place = name.endswith("_") and not name.endswith("__") and bool(tensors)
        y, is_view = call_unknown(func, name, xs, named, in_place)
        if in_place or options.get("out") is not None:
            target = args[0] if in_place else options["out"]
            return self._written(mapped(self.value_of, target), y, name, target)
        result = self._results(y, "any layout", tensors)
        for view in leaves(result, torch.is_tensor) if is_view and not self._dry else ():
            view._value.origin = layout.UnknownView(tensors[0][1], name)
        return result


def _unseen() -> Exception:
    return UnsupportedError(
        "algrad cannot see into torch.vmap, torch.func, a TorchScript module or a C++ extension",
        "Use the module before it is scripted, or write the batch axis out.",
    )


def _find_rule(name: str) -> tuple[Rule | None, bool]:
    """The rule, and whether its result goes into the first argument."""
    if name in RULES:
        return RULES[name], name.endswith("_") and not name.endswith("__")
    return RULES.get(_IN_PLACE_OPERATORS.get(name) or name.removesuffix("_")), True


def _fits(signature: inspect.Signature, args: Sequence[Data], options: Mapping[str, Data]) -> bool:
    """A rule never ignores an argument: one that it lacks makes the call an unknown operation."""
    try:
        signature.bind(*args, **options)
    except TypeError:
        return False
    return True
