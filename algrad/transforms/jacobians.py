"""Whole Jacobians and Hessians: a batch of products with the columns of the identity."""

from __future__ import annotations

from functools import partial
from typing import Literal, TypeAlias

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, count, dtype_of, is_inexact, shape_of
from algrad.algebra.hooks import load
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.backends.drivers import Flat, vmap_flat
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import lifting
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.staged import select, unselect
from algrad.errors import ArgumentError, NeedsDataError, UnsupportedError, UsageError
from algrad.transforms.arguments import Argnums, Function, Inputs, as_result
from algrad.transforms.gradients import FlatFunction, ForwardPass, grad, jvp, push
from algrad.transforms.wrappers import Transformed

Blocks: TypeAlias = list[list[Data]]  # for each result, one for each active leaf


def jacobian(
    f: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    mode: Literal["auto", "forward", "reverse"] = "auto",
    sparse: Data = False,
) -> Function:
    """The derivative of every element of the result with respect to every element of an argument.

    :param f: a function that returns a number, an array or a tree of them.
    :param argnums: the position of the argument to differentiate with respect to, or a tuple of
        positions.
    :param has_aux: whether `f` returns `(result, aux)`. Only `result` is differentiated.
    :param mode: "forward" costs a pass for each element of the argument, and "reverse" one for each
        element of the result. "auto" takes the cheaper of those that `f` supports.
    :param sparse: True finds which entries can be other than zero, for any input, and computes only
        those. That costs a pass for each group of columns that share no row. To give the pattern
        yourself, pass a matrix with an entry at each of its places.
    :returns: a function with the parameters of `f`, which gives the Jacobian, or `(jacobian, aux)`.
        A dense one has the result's axes and then the argument's. A sparse one is a SciPy CSR
        array, with a row for each element of the result and a column for each of the argument.

    >>> import numpy as np
    >>> jacobian(lambda x: x[:2] * x[2])(np.array([1.0, 2.0, 3.0]))
    array([[3., 0., 1.],
           [0., 3., 2.]])
    >>> jacobian(np.diff, sparse=True)(np.zeros(1000)).nnz
    1998
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ArgumentError(f'mode is "auto", "forward" or "reverse", not {mode!r}')
    in_sparse_form = None
    if sparse is not False and sparse is not None:
        in_sparse_form = load("algrad.transforms.sparse_jacobians").SparseBlocks(mode, sparse)

    @lifting
    def matrix(*args: Tree, **options: Tree) -> Tree:
        run = FlatFunction(f, Inputs(args, argnums), options, has_aux)
        if in_sparse_form:
            blocks, aux = in_sparse_form(run)
        elif mode == "forward":
            blocks, aux = _forward(run)
        elif mode == "reverse":
            blocks, aux = _reverse(run, ForwardPass(run))
        else:
            blocks, aux = _cheaper(run)
        rows = [run.inputs.shaped(row) if row else None for row in blocks]
        result = trees.unflatten(run.structure, rows)
        return (result, aux) if has_aux else result

    return Transformed(matrix, jacobian, f, argnums, has_aux, mode, sparse)


def _cheaper(run: FlatFunction) -> tuple[Blocks, Tree]:
    recording = ForwardPass(run)
    xs, ys = select(run.inputs.leaves, run.inputs.active), recording.ys
    columns, rows = (sum(count(shape_of(x)) for x in side) for side in (xs, ys))
    tall = type(rows) is int and type(columns) is int and columns < rows
    modes = [partial(_reverse, run, recording), partial(_forward, run)]
    first, second = reversed(modes) if tall else modes
    try:
        return first()
    except UnsupportedError:
        return second()


def _reverse(run: FlatFunction, recording: ForwardPass) -> tuple[Blocks, Tree]:
    blocks: Blocks = []
    for i, y in enumerate(recording.ys):
        _check_complex(run, y)
        only = [j == i for j in range(len(recording.ys))]

        def pull(g: Algebra, seed: Data, only: list[bool] = only) -> Args:
            return recording.pull(unselect([seed], only))

        blocks.append(_over_basis(recording.g, pull, y) if is_inexact(y) else [])
    return blocks, recording.aux


def _forward(run: FlatFunction) -> tuple[Blocks, Tree]:
    inputs, columns = run.inputs, []
    kept: list[Data] = []
    for i, x in enumerate(inputs.leaves):
        only = [j == i for j in range(len(inputs.leaves))]

        def along(g: Algebra, tangent: Data, only: list[bool] = only) -> Args:
            results, d_ys = push(run, unselect([tangent], only))
            kept[:] = results
            return [t for t in d_ys if t is not None]

        if inputs.active[i]:
            g, rank = owner(*inputs.leaves), len(shape_of(x))
            columns.append([_rotated(g, block, rank) for block in _over_basis(g, along, x, kept)])
    ys = kept[: run.count]
    for y in ys:
        _check_complex(run, y)
    rows = unselect([list(row) for row in zip(*columns)], [is_inexact(y) for y in ys])
    return [row or [] for row in rows], run.aux(kept)


def _over_basis(
    g: Algebra, function: Flat, like: Data, kept: list[Data] | None = None
) -> list[Data]:
    """The function's results for each unit array of `like`'s shape, along their first axes."""
    shape, dtype = shape_of(like), dtype_of(like)
    size = count(shape)

    def unwrapping(layer: Algebra, unit: Data) -> Args:
        results = function(layer, unit)
        if kept:  # these are the same for the whole batch, and must leave its layer
            kept[:] = [y.payload if getattr(y, "algebra", None) is layer else y for y in kept]
        return results

    def along(direction: complex) -> Args:
        if not shape:
            return function(g, g.full((), direction, dtype))
        steps = g.arange(size)
        identity = g.astype(g.equal(g.expand_dims(steps, 1), steps), dtype)
        units = g.reshape(identity if direction == 1 else identity * direction, (size, *shape))
        try:
            stacks = vmap_flat(g, unwrapping, [units], [True], size)
        except NeedsDataError:  # a user's rule wants an ndarray, so it gets one unit at a time
            if g is not NUMPY or not size:
                raise
            stacks = [g.stack(ys) for ys in zip(*(function(g, unit) for unit in units))]
        return [g.reshape(unboxed(y), (*shape, *shape_of(y)[1:])) for y in stacks]

    blocks = along(1)
    if dtype.kind == "c":
        blocks = [a + 1j * b for a, b in zip(blocks, along(1j))]
    return [as_result(g, block) for block in blocks]


def _rotated(g: Algebra, block: Data, rank: int) -> Data:
    """A block with its first `rank` axes moved to the end."""
    return g.permute_dims(block, [*range(rank, len(shape_of(block))), *range(rank)])


def _check_complex(run: FlatFunction, y: Data) -> None:
    xs = select(run.inputs.leaves, run.inputs.active)
    if dtype_of(y).kind == "c" and any(dtype_of(x).kind == "c" for x in xs):
        raise UsageError(
            "a function from complex numbers to complex numbers has in general no one Jacobian",
            "Take real and imaginary parts as separate arguments, or use ag.jvp along a direction.",
        )


def hessian(f: Function, argnums: Argnums = 0, sparse: Data = False) -> Function:
    """The second derivatives of `f`.

    :param f: a function, which usually returns a scalar.
    :param argnums: the position of the argument to differentiate with respect to, or a tuple of
        positions.
    :param sparse: True, or a pattern, to get a SciPy CSR array as from `jacobian`.
    :returns: a function with the parameters of `f`, which gives the Hessian. A dense one has the
        result's axes, if any, and then the argument's axes twice.

    >>> import numpy as np
    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 2.0]))
    array([[4., 2.],
           [2., 0.]])
    """
    gradient = jacobian(f, argnums)
    if sparse is not False and sparse is not None:
        return Transformed(jacobian(gradient, argnums, sparse=sparse), hessian, f, argnums, sparse)

    def second(*args: Tree, **options: Tree) -> Tree:
        # Forward over reverse stores less, and has an answer at more tied eigenvalues.
        try:
            return jacobian(gradient, argnums, mode="forward")(*args, **options)
        except UnsupportedError:
            return jacobian(gradient, argnums, mode="reverse")(*args, **options)

    return Transformed(second, hessian, f, argnums)


def hvp(f: Function) -> Function:
    """The product of the Hessian of `f` with a vector, without forming the Hessian.

    :param f: a function `f(x, *args)` that returns a real scalar.
    :returns: a function of `(x, v, *args)`, which gives the Hessian at `x` times `v`. Both `v` and
        the product have the form of `x`. SciPy's `minimize` takes it as `hessp`.

    >>> import numpy as np
    >>> hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 10.0]))
    array([  6., 120.])
    """
    gradient = grad(f)

    @lifting
    def product(x: Tree, v: Tree, *args: Tree, **options: Tree) -> Tree:
        return jvp(lambda x: gradient(x, *args, **options), (x,), (v,))[1]

    transformed = Transformed(product, hvp, f)
    transformed.__wrapped__ = product  # type: ignore[attr-defined]  # for its own signature
    return transformed
