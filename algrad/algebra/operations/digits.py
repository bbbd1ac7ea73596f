"""Operations on the representation of numbers: rounding, signs, exponents and bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from algrad.algebra.arraytype import Data, Namespace, V
from algrad.algebra.operation import RESULT, Args, Elementwise
from algrad.algebra.operations.comparison import FLOOR, Stepwise

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


class Ceil(Stepwise):
    def expand(self, g: Algebra[V], x: V) -> V:
        return g.negative(g.bind(FLOOR, g.negative(x)))


class Trunc(Stepwise):
    def expand(self, g: Algebra[V], x: V) -> V:
        return g.where(g.less(x, 0), g.bind(CEIL, x), g.bind(FLOOR, x))


class Rint(Stepwise): ...


class Signbit(Stepwise): ...


class Spacing(Stepwise): ...


class Gcd(Stepwise): ...


class Lcm(Stepwise): ...


class LeftShift(Stepwise): ...


class RightShift(Stepwise): ...


class BitwiseCount(Stepwise): ...


class Exponent(Stepwise):
    """The second result of `frexp`."""

    def evaluate(self, xp: Namespace, x: Data) -> Data:
        return xp.frexp(x)[1]


class Ldexp(Elementwise):
    reads = (1,), ()

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        return g.bind(self, t, args[1])


class Nextafter(Elementwise):
    reads = ()

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        return None if i else t


class Fmod(Elementwise):
    reads = (), (0, 1, RESULT)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V:
        if i == 0:
            return t
        # trunc(a / b) can be one too many, as for 1 / 0.1.
        return g.chain(t, g.bind(RINT, g.divide(g.subtract(y, args[0]), args[1])))


CEIL, TRUNC, RINT, SIGNBIT, SPACING = Ceil(), Trunc(), Rint(), Signbit(), Spacing()
GCD, LCM, LEFT_SHIFT, RIGHT_SHIFT = Gcd(), Lcm(), LeftShift(), RightShift()
BITWISE_COUNT, EXPONENT = BitwiseCount(), Exponent()
LDEXP, NEXTAFTER, FMOD = Ldexp(), Nextafter(), Fmod()
