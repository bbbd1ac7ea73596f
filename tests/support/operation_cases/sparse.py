"""The operations of the sparse solvers."""

import numpy as np

from algrad.algebra.arraytype import ArrayType
from algrad.solvers.sparse.eigenpairs import Eigsh
from algrad.solvers.sparse.methods import Direct
from algrad.solvers.sparse.operators import SparseOperator
from algrad.solvers.sparse.pattern import Pattern
from algrad.solvers.sparse.solve import SparseSolve
from operation_cases import Case, signed

UPPER = SparseOperator(Pattern([0, 0, 1, 1, 2], [0, 2, 1, 2, 2], (3, 3)))
DIAGONAL = SparseOperator(Pattern([0, 1, 2], [0, 1, 2], (3, 3)))


def solved(xp, b, e):
    matrix = xp.array([[e[0], 0, e[1]], [0, e[2], e[3]], [0, 0, e[4]]])
    return xp.linalg.solve(matrix, b), np.zeros(2, int)


def largest(xp, a, m):
    return (a / m)[2:], xp.array([[0], [0], [1]]) / xp.sqrt(m[2])


CASES = [
    Case(SparseSolve(Direct(UPPER)), [signed(3, 2), np.array([2, 0.5, -3, 1, 4])], solved),
    Case(
        Eigsh(DIAGONAL, DIAGONAL, ArrayType((3, 1), np.dtype(float)), is_general=True),
        [np.array([1.0, 2, 9]), np.array([1.0, 1.5, 2])],
        largest,
    ),
]
