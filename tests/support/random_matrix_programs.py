"""Seeded random losses over arrays with named sizes."""

import random

import numpy as np

import algrad.numpy as anp

INPUTS = {
    "w": "d", "y": "n", "c": "k", "s": "", "A": "d d", "X": "n d", "W": "d k", "T": "n d k",
    "labels": "int[n]",
}  # fmt: skip


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def written_to(x):
    x = x.copy()
    x[0] = 2 * x[-1]
    return x


ELEMENTWISE = [
    "np.tanh({})", "np.sin({})", "({}) ** 2", "-({})", "0.5 * {} + 1", "np.exp(-({}) ** 2)",
    "1 / (1 + np.exp(-({})))", "np.log1p(({}) ** 2)", "np.sqrt(({}) ** 2 + 1)", "abs({})",
    "np.maximum({}, 0.1)", "np.clip({}, -0.3, 0.4)", "np.logaddexp({}, 0.2)",
    "np.where({0} > 0.1, np.log({0}), {0})", "({0} > 0.2) * {0}",
]  # fmt: skip
ALONG_AXES = [
    "softmax({})", "({})[::-1]", "np.cumsum({}, 0)", "written_to({})", "np.roll({}, 1, 0)",
    "{0} - np.mean({0}, 0)", "np.concatenate([{0}[1:], {0}[:1] ** 2])",
    "np.sin({0}.reshape(-1)).reshape({0}.shape)", "np.sin({0}.T.reshape({0}.shape))",
]  # fmt: skip
BINARY = [
    "{} + {}", "{} - {}", "{} * {}", "{} / (2 + ({}) ** 2)", "np.maximum({}, {} + 0.01)",
    "np.where({0} > {1} + 0.01, {0}, 2 * {1})",
]  # fmt: skip
ON_SQUARES = [
    ("np.trace({})", 0), ("np.diag({})", 1), ("np.tril({})", 2),
    ("np.linalg.inv(np.tanh({0}) + 6 * anp.eye({0}.shape[0]))", 2),
    ("np.linalg.slogdet(np.tanh({0}) + 6 * anp.eye({0}.shape[0]))[1]", 0),
]  # fmt: skip


def _step(rng, shapes):
    """The source and shape of one more value, or None if the draw does not fit."""
    names = list(shapes)
    x, other = names[-1] if rng.random() < 0.7 else rng.choice(names), rng.choice(names)
    a, b = shapes[x], shapes[other]
    kind = rng.choice(["map", "map", "binary", "binary", "@", "@", "@", "axes", "reduce", "other"])
    if kind == "map":
        return rng.choice(ELEMENTWISE).format(x), a
    if kind == "binary" and (a[-len(b) :] == b or b[-len(a) :] == a or not a or not b):
        return rng.choice(BINARY).format(x, other), max(a, b, key=len)
    if kind == "@" and a and 0 < len(b) < 3 and a[-1] in (b[0], b[-1]):
        flip = a[-1] != b[0]
        return f"{x} @ {other}{'.T' * flip}", a[:-1] + (b[:-1] if flip else b[1:])
    if kind == "axes" and a:
        return rng.choice(ALONG_AXES).format(x), a
    if kind == "reduce" and a:
        axis, function = rng.randrange(len(a)), rng.choice(["sum", "mean", "sum", "max"])
        return f"np.{function}({x}, {axis})", a[:axis] + a[axis + 1 :]
    if kind == "other" and len(a) == 2 and a[0] == a[1]:
        text, rank = rng.choice(ON_SQUARES)
        return text.format(x), a[:rank]
    if kind == "other" and a[:1] == ("k",):
        return f"{x}[labels]", ("n", *a[1:])
    if kind == "other" and len(a) + len(b) <= 3 and a and b and rng.random() < 0.5:
        return f"np.multiply.outer({x}, {other})", a + b
    return (f"{x}.T", a[::-1]) if kind == "other" and len(a) > 1 else None


def random_loss(seed, steps=6):
    """A function whose first parameter matters, its specs, and its source."""
    rng = random.Random(seed)
    first = rng.choice(["w", "w", "W", "A", "X", "s", "T"])
    order = [first, *(name for name in INPUTS if name != first)]
    shapes = {name: tuple(INPUTS[name].split()) for name in order[::-1] if name != "labels"}
    lines = []
    while len(lines) < steps:
        if step := _step(rng, shapes):
            shapes[f"v{len(lines)}"] = step[1]
            lines.append(f"v{len(lines)} = {step[0]}")
    total = f"np.sum(np.sin(v{steps - 1})) + np.sum(v{rng.randrange(steps)} ** 2)"
    source = "\n    ".join([f"def loss({', '.join(order)}):", *lines, f"return {total}"])
    scope = {"np": np, "anp": anp, "softmax": softmax, "written_to": written_to}
    exec(source, scope)
    return scope["loss"], [INPUTS[name] for name in order], source
