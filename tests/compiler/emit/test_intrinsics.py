import numpy as np
import pytest
from compiled import assert_same

import algrad as ag
import algrad.numpy
import algrad.scipy.special
from algrad.compiler.emit.intrinsics import INTRINSICS

EDGES = np.array([0, -0.0, 0.3, 1, -1, -2.5, 7, 1e-30, 1e30, np.inf, -np.inf, np.nan])
INTEGERS = np.array([0, 1, -1, 2, -7, 100, 127, -128])
# At some of those edges these are near a zero, or SciPy's are wrong. test_special.py has them all.
JUDGED_BY_MPMATH = {"gammaln", "tetragamma", "betaln", "trigamma_difference", "i2e"}


def operations(kind=ag.Elementwise):
    for subclass in kind.__subclasses__():
        if subclass.__module__.startswith("algrad.") and subclass.name not in ("astype", "copy"):
            yield from [subclass()] if subclass in INTRINSICS else []
            yield from operations(subclass)


def accepts(op, args):
    try:
        with np.errstate(all="ignore"):
            op.evaluate(np, *(x.copy() for x in args))
    except (TypeError, ValueError):
        return False
    return True


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i1", "?"])
def test_every_intrinsic_agrees_with_numpy_at_the_edges(dtype):
    values = (EDGES if dtype[0] == "f" else INTEGERS).astype(dtype)
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    cases = []
    for op in (op for op in operations() if op.name not in JUDGED_BY_MPMATH):
        counts = [3] if op.name == "where" else [1, 2]
        count = next((n for n in counts if accepts(op, [a, b, a][:n])), None)
        if count and (dtype[0] == "f" or dtype[0].replace("?", "b") in INTRINSICS[type(op)].kinds):
            cases.append((op, count))
    assert len(cases) > 15

    def f(a, b):
        return {op.name: op(*[a, b, -1 * a][:count]) for op, count in cases}

    with np.errstate(all="ignore"):
        got, want = ag.jit(f)(a, b), f(a, b)
    for name, expected in want.items():
        assert got[name].dtype == expected.dtype, name
        rtol = 2e-6 if dtype == "f4" else 4e-15
        np.testing.assert_allclose(got[name] * 1, expected * 1, rtol, err_msg=name)


def test_mixed_dtypes_promote_as_in_numpy():
    def f(single, small, flags, weak, whole):
        return [
            *(
                single * weak,
                single + small,
                small / 2,
                flags * single,
                flags + flags,
                small < 1000,
            ),
            *(np.where(small, single, weak), single.astype(int), small.astype(bool), weak * whole),
            *(np.sum(flags), np.sum(small), whole // 2, np.float64(2) * single, 10**30 * single),
        ]

    args = np.linspace(-3, 3, 8, dtype="f4"), INTEGERS.astype("i1"), INTEGERS > 0, 0.1, 7
    assert_same(ag.jit(f)(*args), f(*args))
