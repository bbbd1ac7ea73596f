"""Mathematics in SymPy: arrays of expressions, and formulas in matrix notation.

There are two algebras, which share `sympy_algebra` and `closed_forms`. `Symbolic`, in `explicit`,
keeps an expression for each element of an array. The one behind `ag.formula` keeps arrays whole,
in four stages:

1. `index_algebra` runs the program in `index_notation`. `contraction` does its sums. `simplify`,
   `step_functions`, `softmax`, `factorisations` and `optional_terms` keep its expressions short,
   and `fingerprints` tells them what is zero or symmetric.
2. `matrix_notation` writes the result with `matrices`, and `sum_notation` with indexed sums where
   matrices will not do. `matrix_classes`, `array_functions`, `sum_classes`, `piecewise` and `let`
   have the SymPy classes that they write with.
3. `naming` puts the lines on a `worksheet`, where `rewriting` shortens them by `measure`, and
   repeated parts get names.
4. `printing` has the LaTeX and the plain text, and `containers` shows several formulas as one.
"""

from algrad.symbolic.explicit import Symbolic

__all__ = ["Symbolic"]
