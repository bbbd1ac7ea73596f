"""Interval arithmetic as an algebra: bounds on a gradient that hold at every point of a box.

Each result is rounded outwards, so the bounds are guaranteed, though seldom the tightest. They are
about the points at which the model is defined, and take each float in it at its binary value.
"""

import math
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from mpmath import iv

import algrad as ag


@dataclass(eq=False)
class Interval:
    """An array of ranges. Booleans have them too: from False to True means "maybe"."""

    low: np.ndarray
    high: np.ndarray

    shape = property(lambda self: np.shape(self.low))
    dtype = property(lambda self: np.asarray(self.low).dtype)

    def __bool__(self):
        if self.low != self.high:
            raise ValueError(
                "this branch goes both ways in the box: use np.where, or split the box"
            )
        return bool(self.low)


def outwards(low, high):
    """One step covers one rounding. NaN comes of inf - inf, about which nothing is known."""
    low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    return Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf))


def corners(function, a, b):
    ys = [function(p, q) for p in (a.low, a.high) for q in (b.low, b.high)]
    ys = [np.where(np.isnan(y), 0, y) for y in ys]  # 0 * inf, where inf is no member
    return outwards(reduce(np.minimum, ys), reduce(np.maximum, ys))


def divide(a, b):
    y, pole = corners(np.divide, a, b), (b.low <= 0) & (b.high >= 0)
    return Interval(np.where(pole, -np.inf, y.low), np.where(pole, np.inf, y.high))


def absolute(x):
    return Interval(np.maximum(0, np.maximum(x.low, -x.high)), np.maximum(-x.low, x.high))


def not_negative(x):
    if np.any(x.high < 0):
        raise ValueError("a root or logarithm is defined nowhere in the box")
    return Interval(np.maximum(x.low, 0), x.high)


def by_mpmath(function, x):
    """NumPy promises no accuracy for exp and its kin, and mpmath's own intervals do."""

    def ends(low, high):
        y = function(iv.mpf([float(low), float(high)]))
        return float(y.a), float(y.b)

    return outwards(*np.vectorize(ends, [float, float])(x.low, x.high))


def where(condition, a, b):
    """Where the condition may go either way, the hull of both."""
    lows = [np.where(c, a.low, b.low) for c in (condition.low, condition.high)]
    highs = [np.where(c, a.high, b.high) for c in (condition.low, condition.high)]
    return Interval(np.minimum(*lows), np.maximum(*highs))


def less(a, b):
    return Interval(np.less(a.high, b.low), np.less(a.low, b.high))


def negated(x):
    return Interval(np.logical_not(x.high), np.logical_not(x.low))


def not_equal(a, b):
    p, q = less(a, b), less(b, a)
    return Interval(p.low | q.low, p.high | q.high)


RULES = {
    "add": lambda a, b: outwards(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: outwards(a.low - b.high, a.high - b.low),
    "negative": lambda x: Interval(-x.high, -x.low),
    "multiply": partial(corners, np.multiply),
    "divide": divide,
    "abs": absolute,
    "square": lambda x: not_negative(corners(np.multiply, absolute(x), absolute(x))),
    "sqrt": lambda x: outwards(np.sqrt(not_negative(x).low), np.sqrt(x.high)),
    "log": lambda x: by_mpmath(iv.log, not_negative(x)),
    "exp": partial(by_mpmath, iv.exp),
    "sin": partial(by_mpmath, iv.sin),
    "cos": partial(by_mpmath, iv.cos),
    "tanh": partial(by_mpmath, lambda x: 1 - 2 / (iv.exp(2 * x) + 1)),
    "less": less,
    "greater": lambda a, b: less(b, a),
    "less_equal": lambda a, b: negated(less(b, a)),
    "greater_equal": lambda a, b: negated(less(a, b)),
    "not_equal": not_equal,
    "equal": lambda a, b: negated(not_equal(a, b)),
}
# These never fall as an argument rises, so the ends go to the ends. The second group rounds.
MONOTONE = {"reshape", "permute", "broadcast", "concat", "slice", "gather"}
MONOTONE |= {"maximum", "minimum", "max", "min", "sign"}
SUMS = {"sum", "update", "scatter"}
# Their expansions and derivatives hold log(2) or log(10) as a float, which would spoil the bounds.
ROUNDED_CONSTANTS = {"exp2", "log2", "log10"}


class Intervals(ag.Algebra):
    def constant(self, x):
        if isinstance(x, Interval):
            return x
        point = np.array(x, float)
        is_exact = np.all(point.astype(object) == np.asarray(x, object))
        return Interval(point, point) if is_exact else outwards(point, point)

    @np.errstate(all="ignore")
    def apply(self, op, *args):
        if op.name in RULES:
            return RULES[op.name](*map(self.number, args))
        if op.name == "where":
            return where(*map(self.constant, args))
        if op.name in MONOTONE or op.name in SUMS:
            return self.monotone(op, args)
        if op.name == "matmul":
            return self.product(op, *map(self.number, args))
        if op.name == "pow" and isinstance(args[1], int | float) and args[1] == int(args[1]):
            return by_mpmath(lambda x: x ** int(args[1]), self.number(args[0]))
        if op.name in ROUNDED_CONSTANTS:
            raise ag.UnsupportedError(f"Intervals has no {op.name}: write it with exp and log")
        return super().apply(op, *args)

    def number(self, x):
        x = self.constant(x)
        return Interval(np.asarray(x.low, float), np.asarray(x.high, float))

    def monotone(self, op, args):
        count = {"gather": 1, "scatter": 2}.get(op.name, len(args))  # the rest are indices
        convert = self.number if op.name in SUMS else self.constant
        xs, indices = [convert(x) for x in args[:count]], args[count:]

        def on(part):
            return op.evaluate(np, *(np.array(part(x)) for x in xs), *indices)

        low, high = on(lambda x: x.low), on(lambda x: x.high)
        if op.name in MONOTONE:
            return Interval(low, high)
        # In any order, a sum of n terms is off by less than n * eps times the sum of their sizes.
        slack = 2 * np.finfo(float).eps * math.prod(np.size(x) for x in (xs[-1].low, *indices))
        below, above = on(lambda x: abs(x.low)), on(lambda x: abs(x.high))
        return outwards(low - slack * below, high + slack * above)

    def product(self, op, a, b):
        shape = op.infer(self.type_of(a), self.type_of(b)).shape
        a = self.expand_dims(a if len(a.shape) > 1 else self.expand_dims(a, 0), -1)
        b = self.expand_dims(b if len(b.shape) > 1 else self.expand_dims(b, 1), -3)
        return self.reshape(self.sum(self.multiply(a, b), -2), shape)


def gradient_bounds(f, low, high):
    """An `Interval` that holds the gradient of `f` at every `x` with `low <= x <= high`."""
    low, high = np.broadcast_arrays(np.array(low, float), np.array(high, float))
    if not np.all(low <= high):
        raise ValueError("a box needs low <= high")
    g = ag.Graph(Intervals())
    x = g.variable(Interval(low, high))
    return g.gradients(f(x), x)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


if __name__ == "__main__":
    bounds = gradient_bounds(rosenbrock, [1.5, 0.0], [2.0, 1.0])
    print("from", bounds.low, "to", bounds.high)
    print(
        "No stationary point lies in this box:", bool(np.any((bounds.low > 0) | (bounds.high < 0)))
    )
