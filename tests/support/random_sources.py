"""Seeded Python source with loops, branches, jumps and writes, and the checks that it must pass.

`python tests/support/random_sources.py 0 500` checks the programs of those seeds.
"""

import linecache
import math
import random
import sys
import warnings

import numpy as np

import algrad as ag

SCALARS, ARRAYS = ["a", "b", "c"], ["u", "w"]
HEAD = """
def clipped(v, top):
    if v > top:
        return top + 0.1 * v
    for _ in range(5):
        v = 0.9 * v + 0.05
    return v

def bump(array, i, v):
    array[i] += np.tanh(v)

def f(x, n):
    a, b, c, k = x[0], 0.5, 0, 1
    u, w, m = np.zeros(6), x * 0.5, np.ones((3, 6))
"""
RESULT = "a + 2 * b - c + k + np.sum(u * x) + np.sum(np.cos(w)) + np.sum(m * m)"


class Writer:
    def __init__(self, seed):
        self.random, self.lines, self.counters = random.Random(seed), [], 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def position(self, ints):
        i = self.pick(*ints, "k")
        return self.pick(
            f"{i} % 6", f"({i} + 1) % 6", f"-1 - {i} % 6", str(self.random.randrange(-6, 6))
        )

    def element(self, ints, arrays):
        at = self.position(ints)
        row = f"{self.pick(*ints, 'k')} % 3"
        return self.pick(*(f"{x}[{at}]" for x in arrays), f"m[{row}, {at}]", f"m[{row}][{at}]")

    def number(self, ints, depth=2):
        if depth == 0:
            constant = f"{self.random.uniform(-1, 1):.3f}"
            return self.pick(*SCALARS, constant, *[lambda: self.element(ints, ["x", *ARRAYS])] * 3)
        p, q, i = self.number(ints, depth - 1), self.number(ints, depth - 1), self.pick(*ints, "k")
        return self.pick(
            *(p, f"({p} + {q})", f"({p} - 0.7 * {q})", f"np.tanh({p} * {q})", f"math.sin({p})"),
            *(f"{p} / (2 + {q} * {q})", f"min({p}, {q} + 0.0137)", f"0.1 * {i} * {p}"),
            lambda: f"({p} if {self.test(ints, 0)} else {q})",
            f"clipped({p}, 0.3171)",
            f"np.mean({self.pick('x', *ARRAYS)}[{i} % 4 : {i} % 4 + 2])",
        )

    def test(self, ints, depth=1):
        i = self.pick(*ints, "k")
        if depth and self.random.random() < 0.3:
            p, q = self.test(ints, 0), self.test(ints, 0)
            return self.pick(f"{p} and {q}", f"{p} or not {q}")
        p, limit = self.number(ints, depth), f"{self.random.uniform(-0.5, 1):.4f}1"
        return self.pick(f"{p} > {limit}", f"{p} < {limit}", f"-1.0013 < {p} < {limit}", f"{i} % 2")

    def simple(self, ints):
        name, array, value = self.pick(*SCALARS), self.pick(*ARRAYS), self.number(ints)
        return self.pick(
            *[f"{name} = {value}", f"{name} += {value}"] * 2,
            *[f"{self.element(ints, ARRAYS)} {self.pick('=', '+=', '-=')} {value}"] * 4,
            *(f"{name} *= np.cos({value})", "a, b = b, a", "k = (3 * k + 1) % 7", "k += 1"),
            *(f"{array} = np.sin({array}) + {value}", f"{array} *= 0.9", f"{array}[1:4] = {value}"),
            f"bump({array}, {self.position(ints)}, {value})",
            self.pick("u, w = w, u", "u[:] = w", "u = w.copy()", "m[k % 3] = w", "w = 0.5 * m[1]"),
        )

    def heading(self, indent, ints):
        """Write the start of a loop, and give the name of its counter."""
        self.counters += 1
        i, outer = f"i{self.counters}", self.pick(*ints, "n")
        if self.random.random() < 0.25:
            going = self.pick(f"{i} < 5", lambda: f"{i} < 6 and ({self.test(ints)})")
            self.lines += [f"{indent}{i} = 0", f"{indent}while {going}:", f"{indent}    {i} += 1"]
            return i
        counts = "6", "n", f"{outer} % 5", "5, 0, -1", f"1, {outer} + 3, 2", "2"
        self.lines.append(
            indent
            + self.pick(
                *(f"for {i} in range({count}):" for count in counts),
                f"for {i}, {self.pick(*SCALARS)} in enumerate({self.pick('x', *ARRAYS)}):",
                f"for {i}, b in zip(range(n), reversed(x)):",
            )
        )
        return i

    def block(self, level, ints, in_loop):
        indent = "    " * level
        for _ in range(self.random.randint(1, 3) + (level == 1)):
            chance = self.random.random() * (0.7 if level == 1 else 1) + (level > 3)
            if chance < 0.25:
                self.block(level + 1, [*ints, self.heading(indent, ints)], True)
                if self.random.random() < 0.15:
                    self.lines += [f"{indent}else:", f"{indent}    {self.simple(ints)}"]
            elif chance < 0.45:
                for word in self.pick(["if"], ["if", "else"], ["if", "elif", "else"]):
                    test = "" if word == "else" else f" {self.test(ints)}"
                    self.lines.append(f"{indent}{word}{test}:")
                    self.block(level + 1, ints, in_loop)
            elif chance < 0.57 and level > 1:
                jump = self.pick(f"return {RESULT}", *["break", "continue"] * 2 * in_loop)
                self.lines += [f"{indent}if {self.test(ints)}:", f"{indent}    {jump}"]
            else:
                self.lines.append(indent + self.simple(ints))


def random_source(seed):
    writer = Writer(seed)
    writer.block(1, [], False)
    return HEAD + "\n".join([*writer.lines, f"    return {RESULT}\n"])


def function_of(source):
    """The function `f` of some source, kept where a notebook keeps that of its cells."""
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), space := {"np": np, "math": math, "__name__": "cell"})
    return space["f"]


def check(seed, order=1):
    """Compare the compiled value with the plain call, and derivatives with finite differences."""
    f, rng = function_of(random_source(seed)), np.random.default_rng(seed)
    reverse = ag.jit(ag.value_and_grad(ag.loops(f)))
    forward = ag.jit(lambda x, n, t: ag.jvp(lambda x: ag.loops(f)(x, n), (x,), (t,))[1])
    second = ag.jit(ag.grad(lambda x, n, t: ag.grad(ag.loops(f))(x, n) @ t))
    for n in 4, 0, 7:
        x, t, h = rng.uniform(-1, 1, 6), rng.normal(size=6), 1e-6
        value, gradient = reverse(x, n)
        np.testing.assert_allclose(value, f(x, n), 1e-9, 1e-9)
        slope, rougher = ((f(x + d * t, n) - f(x - d * t, n)) / (2 * d) for d in (h, 4 * h))
        if not np.isclose(slope, rougher, 1e-6, 1e-6):  # a branch changes within the step
            continue
        np.testing.assert_allclose([gradient @ t, forward(x, n, t)], slope, 1e-5, 1e-5)
        if order == 2:
            change = (reverse(x + h * t, n)[1] - reverse(x - h * t, n)[1]) / (2 * h)
            np.testing.assert_allclose(
                second(x, n, t), change, 1e-4, 1e-4 * max(abs(change)) + 1e-5
            )


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    for seed in range(*map(int, sys.argv[1:3])):
        try:
            check(seed, order=1 + (seed % 4 == 0))
        except Exception as error:
            print(seed, type(error).__name__, " ".join(str(error).split())[:300], flush=True)
