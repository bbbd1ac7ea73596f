"""Checks a student's answer to an exercise, and says how it went without stopping the notebook."""

from typing import Any

import numpy as np


def check_answer(answer: Any, expected: Any, hint: str = "", rtol: float = 1e-6) -> None:
    """Print whether `answer` is right. An answer of None or `...` has not been given yet.

    `expected` is a value, or a function that takes the answer and tells whether it is right.
    Numbers and arrays must have the same shape and agree to `rtol`; tuples, lists and dicts are
    compared item by item.
    """
    if _is_blank(answer):
        print("Not answered yet.")
        return
    try:
        right = expected(answer) if callable(expected) else _agrees(answer, expected, rtol)
    except Exception as error:  # the student's code, which may fail in any way
        print(f"Not right yet: it raised {type(error).__name__}: {error}\n{hint}".rstrip())
    else:
        print("Correct." if np.all(right) else f"Not right yet. {hint}".rstrip())


def _is_blank(answer: Any) -> bool:
    if isinstance(answer, tuple | list):
        return any(item is ... for item in answer) or {type(item) for item in answer} == {
            type(None)
        }
    return answer is None or answer is ...


def _agrees(answer: Any, expected: Any, rtol: float) -> bool:
    if isinstance(expected, dict):
        same_keys = isinstance(answer, dict) and answer.keys() == expected.keys()
        return same_keys and all(_agrees(answer[key], expected[key], rtol) for key in expected)
    if isinstance(expected, tuple | list):
        same_length = hasattr(answer, "__len__") and len(answer) == len(expected)
        return same_length and all(_agrees(a, b, rtol) for a, b in zip(answer, expected))
    if np.asarray(expected).dtype.kind not in "fc":
        return np.shape(answer) == np.shape(expected) and bool(np.all(answer == expected))
    # Rounding is relative to the largest element, so a zero among others need not be exact.
    scale = np.max(np.abs(expected), initial=0.0, where=np.isfinite(expected)) or 1.0
    return np.shape(answer) == np.shape(expected) and np.allclose(
        answer, expected, rtol=rtol, atol=1e-12 * scale, equal_nan=True
    )
