"""A new operation in 15 lines: a polynomial by Horner's rule.

Differentiating the loop would save every partial sum. As one operation, it saves only `x`.
"""

import numpy as np

import algrad as ag


class Polynomial(ag.Elementwise):
    def __init__(self, *coefficients):  # from the constant term up
        self.coefficients = coefficients

    def evaluate(self, xp, x):
        y = 0 * x
        for c in reversed(self.coefficients):
            y = y * x + c
        return y

    def slope(self, g, x, y):
        return g.bind(Polynomial(*[k * c for k, c in enumerate(self.coefficients)][1:]), x)

    def expand(self, g, x):  # optional: for an algebra that has never heard of this operation
        c, *rest = self.coefficients or [0]
        return g.add(c, g.multiply(x, Polynomial(*rest).expand(g, x) if rest else 0))


if __name__ == "__main__":
    cubic = Polynomial(1, 0, -2, 1)
    ag.check_operation(cubic, np.array([0.5, -2.0]))
    print("slope at 3:", ag.grad(cubic)(3.0))
    print("compiled:  ", ag.jit(ag.vmap(ag.grad(cubic)))(np.arange(4.0)))
    print("formula:   ", ag.formula(ag.grad(lambda x: cubic(x)), ""))
