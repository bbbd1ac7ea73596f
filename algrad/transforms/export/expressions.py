"""The common operations as one would write them in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from algrad.algebra.arraytype import Data, is_weak, shape_of
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations.special.family import Special
from algrad.transforms.export.literals import literal, subscript

HELPERS = {
    "chain": '''
def chain(a, b):
    """A product in which zero times anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        return np.where((a == 0) | (b == 0), 0, a * b)[()]
''',
    "chain_divide": '''
def chain_divide(a, b):
    """A quotient in which zero over anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        return np.where((a == 0) | np.isinf(b), 0, np.divide(a, b))[()]
''',
    "chain_matmul": '''
def chain_matmul(a, b):
    """A matrix product in which zero times anything is zero, as the chain rule needs."""
    with np.errstate(all="ignore"):
        y = a @ b
    if not np.isnan(y).any():
        return y
    fine_a, fine_b = np.isfinite(a), np.isfinite(b)
    spoiled = (~fine_a @ (b != 0)) | ((a != 0) @ ~fine_b)
    return np.where(spoiled, y, np.where(fine_a, a, 0) @ np.where(fine_b, b, 0))[()]
''',
    "erf": """
def erf(x):
    return np.vectorize(math.erf, [np.result_type(x, 1.0)])(x)[()]
""",
    "erfc": """
def erfc(x):
    return np.vectorize(math.erfc, [np.result_type(x, 1.0)])(x)[()]
""",
    "sech2": '''
def sech2(x):
    """The slope of tanh. The textbook's 1 - tanh(x)**2 loses every digit in the tails."""
    with np.errstate(over="ignore", under="ignore"):
        return (1 / np.cosh(x)) ** 2
''',
    "sigmoid": """
def sigmoid(x):
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-1.0 * x))
""",
    "finite": '''
def finite(x):
    """NaN after an overflow, where the slope 1 / x would pass for a true zero."""
    return np.where(x == np.inf, np.nan, x)[()]
''',
    "gap": '''
def gap(a, b):
    """A difference that is zero between equal infinities."""
    with np.errstate(invalid="ignore"):
        return np.where(a == b, 0, np.subtract(a, b))[()]
''',
}

_SIGNS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "pow": "**", "matmul": "@",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==",
    "not_equal": "!=",
}  # fmt: skip
_TEMPLATES = {
    "negative": "-{0}",
    "square": "{0} ** 2",
    "relu": "np.maximum({0}, 0)",
    "abs": "abs({0})",
    "ndtr": "erfc({0} * -0.7071067811865476) / 2",
    "direction": "chain_divide({0}, np.hypot({0}, {1}))",
    "stop_gradient": "{0}",
    "reshape": "np.reshape({0}, {shape})",
    "arange": "np.arange({length})",
    "cumsum": "np.cumsum({0}, axis=-1)",
    "cumprod": "np.cumprod({0}, axis=-1)",
    "sort": "np.sort({0})",
    "argsort": "np.argsort({0}, stable=True)",
    "solve": "np.linalg.solve({0}, {1})",
    "pinv": "np.linalg.pinv({0}, rtol={rtol})",
    **{name: f"np.linalg.{name}({{0}})" for name in ("inv", "det", "slogdet", "cholesky")},
    **{
        name: f"np.fft.{name}({{0}}, {{n}}, norm={{norm}})"
        for name in ("fft", "ifft", "rfft", "irfft")
    },
    **{name: f"scipy.linalg.{name}({{0}})" for name in ("expm", "logm", "sqrtm")},
    "solve_sylvester": "scipy.linalg.solve_sylvester({0}, {1}, {2})",
}


def expression(op: Data, args: Args, texts: Sequence[str]) -> str | None:
    """The source of a built-in operation on the `texts` of its arguments, if it has a short one."""
    name, listed = op.name, ", ".join(texts)
    is_python = all(map(is_weak, args))  # whose operators raise, where NumPy's give an infinity
    is_root = name == "pow" and not any(map(shape_of, args)) and type(args[1]) is not int
    if is_root or (is_python and name in ("divide", "pow")):
        return f"np.{name}({listed})" + ".item()" * is_python
    if name in _SIGNS:
        return f" {_SIGNS[name]} ".join(texts)
    if name in HELPERS:
        return f"{name}({listed})"
    if name in _TEMPLATES:
        parameters = {key: literal(value) for key, value in vars(op).items()}
        return _TEMPLATES[name].format(*texts, **parameters)
    if name in _SPELLINGS:
        return _SPELLINGS[name](op, args, texts)
    if isinstance(op, Special) and not vars(op):
        return f"scipy.special.{name}({listed})"
    if isinstance(op, Elementwise) and not vars(op) and hasattr(np, name):
        return f"np.{name}({listed})"
    return None


def _reduction(op: Data, args: Args, texts: Sequence[str]) -> str:
    axis = op.axes[0] if len(op.axes) == 1 else op.axes
    options = [f"axis={axis}"] * (len(op.axes) != len(shape_of(args[0])))
    return f"np.{op.name}({', '.join([*texts, *options, *['keepdims=True'] * op.keepdims])})"


def _astype(op: Data, args: Args, texts: Sequence[str]) -> str:
    dtype = literal(op.dtype)
    return f"{texts[0]}.astype({dtype})" if shape_of(args[0]) else f"{dtype}({texts[0]})"


def _broadcast(op: Data, args: Args, texts: Sequence[str]) -> str:
    """A new array, which may be written to."""
    (x,), fill = args, texts[0]
    return f"np.full({literal(op.shape)}, {literal(float(x)) if type(x) is np.float64 else fill})"


def _permute(op: Data, args: Args, texts: Sequence[str]) -> str:
    *stack, rows, columns = range(len(op.axes))
    if op.axes == (*stack, columns, rows):
        return f"{texts[0]}.{'mT' if stack else 'T'}"
    return f"np.transpose({texts[0]}, {op.axes})"


def _slice(op: Data, args: Args, texts: Sequence[str]) -> str:
    shape = shape_of(args[0])
    return f"{texts[0] if shape else f'np.asarray({texts[0]})'}[{subscript(op.index, shape)}]"


def gathered(op: Data, indices: Sequence[str]) -> str:
    return ", ".join([*[":"] * op.axis, *indices])


_SPELLINGS: dict[str, Callable[[Operation, Args, Sequence[str]], str]] = {
    **dict.fromkeys(("sum", "prod", "max", "min", "any", "all", "argmax", "argmin"), _reduction),
    "astype": _astype,
    "broadcast": _broadcast,
    "permute": _permute,
    "slice": _slice,
    "gather": lambda op, _, texts: f"{texts[0]}[{gathered(op, texts[1:])}]",
    "concat": lambda op, _, texts: f"np.concatenate([{', '.join(texts)}], axis={vars(op)['axis']})",
}
