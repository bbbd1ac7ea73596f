"""The constraints that shape rules put on sizes.

Integers are compared here, and symbolic conditions go to the current `ShapeEnv`. Each `message` is
a format string in `{a}` and `{b}`, for the error.
"""

import operator

from algrad.errors import ArgumentError, ShapeError
from algrad.shapes.conditions import Condition
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Dim, Size, cancel, maximum, minimum, proves, terms_of


def _same(a: Dim, b: Dim) -> bool:
    if isinstance(a, Size) and isinstance(b, Size):
        return a is b or a.terms == b.terms
    return not isinstance(a, Size) and not isinstance(b, Size) and a == b


def _env_for(a: Dim, b: Dim, message: str, error: type[ShapeError] = ShapeError) -> ShapeEnv:
    """The environment that decides on two sizes. Raises if both are integers, which mismatch."""
    env = SHAPE_ENV.get()
    if not (isinstance(a, Size) or isinstance(b, Size) or env.sees_integer_mismatches):
        raise error(message.format(a=a, b=b))
    return env


def _simpler(a: Dim, b: Dim) -> Dim:
    return min(a, b, key=lambda size: len(str(size)) if isinstance(size, Size) else 0)


def unify(a: Dim, b: Dim, message: str, error: type[ShapeError] = ShapeError) -> Dim:
    """Require that `a == b`, and return the simpler of the two."""
    if _same(a, b):
        return a
    env = _env_for(a, b, message, error)
    a, b = env.named(a), env.named(b)
    env.require(Condition(a, "==", b), message.format(a=a, b=b), error)
    return _simpler(a, b)


def at_most(a: Dim, b: Dim, message: str, error: type[ShapeError] = ShapeError) -> None:
    """Require that `a <= b`."""
    if not isinstance(a, Size) and not isinstance(b, Size) and a <= b:
        return
    env = _env_for(a, b, message, error)
    a = env.named(a) if isinstance(b, Size) else a
    margin = b - a
    if not (margin.is_nonnegative() if isinstance(margin, Size) else margin >= 0):
        env.require(Condition(a, "<=", b), message.format(a=a, b=b), error)


def divide_exactly(a: Dim, b: Dim, message: str) -> Dim:
    """`a // b`, which must leave no remainder."""
    if not isinstance(b, Size) and b == 0:
        raise ShapeError(message.format(a=a, b=b))
    if not isinstance(a, Size) and not isinstance(b, Size) and a % b == 0:
        return a // b
    env = _env_for(a, b, message)
    a, b = env.named(a), env.named(b)
    if isinstance(b, Size) and not b.is_positive():
        env.require(Condition(b, "!=", 0), message.format(a=a, b=b), ShapeError)
    top, bottom = cancel(a, b)
    if terms_of(remainder := top % bottom):
        env.require(Condition(remainder, "==", 0), message.format(a=a, b=b), ShapeError)
    return top // bottom


def broadcast_size(a: Dim, b: Dim, message: str) -> Dim:
    """The length of an axis along which `a` meets `b`: they are equal, or one of them is 1."""
    if _same(a, b) or _same(b, 1):
        return a
    if _same(a, 1):
        return b
    env = _env_for(a, b, message)
    a, b = env.named(a), env.named(b)
    ones = [Condition(size, "==", 1) for size in (a, b) if isinstance(size, Size)]
    if env.require(Condition(a, "==", b), message.format(a=a, b=b), ShapeError, ones):
        return _simpler(a, b)
    return b if a == 1 else a


def smaller(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes."""
    if not isinstance(a, Size) and not isinstance(b, Size):
        return min(a, b)
    return a if proves(b - a) else b if proves(a - b) else minimum(a, b)


def larger(a: Dim, b: Dim) -> Dim:
    """The larger of two sizes."""
    if not isinstance(a, Size) and not isinstance(b, Size):
        return max(a, b)
    return b if proves(b - a) else a if proves(a - b) else maximum(a, b)


def _assume_nonnegative(size: Dim) -> bool:
    """Whether `size >= 0`, which is assumed unless it is provably false."""
    if not isinstance(size, Size):
        return size >= 0
    return proves(size) or (not proves(-1 - size) and SHAPE_ENV.get().assume_nonnegative(size))


def is_negative(a: Dim) -> bool:
    """Whether an index or a slice's bound counts from the end. `n - 2` does not; `2 - n` does."""
    if not isinstance(a, Size):
        return a < 0
    if all(c < 0 for term, c in a.terms.items() if term) and not proves(a):
        return _assume_nonnegative(-1 - a)
    large = dict.fromkeys(a.names, 1_000_003)
    try:
        usually_negative = a.evaluate(large) < 0 and not proves(a)
    except ZeroDivisionError:
        usually_negative = False
    return _assume_nonnegative(-1 - a) if usually_negative else not _assume_nonnegative(a)


def slice_bounds(s: slice, n: Dim) -> tuple[Dim, int, Dim]:
    """The start, step and length of what `s` takes from an axis of length `n`.

    >>> n = Size.named("n")
    >>> slice_bounds(slice(2, None, 2), n), slice_bounds(slice(16), n)
    ((2, 2, (n-1)//2), (0, 1, min(n,16)))
    """
    step = 1 if s.step is None else operator.index(s.step)
    if step == 0:
        raise ArgumentError("the step of a slice cannot be zero")
    if not (isinstance(n, Size) or isinstance(s.start, Size) or isinstance(s.stop, Size)):
        taken = range(*s.indices(n))
        return max(taken.start, 0), step, len(taken)

    def place(bound: Dim) -> Dim:
        bound = bound if isinstance(bound, Size) else operator.index(bound)
        return bound + n if is_negative(bound) else bound

    # Either way round, the slice covers the part of range(low, high) that lies in range(n).
    first, last, shift = (s.start, s.stop, 0) if step > 0 else (s.stop, s.start, 1)
    low = 0 if first is None else larger(place(first) + shift, 0)
    high = n if last is None else smaller(place(last) + shift, n)
    if not _assume_nonnegative(high - low):
        return 0, step, 0
    length = (high - low + abs(step) - 1) // abs(step)
    return low if step > 0 else high - 1, step, length


def unknown_length(at_most: Dim) -> Dim:
    """A length that depends on data, under a name of its own."""
    return Size.unknown(f"?{next(SHAPE_ENV.get().serials)}", at_most)


def might_be_one(n: Dim) -> None:
    """Tell the environment that the rank of a result depends on `n` not being 1."""
    if isinstance(n, Size) and not proves(n - 2):
        SHAPE_ENV.get().might_be_one(n)
