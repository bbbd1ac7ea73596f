"""The distribution functions of gamma, beta and Student's variables, and their inverses."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from algrad.algebra.arraytype import Operand, V
from algrad.algebra.operation import RESULT, Args
from algrad.algebra.operations.special.densities import BETA_PDF, GAMMA_PDF, student_pdf
from algrad.algebra.operations.special.family import Special
from algrad.algebra.operations.special.gamma import DIGAMMA, PolygammaDifference
from algrad.algebra.operations.special.information import LOGIT
from algrad.algebra.operations.special.tail_moments import BetaTailMoment, GammaTailMoment

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

# The next two functions integrate the tail on the side away from the mean, where nothing cancels.
# Integrating by parts first raises that side's shape by 1, which takes out the pole at shape 0.


def _gamma_shape_slope(g: Algebra[V], a: V, x: V) -> V:
    """The slope of `gammainc(a, x)` in `a`, over the gamma density with shape `a + 1`."""
    raised = g.add(a, 1)
    upper = g.greater(x, raised)
    mass, moment = (g.bind(GammaTailMoment(n), g.where(upper, a, raised), x, upper) for n in (0, 1))
    score = g.subtract(g.log(x), g.bind(DIGAMMA, raised))
    tail = g.add(g.multiply(score, mass), moment)
    above = g.negative(g.add(mass, g.multiply(a, tail)))
    return g.where(upper, above, g.add(score, g.chain(x, tail)))


def _beta_shape_slope(g: Algebra[V], a: V, b: Operand[V], logit: V) -> V:
    """The slope of `betainc(a, b, x)` in `a`, over `x (1 - x) pdf(x) (a + b) / (a b)`."""
    total, raised_a, raised_b = g.add(a, b), g.add(a, 1), g.add(b, 1)
    upper = g.greater(logit, g.subtract(g.log(raised_a), g.log(raised_b)))
    shapes = g.where(upper, a, raised_a), g.where(upper, raised_b, b)
    mass, moment = (g.bind(BetaTailMoment((n, 0)), *shapes, logit, upper) for n in (0, 1))
    minus_log_x = g.logaddexp(0, g.negative(logit))
    score = g.subtract(g.bind(PolygammaDifference(0), raised_a, b), minus_log_x)
    width = g.sigmoid(g.where(upper, g.negative(logit), logit))
    tail = g.add(g.divide(score, total), g.chain(width, g.add(g.multiply(score, mass), moment)))
    above = g.negative(g.add(g.multiply(a, tail), g.multiply(width, mass)))
    edge = g.divide(g.divide(b, total), total)
    return g.subtract(g.where(upper, above, g.multiply(b, tail)), edge)


def _either_shape_slope(g: Algebra[V], i: int, a: V, b: V, logit: V) -> V:
    """`_beta_shape_slope` for shape `i`. Reflecting `x` swaps the shapes and the tails."""
    if i == 0:
        return _beta_shape_slope(g, a, b, logit)
    return g.negative(_beta_shape_slope(g, b, a, g.negative(logit)))


def _student_shape_slope(g: Algebra[V], df: V, t: V) -> V:
    """The slope of `stdtr(df, t)` in `df`, over the density."""
    # A tail is half that of a beta variable with shapes df / 2 and 1 / 2, at df / (df + t**2).
    logit = g.subtract(g.log(df), g.multiply(2, g.log(g.abs(t))))
    beta = g.multiply(g.add(df, 1), _beta_shape_slope(g, g.divide(df, 2), 0.5, logit))
    exact = g.divide(g.add(1, beta), g.multiply(-2, df))
    # That sum cancels near the normal limit, so there it comes from its series in e = 1 / df.
    e = g.divide(1, df)
    u = g.multiply(g.square(t), e)
    second = g.multiply(u, g.subtract(u, e))
    third = g.multiply(u, g.subtract(second, g.square(e)))
    series = g.add_all(
        [
            g.divide(x, n)
            for x, n in ((g.add(u, e), 4), (second, -12), (third, 24), (g.pow(e, 3), -8))
        ]
    )
    return g.multiply(t, g.where(g.less(g.add(u, e), 3e-4), g.multiply(e, series), exact))


class OfTail(Special):
    """A function of the lower tail's probability, or if `is_upper` of the upper one's."""

    is_upper: ClassVar[bool] = False

    def signed(self, g: Algebra[V], slope: V) -> V:
        return g.negative(slope) if self.is_upper else slope


class Gammainc(OfTail):
    """The distribution function of a gamma variable with shape `a`."""

    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, x = args
        if i == 1:
            return self.signed(g, g.bind(GAMMA_PDF, a, x))
        return self.signed(
            g, g.chain(g.bind(GAMMA_PDF, g.add(a, 1), x), _gamma_shape_slope(g, a, x))
        )


class Gammaincc(Gammainc):
    is_upper = True


class Gammaincinv(OfTail):
    reads = (0, RESULT), (0, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a = args[0]
        if i == 1:
            return self.signed(g, g.reciprocal(g.bind(GAMMA_PDF, a, y)))
        return g.negative(g.chain(g.divide(y, a), _gamma_shape_slope(g, a, y)))


class Gammainccinv(Gammaincinv):
    is_upper = True


class Betainc(OfTail):
    """The distribution function of a beta variable with shapes `a` and `b`."""

    reads = ((0, 1, 2),) * 3

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, b, x = args
        if i == 2:
            return self.signed(g, g.bind(BETA_PDF, a, b, x))
        unit = g.divide(g.bind(BETA_PDF, g.add(a, 1), g.add(b, 1), x), g.add(g.add(a, b), 1))
        return self.signed(g, g.chain(unit, _either_shape_slope(g, i, a, b, g.bind(LOGIT, x))))


class Betaincc(Betainc):
    is_upper = True

    def expand(self, g: Algebra[V], a: V, b: V, x: V) -> V:
        return g.bind(BETAINC, b, a, g.subtract(1, x))


class Betaincinv(OfTail):
    reads = ((0, 1, 2, RESULT),) * 3

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        a, b, q = args
        rest = g.bind(BETAINCINV if self.is_upper else BETAINCCINV, b, a, q)  # 1 - y, unrounded
        if i == 2:
            left = g.less(y, rest)
            nearer = (g.where(left, *pair) for pair in ((a, b), (b, a), (y, rest)))
            return self.signed(g, g.reciprocal(g.bind(BETA_PDF, *nearer)))
        unit = g.multiply(g.multiply(y, rest), g.add(g.divide(1, a), g.divide(1, b)))
        logit = g.subtract(g.log(y), g.log(rest))
        return g.negative(g.chain(unit, _either_shape_slope(g, i, a, b, logit)))


class Betainccinv(Betaincinv):
    is_upper = True


class Stdtr(Special):
    """The distribution function of Student's t."""

    reads = (0, 1), (0, 1)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        density = student_pdf(g, *args)
        return density if i else g.chain(density, _student_shape_slope(g, *args))


class Stdtrit(Special):
    reads = (0, RESULT), (0, RESULT)

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> V:
        if i:
            return g.reciprocal(student_pdf(g, args[0], y))
        return g.negative(_student_shape_slope(g, args[0], y))


GAMMAINC, GAMMAINCC, BETAINC, BETAINCC = Gammainc(), Gammaincc(), Betainc(), Betaincc()
GAMMAINCINV, GAMMAINCCINV = Gammaincinv(), Gammainccinv()
BETAINCINV, BETAINCCINV, STDTR, STDTRIT = Betaincinv(), Betainccinv(), Stdtr(), Stdtrit()
