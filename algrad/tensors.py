"""PyTorch's style: the values of one standing Graph, with `backward` and `grad`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import DTypeLike

from algrad.algebra import views
from algrad.algebra.arrays import holds_value
from algrad.algebra.arraytype import Data, DType, dtype_of, shape_of, type_of
from algrad.algebra.buffers import same_bits
from algrad.algebra.dispatch import contents_of, is_value, refreshed, snapshot
from algrad.algebra.locks import per_process_lock
from algrad.algebra.operation import Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.uses import Use
from algrad.algebra.value import Value, read_only
from algrad.backends.eval import NUMPY
from algrad.backends.graph.backward import as_gradient, checked_seed, sweep
from algrad.backends.graph.nodes import Node
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import unboxed
from algrad.errors import MemberError, ShapeError, SpentError, UsageError
from algrad.shapes.sizes import Shape
from algrad.torch_spellings import KEYWORDS, spelling_of

_RECORDING = ContextVar("recording", default=True)
_accumulating = per_process_lock()


class Leaf(Node):
    """The node of a tensor that the user made, where its gradient collects."""

    __slots__ = ("grad", "tensor")

    def __init__(self, of: Value) -> None:
        super().__init__(None, (), (), None, of.shape, of.dtype)
        self.grad: Data = None
        self.tensor = weakref.ref(of)  # a copy of it has the same node, and is no leaf


class Tensor(Value):
    """An array that records what is computed from it. Make one with `tensor`.

    >>> x = tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ()

    def __init__(
        self, algebra: Algebra, data: Data, link: Data, shape: Shape, dtype: DType
    ) -> None:
        super().__init__(algebra, data, link if _RECORDING.get() else None, shape, dtype)

    @property
    def _leaf(self) -> Leaf | None:
        link = self.link
        return link if type(link) is Leaf and link.tensor() is self else None

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` computes a derivative for it, or through it."""
        return refreshed(self).link is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad` on a leaf.

        :param requires_grad: whether `backward` is to compute its gradient.
        :returns: the tensor itself.
        """
        if requires_grad == self.requires_grad:
            return self
        if not self.is_leaf:
            raise UsageError("only a leaf can stop requiring a gradient", "Use .detach().")
        if self.dtype.kind not in "fc":
            raise UsageError(
                f"a tensor of {self.dtype} cannot have a gradient", "Make it with dtype=float."
            )
        self.link = Leaf(self) if requires_grad else None
        if not isinstance(self.origin, _ArrayMirror):
            self.origin = views.CONTIGUOUS
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether it has no history."""
        return not self.requires_grad or self._leaf is not None

    @property
    def grad(self) -> Data:
        """For a leaf, the sum of the gradients of each `backward`, or None. It may be set."""
        return self._leaf and self._leaf.grad

    @grad.setter
    def grad(self, grad: Data) -> None:
        if grad is None:
            return self.zero_grad()
        if self._leaf is None:
            raise UsageError("only a leaf that requires a gradient has one to set")
        g = cast(Graph, self.algebra).inner
        grad = g.asarray(grad.payload if isinstance(grad, Tensor) else grad)
        if shape_of(grad) != self.shape:
            raise ShapeError(f"a gradient of {type_of(self)} cannot be {type_of(grad)}")
        self.link.grad = g.copy(g.astype(grad, self.dtype))

    def zero_grad(self) -> None:
        """Forget the gradient: `grad` becomes None."""
        if self._leaf is not None:
            self.link.grad = None

    def backward(self, gradient: Data = None, retain_graph: bool = False) -> None:
        """Add this tensor's derivative to the `grad` of each leaf that it came from.

        :param gradient: a weight for each element. It is needed unless the tensor is a scalar.
        :param retain_graph: whether to keep the history for another `backward`. Otherwise it is
            freed.
        """
        if not self.requires_grad:
            raise SpentError(
                "this tensor came from none that requires a gradient",
                "Make a leaf with requires_grad=True, and compute outside no_grad().",
            )
        g = cast(Graph, self.algebra).inner
        gradient = refreshed(gradient).payload if isinstance(gradient, Tensor) else gradient
        seed = g.conj(checked_seed(g, self.payload, gradient))
        passed: list[Node] = []
        found = sweep(g, [(self.link, seed)], None, passed=passed)
        for node in () if retain_graph else passed:
            node.args = node.y = node.pullback = None
        with _accumulating():
            for leaf in found:
                assert isinstance(leaf, Leaf)
                new = as_gradient(g, found, leaf)
                new = new if leaf.grad is None else g.add(leaf.grad, new)
                leaf.grad = new if is_value(new) else np.asarray(new)

    def detach(self) -> Tensor:
        """The present contents, with no history."""
        return cast(Tensor, self.algebra.constant(self))

    @property
    def data(self) -> Data:
        """The contents as an ndarray. A write to it changes the tensor and not its history."""
        data = refreshed(self).payload
        if is_value(data) or isinstance(self.origin, views.View):
            return snapshot(data) if is_value(data) else read_only(np.asarray(data))
        if not isinstance(self.origin, _ArrayMirror):
            self.origin = _ArrayMirror(np.array(data))
        return self.origin.array

    @data.setter
    def data(self, data: Data) -> None:
        if shape_of(self.algebra.asarray(data)) != self.shape:
            raise ShapeError(f"the data of {type_of(self)} cannot become {type_of(data)}")
        with no_grad():
            self[...] = data

    def numpy(self) -> Data:
        """A copy of the contents, as an ndarray."""
        return np.array(contents_of(self, Use("x.numpy()", drops_derivative=True)))

    def item(self, *index: int) -> Data:
        """One element as a Python number, with no derivative."""
        return Value.item(self.detach(), *index)

    def tolist(self) -> Data:
        """Nested lists of Python numbers, with no derivative."""
        return Value.tolist(self.detach())

    def view(self, *args: Data, **options: Data) -> Data:
        """As `ndarray.view`. Given sizes, as in PyTorch, it is `reshape`."""
        sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
        if sizes and all(isinstance(n, int | np.integer) for n in sizes):
            return self.reshape(*args)
        return super().view(*args, **options)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if spelling := spelling_of(name):
                raise MemberError(
                    f"a Tensor has NumPy's methods, and .{name} is PyTorch's", f"Write {spelling}."
                )
            return object.__getattribute__(self, name)

    def __copy__(self) -> Tensor:
        return _restored(self.detach(), self.requires_grad, self.grad)

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> Data:
        return _restored, (self.detach().numpy(), self.requires_grad, self.grad)

    def __repr__(self) -> str:
        data = refreshed(self).payload
        text = (
            "..."
            if is_value(data)
            else np.array2string(np.asarray(data), prefix="tensor(", separator=", ")
        )
        state = "" if not self.requires_grad else ", requires_grad=True"
        source = getattr(getattr(self.link, "whole", self.link), "op", None)
        origin = f", from {source.name}" if source else ""
        return f"tensor({text}, shape={self.shape}, dtype={self.dtype}{state}{origin})"


