"""Values that remember their square, such as |x| and a norm.

Both have a kink at 0 that squaring removes. The chain rule cannot see that, and would give
`norm(x)**2` a zero Hessian there, so the square is computed without the root.
"""

from collections.abc import Callable
from dataclasses import dataclass

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Origin, frozen, is_value


@dataclass(slots=True)
class Root(Origin):
    source: Data
    kind: object  # equal for equal functions of the source
    square: Callable[[Data], Data]


def mark_as_root(y: Data, source: Data, kind: object, square: Callable[[Data], Data]) -> Data:
    """Note on the new value `y` that its square is `square(source)`."""
    if is_value(y) and is_value(source) and y._remembers_roots:
        y._origin = Root(frozen(source), kind, square)
    return y


def squared_root(a: Data, b: Data) -> Data:
    """`a * b` where both are the same root, and otherwise None."""
    p, q = getattr(a, "_origin", None), getattr(b, "_origin", None)
    if type(p) is Root and type(q) is Root and p.kind == q.kind:
        x, other = p.source, q.source
        if x._data is other._data and x._link is other._link:
            return p.square(x)
    return None
