"""Writes supported.md from the code. Run it as `python docs/supported.py`."""

import inspect
import sys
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
one that gives an array also takes `out=`. The last section, [Operations](#operations), shows where
each primitive runs.
"""
OPERATIONS = """
## Operations

The functions above are composed of these primitives. The test suite runs each one on real
arguments in each interpreter, compares the answer with Eval's, and fails if this table differs.

| entry | means |
|---|---|
| yes | It gives Eval's answer. Under `jit`, it becomes machine code. |
| NumPy | The compiled function calls NumPy or SciPy for this step. |
| if rational | Exact answers where that is a fraction, as for `exp(0)`, and raises elsewhere. |
| partly | It depends on the parameters or the dtypes. |
| no | It raises an error that says so. |

"device" is a library with no more than the Array API; see [Other devices](devices.md).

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


def functions():
    ufuncs = members(algrad.numpy, lambda x: isinstance(x, Ufunc))
    sections = [INTRODUCTION, listing("Ufuncs", [name for name, _ in ufuncs])]
    plain = members(algrad.numpy, inspect.isfunction)
    plain.append(("lib.stride_tricks.sliding_window_view", sliding_window_view))
    plain.sort(key=lambda f: f[1].__module__)
    for home, group in groupby(plain, lambda f: f[1].__module__):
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


def operations(columns, rows):
    head = [f"| operation | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    return OPERATIONS + "\n".join([*head, *rows]) + "\n"


if __name__ == "__main__":
    sys.path.insert(0, str(PAGE.parents[1] / "tests" / "support"))
    from operation_matrix import INTERPRETERS, KINDS, row_of

    PAGE.write_text(functions() + operations(INTERPRETERS, map(row_of, KINDS)))
