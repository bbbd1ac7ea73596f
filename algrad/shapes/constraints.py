"""What shape rules demand of sizes. Integers are settled here, and open questions by the judge.

A `complaint` is a format string in `{a}` and `{b}`, which becomes the message of the error.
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


def _judge(a: Dim, b: Dim, complaint: str, error: type[ShapeError] = ShapeError) -> ShapeEnv:
    """The judge of two sizes that may not fit. Integers that come here do not."""
    judge = SHAPE_ENV.get()
    if not (isinstance(a, Size) or isinstance(b, Size) or judge.recovers):
        raise error(complaint.format(a=a, b=b))
    return judge


def _simpler(a: Dim, b: Dim) -> Dim:
    return min(a, b, key=lambda size: len(str(size)) if isinstance(size, Size) else 0)


def unify(a: Dim, b: Dim, complaint: str, error: type[ShapeError] = ShapeError) -> Dim:
    """`a`, which must equal `b`."""
    if _same(a, b):
        return a
    judge = _judge(a, b, complaint, error)
    a, b = judge.named(a), judge.named(b)
    judge.require(Condition(a, "==", b), complaint.format(a=a, b=b), error)
    return _simpler(a, b)


def at_most(a: Dim, b: Dim, complaint: str, error: type[ShapeError] = ShapeError) -> None:
    """Demand that `a <= b`."""
    if not isinstance(a, Size) and not isinstance(b, Size) and a <= b:
        return
    judge = _judge(a, b, complaint, error)
    a = judge.named(a) if isinstance(b, Size) else a
    margin = b - a
    if not (margin.is_nonnegative() if isinstance(margin, Size) else margin >= 0):
        judge.require(Condition(a, "<=", b), complaint.format(a=a, b=b), error)


def divide_exactly(a: Dim, b: Dim, complaint: str) -> Dim:
    """`a // b`, which must leave no remainder."""
    if not isinstance(b, Size) and b == 0:
        raise ShapeError(complaint.format(a=a, b=b))
    if not isinstance(a, Size) and not isinstance(b, Size) and a % b == 0:
        return a // b
    judge = _judge(a, b, complaint)
    a, b = judge.named(a), judge.named(b)
    if isinstance(b, Size) and not b.is_positive():
        judge.require(Condition(b, "!=", 0), complaint.format(a=a, b=b), ShapeError)
    top, bottom = cancel(a, b)
    if terms_of(remainder := top % bottom):
        judge.require(Condition(remainder, "==", 0), complaint.format(a=a, b=b), ShapeError)
    return top // bottom


def broadcast_size(a: Dim, b: Dim, complaint: str) -> Dim:
    """The length of an axis along which `a` meets `b`: they are equal, or one of them is 1."""
    if _same(a, b) or _same(b, 1):
        return a
    if _same(a, 1):
        return b
    judge = _judge(a, b, complaint)
    a, b = judge.named(a), judge.named(b)
    ones = [Condition(size, "==", 1) for size in (a, b) if isinstance(size, Size)]
    if judge.require(Condition(a, "==", b), complaint.format(a=a, b=b), ShapeError, ones):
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


def _presume(size: Dim) -> bool:
    """Whether `size >= 0`, taking it to be so where it could be."""
    if not isinstance(size, Size):
        return size >= 0
    return proves(size) or (not proves(-1 - size) and SHAPE_ENV.get().presume(size))


def is_negative(a: Dim) -> bool:
    """Whether an index or a slice's bound counts from the end. `n - 2` does not; `2 - n` does."""
    if not isinstance(a, Size):
        return a < 0
    if all(c < 0 for term, c in a.terms.items() if term) and not proves(a):
        return _presume(-1 - a)
    large = dict.fromkeys(a.names, 1_000_003)
    try:
        usually_negative = a.evaluate(large) < 0 and not proves(a)
    except ZeroDivisionError:
        usually_negative = False
    return _presume(-1 - a) if usually_negative else not _presume(a)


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
    if not _presume(high - low):
        return 0, step, 0
    length = (high - low + abs(step) - 1) // abs(step)
    return low if step > 0 else high - 1, step, length


def unknown_length(at_most: Dim) -> Dim:
    """A length that depends on data, under a name of its own."""
    return Size.unknown(f"?{next(SHAPE_ENV.get().serials)}", at_most)


def might_be_one(n: Dim) -> None:
    """Tell the judge that the rank of a result rests on `n` not being 1."""
    if isinstance(n, Size) and not proves(n - 2):
        SHAPE_ENV.get().might_be_one(n)
