"""Arbitrary precision as an algebra, on mpmath: a NumPy model, differentiated to 50 digits.

A scalar is an mpmath number, and an array is an ndarray of them. A float in the model counts at its
binary value, so write 0.1 as `x / 10`.
"""

import operator

import mpmath
import numpy as np

import algrad as ag

# NumPy does these with the elements' own operators, or only moves the elements.
BY_NUMPY = {"add", "subtract", "negative", "multiply", "divide", "abs", "maximum", "minimum"}
BY_NUMPY |= {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "where"}
BY_NUMPY |= {"reshape", "permute", "broadcast", "concat", "slice", "update", "gather", "scatter"}
BY_NUMPY |= {"sum", "max", "min", "matmul"}
BY_MPMATH = {"exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "sinh", "cosh", "tanh", "sign"}
# Their expansions and derivatives hold log(2) or log(10) as a float, which has only 16 digits.
ROUNDED_CONSTANTS = {"exp2", "log2", "log10"}


class Precise(ag.Algebra):
    def __init__(self, digits):
        self.mp = mpmath.mp.clone()  # so that nobody else's precision changes
        self.mp.dps = digits
        self.functions = {name: getattr(self.mp, name) for name in BY_MPMATH}
        self.functions["pow"] = operator.pow

    def constant(self, x):
        """From numbers, or from strings such as "0.1", which no float rounds on the way."""
        return np.frompyfunc(self.mp.mpf, 1, 1)(np.asarray(x).astype(object))

    def apply(self, op, *args):
        if op.name in self.functions:
            return np.frompyfunc(self.functions[op.name], len(args), 1)(*map(self.constant, args))
        if op.name in BY_NUMPY:
            return np.asarray(op.evaluate(np, *self.operands(op, args)))[()]
        if op.name in ROUNDED_CONSTANTS:
            raise ag.UnsupportedError(f"Precise has no {op.name}: write it with exp and log")
        return super().apply(op, *args)

    def operands(self, op, args):
        """This algebra's numbers, but for indices."""
        count = {"gather": 1, "scatter": 2}.get(op.name, len(args))
        return [*map(self.constant, args[:count]), *args[count:]]


def gradient(f, x, digits=50):
    g = ag.Graph(Precise(digits))
    x = g.variable(x)
    return g.gradients(f(x), x)


def sinc(x):
    return np.sin(x) / x


if __name__ == "__main__":
    # The slope is about -x / 3, the difference of two terms of size 1 / x.
    print("floats:   ", ag.grad(sinc)(1e-9))
    print("50 digits:", mpmath.nstr(gradient(sinc, "1e-9"), 30))
