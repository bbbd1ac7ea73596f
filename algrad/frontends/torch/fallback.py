"""Calls that have no rule. PyTorch itself gives their shapes, values and derivatives."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np
import torch

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.dispatch import contents_of, is_value
from algrad.algebra.operation import Args
from algrad.algebra.uses import Use
from algrad.backends.plain import owner
from algrad.errors import NeedsDataError, ShapeError, UnsupportedError, UsageError
from algrad.frontends.torch.arguments import leaves, mapped, refilled
from algrad.frontends.torch.context import (
    CONTEXT,
    drawn,
    dry,
    is_constant,
    numpy_dtype,
    torch_dtype,
)
from algrad.frontends.translation.library_call import Function, LibraryCall
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Size, evaluate, minimum

_FAILURES = RuntimeError, ValueError, IndexError
_ABOUT_SHAPES = re.compile(r"shape|dim|size|match|square|\dD\b", re.IGNORECASE)
# The first name takes these values in turn. They differ in parity and in magnitude.
_PROBES = 5, 8, 19, 30, 47, 1201
_LARGEST_REAL_PROBE = 2**24  # elements, for an operation that the meta device lacks

Point = Mapping[str, int]


def tensor_from(array: Data) -> Data:
    return torch.from_numpy(np.array(array, order="C"))


class Torch:
    """PyTorch, as a `LibraryCall` needs it."""

    def call(self, function: Function, arrays: Args) -> Args:
        state = torch.get_rng_state()
        ys = function(*map(tensor_from, arrays))
        if not torch.equal(state, torch.get_rng_state()):
            torch.set_rng_state(state)
            raise _Random("this draws random numbers", "Pass the noise in as an argument.")
        return [y.numpy(force=True) for y in ys]

    def vjp(self, function: Function, args: Args, cotangents: Args) -> Args:
        with torch.enable_grad():
            xs = [x if x.requires_grad else x.detach().requires_grad_() for x in args]
            xs = [x.view_as(x) for x in xs]  # each is then a node of its own
            pairs = [(y, c) for y, c in zip(function(*xs), cotangents) if y.requires_grad]
            if not pairs:
                return [torch.zeros_like(x) for x in xs]
            ys, seeds = zip(*pairs)
            found: Args = torch.autograd.grad(
                ys, xs, seeds, create_graph=True, materialize_grads=True
            )
            return found


class _Random(UnsupportedError):
    pass


class _TensorCall:
    """One call, as a function of its tensors alone."""

    def __init__(self, func: Data, name: str, arguments: Data, in_place: bool) -> None:
        self.func, self.name, self.arguments, self.in_place = func, name, arguments, in_place
        self.is_view = False  # whether the latest results share memory with an argument
        self.values = leaves(self.arguments, is_value)
        self.numbers = leaves(self.arguments, lambda x: isinstance(x, Scalar))
        self.result: Data = None  # the latest, for its structure

    def __call__(self, *tensors: Data, point: Point | None = None) -> Args:
        copies = [x.clone() for x in tensors]
        rest = iter(copies)

        def real(x: Data) -> Data:
            if isinstance(x, Scalar):
                return x.evaluate(point or {})
            return next(rest) if is_value(x) else x

        args, options = mapped(real, self.arguments)
        if "device" in options:
            options["device"] = tensors[0].device if tensors else "cpu"
        self.result = self.func(*args, **options)
        ys = leaves(self.result, torch.is_tensor)
        pairs = [*zip(copies, tensors)][self.in_place :] if point is None else []
        if not all(torch.allclose(a, b, 0, 0, equal_nan=True) for a, b in pairs):
            raise UnsupportedError(f"{self.name} writes to an argument, which algrad cannot follow")
        dense = (y for y in ys if y.layout is torch.strided)
        self.is_view = any(
            y.untyped_storage() is x.untyped_storage() for y in dense for x in copies
        )
        return ys

    def types_at(self, point: Point) -> list[ArrayType]:
        """The types of the results, from the meta device or else from made-up contents."""
        inputs = [
            ([evaluate(n, point) for n in x.shape], torch_dtype(x.dtype)) for x in self.values
        ]
        try:
            return self._types([torch.empty(s, dtype=d, device="meta") for s, d in inputs], point)
        except _FAILURES as error:
            refusal = error
        # The meta device lacks some operations, and is stricter than the CPU in others.
        is_lacking = isinstance(refusal, NotImplementedError) or "meta" in str(refusal).lower()
        if sum(math.prod(shape) for shape, _ in inputs) > _LARGEST_REAL_PROBE:
            raise _TooLarge(f"the meta device cannot run {self.name}: {_first_line(refusal)}")
        rng = np.random.default_rng(0)
        try:
            first, second = (
                self._types([torch.as_tensor(fill(s)).to(dtype) for s, dtype in inputs], point)
                for fill in (np.zeros, lambda shape: rng.uniform(0, 2, shape))
            )
        except _FAILURES as error:
            if is_lacking or not _ABOUT_SHAPES.search(str(refusal)):
                raise _Unanswered(f"{self.name} needs real data: {_first_line(error)}") from None
            raise ShapeError(f"{self.name} fails: {_first_line(refusal)}") from None
        if first != second:
            raise NeedsDataError(f"the shape that {self.name} gives depends on the data")
        return first

    def _types(self, tensors: Args, point: Point) -> list[ArrayType]:
        with warnings.catch_warnings(), torch.random.fork_rng([]):
            warnings.simplefilter("ignore")
            return [
                ArrayType(tuple(y.shape), numpy_dtype(y.dtype)) for y in self(*tensors, point=point)
            ]


class _TooLarge(NeedsDataError):
    """The operands are too large to make up."""


class _Unanswered(NeedsDataError):
    """The call fails on made-up operands, which may be their fault."""


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def call_unknown(
    func: Data, name: str, args: Sequence[Data], options: Mapping[str, Data], in_place: bool
) -> tuple[Data, bool]:
    """The result, and whether it is a view of an argument."""
    call = _TensorCall(func, name, (list(args), dict(options)), in_place)
    ys = _results(call)
    return refilled(call.result, torch.is_tensor, ys), call.is_view


def _results(call: _TensorCall) -> Args:
    if not call.numbers and all(map(is_constant, call.values)):
        try:
            return Torch().call(call, [np.asarray(x) for x in call.values])
        except _Random:
            return [drawn(of.shape, of.dtype) for of in call.types_at({})]
    is_named = any(isinstance(n, Size) for x in call.values for n in x.shape)
    types = _general_types(call) if call.numbers or is_named else _types_of_this_call(call)
    if not types:
        raise NeedsDataError(f"{call.name} gives no tensor, and algrad has no rule for it")
    CONTEXT.get().observer.note(
        f"algrad does not know {call.name}, so its shape is from PyTorch and its cost is a guess"
    )
    g = dry() or owner(*call.values)
    results: Args = g.bind(LibraryCall(call.name, Torch(), call, types), *call.values)
    return results


def _types_of_this_call(call: _TensorCall) -> list[ArrayType]:
    """The real arguments are asked only if they must be, and only where they are at hand."""
    try:
        return call.types_at({})
    except NeedsDataError as error:
        try:
            arrays = [np.asarray(contents_of(x, Use(call.name))) for x in call.values]
        except UsageError:
            raise error from None
        return list(map(type_of, Torch().call(call, arrays)))


def _general_types(call: _TensorCall) -> list[ArrayType]:
    """Formulas that fit PyTorch's shapes at several sizes, or else its shapes at pinned ones."""
    dims = [*(n for x in call.values for n in x.shape), *call.numbers]
    names = sorted({name for n in dims if isinstance(n, Scalar) for name in n.names})
    if (
        found := _fitted_types(call, names, [n for n in dims if type(n) in (int, Size)])
    ) is not None:
        return found
    point = {name: int(Size.named(name)) for name in names}
    named = SHAPE_ENV.get().named
    return [of.with_shape(tuple(map(named, of.shape))) for of in call.types_at(point)]


