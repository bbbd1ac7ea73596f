"""The elementwise operations that have machine code: an intrinsic for each class."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from algrad.algebra.arraytype import BOOL, INT, Data, DType, dtype_of, result_dtype
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations import accumulations, analytic, arithmetic, comparison, digits
from algrad.algebra.operations.conversion import AsPython, Astype
from algrad.algebra.operations.elementary import (
    Arccos,
    Arccosh,
    Arcsin,
    Arcsinh,
    Arctan,
    Arctan2,
    Arctanh,
    Cbrt,
    Exp2,
    Hypot,
    Log2,
    Log10,
    Tan,
)
from algrad.algebra.operations.special import bessel, error_function, gamma, information
from algrad.compiler.llvm import elementary, ir, special
from algrad.compiler.llvm.ir import Register, intrinsic, select
from algrad.compiler.passes import orders

Kind: TypeAlias = type[Operation]
NATIVE = frozenset(ir.ELEMENTS)
LONG = 30  # the cost of an elementary function


class Copy(Elementwise):
    """The identity, for a loop that only moves or converts elements."""


class Gate(Copy):
    """The identity. Where its value is zero, the rest of its loop would only add zeros."""


class Intrinsic(NamedTuple):
    """How to emit one elementwise operation."""

    function: Callable[..., Register]
    kinds: str = "f"  # the dtype kinds that it takes
    cost: int = 1  # roughly, in instructions
    operands: str = "result"  # their dtype: that of the "result", a "common" one, or "bool"


def _chain(a: Register, b: Register) -> Register:
    return select((a == 0) | (b == 0), 0, a * b)


def _chain_divide(a: Register, b: Register) -> Register:
    return select((a == 0) | (abs(b) == math.inf), 0, a / b)


def _sign(x: Register) -> Register:
    return select(x > 0, x.like(1), select(x < 0, x.like(-1), abs(x)))


def _hypot(a: Register, b: Register) -> Register:
    """Scaled by a power of two where the squares would overflow or vanish."""
    a, b = (abs(x) for x in ir.unify(a, b))
    top, exponent = select(a > b, a, b), 1024 if a.element is ir.F64 else 128
    large, shift = 2.0 ** (exponent // 4), 2.0 ** (exponent * 3 // 4)
    scale = select(top > large, 1 / shift, select(top < 1 / large, shift, top.like(1)))
    back = select(top > large, shift, select(top < 1 / large, 1 / shift, top.like(1)))
    p, q = a * scale, b * scale
    y = intrinsic("sqrt", ir.fma(p, p, q * q)) * back
    return select((a == math.inf) | (b == math.inf), math.inf, y)


def _signbit(x: Register) -> Register:
    return x.bitcast(ir.I64 if x.element is ir.F64 else ir.I32) < 0


def _is_shift(count: Register) -> Register:
    """Whether the processor can shift by this. NumPy takes any other count as a very long one."""
    return ir.compare("lt", count, count.element.bits, unsigned=True)


def _right_shift(x: Register, count: Register) -> Register:
    return select(_is_shift(count), x >> count, (x >> x.element.bits - 1) >> 1)


def _test(function: Callable[..., Register], kinds: str = "biuf") -> Intrinsic:
    return Intrinsic(function, kinds, 1, "common")


def _llvm(name: str, cost: int = 1) -> Intrinsic:
    return Intrinsic(partial(intrinsic, name), cost=cost)


# The first group is written inline by `llvm/elementary`. The second calls the C library.
_INLINE = (
    *(analytic.Exp, analytic.Expm1, analytic.Sigmoid, analytic.Log, analytic.Log1p, analytic.Sin),
    *(analytic.Cos, analytic.Sinh, analytic.Cosh, analytic.Tanh, analytic.Sech2),
)
_FROM_LIBM = (
    *(Tan, Arcsin, Arccos, Arctan, Arctan2, Arcsinh, Arccosh, Arctanh),
    *(Cbrt, Exp2, Log2, Log10),
)
# These are written inline by `llvm/special`.
_SPECIAL: tuple[Kind, ...] = (
    *(error_function.Erf, error_function.Erfc, error_function.Erfcx, error_function.Erfinv),
    *(error_function.Erfcinv, error_function.Ndtr, error_function.LogNdtr, error_function.Ndtri),
    *(gamma.Gammaln, gamma.Digamma, gamma.Betaln, bessel.I0, bessel.I1, bessel.I0e, bessel.I1e),
    *(information.Xlogy, information.Xlog1py, information.Entr, information.Logit),
    *(information.RelEntr, information.KlDiv),
    *orders.OneOrder.__subclasses__(),
)
INTRINSICS: dict[Kind, Intrinsic] = {
    Copy: Intrinsic(lambda x: x, "biuf", 0),
    Gate: Intrinsic(lambda x: x, cost=0),
    Astype: Intrinsic(lambda x: x, "biuf"),
    AsPython: Intrinsic(lambda x: x, "biuf", 0),
    arithmetic.Add: Intrinsic(operator.add, "biuf"),
    arithmetic.Subtract: Intrinsic(operator.sub, "iuf"),
    arithmetic.Negative: Intrinsic(operator.neg, "iuf"),
    arithmetic.Multiply: Intrinsic(operator.mul, "biuf"),
    arithmetic.Square: Intrinsic(lambda x: x * x, "iuf"),
    arithmetic.Divide: Intrinsic(operator.truediv, cost=8),
    arithmetic.Reciprocal: Intrinsic(lambda x: 1 / x, cost=8),
    arithmetic.FloorDivide: Intrinsic(operator.floordiv, "iuf", 60),
    arithmetic.Remainder: Intrinsic(operator.mod, "iuf", 60),
    arithmetic.Chain: Intrinsic(_chain, cost=3),
    arithmetic.ChainDivide: Intrinsic(_chain_divide, cost=10),
    arithmetic.Pow: Intrinsic(elementary.FUNCTIONS["pow"], cost=90),
    analytic.Logaddexp: Intrinsic(elementary.FUNCTIONS["logaddexp"], cost=90),
    analytic.Finite: Intrinsic(lambda x: select(x == math.inf, math.nan, x), cost=2),
    analytic.Gap: Intrinsic(lambda a, b: select(a == b, 0, a - b), cost=3),
    analytic.Sqrt: _llvm("sqrt", cost=12),
    Hypot: Intrinsic(_hypot, cost=25),
    digits.Signbit: _test(_signbit, "f"),
    comparison.Abs: Intrinsic(abs, "biuf"),
    comparison.Sign: Intrinsic(_sign, "iuf", 4),
    comparison.Maximum: Intrinsic(ir.maximum, "biuf", 3),
    comparison.Minimum: Intrinsic(ir.minimum, "biuf", 3),
    comparison.Relu: Intrinsic(lambda x: ir.maximum(x, 0), "iuf"),
    comparison.Where: Intrinsic(select, "biuf"),
    comparison.Floor: _llvm("floor"),
    digits.Ceil: _llvm("ceil"),
    digits.Trunc: _llvm("trunc"),
    digits.Rint: _llvm("rint"),
    comparison.Less: _test(operator.lt),
    comparison.LessEqual: _test(operator.le),
    comparison.Greater: _test(operator.gt),
    comparison.GreaterEqual: _test(operator.ge),
    comparison.Equal: _test(operator.eq),
    comparison.NotEqual: _test(operator.ne),
    comparison.Isnan: _test(lambda x: x != x),
    comparison.Isinf: _test(lambda x: abs(x) == math.inf, "f"),
    comparison.Isfinite: _test(lambda x: abs(x) < math.inf, "f"),
    comparison.LogicalAnd: Intrinsic(operator.and_, "b", operands="bool"),
    comparison.LogicalOr: Intrinsic(operator.or_, "b", operands="bool"),
    comparison.LogicalNot: Intrinsic(operator.invert, "b", operands="bool"),
    comparison.BitwiseAnd: Intrinsic(operator.and_, "biu"),
    comparison.BitwiseOr: Intrinsic(operator.or_, "biu"),
    comparison.BitwiseXor: Intrinsic(operator.xor, "biu"),
    digits.LeftShift: Intrinsic(lambda x, n: select(_is_shift(n), x << n, 0), "iu", 3),
    digits.RightShift: Intrinsic(_right_shift, "iu", 3),
    comparison.BitwiseInvert: Intrinsic(operator.invert, "biu"),
    **{kind: Intrinsic(elementary.FUNCTIONS[kind.name], cost=LONG) for kind in _INLINE},
    **{kind: Intrinsic(special.FUNCTIONS[kind.name], cost=2 * LONG) for kind in _SPECIAL},
    **{
        kind: Intrinsic(partial(elementary.libm, kind.name.replace("arc", "a")), cost=100)
        for kind in _FROM_LIBM
    },
}
# The binary operation of each prefix scan.
SCAN_STEPS: dict[Kind, Kind] = {
    accumulations.Cumsum: arithmetic.Add,
    accumulations.Cumprod: arithmetic.Multiply,
    accumulations.Cummax: comparison.Maximum,
    accumulations.Cummin: comparison.Minimum,
    accumulations.Cumlogaddexp: analytic.Logaddexp,
    accumulations.Recurrence: arithmetic.Chain,
}


def cost(kind: Kind) -> int:
    return INTRINSICS[kind].cost


def applied(kind: Kind, operands: list[Register], dtype: DType, called_from: float) -> Register:
    """Emit an intrinsic inline, or as a call if its cost is at least `called_from`.

    A call runs a little slower, and compiles sooner.
    """
    rule = INTRINSICS[kind]
    if rule.cost < called_from or kind in (arithmetic.Divide, analytic.Sqrt):
        return rule.function(*operands)
    f, result = operands[0].function, (ir.ELEMENTS[dtype], operands[0].lanes)
    name = f"{kind.name}.{operands[0].element}.{result[1]}"
    if name not in f.module.functions:
        parameters = {f"x{i}": (x.element, x.lanes) for i, x in enumerate(operands)}
        shared = f.module.function(name, parameters, result)
        shared.ret(rule.function(*shared.parameters))
    return f.call(name, operands, *result)


def operand_dtypes(kind: Kind, args: Args, result: DType) -> tuple[DType, ...] | None:
    """The dtypes in which NumPy does this operation, or None where it has no intrinsic."""
    rule = INTRINSICS.get(kind)
    if rule is None:
        return None
    if kind is comparison.Where:
        return BOOL, result, result
    dtype = BOOL if rule.operands == "bool" else result
    if rule.operands == "common":
        dtype = result_dtype(*args)
        kinds = {dtype_of(x).kind for x in args if not (type(x) is int and 0 <= x < 2**64)}
        if any(dtype_of(x) == np.uint64 for x in args):
            if "i" in kinds:  # NumPy compares these exactly, which no one type can
                return None
        elif dtype.kind in "iu":
            dtype = INT  # a Python integer may not fit the array's
            if any(type(x) is int and x.bit_length() > 63 for x in args):
                return None
    return (dtype,) * len(args) if dtype.kind in rule.kinds and dtype in NATIVE else None


def identity(combine: str, dtype: DType) -> Data:
    """The identity element of a reduction."""
    if combine in ("add", "or"):
        return 0
    if dtype.kind == "b":
        return combine != "max"
    if dtype.kind == "f":
        return -math.inf if combine == "max" else math.inf
    return int(np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max)
