"""Values that remember their square, such as |x| and a norm.

Both have a kink at 0 that squaring removes. The chain rule cannot see that, and would give
`norm(x)**2` a zero Hessian there, so the square is computed without the root.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Origin, is_value, snapshot
from algrad.algebra.operation import Operation
from algrad.algebra.operations.arithmetic import MULTIPLY
from algrad.algebra.sparse_protocol import is_sparse

_MOST_FACTORS = 2  # as in 0.5 * k * r; a loop must not pile them up


@dataclass(slots=True)
class Root(Origin):
    source: Data
    kind: object  # equal for equal functions of the source
    square: Callable[[Data], Data]
    factors: tuple[tuple[Operation, Data], ...] = ()  # what it has since been scaled by


def mark_as_root(y: Data, source: Data, kind: object, square: Callable[[Data], Data]) -> Data:
    """Note on the new value `y` that its square is `square(source)`."""
    if is_value(y) and is_value(source) and y.algebra.remembers_roots:
        y.origin = Root(snapshot(source), kind, square)
    return y


def scaled_root(y: Data, x: Data, op: Operation, factor: Data) -> Data:
    """Note on the new value `y`, which is `op(x, factor)`, what `x` is a root of, if anything."""
    root = getattr(x, "origin", None)
    may_change = isinstance(factor, np.ndarray | list) or is_sparse(factor)
    if type(root) is Root and len(root.factors) < _MOST_FACTORS and is_value(y) and not may_change:
        factor = snapshot(factor) if is_value(factor) else factor
        y.origin = replace(root, factors=(*root.factors, (op, factor)))
    return y


def squared_root(a: Data, b: Data) -> Data:
    """`a * b` where both are the same root, or multiples of it, and otherwise None."""
    p, q = getattr(a, "origin", None), getattr(b, "origin", None)
    if not (type(p) is Root and type(q) is Root and p.kind == q.kind):
        return None
    if p.source.payload is not q.source.payload or p.source.link is not q.source.link:
        return None
    square, g = p.square(p.source), a.algebra
    if not (p.factors or q.factors):
        return square
    for op, factor in p.factors + q.factors:
        square = g.bind(op, square, factor)
    # Squaring before scaling may overflow, so it serves only at the kink.
    product = g.bind(MULTIPLY, a, b)
    return g.where(g.equal(product, 0), square, product)
