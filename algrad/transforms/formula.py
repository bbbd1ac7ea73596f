"""A function's result as a SymPy formula in matrix notation."""

from __future__ import annotations

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.trees import Tree
from algrad.backends.trace import Trace
from algrad.symbolic.index_algebra import MOST_OPERATIONS, IndexAlgebra, too_long
from algrad.symbolic.indexed_array import axes
from algrad.symbolic.naming import to_sympy
from algrad.symbolic.simplify import shortest
from algrad.transforms.arguments import Function
from algrad.transforms.described import NamedProgram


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
    described, g = NamedProgram(f, specs, _BoundedTrace("formula")), IndexAlgebra()
    inputs = [g.symbol(name, x.type) for name, x in zip(described.names, described.program.inputs)]
    taken = described.sizes | set(described.names)
    results = map(g.constant, described.program.run(g, *inputs))
    return described.result(
        [
            to_sympy(g.nodes, shortest(g.nodes.merged(y.entry)), axes(y.shape), taken)
            for y in results
        ]
    )


class _BoundedTrace(Trace):
    """Stops as soon as the program is too long for a formula."""

    def apply(self, op: Operation, *args: Data) -> Data:
        if len(self.instructions) >= MOST_OPERATIONS:
            raise too_long()
        return super().apply(op, *args)
