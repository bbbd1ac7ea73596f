"""`ag.loops`: keeps a function's `for`, `while` and `if` as loops and branches when it is traced.

The function's statements are interpreted one by one, and Python evaluates their expressions.

- `source` finds the syntax tree, `expressions` rewrites its operators, `statements` compiles it.
- `interpreter` runs the statements, and `calls`, `items` and `iterables` serve the expressions.
- `staging` traces a branch or a loop, in `regions`, and `merging` decides what it carries.
"""

from __future__ import annotations

from algrad.algebra import trees
from algrad.algebra.dispatch import is_value
from algrad.algebra.trees import Tree
from algrad.backends.plain import running
from algrad.control.while_loop import check_every
from algrad.frontends.loops.interpreter import run
from algrad.transforms.arguments import Function
from algrad.transforms.wrappers import Transformed


def loops(f: Function | None = None, *, checkpoint_every: int | None = None) -> Function:
    """Keep the Python loops and branches of `f` as such, under `jit` and in dry runs.

    They are then traced once, however many passes they make, and become native loops in both modes.
    So do those of the plain functions that `f` calls. Inside, NumPy and `math` take algrad's
    values, as after `ag.adapt`.

    :param f: a function whose source is in a file or a notebook. Leave it out to get a decorator
        with options: `@ag.loops(checkpoint_every=100)`.
    :param checkpoint_every: a number of passes, to save memory in a gradient. The backward pass of
        an outermost loop then stores the state once in that many, and computes those between again.
    :returns: a function with the parameters and results of `f`. On plain numbers it just calls `f`.

    >>> import algrad as ag, numpy as np
    >>> @loops
    ... def rises(x):
    ...     total = 0.0
    ...     for i in range(1, len(x)):
    ...         if x[i] > x[i - 1]:
    ...             total += x[i] - x[i - 1]
    ...     return total
    >>> ag.jit(ag.grad(rises))(np.array([1.0, 3.0, 2.0, 2.0, 5.0, 6.0]))
    array([-1.,  1.,  0., -1.,  0.,  1.])
    """
    check_every(checkpoint_every)
    if f is None:
        return lambda f: loops(f, checkpoint_every=checkpoint_every)

    def kept(*args: Tree, **options: Tree) -> Tree:
        if running() or any(map(is_value, trees.leaves_of((args, options)))):
            return run(f, args, options, checkpoint_every)
        return f(*args, **options)

    return Transformed(kept, loops, f, checkpoint_every=checkpoint_every)
