"""Random functions whose steps go through Python's objects, where a value could lose its meaning.

Each step turns a scalar `s` into another. It may read the vector `x` and the integer `n`, and read
or change `state`, which is an argument.
"""

import array
import bisect
import collections
import contextlib
import copy
import dataclasses
import enum
import fractions
import functools
import heapq
import itertools
import linecache
import math
import numbers
import operator
import statistics
import textwrap
import types

import numpy as np

import algrad.math


class Order(enum.IntEnum):
    LINEAR = 1
    CUBIC = 3


@dataclasses.dataclass
class Point:
    u: float
    v: float


class Slotted:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0.5


class State:
    def __init__(self):
        self.gain, self.count, self.weights = 1.5, 0, np.array([0.5, -1.0, 2.0])
        self.history, self.table = [1.0], {"a": 2.0}
        self.window = collections.deque([0.5, 0.25], maxlen=2)
        self.seen, self.counter = set(), collections.Counter()
        self.ordered = collections.OrderedDict(a=1.0, b=2.0)
        self.defaults = collections.defaultdict(float)
        self.space, self.slotted = types.SimpleNamespace(bias=0.25), Slotted()
        self.ticks, self.stream = itertools.count(1), (0.5**k for k in itertools.count())
        self.codes, self.samples = bytearray(b"\x01\x02"), array.array("d", [1.0, 2.0])
        self.rng = np.random.default_rng(0)

    @functools.cached_property
    def cached(self):
        return self.gain * 2

    def scaled(self, s):
        return s * self.gain


Pair = collections.namedtuple("Pair", "u v")

# These only read `state`, so they mean the same under vmap as in a loop over the examples.
READS = [
    "s = s * (2 if np.isscalar(s) else 3)",
    "s = s * (2 if isinstance(s, float) else 3)",
    "s = s * (2 if isinstance(s, numbers.Real) else 3)",
    "s = s * (2 if isinstance(x, np.ndarray) else 3)",
    "s = s * (2 if isinstance(n, int) else 3)",
    "s = s * (2 if hasattr(s, '__len__') else 3)",
    "s = s * (2 if np.iterable(s) else 3) + np.ndim(s) + np.size(x)",
    "s = s * (2 if callable(s) or s is None else 3)",
    "s = s ** Order.CUBIC + (n == Order.CUBIC)",
    "s = s * {1: 2.0, 2: 3.0}.get(n, 5.0)",
    "s = s * (2 if n in {1, 3} else 3) + (n in [2, 4]) + (n in range(2))",
    "s = s * [1.0, 2.0, 3.0][n % 3]",
    "s = s * (n**25 % 7) + 10**-n",
    "s = s * ((s > 0) + (n > 1)) + (-n // 2) + (n << 62 >> 61)",
    "s = s + divmod(s, 0.75)[1] + round(s) + round(s, 1)",
    "s = s * len(f'{n}{n * 500}')",
    "s = s * len(str(n * 500)) + (str(n) == '2')",
    "s = s + sorted(x)[1] + max(x) * min(s, 0.3)",
    "s = s * sum(x, 1.0) + math.prod(x)",
    "s = s + functools.reduce(operator.mul, itertools.accumulate(x))",
    "s = s * bisect.bisect([-0.5, 0.0, 0.5], s) + heapq.nsmallest(2, x)[1]",
    "s = s + statistics.median(x)",
    "s = s * (list(x).index(x[1]) + 1) + [s, s].count(s)",
    "s = s * (2 if (s, n) == (s, 2) else 3) + ((s, 1) < (0.2, 0))",
    "s = s * (s or 2) + (n and s) + all(x > -1) + any(x > 1)",
    "s = dataclasses.replace(Point(s, 1.0), v=x[0]).v * dataclasses.astuple(Point(s, 1.0))[0]",
    "s = Pair(s, x[1])._replace(v=2.0).u * copy.copy(s) + copy.deepcopy([s])[0]",
    "y = copy.copy(x); y[0] = s; s = y @ x",
    "y = x * 1; z = y; z += s; s = y.sum()",
    "t = s; t += 1; s = s * t",
    "s = state.scaled(s) + state.weights @ x + state.space.bias + state.table['a']",
    "s = s * state.window[0] + state.samples[1] + state.codes[0] + len(state.seen)",
    "match n:\n    case 1 | 2: s = s * 2\n    case int(): s = s * 3\n    case _: s = s * 5",
    "try: s = s * (1 / (n - 2))\nexcept ZeroDivisionError: s = s * 7",
    "try: s = s * (5 % (n - 2))\nexcept ArithmeticError: s = s * 7",
    "try: s = s * x[n]\nexcept IndexError: s = s * 7",
    "try: s = s * {1: 2.0}[n]\nexcept KeyError: s = s * 7",
    "try: s = s * len(s)\nexcept TypeError: s = s * 7",
    "try: s = s * algrad.math.sqrt(s)\nexcept ValueError: s = s * 7",
    "try: s = s * algrad.math.log(n - 1)\nexcept ValueError: s = s * 7",
    "try: s = s / algrad.math.exp(400.0 * n)\nexcept OverflowError: s = s * 7",
    "try: s = s / 1e150**n\nexcept OverflowError: s = s * 7",
    "try:\n    if np.linalg.cholesky(np.eye(2) * s)[0, 0] > 0.9: s = s * 2\nexcept: s = s * 7",
    "try: x[n]\nexcept IndexError: s = s * 7",
    "try: s = np.linalg.cholesky(np.eye(2) * s)[0, 0]\nexcept np.linalg.LinAlgError: s = s * 7",
    "try: s = s * np.linalg.inv(np.eye(2) * (n - 2))[0, 0]\nexcept ValueError: s = s * 7",
    "try: np.linalg.cholesky(np.eye(2) * s)\nexcept np.linalg.LinAlgError: s = s * 7",
    "try:\n    assert s > 0\n    s = s * 2\nexcept AssertionError: s = s * 7",
    "try:\n    with np.errstate(invalid='raise'): s = np.log(s)\n"
    "except FloatingPointError: s = s * 7",
    "with contextlib.suppress(IndexError): s = s * x[n]",
]

