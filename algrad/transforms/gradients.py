"""First derivatives: gradients, and products with a Jacobian from either side."""

from __future__ import annotations

from collections.abc import Sequence

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of, type_of
from algrad.algebra.operation import Args, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.backends.drivers import jvp_flat, run_under
from algrad.backends.foreign import Pullback, lifting
from algrad.backends.graph.backward import checked_seed, pull_back
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.errors import ShapeError, UsageError
from algrad.transforms.arguments import (
    Argnums,
    Function,
    Inputs,
    as_result,
    result_leaves,
    split_aux,
)
from algrad.transforms.wrappers import Transformed


class FlatFunction:
    """A function with flat arguments and results, which remembers the trees that it returned."""

    def __init__(self, f: Function, inputs: Inputs, options: Tree, has_aux: bool) -> None:
        self.f, self.inputs, self.options, self.has_aux = f, inputs, options, has_aux

    def __call__(self, layer: Algebra, *values: Data) -> Args:
        result, aux = split_aux(self.inputs.call(self.f, values, self.options), self.has_aux)
        ys, self.structure = result_leaves(result)
        self.count = len(ys)
        if not self.has_aux:
            return ys
        extras, self.aux_structure = trees.flatten_result(aux)
        return ys + extras

    def aux(self, results: Args) -> Tree:
        return trees.unflatten(self.aux_structure, results[self.count :]) if self.has_aux else None


class ForwardPass:
    """One run of a function under a `Graph`, ready to be swept."""

    def __init__(self, run: FlatFunction) -> None:
        inputs = run.inputs
        graph = Graph(owner(*inputs.leaves))
        values: Args = [
            graph.variable(x) if is_active else x
            for x, is_active in zip(inputs.leaves, inputs.active)
        ]
        self.variables = [x.link for x, is_active in zip(values, inputs.active) if is_active]
        results, nodes = run_under(graph, run, values)
        self.ys, self.nodes, self.aux = results[: run.count], nodes, run.aux(results)
        self.g = owner(*self.ys, default=graph.inner)

    def pull(self, seeds: Args) -> list[Data]:
        """The cotangents of the active leaves, from a seed or None for each result."""
        g = owner(*seeds, default=self.g)
        roots = [(node, seed) for node, seed in zip(self.nodes, seeds) if seed is not None]
        return pull_back(g, roots, self.variables)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `f`'s value and its gradient, in one pass forward and one back.

    :param f: a function that returns a real scalar.
    :param argnums: the position of the argument to differentiate with respect to, or a tuple of
        positions.
    :param has_aux: whether `f` returns `(value, aux)`. Only `value` is differentiated.
    :returns: a function with the parameters of `f`, which gives `(value, gradient)`, or `((value,
        aux), gradient)`. The gradient is that of `grad`.

    >>> import numpy as np
    >>> value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """

    @lifting
    def both(*args: Tree, **options: Tree) -> Tree:
        run = FlatFunction(f, Inputs(args, argnums), options, has_aux)
        recording = ForwardPass(run)
        if not run.structure.is_leaf() or not recording.ys:
            raise UsageError(
                f"a gradient is of one scalar, but the function returned {_sketch(run.structure)}",
                "Return the scalar alone, or return (scalar, anything) with has_aux=True.",
            )
        g, (y,) = recording.g, recording.ys
        gradient = run.inputs.shaped(recording.pull([checked_seed(g, y, None)]))
        value = as_result(g, y)
        return ((value, recording.aux) if has_aux else value), gradient

    return Transformed(both, value_and_grad, f, argnums, has_aux)


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a real scalar, by reverse mode.

    :param f: the function. An argument that is differentiated may be a number, an array or a tree
        of them.
    :param argnums: the position of the argument to differentiate with respect to, or a tuple of
        positions.
    :param has_aux: whether `f` returns `(value, aux)`, where `aux` is anything else that you want
        back. Only `value` is differentiated.
    :returns: a function with the parameters of `f`, which gives the gradient, or `(gradient, aux)`.
        The gradient has the form of its argument, and is a tuple if `argnums` is one.

    >>> grad(lambda p: p["a"] * p["b"] ** 2)({"a": 2.0, "b": 3.0})
    {'a': np.float64(9.0), 'b': np.float64(12.0)}
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient(*args: Tree, **options: Tree) -> Tree:
        value, found = both(*args, **options)
        return (found, value[1]) if has_aux else found

    return Transformed(gradient, grad, f, argnums, has_aux)


@lifting
def vjp(f: Function, *xs: Tree, has_aux: bool = False) -> tuple[Tree, ...]:
    """Run `f`, and prepare its vector-Jacobian products (reverse mode).

    :param f: a function that returns a number, an array or a tree of them.
    :param xs: its arguments. All of them are differentiated.
    :param has_aux: whether `f` returns `(result, aux)`. Only `result` is differentiated.
    :returns: `(result, pullback)`, or `(result, pullback, aux)`. The function `pullback` takes a
        cotangent, which is a weight for each element of the result. It gives the gradients of the
        weighted sum, as a tuple like `xs`. It may be called many times.

    >>> import numpy as np
    >>> y, pullback = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    run = FlatFunction(f, Inputs(xs, range(len(xs))), {}, has_aux)
    recording = ForwardPass(run)

    def pullback(cotangent: Tree) -> Tree:
        seeds = trees.leaves_like(run.structure, cotangent, "the cotangent")
        seeds = [
            checked_seed(owner(c, default=recording.g), y, c)
            if c is not None and is_inexact(y)
            else None
            for y, c in zip(recording.ys, seeds)
        ]
        return run.inputs.shaped(recording.pull(seeds))

    result = trees.unflatten(run.structure, [as_result(recording.g, y) for y in recording.ys])
    if has_aux:
        return result, Pullback(pullback), trees.tree_map(recording.g.copy, recording.aux)
    return result, Pullback(pullback)


