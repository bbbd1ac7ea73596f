"""Writes supported.md from the code. Run it as `python docs/supported.py`."""

import inspect
import textwrap
from itertools import groupby
from pathlib import Path

import numpy

import algrad.numpy
import algrad.scipy
from algrad.numpy.padding import sliding_window_view
from algrad.numpy.ufunc import Ufunc

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Supported functions

`python docs/supported.py` writes this page from the code. [NumPy code](numpy.md) explains how
these functions are reached, and where they differ from NumPy's. Each takes the parameters shown;
one that gives an array also takes `out=`.
"""


def listing(title, names):
    text = textwrap.fill(", ".join(f"`{name}`" for name in names), 100)
    return f"## {title}\n\n{text}\n"


def table(title, functions):
    rows = [f"## {title}\n", "| function | gives |", "|---|---|"]
    for name, function in functions:
        parameters = inspect.signature(function).parameters.values()
        stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        call = ", ".join(stars.get(p.kind, "") + p.name for p in parameters)
        summary = inspect.getdoc(function).splitlines()[0].replace("|", "\\|")
        rows.append(f"| `{name}({call})` | {summary} |")
    return "\n".join(rows) + "\n"


def members(module, test):
    return [(name, x) for name in module.__all__ if test(x := getattr(module, name))]


def page():
    ufuncs = members(algrad.numpy, lambda x: isinstance(x, Ufunc))
    sections = [INTRODUCTION, listing("Ufuncs", [name for name, _ in ufuncs])]
    functions = members(algrad.numpy, inspect.isfunction)
    functions.append(("lib.stride_tricks.sliding_window_view", sliding_window_view))
    functions.sort(key=lambda f: f[1].__module__)
    for home, group in groupby(functions, lambda f: f[1].__module__):
        if home.startswith("algrad."):
            sections.append(table(home.rpartition(".")[2].capitalize(), group))
    for module in algrad.numpy.linalg, algrad.numpy.fft:
        sections.append(table(f"`{module.__name__}`", members(module, inspect.isfunction)))
    for name in algrad.scipy.__all__:
        if names := getattr(getattr(algrad.scipy, name), "__all__", ()):
            sections.append(listing(f"`algrad.scipy.{name}`", names))
    value = algrad.Graph().variable(numpy.eye(2))
    methods = [name for name in dir(numpy.ndarray) if name[0] != "_" and hasattr(value, name)]
    return "\n".join([*sections, listing("Attributes and methods of a value", methods)])


if __name__ == "__main__":
    PAGE.write_text(page())
