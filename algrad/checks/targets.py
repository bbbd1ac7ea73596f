"""From the command's text, such as `Net(8, heads=2).forward`, to the function to check."""

from __future__ import annotations

import ast
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType

from algrad.algebra.trees import Tree
from algrad.checks.dry.request import Setting
from algrad.errors import ArgumentError
from algrad.frontends.libraries import forward_of


def model_in(module: ModuleType, text: str) -> Callable[..., Tree]:
    """The value of a Python expression in the module. A class stands for an instance of it."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        advice = 'Write a name, or a call in quotes: "model.py:Net(8, heads=2).forward".'
        raise ArgumentError(f"{text} is not an expression: {error.msg}", advice) from None
    if isinstance(tree, ast.Attribute):
        owner = _evaluated(module, name := ast.unparse(tree.value))
        if isinstance(owner, type):
            member = inspect.getattr_static(owner, tree.attr, None)
            owner = _instance(owner, name) if inspect.isfunction(member) else owner
        if not hasattr(owner, tree.attr):
            raise ArgumentError(f"{name} has no {tree.attr}", _methods_of(owner))
        found = getattr(owner, tree.attr)
    else:
        found = _evaluated(module, text.strip())
    found = instantiated(found, text)
    if not callable(found):
        reason = f"check takes a function or a method, but {text} cannot be called"
        raise ArgumentError(reason, _methods_of(found))
    return found


def _evaluated(module: ModuleType, text: str) -> Tree:
    try:
        return eval(text, vars(module))  # the user has written both it and the module
    except Exception as error:
        if isinstance(error, NameError) and error.name and error.name in text:
            own = [
                n
                for n, x in vars(module).items()
                if getattr(x, "__module__", "") == module.__name__
            ]
            raise ArgumentError(
                f"the file has no {error.name}", f"It defines: {', '.join(own)}."
            ) from None
        raise _failure(text, error) from None


def instantiated(f: Callable[..., Tree], name: str) -> Callable[..., Tree]:
    """`f`, or an instance of it if it is a class."""
    return _instance(f, name) if isinstance(f, type) else f


def _instance(kind: type, text: str) -> Tree:
    try:
        return kind()
    except Exception as error:
        raise _failure(
            f"{text}()", error, f'Give its arguments, as in "FILE:{text}(...)".'
        ) from None


def _failure(text: str, error: Exception, advice: str = "") -> ArgumentError:
    return ArgumentError(
        f"{text} raised {traceback.format_exception_only(error)[-1].strip()}", advice
    )


def _methods_of(x: object) -> str:
    members = inspect.getmembers(x if isinstance(x, type) else type(x), inspect.isfunction)
    names = [name for name, _ in members if not name.startswith("_")]
    return f"Its methods are: {', '.join(names)}." if names else ""


def with_settings(
    f: Callable[..., Tree], specs: Sequence[Tree], settings: Mapping[str, object]
) -> tuple[Callable[..., Tree], list[Tree]]:
    """The function and its arguments, in which the specs fill the places that no setting does."""
    args, rest = list(specs), dict(settings)
    if not settings:
        return f, args
    parameters = inspect.signature(forward_of(f)).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if not takes_any and (unknown := settings.keys() - parameters.keys()):
        advice = f"It takes: {', '.join(parameters)}."
        raise ArgumentError(f"the function has no parameter {min(unknown)}", advice)
    for i, (name, p) in enumerate(parameters.items()):
        if (
            name in rest
            and i < len(args)
            and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ):
            args.insert(i, Setting(rest.pop(name)))
    return partial(f, **rest) if rest else f, args
