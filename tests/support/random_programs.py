"""Seeded random NumPy programs, with views and writes.

    program = random_program(7)
    program(*program.inputs)          # a scalar that depends on every variable
    program.arrays(*program.inputs)   # all the variables, as they stand at the end
    print(program)                    # the source

Each line is run by NumPy as it is drawn, and kept only if it works and its numbers stay moderate.
"""

import random

import numpy as np

UNARY = [
    "np.sin({})", "np.cos({})", "np.tanh({})", "np.exp(0.3 * {})", "np.log1p({} ** 2)", "-{}",
    "np.sqrt(1 + {0} * {0})", "abs({} + 0.013)", "{} ** 3", "np.maximum({}, 0.21)", "{} + 1",
    "0.5 * {}", "1 / (2 + np.sin({}))", "{}.copy()",
]  # fmt: skip
BINARY = [
    "{} + {}", "{} - {}", "{} * {}", "{} / (1.5 + np.cos({}))", "np.minimum({}, {} + 0.017)",
    "np.where({0} > 0.31, {1}, {0})", "np.logaddexp({}, {})", "(1.5 + np.sin({})) ** {}",
    "{} @ {}", "np.stack([{}, {}])", "np.concatenate([{}, {}])",
]  # fmt: skip


class RandomProgram:
    def __init__(self, lines, names, inputs):
        body = [*lines, f"return {', '.join(names)},"]
        self.source = "\n    ".join([f"def arrays({', '.join(names[: len(inputs)])}):", *body])
        self.inputs = inputs
        scope = {"np": np}
        exec(self.source, scope)
        self.arrays = scope["arrays"]

    def __call__(self, *xs):
        return sum(np.sum(np.sin(y + 0.1 * i)) for i, y in enumerate(self.arrays(*xs)))

    def __repr__(self):
        return self.source


def random_program(seed, length=14, writes=True, sizes=(1, 2, 3, 3, 4), dtype=np.float64):
    """A program of `length` lines on three arrays, whose axes have sizes drawn from `sizes`."""
    draw = random.Random(seed)
    m, n, k = (draw.choice(sizes) for _ in range(3))
    shapes = (m, n), draw.choice([(n,), (n, k), (m, 1), ()]), draw.choice([(k, m, n), (m,), (n, m)])
    numbers = np.random.default_rng(seed)
    inputs = tuple(numbers.uniform(-1.5, 1.5, shape).astype(dtype) for shape in shapes)
    author = Author(draw, inputs)
    kinds = [author.compute] * 3 + [author.view, author.reduce, author.pick]
    kinds += [author.write] * 3 + [author.view, author.fresh] if writes else []
    while len(author.lines) < length:
        author.attempt(draw.choice(kinds))
    return RandomProgram(author.lines, list(author.values), inputs)


class Author:
    def __init__(self, draw, inputs):
        self.draw, self.inputs, self.lines = draw, inputs, []
        self.values = self.run([])

    def run(self, lines):
        scope = {f"v{i}": x.copy() for i, x in enumerate(self.inputs)}
        for x in scope.values():
            x.flags.writeable = False  # as a transform's arguments are
        exec("\n".join(lines), {"np": np}, scope)
        return scope

    def attempt(self, kind):
        try:
            line = kind()
            with np.errstate(all="raise"):
                values = self.run([*self.lines, line])
        except (ValueError, IndexError, TypeError, FloatingPointError):
            return
        limit = 20 * max(x.size for x in self.inputs)
        if all(np.size(x) <= limit and np.all(np.abs(x) < 30) for x in values.values()):
            self.lines.append(line)
            self.values = values

    def any(self):
        names = list(self.values)
        return self.draw.choice(names + names[-3:] * 2)

    def new(self, expression):
        return f"v{len(self.values)} = {expression}"

    def compute(self):
        return self.new(self.draw.choice(UNARY + BINARY * 2).format(self.any(), self.any()))

    def fresh(self):
        x = self.any()
        made = f"np.zeros_like({x})", f"{x}.copy()", f"2 * {x}", f"{x}.copy().reshape(-1)"
        return self.new(self.draw.choice(made))

    def reduce(self):
        x = self.any()
        function = self.draw.choice(["sum", "mean", "max", "min"]) if self.values[x].size else "sum"
        axis = self.draw.choice([None, *range(self.values[x].ndim)])
        keepdims = self.draw.random() < 0.3 and self.values[x].ndim > 0
        return self.new(f"np.{function}({x}, axis={axis}, keepdims={keepdims})")

    def view(self):
        x = self.any()
        shape = self.values[x].shape
        views = [f"{x}[{self.basic(shape)}]"] * 4 + [x, f"{x}.T", f"np.swapaxes({x}, 0, -1)"]
        views += [f"{x}.reshape({shape[::-1] or -1}).copy()", f"np.broadcast_to({x}, {2, *shape})"]
        if len(shape) == 1:  # on more axes, whether a reshape is a view depends on the layout
            views += [f"{x}.reshape(2, -1)", f"{x}.reshape(-1, 1)"]
        return self.new(self.draw.choice(views))

    def pick(self):
        x = self.any()
        return self.new(f"{x}[{self.advanced(self.values[x].shape)}]")

    def write(self):
        x, v = self.any(), self.any()
        shape = self.values[x].shape
        if self.draw.random() < 0.5:
            v = self.draw.choice(
                ["0.7", f"np.sum({v})", f"{v}[{self.basic(self.values[v].shape)}]"]
            )
        sign = self.draw.choice(["=", "=", "+=", "-=", "*="])
        return self.draw.choice(
            [f"{x}[{self.basic(shape)}] {sign} {v}"] * 4
            + [f"{x} {sign.rjust(2, '+')} {v}"] * 2
            + [f"{x}[{self.advanced(shape)}] {sign} {v}", f"{x}[{x} > 0.43] = 0.2"]
            + [f"np.add.at({x}, np.s_[{self.advanced(shape)}], 1 * {v})"] * self.writable(x)
            + [f"np.multiply({x}, {v}, out={x})"]
        )

    def writable(self, x):
        """NumPy's `at` does not look."""
        return isinstance(self.values[x], np.ndarray) and self.values[x].flags.writeable

    def basic(self, shape):
        def entry(n):
            i = self.draw.randrange(-n, n) if n else ":"
            return str(self.draw.choice([i, i, ":", "1:", ":-1", "::-1", "::2", "None, :"]))

        entries = [entry(n) for n in shape[: self.draw.randint(1, 3)]]
        return ", ".join(entries + ["..."] * (not entries or self.draw.random() < 0.15))

    def advanced(self, shape):
        count = self.draw.randint(1, 3)

        def entry(n):
            picks = [self.draw.randrange(-n, n) for _ in range(count)]
            mask = [self.draw.random() < 0.6 for _ in range(n)]
            return str(self.draw.choice([picks, picks, picks, mask, ":", picks[0]]))

        return ", ".join([entry(n) for n in shape[: self.draw.randint(1, 3)]] or ["..."])