def _with_pytorchs_keywords(method: Callable[..., Data]) -> Callable[..., Data]:
    @wraps(method)
    def renamed(self: Tensor, *args: Data, **options: Data) -> Data:
        return method(self, *args, **{KEYWORDS.get(key, key): x for key, x in options.items()})

    return renamed


def _refusing_pytorchs_keywords(method: Callable[..., Data], advice: str) -> Callable[..., Data]:
    @wraps(method)
    def checked(self: Tensor, *args: Data, **options: Data) -> Data:
        if not KEYWORDS.keys().isdisjoint(options):
            raise UsageError(
                f"a Tensor's .{method.__name__} is NumPy's, which takes axis= and keepdims=", advice
            )
        return method(self, *args, **options)

    return checked


_SAME_MEANING = "all any argmax argmin argsort cumprod cumsum mean prod squeeze sum"
for _name in _SAME_MEANING.split():
    setattr(Tensor, _name, _with_pytorchs_keywords(getattr(Value, _name)))
# With PyTorch's keywords, these would give something else than PyTorch does.
for _name, _advice in {
    **dict.fromkeys(["max", "min"], "It gives the values alone. For places, use argmax or argmin."),
    **dict.fromkeys(["std", "var"], "For PyTorch's divisor of n - 1, add ddof=1."),
    "sort": "It sorts in place. For a new array, use np.sort(x, axis).",
}.items():
    setattr(Tensor, _name, _refusing_pytorchs_keywords(getattr(Value, _name), _advice))


def _restored(data: Data, requires_grad: bool, grad: Data) -> Tensor:
    """Pickles name this function, so it keeps its name and arguments."""
    result = tensor(data, requires_grad)
    result.grad = grad
    return result


class _ArrayMirror(views.Mirror):
    def __init__(self, array: Data) -> None:
        self.array = array

    def refresh(self, value: Value) -> None:
        if not same_bits(self.array, np.asarray(value.payload)):
            value.payload = self.array.copy()
            views.note_write(value)
        if sys.getrefcount(self.array) == 2:  # the user has let go of it
            value.origin = views.CONTIGUOUS


