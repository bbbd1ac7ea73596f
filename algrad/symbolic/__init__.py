"""Mathematics in SymPy: arrays of expressions, and formulas in matrix notation.

`explicit` is the algebra `Symbolic`. A formula goes through `indexed`, which runs a program in
index notation (`tensors`, `entries`, `steps`, `contraction`, `shorten`, `shifts`), and then through
`naming` and `notation`, which write that with matrices (`cores`, `matrices`) or else with sums
(`entrywise`), as SymPy objects (`objects`, `sums`, `pieces`, `where`).
"""

from algrad.symbolic.explicit import Symbolic

__all__ = ["Symbolic"]
