"""Spells mathematics in ASCII where standard output cannot encode it, as in a Windows pipe."""

import sys

_ASCII = str.maketrans({
    "∇": "grad_", "δ": "d_", "·": "*", "\N{MULTIPLICATION SIGN}": "x", "\N{MINUS SIGN}": "-",
    "≤": "<=", "≥": ">=", "≠": "!=", "²": "^2", "√": "sqrt ", "ᵀ": ".T", "…": "...", "⋮": ":",
    **{subscript: str(digit) for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")},
})  # fmt: skip


def printable(text: str) -> str:
    """The text as it is if `print` can write it, and otherwise without its symbols."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:  # The user's own names may need escapes.
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text