def _fitted_types(
    call: _TensorCall, names: Sequence[str], dims: Sequence[Dim]
) -> list[ArrayType] | None:
    points, seen = [], []
    for k in range(len(_PROBES)):
        point = {
            name: _PROBES[(k + i) % len(_PROBES)] + i * (k + 2) for i, name in enumerate(names)
        }
        try:
            seen.append(call.types_at(point))
            points.append(point)
        except _TooLarge:
            continue
        except (ShapeError, _Unanswered):
            return None
    if len(seen) < 3 or len({tuple(of.ndim for of in types) for types in seen}) > 1:
        return None
    found = []
    for types in zip(*seen):
        shape = [_formula(sizes, points, dims) for sizes in zip(*(of.shape for of in types))]
        if any(n is None for n in shape):
            return None
        found.append(types[0].with_shape(tuple(shape)))
    return found


def _formula(sizes: Sequence[int], points: Sequence[Point], dims: Sequence[Dim]) -> Dim | None:
    """The first candidate that differs from `sizes` by the same constant at all `points`."""
    for candidate in _candidates(list(dict.fromkeys(dims))):
        offsets = {size - evaluate(candidate, point) for size, point in zip(sizes, points)}
        if len(offsets) == 1:
            return candidate + offsets.pop()
    return None


def _candidates(dims: Sequence[Dim]) -> Iterator[Dim]:
    named = [n for n in dims if isinstance(n, Size)]
    yield 0
    yield from named
    pairwise: list[Callable[[Dim, Dim], Dim]] = [lambda a, b: a + b, lambda a, b: a * b, minimum]
    yield from (f(a, b) for a, b in combinations(dims, 2) for f in pairwise)
    yield from (n * k for n, k in product(named, range(2, 9)))
    divisors = {2, 3, 4, *(n for n in dims if isinstance(n, int) and 1 < n <= 1024)}
    yield from ((n + r) // k for n, k in product(named, sorted(divisors)) for r in range(k))
