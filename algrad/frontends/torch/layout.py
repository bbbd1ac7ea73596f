"""PyTorch's strides, as far as they are known. They decide what is a view, and what can be one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from algrad.algebra import views
from algrad.algebra.arrays import resolved_shape
from algrad.algebra.arraytype import Data, V, count, type_of
from algrad.algebra.indices import Span
from algrad.algebra.operation import Args, Elementwise
from algrad.algebra.operations.layout import Reshape
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.backends.plain import owner
from algrad.errors import ShapeError, UnsupportedError
from algrad.frontends.torch.context import dry, is_constant
from algrad.shapes.conditions import Condition
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.sizes import Dim, Shape, Size, substitute, terms_of


class Alias(views.Reshaped):
    """A reshape that certainly shares the memory of its base."""

    __slots__ = ("strides",)
    strides: Shape | None

    def is_certain(self) -> bool:
        return True


class MaybeAlias(Alias):
    """A view or a copy. After a write to one side, reading the other raises."""

    __slots__ = ()

    def is_certain(self) -> bool:
        return bool(dry())


@dataclass(unsafe_hash=True)
class Overwritten(Elementwise):
    """The second argument, with the history of the first: a write that autograd does not see."""

    reads = ()

    def evaluate(self, xp: Data, old: Data, new: Data) -> Data:
        return new

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        return None if i else t


class Detached(views.View):
    """The same memory, with no derivative."""

    __slots__ = ()

    def write(self, view: Value, content: Data) -> None:
        views.overwrite(
            self.base, owner(self.base, content).bind(Overwritten(), self.base, content)
        )


class UnknownView(views.View):
    """A view that an operation with no rule has made, so that writes cannot follow it."""

    __slots__ = ()

    def read(self) -> Data:
        raise UnsupportedError(
            f"algrad cannot follow a write through the view that {self.step} gives",
            "Call .clone() on that view.",
        )

    def write(self, view: Value, content: Data) -> None:
        self.read()


def _stopped(x: Value) -> Data:
    return x.algebra.stop_gradient(x)


def detached(x: Value) -> Data:
    if is_constant(x) or x.algebra is dry() or x.dtype.kind not in "fc":
        return x
    return views.as_view(Detached, x, _stopped, _stopped(x))


def row_major(shape: Shape) -> Shape:
    strides: list[Dim] = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def strides_of(x: Value) -> Shape | None:
    origin = x.origin
    if origin is views.CONTIGUOUS or not x.shape:
        return row_major(x.shape)
    if isinstance(origin, Alias):
        return origin.strides
    if not isinstance(origin, views.Permuted | views.Sliced | Detached):
        return None
    strides = strides_of(origin.base)
    if strides is None or isinstance(origin, Detached):
        return strides
    if isinstance(origin, views.Permuted):
        return tuple(strides[axis] for axis in origin.step.axes)
    rest = iter(strides)
    pairs = [(entry, 1 if entry is None else next(rest)) for entry in origin.step]
    return tuple(
        n * getattr(entry, "step", 1) for entry, n in pairs if isinstance(entry, Span | None)
    )


def _runs(shape: Shape, strides: Shape) -> list[tuple[Dim, Dim]]:
    """The length and stride of each run of axes that could be merged into one."""
    runs: list[tuple[Dim, Dim]] = []
    for n, stride in zip(shape, strides):
        if n != 1:
            length = runs.pop()[0] if runs and runs[-1][1] == n * stride else 1
            runs.append((length * n, stride))
    return runs


def is_contiguous(x: Value) -> bool | None:
    """None where the layout is not known."""
    if x.origin is views.CONTIGUOUS:
        return True
    if (strides := strides_of(x)) is None:
        return None
    shape, strides = _with_pins(x.shape, strides)
    runs = _runs(shape, strides)
    if not runs or x.size == 0 or (len(runs) == 1 and runs[0][1] == 1):
        return True
    return False if _are_plain((*shape, *strides)) else None


def _with_pins(*shapes: Shape) -> list[Shape]:
    """The shapes, with each name as its pin if that is here as an integer already."""
    named = SHAPE_ENV.get().named
    numbers = {n for shape in shapes for n in shape if not isinstance(n, Size)}
    pins = {str(named(n)): n for n in numbers if isinstance(named(n), Size)}
    return [tuple(substitute(n, pins) for n in shape) for shape in shapes]


def _are_plain(sizes: Sequence[Dim]) -> bool:
    """Whether two of them that look different are different, unlike `4*(d//4)` and `d`."""
    return all(atom.kind == "name" for n in sizes if isinstance(n, Size) for atom in n.atoms())


def _view_strides(old: Shape, strides: Shape, shape: Shape) -> Shape | None:
    """The strides of a view in a new shape, or None if an axis would span two runs."""
    runs, sizes = _runs(old, strides), list(shape)
    if len(runs) <= 1 or count(old) == 0:
        return tuple(n * (runs[0][1] if runs else 1) for n in row_major(shape))
    found: list[Dim] = []
    for length, stride in reversed(runs):
        covered: Dim = 1
        while covered != length:
            if not sizes:
                return None
            found.append(covered * stride)
            covered = covered * sizes.pop()
    return (*[1] * len(sizes), *reversed(found))


def _aliased(
    kind: type[Alias], x: Value, op: Reshape, content: Data, strides: Shape | None
) -> Data:
    y = views.as_view(kind, x, op, content)
    if isinstance(y.origin, Alias):
        y.origin.strides = strides
    return y


def reshaped(x: Value, shape: Sequence[Dim], must_view: bool = False) -> Data:
    """`x.reshape(shape)`, or `x.view(shape)`."""
    op = Reshape(resolved_shape(tuple(shape), x.shape))
    content = x if op.shape == x.shape else x.algebra.bind(op, x)
    if (strides := strides_of(x)) is None:
        is_trivial = [n for n in x.shape if n != 1] == [n for n in op.shape if n != 1]
        return _aliased(Alias if must_view or is_trivial else MaybeAlias, x, op, content, None)
    old, strides, new = _with_pins(x.shape, strides, op.shape)
    if (found := _view_strides(old, strides, new)) is not None:
        return _aliased(Alias, x, op, content, found)
    if not _are_plain((*old, *strides, *new)) or terms_of(count(new) - count(old)):
        return _aliased(Alias if must_view else MaybeAlias, x, op, content, None)
    if must_view:
        message = (
            f"{type_of(x)} has been transposed or sliced, so it has no view as "
            f"{type_of(content)}: use reshape, or call contiguous first"
        )
        ones = [Condition(n, "==", 1) for n in x.shape if isinstance(n, Size)]
        SHAPE_ENV.get().require(Condition(0, "==", 1), message, ShapeError, ones)
    return marked_contiguous(content)


def marked_contiguous(x: Value) -> Value:
    x.origin = views.CONTIGUOUS
    return x


def contiguous(x: Value) -> Data:
    if (known := is_contiguous(x)) is None:
        return _aliased(MaybeAlias, x, Reshape(x.shape), x, row_major(x.shape))
    return x if known else marked_contiguous(x.algebra.copy(x))


def of_unknown_layout(x: Value) -> Data:
    """`x` or a copy, in a layout such as channels last."""
    return _aliased(MaybeAlias, x, Reshape(x.shape), x, None)