# Some transforms refuse these.
CONVERSIONS = [
    "s = s + statistics.fmean(x)",
    "s = s + math.floor(s) + math.isnan(s) + int(s)",
    "s = s * len({x[0], x[1], x[0]})",
    "s = s * x.tolist()[0] + x[1].item()",
    "try: s = s * math.sqrt(s)\nexcept ValueError: s = s * 7",
    "try: s = s * math.exp(s)\nexcept Exception: s = s * 7",
    "try: s = s * np.asarray(x)[0]\nexcept: s = s * 7",
    "s = s * len('ab' * n) + len([0] * n)",
    "s = s * float(fractions.Fraction(n, 3))",
]

WRITES = [
    "state.count += 1; s = s * state.count",
    "state.gain = state.gain * 0.5 + 1; s = s * state.gain",
    "state.weights = state.weights * 0.9; s = s + state.weights @ x",
    "state.weights *= 0.9; s = s + state.weights @ x",
    "state.history.append(2.0); s = s * len(state.history)",
    "state.table[n] = 1.0; s = s * len(state.table)",
    "state.window.append(state.window[0] + 1); s = s * state.window[-1]",
    "state.window.rotate(); s = s * state.window[0]",
    "s = s * (2 if 'k' in state.seen else 3); state.seen.add('k')",
    "state.seen.add(len(state.seen)); s = s * len(state.seen)",
    "state.counter['k'] += 1; s = s * state.counter['k']",
    "state.ordered.move_to_end(next(iter(state.ordered))); s = s * [*state.ordered.values()][0]",
    "state.defaults['k'] += 0.5; s = s * state.defaults['k']",
    "state.space.bias += 1; s = s + state.space.bias",
    "state.slotted.total *= 2; s = s * state.slotted.total",
    "s = s * next(state.ticks)",
    "s = s * next(state.stream)",
    "state.codes[0] += 1; s = s * state.codes[0]",
    "state.samples[0] += 1; s = s * state.samples[0]",
    "s = s + state.rng.normal()",
    "s = s * state.cached",
]


_NUMBERS = itertools.count()


def function_of(steps):
    body = "".join(f"{step}\ns = np.sin(s) + 0.25 * x[2]\n" for step in steps)
    source = f"def f(x, n, state):\n    s = x[0]\n{textwrap.indent(body, '    ')}    return s\n"
    modules = (
        algrad,
        bisect,
        contextlib,
        copy,
        fractions,
        heapq,
        math,
        numbers,
        operator,
        statistics,
    )
    scope = globals() | {module.__name__: module for module in modules}
    name = f"<object program {next(_NUMBERS)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name  # as IPython does
    exec(compile(source, name, "exec"), scope)
    return scope["f"]