class TensorGraph(Graph):
    value_type = Tensor
    remembers_roots = False  # a later requires_grad_() must see the root itself

    def __init__(self, inner: Algebra) -> None:
        super().__init__(inner)
        self.dispatch_level = inner.dispatch_level + 0.5  # under every transform that starts later
        self.fast_value_type = Tensor if inner is NUMPY else None

    def bind(self, op: Operation, *args: Data) -> Data:
        return super().bind(op, *args) if _RECORDING.get() else Algebra.bind(self, op, *args)

    def apply(self, op: Operation, *args: Data) -> Data:
        if _RECORDING.get():
            return super().apply(op, *args)
        return self.apply_unlinked(op, args, self.unwrap(args)[0])

    def unlinked(self, y: Data) -> Data:
        return tuple(map(self.wrap, y)) if type(y) is tuple else self.wrap(y)

    def check_write(self, value: Value) -> None:
        if cast(Tensor, value)._leaf and _RECORDING.get():
            raise UsageError(
                "a leaf that requires a gradient cannot be changed in place while recording",
                "Update it inside `with ag.no_grad():`, or write to a .copy() of it.",
            )

    def overwrite(self, value: Value, content: Value) -> None:
        if content.algebra is not self:
            raise UsageError("a Tensor cannot take a value of a transform", "Make a new array.")
        value.payload = content.payload
        if _RECORDING.get():
            value.link = content.link
        if isinstance(value.origin, _ArrayMirror):
            value.origin.array[...] = content.payload

    def reveal(self, value: Value, use: Use) -> Data:
        if use.drops_derivative and value.link is not None and _RECORDING.get():
            raise UsageError(
                f"{use} would drop the derivative of a Tensor that requires one",
                "For the contents alone, use .detach() or .item(). To keep the derivative, use "
                "NumPy's functions (np.stack, np.zeros_like) in place of np.array and math.",
            )
        return value.payload


_STANDING = TensorGraph(NUMPY)


def _graph_for(data: Data) -> TensorGraph:
    """The standing graph; in a dry run or under `jit`, one over the algebra of `data`."""
    if not is_value(data):
        return _STANDING
    if "_tensors" not in vars(data.algebra):
        vars(data.algebra)["_tensors"] = TensorGraph(data.algebra)
    return cast(TensorGraph, vars(data.algebra)["_tensors"])


def tensor(x: Data, requires_grad: bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
    """Make a leaf: a `Tensor` with no history.

    :param x: a number, an array or nested lists. It is copied.
    :param requires_grad: whether `backward` is to compute its gradient.
    :param dtype: the default is that of `x`, but integers become float64 if they are to have a
        gradient.
    :returns: the new `Tensor`.

    >>> tensor([1, 2], requires_grad=True)
    tensor([1., 2.], shape=(2,), dtype=float64, requires_grad=True)
    """
    data = unboxed(NUMPY.asarray(x)) if holds_value(x) else np.array(NUMPY.asarray(x), order="C")
    data = data.payload if isinstance(data, Tensor) else data
    if not is_value(data) and np.asarray(data).dtype.kind not in "biufc":
        raise UsageError(f"a tensor holds numbers, not {x!r}")
    if dtype is None:
        dtype = float if requires_grad and dtype_of(data).kind in "iu" else dtype_of(data)
    graph = _graph_for(data)
    result = cast(Tensor, graph.wrap(graph.inner.copy(graph.inner.astype(data, dtype))))
    result.origin = views.CONTIGUOUS
    return result.requires_grad_(requires_grad)


def zeros(shape: Data, requires_grad: bool = False, *, dtype: DTypeLike = float) -> Tensor:
    """Make a leaf of zeros.

    :param shape: a size, or a tuple of them.
    :param requires_grad: whether `backward` is to compute its gradient.
    :param dtype: a NumPy dtype.
    :returns: the new `Tensor`.
    """
    return tensor(np.zeros(shape, dtype), requires_grad)


def ones(shape: Data, requires_grad: bool = False, *, dtype: DTypeLike = float) -> Tensor:
    """Make a leaf of ones.

    :param shape: a size, or a tuple of them.
    :param requires_grad: whether `backward` is to compute its gradient.
    :param dtype: a NumPy dtype.
    :returns: the new `Tensor`.
    """
    return tensor(np.ones(shape, dtype), requires_grad)


def zeros_like(x: Data, requires_grad: bool = False) -> Tensor:
    """Make a leaf of zeros.

    :param x: an array or a `Tensor`, whose shape and dtype it takes.
    :param requires_grad: whether `backward` is to compute its gradient.
    :returns: the new `Tensor`.
    """
    return tensor(np.zeros_like(x), requires_grad)


def ones_like(x: Data, requires_grad: bool = False) -> Tensor:
    """Make a leaf of ones.

    :param x: an array or a `Tensor`, whose shape and dtype it takes.
    :param requires_grad: whether `backward` is to compute its gradient.
    :returns: the new `Tensor`.
    """
    return tensor(np.ones_like(x), requires_grad)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no history in this block, thread and task; leaves may then be updated in place.

    :returns: a context manager, which can also decorate a function.

    >>> x = tensor(1.0, requires_grad=True)
    >>> with no_grad():
    ...     x -= 0.25
    >>> x.item(), x.is_leaf
    (0.75, True)
    """
    token = _RECORDING.set(False)
    try:
        yield
    finally:
        _RECORDING.reset(token)
