"""Writes constants, sizes and indices as Python source."""

from __future__ import annotations

import math

import numpy as np

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.indices import Basic, Span
from algrad.errors import ArgumentError, UnsupportedError
from algrad.shapes.quantities import Quantity
from algrad.shapes.sizes import Shape, Size

LARGEST_CONSTANT = 10_000


def literal(x: Data) -> str:
    """Source whose value is exactly `x`."""
    if isinstance(x, np.ndarray | np.generic):
        return _array(x)
    if type(x) is float and not math.isfinite(x):
        return "np.nan" if math.isnan(x) else "np.inf" if x > 0 else "-np.inf"
    if type(x) is complex and not (x.imag and math.isfinite(abs(x))):
        return f"complex({literal(x.real)}, {literal(x.imag)})"
    if x is None or type(x) in (bool, int, float, complex, str):
        return repr(x)
    if type(x) in (tuple, list):
        items = ", ".join(map(literal, x))
        return f"[{items}]" if type(x) is list else f"({items}{',' * (len(x) == 1)})"
    if isinstance(x, Size):
        return str(x)
    if isinstance(x, Quantity):
        return _quantity(x)
    if isinstance(x, np.dtype):
        return f"np.{x.name}"
    if getattr(np, name := getattr(x, "__name__", type(x).__name__), None) is x:
        return f"np.{name}"
    raise UnsupportedError(
        f"to_source cannot write {name} as source",
        "Use numbers, strings or arrays.",
    )


def _array(x: Data) -> str:
    if not x.ndim:
        return f"{literal(x.dtype)}({literal(x.item())})"
    dtype = "" if x.dtype == float else f", {literal(x.dtype)}"
    if not x.size or x.tobytes() == x.flat[0].tobytes() * x.size:
        fill = literal(x.flat[0].item() if x.size else 0.0)
        return f"np.full({x.shape}, {fill}{dtype})"
    if x.dtype.kind in "iu" and x.ndim == 1 and np.array_equal(x, np.arange(len(x))):
        return f"np.arange({len(x)}, dtype={literal(x.dtype)})"
    if x.ndim == 2 and np.array_equal(x, np.eye(*x.shape)):
        return f"np.eye{x.shape}"[:-1] + f", dtype={literal(x.dtype)})"
    if x.size > LARGEST_CONSTANT:
        raise ArgumentError(
            f"to_source writes out constants of up to {LARGEST_CONSTANT:,} elements, but the "
            f"function uses {type_of(x)}",
            "Make that array an argument.",
        )
    return f"np.array({literal(x.tolist())}{dtype})"


def _quantity(x: Quantity) -> str:
    signs = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
    name, operands = x.ufunc.__name__, [f"({literal(operand)})" for operand in x.operands]
    if name in signs and x.weak:
        return f" {signs[name]} ".join(operands)
    call = f"np.{'float_power' if name == 'power' else name}({', '.join(operands)})"
    if x.weak:
        return f"float({call})"
    return call if x.dtype == float and name != "positive" else f"{literal(x.dtype)}({call})"


def subscript(index: Basic, shape: Shape) -> str:
    """The text between the brackets of `x[index]`, where `x` has the given shape."""
    sizes, entries = iter(shape), []
    for entry in index:
        n = None if entry is None else next(sizes)
        entries.append(_span(entry, n) if isinstance(entry, Span) else literal(entry))
    while len(entries) > 1 and entries[-1] == ":":
        entries.pop()
    return ", ".join(entries) or "()"


def _span(span: Span, n: Data) -> str:
    start, step, length = span
    if length == 0:
        return ":0"
    stop = start + step * (length - 1) + (1 if step > 0 else -1)
    first, last = (0, n) if step > 0 else (n - 1, -1)
    bounds = f"{'' if start == first else start}:{'' if stop == last else stop}"
    return bounds if step == 1 else f"{bounds}:{step}"
