"""Spells mathematics in ASCII where standard output cannot encode it, as in a Windows pipe."""

from algrad.errors import encodable

_ASCII = str.maketrans({
    "∇": "grad_", "δ": "d_", "·": "*", "\N{MULTIPLICATION SIGN}": "x", "\N{MINUS SIGN}": "-",
    "≤": "<=", "≥": ">=", "≠": "!=", "²": "^2", "√": "sqrt ", "ᵀ": ".T", "…": "...", "⋮": ":",
    **{subscript: str(digit) for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")},
})  # fmt: skip


def printable(text: str) -> str:
    """The text as it is if `print` can write it, and otherwise without its symbols."""
    # The user's own names may still need escapes.
    return text if encodable(text) == text else encodable(text.translate(_ASCII))
