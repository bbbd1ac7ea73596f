"""Starts and finishes a backward pass: checks the seed, runs a sweep, and hands out gradients."""

from __future__ import annotations

from collections.abc import Sequence
from operator import getitem

import numpy as np

from algrad.algebra.arraytype import WEAK_TYPES, Data, dtype_of, type_of
from algrad.algebra.buffers import exclusive
from algrad.algebra.operation import or_zeros
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.fast_path.sweep import optimistic_sweep
from algrad.backends.graph.nodes import DEBUGGING, Node
from algrad.backends.graph.sweep import Cotangents, Seeds, Sweep
from algrad.backends.interpreter import unboxed
from algrad.errors import ShapeError, UsageError


@np.errstate(all="ignore")  # zero wins against NaN, so one that arises on the way is harmless
def sweep(
    g: Algebra,
    seeds: Seeds,
    wanted: Sequence[Node] | None,
    linked: bool = False,
    passed: list[Node] | None = None,
) -> Cotangents:
    """The result of `Sweep.run`, by the fast path where that applies."""
    if g is NUMPY and not (linked or DEBUGGING.get()):
        found = optimistic_sweep(seeds, wanted, passed)
        if found is not None:
            return found
    return Sweep(g, linked).run(seeds, wanted, passed)


def pull_back(
    g: Algebra,
    roots: Sequence[tuple[Node | None, Data]],
    wanted: Sequence[Node],
    linked: bool = False,
) -> list[Data]:
    """Gradients as users get them: arrays of their own, in the direction of steepest ascent."""
    seeds = [(node, g.conj(seed)) for node, seed in roots if node is not None]
    found = sweep(g, seeds, wanted, linked)
    return [as_gradient(g, found, node) for node in wanted]


def checked_seed(g: Algebra, y: Data, seed: Data) -> Data:
    """The cotangent to start from: `seed` if it fits `y`, and 1 if `y` is a real scalar."""
    if seed is None and g is NUMPY and type(y) in (np.float64, np.float32):
        return type(y)(1)
    of = g.type_of(y)
    if seed is None:
        if of.shape:
            raise ShapeError(
                f"a gradient is of a scalar, but the result is {of}",
                "Reduce it with sum or mean, give a seed of that shape, or use ag.jacobian.",
            )
        if of.dtype.kind == "c":
            raise UsageError(
                "a gradient is of a real number, but the result is complex",
                "Return its real part or its abs, or give a seed.",
            )
        return g.full((), 1, of.dtype)
    seed = unboxed(g.asarray(seed))
    if type_of(seed).shape != of.shape:
        raise ShapeError(
            f"a seed must have the shape of the result, {of}, but it is {type_of(seed)}",
            "Nothing is broadcast here; use np.full(y.shape, ...) if that is what you mean.",
        )
    if dtype_of(seed).kind == "c" and of.dtype.kind != "c":
        raise UsageError("a real result cannot have a complex seed", "Give its real part.")
    if isinstance(seed, np.ndarray) or type(seed) in WEAK_TYPES:
        seed = g.constant(seed)
    return g.astype(seed, of.dtype)


def as_gradient(g: Algebra, found: Cotangents, node: Node) -> Data:
    """A cotangent as users get it: sharing no memory, and in the direction of steepest ascent."""
    if node not in found:
        found[node] = or_zeros(g, None, node)
    if g is NUMPY and type(found[node]) is np.ndarray and found[node].dtype.hasobject:
        found[node] = found[node].astype(node.dtype)  # a constant held its numbers as objects
    if not node.shape and type(found[node]) is np.ndarray:
        found[node] = found[node][()]
    if node.dtype.kind == "c":
        return g.conj(found[node])
    return found[node] if exclusive(found, node, getitem) else g.copy(found[node])