@lifting
def jvp(f: Function, xs: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
    """Run `f` together with its Jacobian-vector product (forward mode).

    :param f: a function that returns a number, an array or a tree of them.
    :param xs: a tuple of its arguments.
    :param tangents: the direction in which the arguments move: a tuple with the form of `xs`.
    :returns: `f(*xs)`, and its derivative in that direction, which has the same form.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))
    """
    if not (isinstance(xs, tuple | list) and isinstance(tangents, tuple | list)):
        raise UsageError(
            "jvp takes the arguments and their tangents as two tuples",
            "For one argument, write ag.jvp(f, (x,), (v,)).",
        )
    run = FlatFunction(f, Inputs(xs, range(len(xs))), {}, False)
    inputs = run.inputs
    leaves = trees.leaves_like(inputs.structure, tuple(tangents), "the tangents")
    fitted = [
        _checked_tangent(x, t) if is_active and t is not None else None
        for x, t, is_active in zip(inputs.leaves, leaves, inputs.active)
    ]
    ys, d_ys = push(run, fitted)
    return trees.unflatten(run.structure, ys), trees.unflatten(run.structure, d_ys)


def push(run: FlatFunction, tangents: Args) -> tuple[list[Data], list[Data]]:
    """The results, `aux` included, and the tangents of those before it: None for an integer's."""
    leaves = run.inputs.leaves
    g = owner(*leaves, *tangents)
    # Copies, since the caller's function may reach and change the arrays that it was given.
    args = [g.copy(x) if is_active else x for x, is_active in zip(leaves, run.inputs.active)]
    results, d_ys = jvp_flat(g, run, args, tangents)
    ys, g = results[: run.count], owner(*results, default=g)
    d_ys = [as_result(g, or_zeros(g, t, y)) if is_inexact(y) else None for t, y in zip(d_ys, ys)]
    return [as_result(g, y) for y in ys] + list(results[run.count :]), d_ys


def _checked_tangent(x: Data, tangent: Data) -> Data:
    g = owner(x)
    tangent = unboxed(g.asarray(tangent))
    if shape_of(tangent) != shape_of(x):
        raise ShapeError(
            f"a tangent must have the shape of its argument, {type_of(x)}, but it is "
            f"{type_of(tangent)}"
        )
    if dtype_of(tangent).kind == "c" and dtype_of(x).kind != "c":
        raise UsageError("a real argument cannot have a complex tangent", "Make it complex too.")
    return g.copy(g.astype(tangent, dtype_of(x)))


def _sketch(structure: trees.Structure) -> str:
    return repr(trees.unflatten(structure, [...] * structure.num_leaves)).replace("Ellipsis", "...")
