"""Loops and branches that `jit` keeps as they are, and checkpoints.

Where contents are at hand, these are Python's own loops and branches.
"""

from __future__ import annotations

from collections.abc import Callable

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import (
    INT,
    WEAK_TYPES,
    Data,
    dtype_of,
    is_weak,
    result_dtype,
    shape_of,
    type_of,
)
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.algebra.operations.conversion import AS_PYTHON
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import known_truth
from algrad.algebra.trees import Tree
from algrad.backends.drivers import Flat
from algrad.backends.foreign import lifting
from algrad.backends.interpreter import is_staged, unboxed
from algrad.backends.plain import owner, running
from algrad.backends.trace import Trace
from algrad.control.checkpoint import bind_checkpoint
from algrad.control.cond import bind_cond
from algrad.control.paths import all_paths
from algrad.control.scan import bind_scan
from algrad.control.staged import select, split, stage_loop
from algrad.control.while_loop import bind_while_loop, check_every
from algrad.errors import (
    ArgumentError,
    DrawInLoopError,
    ShapeError,
    UsageError,
)
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Dim
from algrad.transforms.arguments import Function, mark_as_argument
from algrad.transforms.wrappers import Transformed


class NumericLeaves:
    """A tree as its numeric leaves, and the way back."""

    def __init__(self, tree: Tree) -> None:
        self._all, self.structure = trees.flatten(trees.opened(tree))
        self._numeric = [trees.is_numeric(leaf) for leaf in self._all]
        self.leaves = [unboxed(leaf) for leaf in select(self._all, self._numeric)]

    def __call__(self, leaves: Args) -> Tree:
        rest = iter(leaves)
        merged = [next(rest) if flag else old for old, flag in zip(self._all, self._numeric)]
        return trees.unflatten(self.structure, merged)

    def same(self, tree: Tree, what: str) -> list[Data]:
        """The numeric leaves of another tree, which must have this one's structure."""
        other = NumericLeaves(trees.with_table_nodes(tree))
        if (other.structure, other._numeric) != (self.structure, self._numeric):
            raise UsageError(f"{what} must keep one structure: {self.structure}, {other.structure}")
        return other.leaves


class _Carry(NumericLeaves):
    """What a loop carries. One that starts with no table stays without labels."""

    def __init__(self, first: Tree) -> None:
        super().__init__(nodes := trees.with_table_nodes(first))
        self._has_tables = nodes is not first

    def same(self, tree: Tree, what: str) -> list[Data]:
        return super().same(tree if self._has_tables else trees.without_labels(tree), what)


