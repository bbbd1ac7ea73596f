"""The elementwise operations that have machine code, by name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import BOOL, INT, Data, DType, result_dtype
from algrad.algebra.operation import Args
from algrad.compiler.llvm import elementary, ir
from algrad.compiler.llvm.ir import Register, intrinsic, select

NATIVE = frozenset(ir.ELEMENTS)
LONG = 30  # the cost of an elementary function

_FROM_LIBM = (
    "tan arcsin arccos arctan arctan2 arcsinh arccosh arctanh hypot cbrt exp2 log2 log10 erf erfc"
)


class Formula(NamedTuple):
    function: Callable[..., Register]
    kinds: str = "f"  # of the operands that it takes
    cost: int = 1  # roughly, in instructions
    operands: str = "result"  # whose dtype they take: the "result"'s, a "common" one, or "bool"


def _chain(a: Register, b: Register) -> Register:
    return select((a == 0) | (b == 0), 0, a * b)


def _chain_divide(a: Register, b: Register) -> Register:
    return select((a == 0) | (abs(b) == math.inf), 0, a / b)


def _sign(x: Register) -> Register:
    return select(x > 0, x.like(1), select(x < 0, x.like(-1), abs(x)))


def _test(function: Callable[..., Register], kinds: str = "bif") -> Formula:
    return Formula(function, kinds, 1, "common")


FORMULAS: dict[str, Formula] = {
    "copy": Formula(lambda x: x, "bif", 0),
    "astype": Formula(lambda x: x, "bif"),
    "add": Formula(operator.add, "bif"),
    "subtract": Formula(operator.sub, "if"),
    "negative": Formula(operator.neg, "if"),
    "multiply": Formula(operator.mul, "bif"),
    "square": Formula(lambda x: x * x, "if"),
    "divide": Formula(operator.truediv, cost=8),
    "reciprocal": Formula(lambda x: 1 / x, cost=8),
    "floor_divide": Formula(operator.floordiv, "if", 60),
    "remainder": Formula(operator.mod, "if", 60),
    "chain": Formula(_chain, cost=3),
    "chain_divide": Formula(_chain_divide, cost=10),
    "finite": Formula(lambda x: select(x == math.inf, math.nan, x), cost=2),
    "gap": Formula(lambda a, b: select(a == b, 0, a - b), cost=3),
    "sqrt": Formula(partial(intrinsic, "sqrt"), cost=12),
    "abs": Formula(abs, "bif"),
    "sign": Formula(_sign, "if", 4),
    "maximum": Formula(ir.maximum, "bif", 3),
    "minimum": Formula(ir.minimum, "bif", 3),
    "relu": Formula(lambda x: ir.maximum(x, 0), "if"),
    "where": Formula(select, "bif"),
    **{
        name: Formula(partial(intrinsic, name))
        for name in ("floor", "ceil", "trunc", "rint", "copysign")
    },
    "less": _test(operator.lt),
    "less_equal": _test(operator.le),
    "greater": _test(operator.gt),
    "greater_equal": _test(operator.ge),
    "equal": _test(operator.eq),
    "not_equal": _test(operator.ne),
    "isnan": _test(lambda x: x != x),
    "isinf": _test(lambda x: abs(x) == math.inf, "f"),
    "isfinite": _test(lambda x: abs(x) < math.inf, "f"),
    "logical_and": Formula(operator.and_, "b", operands="bool"),
    "logical_or": Formula(operator.or_, "b", operands="bool"),
    "logical_xor": Formula(operator.xor, "b", operands="bool"),
    "logical_not": Formula(operator.invert, "b", operands="bool"),
    "bitwise_and": Formula(operator.and_, "bi"),
    "bitwise_or": Formula(operator.or_, "bi"),
    "bitwise_xor": Formula(operator.xor, "bi"),
    "bitwise_invert": Formula(operator.invert, "bi"),
    **{
        name: Formula(function, cost=90 if name in ("pow", "logaddexp") else LONG)
        for name, function in elementary.FUNCTIONS.items()
    },
    **{
        name: Formula(partial(elementary.libm, name.replace("arc", "a")), cost=100)
        for name in _FROM_LIBM.split()
    },
}


def cost(name: str) -> int:
    return FORMULAS[name].cost


def applied(name: str, operands: list[Register], dtype: DType, called_from: float) -> Register:
    """The formula inline; or if it costs `called_from` or more, a call, which compiles sooner."""
    formula = FORMULAS[name]
    if formula.cost < called_from or name in ("divide", "sqrt"):
        return formula.function(*operands)
    f, result = operands[0].function, (ir.ELEMENTS[dtype], operands[0].lanes)
    name = f"{name}.{operands[0].element}.{result[1]}"
    if name not in f.module.functions:
        parameters = {f"x{i}": (x.element, x.lanes) for i, x in enumerate(operands)}
        shared = f.module.function(name, parameters, result)
        shared.ret(formula.function(*shared.parameters))
    return f.call(name, operands, *result)


def operand_dtypes(name: str, args: Args, result: DType) -> tuple[DType, ...] | None:
    """The dtypes in which NumPy does this operation, or None where it has no formula."""
    formula = FORMULAS.get(name)
    if formula is None:
        return None
    if name == "where":
        return BOOL, result, result
    dtype = BOOL if formula.operands == "bool" else result
    if formula.operands == "common":
        dtype = result_dtype(*args)
        dtype = INT if dtype.kind == "i" else dtype  # a Python integer may not fit the array's
    return (dtype,) * len(args) if dtype.kind in formula.kinds and dtype in NATIVE else None


def identity(combine: str, dtype: DType) -> Data:
    """Where a reduction starts."""
    if combine in ("add", "or"):
        return 0
    if dtype.kind == "b":
        return combine != "max"
    if dtype.kind == "f":
        return -math.inf if combine == "max" else math.inf
    return int(np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max)
