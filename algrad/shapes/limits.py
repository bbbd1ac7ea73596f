"""Limits on symbolic sizes, whose formulas can otherwise grow exponentially with a program."""

from algrad.errors import AlgradError

MAX_SYMBOLS = 5000  # names and numbers in a formula, once it is multiplied out
MAX_DEGREE = 256  # factors in one term
MAX_DEPTH = 64  # floors and minima inside one another
MAX_BITS = 1000  # in an integer, such as the number of bytes in an array
LIMIT_ADVICE = "Give a sum such as a+b one name, or give some sizes as integers."


class SizeLimitError(AlgradError, OverflowError):
    """The formula for a size has outgrown one of the limits."""


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise SizeLimitError(
            f"the formula for a size is too large: it has more than {limit} {unit}", LIMIT_ADVICE
        )


def check_symbols(symbols: int) -> None:
    check_limit(symbols, MAX_SYMBOLS, "symbols once it is multiplied out")