@lifting
def scan(
    f: Callable[[Tree, Tree], tuple[Tree, Tree]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Tree, Tree]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`.

    Under `jit` and `check`, `f` is traced once, however long the loop is.

    :param f: one pass of the loop. The carry that it returns must have the structure, shapes and
        dtypes of the one that it was given. `y` may be None.
    :param init: the first carry: a number, an array or a tree of them.
    :param xs: an array to go through along its first axis, or a tree of them. Without it, `x` is
        None.
    :param length: the number of passes. It is needed only without `xs`.
    :param reverse: whether to start from the last row. Each `y` still stands at the place of its
        `x`.
    :returns: the last carry, and the `y` of all passes stacked along a new first axis.

    >>> import numpy as np
    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    carry = _Carry(init)
    rows = NumericLeaves(trees.map_tables(lambda x: hooks.elements_of(x, "scan"), xs))
    results: list[NumericLeaves] = []
    n, steps = len(carry.leaves), _length(rows.leaves, length)

    def step(g: Algebra, *state: Data) -> Args:
        pair = f(carry([g.copy(x) for x in state[:n]]), rows(_as_arguments(state[n:])))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError("the function in scan must return a pair: (carry, y)")
        row = trees.without_labels(pair[1])
        results[:] = results or [NumericLeaves(row)]
        following = _carried(g, carry.same(pair[0], "the carry of scan"), state[:n], "scan")
        return *following, *map(g.copy, results[0].same(row, "the y of scan"))

    g = owner(*carry.leaves, *rows.leaves)
    if steps == 0 or _lacks_contents(g):
        try:
            row_types = [type_of(x).with_shape(shape_of(x)[1:]) for x in rows.leaves]
            first, integers = _promoted_carry(g, all_paths(step), carry.leaves, row_types, "scan")
            body = _with_python_integers(all_paths(step), integers, returns_carry=True)
            last, stacks = split(bind_scan(g, body, first, rows.leaves, steps, reverse), n)
            return carry(last), results[0](stacks)
        except DrawInLoopError:
            pass  # each pass needs a draw of its own, so the loop is unrolled
    last, outputs, order = carry.leaves, [], slice(None, None, -1 if reverse else 1)
    for i in range(steps)[order]:
        last, y = split(step(g, *last, *(g.getitem(x, i) for x in rows.leaves)), n)
        outputs.append(y)
    stacks = [g.stack(column) for column in zip(*outputs[order])]
    return carry([g.astype(x, dtype_of(x)) for x in last]), results[0](stacks)


@lifting
def while_loop(
    cond_fun: Callable[[Tree], Data],
    body_fun: Callable[[Tree], Tree],
    init_val: Tree,
    *,
    checkpoint_every: int | None = None,
) -> Tree:
    """Run `value = body_fun(value)` for as long as `cond_fun(value)` holds.

    :param cond_fun: a function from the value to one boolean.
    :param body_fun: a function from the value to the next, which has the same structure, shapes and
        dtypes.
    :param init_val: the first value: a number, an array or a tree of them.
    :param checkpoint_every: a number of passes, to save memory in a compiled gradient. The backward
        pass usually stores something of every pass. With this it stores the value once in that
        many, and computes those between again.
    :returns: the first value for which `cond_fun` is false.

    >>> while_loop(lambda x: x < 10, lambda x: 2 * x, 1)
    16
    """
    check_every(checkpoint_every)
    carry = _Carry(init_val)

    def test(g: Algebra, *state: Data) -> Args:
        return [_truth(cond_fun(carry(_as_arguments(state))), "while_loop")]

    def step(g: Algebra, *state: Data) -> Args:
        following = body_fun(carry([g.copy(x) for x in state]))
        return _carried(g, carry.same(following, "the value of while_loop"), state, "while_loop")

    state, g = carry.leaves, owner(*carry.leaves)
    staged = _lacks_contents(g)
    while not staged and (going := known_truth(test(g, *state)[0])) is not None:
        if not going:
            return carry(state)
        state = list(step(g, *state))
    first, integers = _promoted_carry(g, all_paths(step), state, [], "while_loop")
    going_on = _with_python_integers(all_paths(test), integers, returns_carry=False)
    body = _with_python_integers(all_paths(step), integers, returns_carry=True)
    return carry(bind_while_loop(g, going_on, body, first, checkpoint_every))


@lifting
def cond(pred: Data, true_fun: Function, false_fun: Function, *operands: Tree) -> Tree:
    """Call one of two functions, as an `if` would.

    Only one of them runs, except under a `vmap` whose examples may differ in `pred`.

    :param pred: one boolean.
    :param true_fun: the function to call if `pred` holds.
    :param false_fun: the function to call otherwise. Its result must have the same structure,
        shapes and dtypes as that of `true_fun`.
    :param operands: the arguments of either function.
    :returns: the result of the function that was chosen.

    >>> cond(False, lambda x: x + 1, lambda x: x - 1, 10)
    9
    """
    test = _truth(pred, "cond")
    if (known := known_truth(test)) is not None:
        return (true_fun if known else false_fun)(*operands)
    inputs, results = NumericLeaves(operands), []

    def flat(branch: Function) -> Flat:
        def run(g: Algebra, *values: Data) -> Args:
            result = branch(*inputs(_as_arguments(values)))
            results.append(NumericLeaves(trees.with_table_nodes(result)))
            return results[0].same(result, "the branches of cond")

        return all_paths(run)

    ys = bind_cond(owner(test), test, flat(true_fun), flat(false_fun), inputs.leaves)
    return results[0](ys)


def checkpoint(f: Function) -> Function:
    """Save memory in a gradient, by running `f` again in the backward pass.

    :param f: a function. It is traced, as the body of a `scan` is.
    :returns: a function with the parameters and results of `f`. A gradient through it stores the
        arguments, and none of the intermediate values.

    >>> import algrad as ag
    >>> float(ag.grad(checkpoint(lambda x: x**3))(2.0))
    12.0
    """

    def recomputed(*args: Tree, **options: Tree) -> Tree:
        inputs, results = NumericLeaves((args, options)), []
        tracked = [is_value(x) for x in inputs.leaves]
        if not any(tracked):
            return f(*args, **options)

        def flat(g: Algebra, *values: Data) -> Args:
            rest = iter(_as_arguments(values))
            args, options = inputs([next(rest) if t else x for x, t in zip(inputs.leaves, tracked)])
            results.append(NumericLeaves(trees.with_table_nodes(result := f(*args, **options))))
            return results[0].same(result, "the result of checkpoint")

        ys = bind_checkpoint(owner(*inputs.leaves), all_paths(flat), select(inputs.leaves, tracked))
        return results[0](ys)

    return Transformed(recomputed, checkpoint, f)


def _lacks_contents(g: Algebra) -> bool:
    return any(map(is_staged, (g, *running())))


def _as_arguments(values: Args) -> list[Data]:
    return [mark_as_argument(x.algebra.copy(x), x) if is_value(x) else x for x in values]


def _truth(x: Data, name: str) -> Data:
    if shape_of(x):
        raise ShapeError(f"the condition of {name} must be a scalar, but it is {type_of(x)}")
    return unboxed(x if dtype_of(x).kind == "b" else x != 0)


def _length(sequences: Args, length: Dim | None) -> Dim:
    if not all(map(shape_of, sequences)):
        raise ShapeError("scan needs arrays with rows, but xs holds a scalar")
    lengths = [shape_of(x)[0] for x in sequences] + ([] if length is None else [length])
    if not lengths or (type(length) is int and length < 0):
        raise ArgumentError("scan needs xs, or a length of 0 or more")
    for other in lengths[1:]:
        unify(lengths[0], other, "scan needs sequences of one length, but {a} is not {b}")
    return lengths[0]


def _carried(g: Algebra, following: Args, previous: Args, name: str) -> list[Data]:
    """The next carry in the types of the last, which may change only from a Python scalar's."""
    fitted = []
    for new, old in zip(following, previous):
        dtype = result_dtype(new, old)
        if len(shape_of(new)) != len(shape_of(old)) or not (is_weak(old) or dtype == dtype_of(old)):
            raise ShapeError(
                f"what {name} carries must keep its type, but {type_of(old)} became {type_of(new)}",
                "Start from a value of the shape and dtype that the loop gives.",
            )
        for m, n in zip(shape_of(old), shape_of(new)):
            unify(m, n, f"what {name} carries must keep its shape, but {{a}} became {{b}}")
        fitted.append(new if is_weak(old) else g.astype(new, dtype))
    return fitted


def _promoted_carry(
    g: Algebra, step: Flat, first: Args, rows: Args, name: str
) -> tuple[list[Data], list[int]]:
    """The first carry, with each Python scalar in the dtype that a pass gives it.

    Under `jit`, also the positions of those that are still Python integers after a pass.
    """
    if not any(map(is_weak, first)):
        return list(first), []
    types = stage_loop(step, [*map(type_of, first), *rows], name)[0].output_types
    is_compiled = any(isinstance(h, Trace) and h.is_compiled for h in running())
    integers = [i for i, x in enumerate(first) if type_of(x) == types[i] == WEAK_TYPES[int]]
    promoted = [g.astype(x, result_dtype(x, of)) for x, of in zip(first, types)]
    return promoted, integers if is_compiled else []


def _with_python_integers(step: Flat, integers: list[int], returns_carry: bool) -> Flat:
    """`step` on a carry of fixed dtypes, where it sees Python integers as the plain loop does."""

    def converted(g: Algebra, *state: Data) -> Args:
        ys = step(g, *[g.bind(AS_PYTHON, x) if i in integers else x for i, x in enumerate(state)])
        if not returns_carry:
            return ys
        if any(dtype_of(ys[i]).kind not in "biu" for i in integers):
            return step(g, *state)  # which reports that the carry has changed its type
        return [g.astype(y, INT) if i in integers else y for i, y in enumerate(ys)]

    return converted if integers else step
