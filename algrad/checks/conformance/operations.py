"""Checks that the rules of one operation agree with its evaluation."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of
from algrad.algebra.operation import Args, Call, Operation
from algrad.backends.check import Check
from algrad.backends.eval import NUMPY
from algrad.checks.conformance.verdicts import assert_same, assert_same_types, claim
from algrad.checks.gradients import Reference, first_mismatch, weighted_sum
from algrad.errors import UsageError
from algrad.transforms.gradients import jvp, vjp
from algrad.transforms.jit import jit
from algrad.transforms.vmap import vmap


def check_operation(
    op: Operation, *args: Data, order: int = 2, reference: Reference = None
) -> None:
    """Raise `AssertionError` unless all the rules of `op` agree with its `evaluate` at `args`.

    It checks that the arguments stay as they were, and then `infer`, `expand`, derivatives in both
    modes, `reads`, `vmap` and `jit`.

    :param op: an instance of `Operation`.
    :param args: arguments at which `op` is smooth.
    :param order: the highest order of derivative to check, or 0 for none.
    :param reference: None to compare derivatives with finite differences, or "jax" with JAX's.

    >>> import algrad as ag, numpy as np
    >>> class Cube(ag.Elementwise):
    ...     def evaluate(self, xp, x):
    ...         return x**3
    ...     def slope(self, g, x, y):
    ...         return 3 * x**2
    >>> ag.check_operation(Cube(), np.array([0.5, -2.0]))
    """
    __tracebackhide__ = True
    if not isinstance(op, Operation):
        raise UsageError(f"check_operation needs an instance of ag.Operation, not {op!r}")
    xs = [NUMPY.asarray(x) for x in args]
    with claim(f"{op.name}: evaluate must leave its arguments alone, and repeat its result"):
        y = _evaluated_twice(op, xs)
    with claim(f"{op.name}: infer must predict the shape and dtype that evaluate gives"):
        is_static = _check_types(op, xs)
    with claim(f"{op.name}: expand must give what evaluate gives"):
        if (expanded := op.expand(NUMPY, *map(NUMPY.copy, xs))) is not NotImplemented:
            for got, expected in zip(*map(trees.leaves_of, (expanded, y)), strict=True):
                assert_same(np.asarray(got, dtype_of(expected)), expected)
    floats = [i for i, x in enumerate(xs) if is_inexact(x)]
    has_slope = bool(order and floats) and any(map(is_inexact, trees.leaves_of(y)))
    if has_slope:
        _check_derivatives(op, xs, floats, order, reference)
    if not (is_static and xs):
        return
    with claim(f"{op.name}: batch must give what a loop gives"):
        _check_batches(op, xs)
    point = [xs[i] for i in floats]
    both = _both_modes(_as_function(op, xs, floats)) if has_slope else lambda *_: None
    with claim(f"{op.name}: its derivatives must run on shapes alone, and under vmap"):
        expected = both(*point)
        assert_same_types(both(*map(Check().variable, point)), expected)
        if has_slope:
            _compare_with_loop(both, point, [True] * len(point))
    with claim(f"{op.name}: jit must give the same result and derivatives"):
        assert_same(jit(lambda xs, point: (op(*xs), both(*point)))(xs, point), (y, expected))


def _evaluated_twice(op: Operation, xs: Args) -> Data:
    given = [NUMPY.copy(x) for x in xs]
    first = trees.tree_map(NUMPY.copy, op(*given))
    assert_same(given, xs)
    assert_same(op(*given), first)
    return first


def _check_types(op: Operation, xs: Args) -> bool:
    """Returns whether the shapes of the results are known in advance."""
    check = Check()
    # An operation that holds a traced function is made for one set of types.
    for args in (xs,) if isinstance(op, Call) else ([_in_single_precision(x) for x in xs], xs):
        predicted = check.bind(op, *map(check.variable, args))
        assert_same_types(predicted, op(*args))
    return all(type(n) is int for y in trees.leaves_of(predicted) for n in shape_of(y))


def _in_single_precision(x: Data) -> Data:
    narrow = {"f": np.float32, "c": np.complex64}.get(dtype_of(x).kind)
    return x.astype(narrow) if narrow and hasattr(x, "astype") else x


def _as_function(op: Operation, xs: Args, chosen: list[int]) -> Callable[..., Data]:
    """`op` as a function of the chosen arguments, which gives its floating results."""

    def f(*args: Data) -> Data:
        given = dict(zip(chosen, args))
        ys = op(*(given.get(i, x) for i, x in enumerate(xs)))
        return [y for y in trees.leaves_of(ys) if is_inexact(y)]

    return f


def _check_derivatives(
    op: Operation, xs: Args, floats: list[int], order: int, reference: Reference
) -> None:
    def compare(chosen: list[int], order: int) -> None:
        total, point = weighted_sum(_as_function(op, xs, chosen), [xs[i] for i in chosen])
        if mismatch := first_mismatch(total, point, order, reference):
            kink = "\n  It is not smooth here; choose other arguments." * mismatch.kink
            raise AssertionError(mismatch.describe(reference) + kink)

    reads = ", and read only what `reads` lists" * (op.reads is not None)
    with claim(f"{op.name}: its derivatives must be right{reads}"):
        compare(floats, order)
    # Less is saved for one argument alone, and the other tangents are None.
    for i in floats if len(floats) > 1 else ():
        with claim(f"{op.name}: the derivative for argument {i} alone must be right{reads}"):
            compare([i], 1)


def _both_modes(f: Callable[..., Data]) -> Callable[..., Data]:
    def both(*xs: Data) -> Data:
        ys, pullback = vjp(f, *xs)
        return pullback(ys), jvp(f, xs, xs)[1]

    return both


def _check_batches(op: Operation, xs: Args) -> None:
    alone = [[i == j for j in range(len(xs))] for i in range(len(xs))]
    for batched in [*alone, [True] * len(xs)] if len(xs) > 1 else alone:
        _compare_with_loop(lambda *xs: op(*xs), xs, batched)


def _compare_with_loop(f: Callable[..., Data], xs: Args, batched: list[bool]) -> None:
    # With a size that no argument has, a batch axis in the wrong place cannot go unnoticed.
    size = next(n for n in count(2) if all(n not in shape_of(x) for x in xs))
    rows = [[_varied(x, k) if flag else x for x, flag in zip(xs, batched)] for k in range(size)]
    stacks = [np.stack(column) if flag else column[0] for column, flag in zip(zip(*rows), batched)]
    expected = trees.tree_map(lambda *ys: np.stack(ys), *(f(*row) for row in rows))
    assert_same(vmap(f, tuple(0 if flag else None for flag in batched))(*stacks), expected)


def _varied(x: Data, k: int) -> Data:
    """Another argument like `x`: as symmetric, as positive, and with the same indices."""
    return np.asarray(x) * (1 - 0.01 * k) if is_inexact(x) else np.roll(x, k)
