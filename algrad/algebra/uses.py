"""The reasons for which Python or NumPy asks for the contents of a value.

An interpreter's `reveal` gets one of these, and either gives the contents or refuses.
"""

from typing import NamedTuple


class Use(NamedTuple):
    """`description` names the use in an error message."""

    description: str
    drops_derivative: bool = False
    is_guarded: bool = True  # whether a trace may answer from the real arguments, behind a guard

    def __str__(self) -> str:
        return self.description


# The result of each of these is piecewise constant, so no derivative is lost.
BRANCH = Use("a Python branch (if, while, and, or)")
INDEX = Use("a size, or an index into a list or ndarray,")
INT = Use("int(x)")
ROUND = Use("round(x)")
FLOOR = Use("math.floor(x)")
CEIL = Use("math.ceil(x)")
FORMAT = Use("formatting")
FAILURE = Use("an error that the function catches")
MASK = Use("a boolean mask or nonzero, whose result's shape depends on data,")
# Asks only for contents that are at hand. It never makes a guard, or splits a batch.
PEEK = Use("a look at the contents", is_guarded=False)
# Asks an oracle for the contents in the call that is being traced. It makes no guard.
SAMPLE = Use("a sample of the contents")

ARRAY = Use("conversion to an ndarray", drops_derivative=True)
COMPLEX = Use("complex(x)", drops_derivative=True)
FLOAT = Use("float(x)", drops_derivative=True)
HASH = Use("a lookup in a dict or set", drops_derivative=True)
ITEM = Use("x.item()", drops_derivative=True)
MASKED_ARRAY = Use("numpy.ma", drops_derivative=True)
PICKLE = Use("pickling", drops_derivative=True)
SPARSE = Use("scipy.sparse", drops_derivative=True)
TO_LIST = Use("x.tolist()", drops_derivative=True)

# `adapt` gives each of these a form that keeps the derivative.
CONVERSIONS = ARRAY, COMPLEX, FLOAT, ITEM, TO_LIST
