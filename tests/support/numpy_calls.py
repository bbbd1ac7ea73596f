"""Compares a call of one of NumPy's functions on values with the same call on arrays.

Every floating ndarray among the arguments, even in a list, becomes a value.
"""

import copy
import warnings

import numpy as np
import optree

import algrad as ag
import algrad.numpy as anp
from algrad.shapes.sizes import Size, evaluate


class Call:
    """`function(*args, **options)`. One that returns None is judged by its first argument."""

    def __init__(self, function, /, *args, **options):
        self.function = function
        self._leaves, self._structure = optree.tree_flatten((args, options))
        self.arrays = [x for x in self._leaves if _is_floating(x)]
        self.lacks = set()

    def without(self, *checks):
        """Leave out the named checks, which cannot apply to this call."""
        assert set(checks) <= {check.__name__ for check in CHECKS}
        self.lacks.update(checks)
        return self

    def needing_contents(self):
        """For a function whose result's shape depends on the data."""
        return self.without("dry_run", "named_sizes", "batched", "compiled")

    def __call__(self, *arrays):
        """The flat list of results, with `arrays` in place of the floating arguments."""
        given = iter(arrays)
        leaves = [next(given) if _is_floating(x) else copy.copy(x) for x in self._leaves]
        args, options = optree.tree_unflatten(self._structure, leaves)
        y = self.function(*args, **options)
        return optree.tree_leaves(args[0] if y is None else y)

    def on_copies(self, *arrays):
        return self(*(x.copy() for x in arrays))

    def __repr__(self):
        return getattr(self.function, "__qualname__", None) or self.function.__name__

    def check(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for check in CHECKS:
                if check.__name__ not in self.lacks:
                    check(self)


def _is_floating(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def _contents(y):
    return y.data if isinstance(y, ag.Value) else y


def _assert_same(got, wanted, rtol=1e-9):
    assert len(got) == len(wanted)
    for a, b in zip(map(_contents, got), wanted):
        tolerance = max(rtol, 1e-5) if np.asarray(b).dtype.char in "fF" else rtol
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


def values(call):
    g = ag.Graph()
    _assert_same(call.on_copies(*map(g.variable, call.arrays)), call.on_copies(*call.arrays))


def single_precision(call):
    g, arrays = ag.Graph(), [x.astype("c8" if x.dtype.kind == "c" else "f4") for x in call.arrays]
    _assert_same(call.on_copies(*map(g.variable, arrays)), call.on_copies(*arrays), 1e-3)


def _assert_types(got, wanted, sizes):
    for a, b in zip(got, wanted, strict=True):
        if isinstance(a, ag.Value):
            shape = tuple(evaluate(n, sizes) for n in a.shape)
            assert (shape, a.dtype) == (np.shape(b), np.asarray(b).dtype)
        else:
            np.testing.assert_array_equal(evaluate(a, sizes) if isinstance(a, Size) else a, b)


def dry_run(call):
    c = ag.Check()
    _assert_types(call.on_copies(*map(c.variable, call.arrays)), call.on_copies(*call.arrays), {})


def named_sizes(call):
    """With a name for each size above 3."""
    c, sizes = ag.Check(), {f"n{n}": n for x in call.arrays for n in x.shape if n > 3}
    specs = [
        f"{x.dtype}[{' '.join(f'n{n}' if n > 3 else str(n) for n in x.shape)}]" for x in call.arrays
    ]
    _assert_types(call.on_copies(*map(c.variable, specs)), call.on_copies(*call.arrays), sizes)


def aliasing(call):
    """A later write to an argument reaches just those results that it reaches in NumPy."""
    g, found = ag.Graph(), []
    for arrays in (
        [anp.array(g.variable(x), order="C") for x in call.arrays],
        [x.copy() for x in call.arrays],
    ):
        found.append(call(*arrays))
        for x in arrays:
            x[...] = 7
    _assert_same(*found)


def _like(x, rng):
    real = rng.normal(size=np.shape(x))
    return real + 1j * rng.normal(size=real.shape) if np.iscomplexobj(x) else real


def derivatives(call):
    """Both modes against central differences of NumPy's own results, then the second order."""
    rng, h = np.random.default_rng(0), 1e-6
    xs, tangents = tuple(call.arrays), tuple(_like(x, rng) for x in call.arrays)
    ys = call.on_copies(*xs)
    weights = {i: _like(y, rng) for i, y in enumerate(ys) if np.asarray(y).dtype.kind in "fc"}
    if not weights or not xs:
        return

    def scalar(*arrays):
        results = call.on_copies(*arrays)
        kept = [np.where(np.isfinite(ys[i]), results[i], 0) * w for i, w in weights.items()]
        return sum(np.sum(y).real for y in kept)

    def slope(*arrays):
        gradients = ag.grad(scalar, tuple(range(len(xs))))(*arrays)
        return sum(np.sum(np.conj(d) * t).real for d, t in zip(gradients, tangents))

    def difference(f):
        ahead, behind = ([np.asarray(x + s * t) for x, t in zip(xs, tangents)] for s in (h, -h))
        return (f(*ahead) - f(*behind)) / (2 * h)

    first = [slope(*xs), ag.jvp(scalar, xs, tangents)[1]]
    np.testing.assert_allclose(first, difference(scalar), 1e-5, 1e-6, equal_nan=False)
    again = ag.grad(slope, tuple(range(len(xs))))(*xs)
    second = [sum(np.sum(np.conj(d) * t).real for d, t in zip(again, tangents))]
    second.append(ag.jvp(slope, xs, tangents)[1])
    np.testing.assert_allclose(second, difference(slope), 1e-4, 1e-5, equal_nan=False)


def batched(call):
    """With every argument batched, and with only the last."""
    for first in {0, len(call.arrays) - 1} if call.arrays else ():
        pairs = [(x, x * 1.0625 if i >= first else x) for i, x in enumerate(call.arrays)]
        wanted = [call.on_copies(*map(np.asarray, example)) for example in zip(*pairs)]
        g = ag.Graph()  # so that an argument that is not batched is a value all the same
        shared = [g.variable(x) for x in call.arrays[:first]]
        got = ag.vmap(lambda *xs, shared=shared: call.on_copies(*shared, *xs))(
            *map(np.stack, pairs[first:])
        )
        _assert_same(got, [np.stack(pair) for pair in zip(*wanted)])


def compiled(call):
    _assert_same(ag.jit(call.on_copies)(*call.arrays), call.on_copies(*call.arrays))


CHECKS = values, single_precision, dry_run, named_sizes, aliasing, derivatives, batched, compiled
