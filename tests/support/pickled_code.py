"""A user's code, to which the stored pickles refer. Its module and its names must not change."""

from dataclasses import dataclass

import numpy as np

import algrad as ag
from algrad import nn
from algrad.scipy import integrate, optimize


class Power(nn.Layer):
    def __init__(self, gain, exponent):
        self.gain, self.exponent = gain, exponent

    def __call__(self, x):
        return self.gain * x**self.exponent


class Likelihood(nn.Layer):
    def __init__(self, distribution):
        self.density = "logpdf" if hasattr(distribution, "logpdf") else "logpmf"
        self.distribution = distribution

    def __call__(self, x):
        return getattr(self.distribution, self.density)(x)


@dataclass(frozen=True)
class SignDescent(nn.Optimiser):
    def direction(self, gradient, step):
        return (np.sign(gradient),)


class Exponential(ag.Elementwise):
    reads = ((-1,),)

    def __init__(self, base):
        self.base = base

    def evaluate(self, xp, x):
        return self.base**x

    def slope(self, g, x, y):
        return g.multiply(float(np.log(self.base)), y)


def cubes(x):
    return np.sum(x**3)


def scaled(x, scale):
    return np.sum(scale * x**2)


def with_aux(x, scale):
    return scaled(x, scale), 2 * x


def repeated(x, times):
    return sum(x**n for n in range(times))


def error(model, x):
    return np.mean((model(x) - 1) ** 2)


def times(scale, x):
    return scale * x


# The rules are deliberately not the true derivatives, so that a lost rule shows.
def times_forward(scale, x):
    return scale * x, x


def times_backward(scale, x, cotangent):
    return (7 * scale * x * cotangent,)


def times_jvp(scale, primals, tangents):
    return scale * primals[0], 7 * scale * primals[0] * tangents[0]


@ag.jit
def decorated(x):
    return np.sum(np.sin(x))


def running_peak(x):
    peak = 0.0
    for each in x:
        peak = each**2 if each > peak else 0.9 * peak
    return peak


@ag.loops
def decorated_loop(x):
    return running_peak(x)


def time_to_halve(rate):
    def excess(t):
        solution = integrate.solve_ivp(lambda _, y: -rate * y, (0, t), [1.0], rtol=1e-12, atol=0)
        return solution.y[0, -1] - 0.5

    return optimize.brentq(excess, 0.1, 10)


def dense(f, *args):
    return f(*args).toarray()


def evidence(K, y):
    alpha = np.linalg.solve(K, y)
    return y @ alpha + np.linalg.slogdet(K)[1] + np.sum(nn.softmax(y) * nn.sigmoid(alpha))


def evaluate(formulas, arguments):
    return ag.from_sympy(formulas, *arguments)(*arguments.values())
