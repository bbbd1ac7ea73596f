"""Runs the check of an exercise, and says how it went without ever stopping the notebook."""

import inspect
import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

import algrad as ag


class Exercise(NamedTuple):
    title: str
    hint: str
    check: Callable[..., None]


class Unanswered(Exception):
    """The answer is still the `None` that the exercise came with."""


class Wrong(Exception):
    """The answer is not right, for the reason given."""


EXERCISES: dict[str, Exercise] = {}


def exercise(label: str, title: str, hint: str) -> Callable[[Callable[..., None]], None]:
    """Register a function that takes the student's answers, and raises if they are not right."""

    def register(check: Callable[..., None]) -> None:
        EXERCISES[label] = Exercise(title, hint, check)

    return register


def check_answer(label: str, *answers: Any) -> None:
    """Print whether the answers to the exercise with this label are right."""
    title, hint, check = EXERCISES[label]
    try:
        check(*map(given, answers))
        verdict = "Correct."
    except Unanswered:
        verdict = "Not answered yet."
    except Wrong as reason:
        verdict = f"Not right yet.\n{reason}\nHint: {hint}"
    except Exception as error:  # The student's code may fail in any way.
        verdict = f"Not right yet.\n{_describe(error, answers)}\nHint: {hint}"
    print(f"Exercise {label}, {title}: {verdict}")


def _describe(error: Exception, answers: tuple[Any, ...]) -> str:
    """The error, with the last line of the student's code that it came through."""
    files = {f.__code__.co_filename for answer in answers for f in _functions_of(answer)}
    lines = [x.line for x in traceback.extract_tb(error.__traceback__) if x.filename in files]
    text = f"Trying your answer raised {type(error).__name__}: {error}"
    return f"{text}\n  in the line: {lines[-1]}" if lines and lines[-1] not in text else text


def given(answer: Any) -> Any:
    if answer is None or answer is ...:
        raise Unanswered
    return answer


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise Wrong(reason)


def expect(answer: Any, expected: Any, what: str, rtol: float = 1e-6) -> None:
    """Require an answer of the expected shape and value. The expected value is not given away."""
    shape, due = np.shape(given(answer)), np.shape(expected)
    require(shape == due, f"{what} should have the shape {due}, but yours has the shape {shape}.")
    require(np.asarray(answer).dtype.kind in "iuf", f"{what} should be numeric, not {answer!r}.")
    # Rounding is relative to the largest element, so a zero among others need not be exact.
    scale = np.max(np.abs(expected), initial=0.0) or 1.0
    shown = np.array2string(np.asarray(answer), precision=4, threshold=12)
    require(np.allclose(answer, expected, rtol, 1e-12 * scale), f"{what} is not {shown}.")


def names_in(answer: Any) -> set[str]:
    """The global names and attributes in an answer's code, and in its helpers in the notebook."""
    names: set[str] = set()
    functions = _functions_of(answer)
    for f in functions:
        codes = [f.__code__]
        for code in codes:
            codes += [x for x in code.co_consts if isinstance(x, CodeType)]
            names.update(code.co_names)
        helpers = (x for x in map(f.__globals__.get, names) if inspect.isfunction(x))
        functions += [x for x in helpers if x.__globals__ is f.__globals__ and x not in functions]
    return names


def _functions_of(answer: Any) -> list[Any]:
    members = vars(answer).values() if inspect.isclass(answer) else [answer]
    return [inspect.unwrap(x) for x in members if inspect.isfunction(x)]


def require_use_of(answer: Any, *names: str) -> None:
    for name in names:
        require(name in names_in(answer), f"The result is right, but the task is to use {name}.")


def allow_only(answer: Any, *allowed: str) -> None:
    """Require that algrad does no more of the work than the exercise allows."""
    shortcuts = {"grad", "value_and_grad", "jacobian", "hessian", "jvp", "vjp", "hvp", "formula"}
    shortcuts |= {"Graph", "tensor"}
    used = {name for name in shortcuts if getattr(ag, name) is answer} or names_in(answer)
    for name in sorted(used & shortcuts - set(allowed)):
        raise Wrong(f"The result is right, but the task is to get it without ag.{name}.")
    require_use_of(answer, *allowed)
