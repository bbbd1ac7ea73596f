"""Sparse Jacobians of functions from one real vector to another.

Patterns are read from the traced derivative, and not from the function: so they follow custom
rules, and have nothing where a step function or `stop_gradient` lets nothing through.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, dtype_of, shape_of, type_of
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.operations.guard import Guard
from algrad.algebra.program import Program, eliminate_dead_code
from algrad.backends.drivers import jvp_flat, vjp_flat, vmap_flat
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.backends.trace import traced
from algrad.errors import ArgumentError, NeedsDataError, UnsupportedError, UsageError
from algrad.solvers.sparse.colouring import Colouring
from algrad.solvers.sparse.dependence import fingerprint, pattern_of
from algrad.solvers.sparse.methods import warn_at_user
from algrad.solvers.sparse.pattern import Pattern
from algrad.solvers.sparse.reachability import MOST_ENTRIES

Function: TypeAlias = Callable[..., Data]  # from a vector, and any further arrays, to a vector
LinearMap: TypeAlias = Callable[[Data], Data]


def jacobian_pattern(
    function: Function, x: Data, *others: Data, most: int = MOST_ENTRIES
) -> Pattern:
    """The pattern of the Jacobian of `function(x, *others)` in `x`, whatever the arguments hold.

    Only their types are read. Raises `NeedsDataError` if the function needs their contents,
    and `ArgumentError` if the search passes `most` entries.
    """
    return pattern_of(_traced_product(_push, function, type_of(x), [x, *others])[0], most=most)


def jacobian_entries(function: Function, x: Data, colouring: Colouring) -> Data:
    """The entries of the Jacobian at `x`, in the order of a pattern that is trusted to be complete.

    >>> def f(x):
    ...     return x[1:] * x[:-1]
    >>> x = np.array([1.0, 2.0, 3.0, 4.0])
    >>> colouring = Colouring(jacobian_pattern(f, x))
    >>> colouring.pattern.columns, jacobian_entries(f, x, colouring)
    (array([0, 1, 1, 2, 2, 3]), array([2., 1., 3., 2., 4., 3.]))
    """
    return _entries(colouring, partial(_push, function, x), partial(_pull, function, x), x)


class _LastResult:
    """A cache of one result, whose key need not be hashable."""

    _last: tuple[object, Data] | None = None

    def get(self, key: object, compute: Callable[[], Data]) -> Data:
        last = self._last
        if last is None or last[0] != key:
            self._last = last = key, compute()
        return last[1]


class SparseJacobian:
    """Computes sparse Jacobians, and keeps the last pattern and colouring for the next call.

    The function is traced each time, since what it captures may have changed.
    """

    def __init__(self) -> None:
        self._pattern, self._colouring = _LastResult(), _LastResult()

    def __call__(
        self, function: Function, args: Args, y: Data, mode: str, given: Pattern | None
    ) -> tuple[Pattern, Data]:
        """The pattern and the entries, in the first of the `args`, where the result is like `y`."""
        attempts = {
            "forward": [(False, False)],
            "reverse": [(True, False)],
            "auto": [(False, True), (False, False), (True, False)],
        }[mode]
        for reverse, both in attempts[:-1]:
            try:
                return self._attempt(function, args, y, given, reverse, both)
            except (UnsupportedError, NeedsDataError):
                continue  # some rule serves one mode only
        return self._attempt(function, args, y, given, *attempts[-1])

    def _attempt(
        self,
        function: Function,
        args: Args,
        y: Data,
        given: Pattern | None,
        reverse: bool,
        both: bool,
    ) -> tuple[Pattern, Data]:
        """With `reverse`, the matrix that is compressed is the transpose of the Jacobian."""
        (x, *others), (product, opposite) = args, (_pull, _push) if reverse else (_push, _pull)
        seed = y if reverse else x
        if given is None:
            program, inputs, is_general = _traced_somehow(product, function, type_of(seed), args)
            pattern = self._pattern.get(
                (is_general, fingerprint(program)), partial(pattern_of, program, is_general)
            )
            # The very program that was analysed cannot do anything that the pattern does not cover.
            right = partial(_run, program, inputs)
            left = partial(_pull, right, or_zeros(owner(x), None, seed))
        else:
            pattern = given.T if reverse else given
            right, left = (
                partial(each, lambda x: function(x, *others), x) for each in (product, opposite)
            )
        colouring = self._colouring.get((both, pattern), partial(Colouring, pattern, both))
        entries = _entries(colouring, right, left, seed, x if reverse else y)
        if given is not None:
            entries = _verified(pattern, entries, right, dtype_of(seed))
        return pattern.T if reverse else pattern, entries


def _push(function: Function, x: Data, tangent: Data) -> Data:
    (y,), (found,) = jvp_flat(owner(x), lambda _, x: [function(x)], [x], [tangent])
    return or_zeros(owner(y), found, y)


def _pull(function: Function, x: Data, cotangent: Data) -> Data:
    pullback = vjp_flat(owner(x), lambda _, x: [function(x)], [x], [True])[1]
    return or_zeros(owner(x), pullback([cotangent])[0], x)


def _traced_product(
    product: Function, function: Function, seed: ArrayType, args: Args, abstract: bool = True
) -> tuple[Program, Args]:
    """The program of `_push` or `_pull` from a seed, and what to pass it after the seed."""

    def flat(seed: Data, *inputs: Data) -> Args:
        x, *others = inputs or args
        return [product(lambda x: function(x, *others), x, seed)]

    unknown = args if abstract else ()
    program, captured = traced(flat, [seed, *map(type_of, unknown)], "sparse=True")
    return eliminate_dead_code(program), [*unknown, *captured]


def _traced_somehow(
    product: Function, function: Function, seed: ArrayType, args: Args
) -> tuple[Program, Args, bool]:
    """As `_traced_product`, and whether the program holds for all arguments or only for these."""
    try:
        return *_traced_product(product, function, seed, args), True
    except UsageError as error:
        where = error.location
    try:  # with the real arguments, and only the seed unknown, Python can branch as it likes
        program, inputs = _traced_product(product, function, seed, args, abstract=False)
    except NeedsDataError as error:
        error.advice += "\n  If a derivative rule needs ndarrays, pass a pattern as sparse=."
        raise
    warn_at_user(
        "the function needs the contents of an argument, so its sparsity pattern holds only for "
        f"the arguments of this call.\n  {where}\n  The Jacobian is right, but another call may "
        "give another pattern. For one that always holds,\n  use np.where or ag.cond, and NumPy's "
        "functions in place of math's; or pass your own as sparse=.",
        UserWarning,
    )
    return program, inputs, False


def _run(program: Program, inputs: Args, seed: Data) -> Data:
    return program.run(NUMPY, seed, *inputs)[0]


def _entries(colouring: Colouring, right: LinearMap, left: LinearMap, *like: Data) -> Data:
    """`like` has the dtypes of the seeds of the two products, or one dtype for both."""
    dtypes = dtype_of(like[0]), dtype_of(like[-1])
    sides = zip((right, left), colouring.seeds(*dtypes))
    products = [_for_each(linear, seeds) for linear, seeds in sides if len(seeds)]
    if not products:
        return np.zeros(0, dtypes[1])
    return colouring.entries(owner(*products), *products)


def _for_each(linear: LinearMap, seeds: Data) -> Data:
    """The batch runs over NumPy, so what depends on the seeds alone is done before compilation."""
    try:
        (ys,) = vmap_flat(NUMPY, lambda _, seed: [linear(seed)], [seeds], [True], len(seeds))
    except NeedsDataError:  # a user's rule wants an ndarray, so it gets one seed at a time
        return NUMPY.stack(map(linear, seeds))
    return unboxed(ys)


def _verified(pattern: Pattern, entries: Data, linear: LinearMap, dtype: Data) -> Data:
    """`entries`, after a check that they predict one more product.

    An entry that the pattern lacks is not just left out: it is added to another of its colour.
    """
    probe = np.random.default_rng(0).uniform(1, 2, pattern.shape[1]).astype(dtype)
    found = linear(probe)
    g = owner(entries, found)
    found, fixed = g.stop_gradient(found), g.stop_gradient(entries)
    scale = pattern.times(g, g.abs(fixed), probe)
    # Rules that iterate are only as linear as their tolerance, and terms may cancel within a row.
    largest = g.max(g.where(g.less(scale, np.inf), scale, 0)) if shape_of(scale)[0] else 0
    noise = g.multiply(1000 * np.finfo(dtype_of(found)).eps, largest)
    gap = g.abs(g.subtract(found, pattern.times(g, fixed, probe)))
    misses = g.sum(g.greater(gap, g.add(g.multiply(1e-4, scale), noise)))
    error = ArgumentError(
        "the Jacobian has entries outside the pattern that was given as sparse=",
        "Pass sparse=True to have the pattern found.",
    )
    g.bind(Guard(error), g.equal(misses, 0))
    return entries
