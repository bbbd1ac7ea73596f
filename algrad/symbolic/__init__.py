"""Mathematics in SymPy: arrays of expressions, and formulas in matrix notation.

There are two algebras, which share `sympy_algebra` and `closed_forms`. `Symbolic`, in `explicit`,
keeps an expression for each element of an array. The one behind `ag.formula` keeps arrays whole,
in three stages:

1. `index_algebra` runs the program in `index_notation`. `contraction` does its sums, and
   `simplify`, `step_functions` and `softmax_shift` keep its expressions short.
2. `naming` chooses the intermediate results that get names.
3. `matrix_notation` writes the result with matrices, and `sum_notation` with indexed sums where
   matrices will not do. `matrix_classes`, `sum_classes`, `piecewise` and `let` have the SymPy
   classes that they write with.
"""

from algrad.symbolic.explicit import Symbolic

__all__ = ["Symbolic"]
