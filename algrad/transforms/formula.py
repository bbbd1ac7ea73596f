"""A function's result as a SymPy formula in matrix notation."""

from __future__ import annotations

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.trees import Tree
from algrad.backends.trace import Trace
from algrad.symbolic.indexed import MOST_OPERATIONS, Indexed, too_long
from algrad.symbolic.naming import written
from algrad.symbolic.shorten import shortest
from algrad.symbolic.tensors import axes
from algrad.transforms.arguments import Function
from algrad.transforms.described import Described


def formula(f: Function, *specs: Tree) -> Tree:
    """The result of `f` as a SymPy expression, in symbols named after its parameters.

    Each spec describes one argument, as for `check`; an array or a tree of either will do too.
    A scalar becomes a `Symbol`, a vector a column `MatrixSymbol`, a matrix a `MatrixSymbol` and
    anything larger an `IndexedBase`. A long formula names its intermediate results.

    >>> import algrad as ag, numpy as np
    >>> def loss(w, X, y):
    ...     return np.sum((X @ w - y) ** 2)
    >>> formula(ag.grad(loss), "d", "n d", "n")
    2*X.T*(X*w - y)
    >>> formula(ag.hessian(loss), "d", "n d", "n")
    2*X.T*X
    """
    described, g = Described(f, specs, _ShortTrace("formula")), Indexed()
    inputs = [g.symbol(name, x.type) for name, x in zip(described.names, described.program.inputs)]
    taken = described.sizes | set(described.names)
    results = map(g.constant, described.program.run(g, *inputs))
    return described.result(
        [written(g.nodes, shortest(g.nodes.merged(y.entry)), axes(y.shape), taken) for y in results]
    )


class _ShortTrace(Trace):
    def apply(self, op: Operation, *args: Data) -> Data:
        if len(self.instructions) >= MOST_OPERATIONS:
            raise too_long()
        return super().apply(op, *args)
