"""Every function that algrad implements, against NumPy. A new one must have a call here."""

import copy

import numpy as np
import pytest
from numpy_calls import Call
from operation_cases import complex_, signed, uniform

import algrad.numpy as anp
from algrad.numpy.registry import FUNCTIONS, UFUNCS

S, V, W, U = signed(), signed(5), signed(5, seed=1), signed(4)
S = np.asarray(S)
M, N, Q, T = signed(4, 5), signed(4, 5, seed=1), signed(4, 4), signed(2, 4, 5)
Z, Y, ZM = complex_(5), complex_(5, seed=1), complex_(4, 5)
P, KNOTS = uniform(5), np.array([-1.5, -0.4, 0.1, 0.8, 1.3])
MASK = M > 0
GAPS = np.where(N > 0.8, np.nan, M)
ROWS = np.array([[3, 0], [1, 1], [4, 2], [0, 2]])
windows = np.lib.stride_tricks.sliding_window_view


def each(functions, /, *args, **options):
    return [Call(getattr(np, name), *args, **options) for name in functions.split()]


def without(check, calls):
    return [call.without(*check.split()) for call in calls]


def with_contents(calls):
    return [call.needing_contents() for call in calls]


def through(function, run, *args):
    """A call that exercises `function`, though NumPy would not hand it to algrad as it stands."""
    call = Call(run, *args)
    call.covers = function
    return call


CROSSED = (2, 3) if np.lib.NumpyVersion(np.__version__) < "2.5.0" else (3,)

REDUCTIONS = [
    *each("sum prod mean max amax min amin ptp var std median argmax argmin average", T),
    *each("sum prod mean max min ptp var std median", T, (0, -1), keepdims=True),
    *each("sum prod mean max var argmax argmin cumsum cumprod median", T, 1),
    *each("sum prod mean max var cumsum argmax", S),
    *each("sum prod mean var std cumsum cumprod", ZM, 0),
    *each("sum prod mean var", M, 1, where=MASK | [True, True, False, False, False]),
    *each("sum prod max min", M, 0, initial=S, where=MASK),
    *without("derivatives", each("sum prod mean cumsum", M, dtype="f4")),
    *each("sum prod cumsum cumprod", np.zeros((2, 0)), 1),
    *each("any all count_nonzero", M * MASK, 0),
    *each("argmax", M, keepdims=True),
    *each("cumsum cumprod", M),
    *each("cumulative_sum cumulative_prod", M, axis=1, include_initial=True),
    *each("var std", M, 0, ddof=1),
    *each("var", M, 0, correction=1, mean=V[None]),
    *each("nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian", GAPS, 1),
    *each("nancumsum nancumprod nanargmax nanargmin nanmax nanmean", GAPS),
    Call(np.nanmax, np.array([[np.nan, np.nan], [1.0, np.nan]]), 1),
    Call(np.median, GAPS, 0),
    Call(np.average, M, 1, P, True),
    Call(np.average, T, (2, 1), uniform(5, 4), keepdims=True),
    Call(np.average, M, weights=uniform(4, 5)),
    Call(np.average, M, 0, returned=True),
    *each("cov corrcoef", M),
    *each("cov corrcoef", V, W),
    *each("cov corrcoef", M, rowvar=False),
    *each("cov corrcoef", ZM),
    Call(np.cov, V, bias=True),
    Call(np.cov, M, aweights=P),
    Call(np.cov, M, fweights=[1, 2, 1, 3, 1], ddof=2).without("named_sizes"),
    *each("quantile percentile", T, 0.3, (0, 2)),
    *each("nanquantile nanpercentile", GAPS, [0.3, 0.9], 1, keepdims=True),
    Call(np.quantile, M, np.array([0.3, 0.6]), 1),
    *[
        Call(np.quantile, M, [0, 0.3, 0.5, 0.625, 1], method=method)
        for method in (
            *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "hazen", "weibull"),
            *("interpolated_inverted_cdf", "median_unbiased", "normal_unbiased"),
            *("lower", "higher", "nearest", "midpoint"),
        )
    ],
    Call(np.bincount, [0, 3, 3, 1, 0], V, minlength=6).without("named_sizes"),
    Call(np.histogram, M, 3, density=True),
    Call(np.histogram, M, KNOTS, weights=N).without("aliasing"),
    Call(np.histogram, M, 4, (-1, 1)),
]

LAYOUT = [
    Call(np.reshape, T, (-1, 2)),
    Call(np.reshape, M, (-1, 2), order="F").without("aliasing"),
    Call(np.reshape, M, -1, copy=True),
    *each("ravel transpose matrix_transpose flip flipud fliplr rot90 atleast_1d", T),
    *each("atleast_1d atleast_2d atleast_3d", S, V, M),
    *each("swapaxes moveaxis rollaxis", T, 0, -1),
    Call(np.moveaxis, T, (0, 1), (2, 0)),
    Call(np.transpose, T, (-1, 0, 1)),
    Call(np.squeeze, signed(1, 3, 1)),
    Call(np.squeeze, signed(1, 4, 1), -1),
    Call(np.expand_dims, M, (0, -1)),
    Call(np.flip, T, (0, 2)),
    Call(np.rot90, T, 3, (2, 1)),
    Call(np.broadcast_to, signed(3), (2, 3)),
    Call(np.broadcast_arrays, V, signed(4, 1), M),
    through(np.broadcast_shapes, lambda a, b: anp.broadcast_shapes(a.shape, b.shape), V, T),
    *each("concatenate stack hstack vstack dstack column_stack", [M, N]),
    *each("concatenate stack hstack vstack dstack column_stack", (V, W)),
    *each("concatenate stack", [M, N], -1, dtype=complex),
    Call(np.concatenate, [M, V, [1, 2]], None),
    Call(np.block, [[Q, M], [signed(1, 4), V]]),
    Call(np.append, M, V),
    Call(np.append, M, N, 0),
    *each("split array_split hsplit vsplit dsplit", signed(4, 4, 6), 2),
    Call(np.split, M, [1, 3], 1),
    Call(np.array_split, M, 3, -1),
    Call(np.unstack, T),
    *[Call(np.tile, M, reps) for reps in (1, 2, (2, 1, 3))],
    Call(np.repeat, M, 2),
    Call(np.repeat, M, 1, 1),
    Call(np.repeat, M, [1, 0, 2, 3], 0),
    Call(np.resize, M, (3, 9)),
    *[Call(np.roll, M, *args) for args in [(0,), (7,), (-1, 0), ((1, 2), (0, 1))]],
    *[Call(np.delete, M, i, 1) for i in (2, -1)],
    Call(np.delete, M, [0, 2], 0).without("named_sizes"),
    Call(np.insert, V, 0, S),
    Call(np.insert, M, 1, V, 0).without("named_sizes"),
    Call(np.insert, V, [1, 1, 4], signed(3)).without("named_sizes"),
    Call(np.pad, M, 1),
    Call(np.pad, M, ((1, 2), (0, 3)), constant_values=(S, 2.0)),
    *[
        Call(np.pad, M, widths, mode)
        for mode in ("edge", "wrap", "reflect", "symmetric", "mean", "maximum", "linear_ramp")
        for widths in [(1, 2), (11, 0)]
    ],
    Call(np.pad, M, 2, "reflect", reflect_type="odd"),
    Call(np.pad, M, 2, "symmetric", reflect_type="odd"),
    Call(np.pad, M, 2, "median", stat_length=3),
    Call(np.pad, M, 2, "linear_ramp", end_values=(1, S)),
    Call(windows, V, 3),
    Call(windows, M, (2, 3)),
    Call(windows, T, (2, 2), (1, 1)),
    *each("diagonal trace diag tril triu", M),
    *each("diagonal trace diag tril triu", M, -1),
    *each("diagonal trace", T, 1, -1, 0),
    *each("diag diagflat tril", V, 2),
    *each("diag", V, -1),
    Call(np.fill_diagonal, M, U),
    Call(np.fill_diagonal, M, S),
    Call(np.diag_indices_from, Q),
    *without("named_sizes", each("tril_indices_from triu_indices_from", M, 1)),
]

CREATION = [
    *each("zeros_like ones_like copy", M),
    Call(np.zeros_like, M, int, shape=(2,)),
    Call(np.full_like, M, S),
    through(np.empty_like, lambda x: np.zeros_like(np.empty_like(x)), M),
    through(np.empty, lambda x: np.zeros_like(anp.empty(x.shape)), M),
    through(np.zeros, lambda x: anp.zeros(x.shape, x.dtype) + x, M),
    through(np.ones, lambda x: anp.ones(x.shape) * x, M),
    through(np.full, lambda x, s: anp.full(x.shape, s), M, S),
    through(np.array, lambda x: anp.array([[x[0], 1], [2.0, x[1] * x[2]]], ndmin=3), V),
    through(np.array, anp.array, M),
    through(np.asarray, anp.asarray, M),
    through(np.asanyarray, anp.asanyarray, [V, W]),
    through(np.ascontiguousarray, anp.ascontiguousarray, S),
    through(np.asfortranarray, anp.asfortranarray, V),
    through(np.asarray_chkfinite, anp.asarray_chkfinite, V).needing_contents(),
    through(np.arange, lambda x: anp.arange(1, x.size, 2), V),
    through(np.arange, lambda x: anp.arange(x.size, dtype=x.dtype), V),
    through(np.eye, lambda x: anp.eye(*x.shape, k=1), M),
    through(np.identity, lambda x: anp.identity(x.size), V),
    through(np.tri, lambda x: anp.tri(*x.shape, k=-1), M),
    Call(np.linspace, S, 3, 4, retstep=True),
    Call(np.linspace, V, W, 3, False, axis=1),
    Call(np.linspace, V, W, 1),
    Call(np.logspace, S, 1, 4),
    Call(np.geomspace, P, 3, 4),
    Call(np.meshgrid, V, U, signed(2)),
    Call(np.meshgrid, V, U, sparse=True, indexing="ij"),
    *each("shape ndim size iscomplexobj isrealobj", M),
    Call(np.size, M, 1),
    through(np.isscalar, lambda x: [anp.isscalar(x), anp.isscalar(x[0])], V),
    through(np.result_type, lambda x: np.result_type(x, 1j).itemsize, V),
    through(np.common_type, lambda x: np.dtype(np.common_type(x)).itemsize, V),
    through(np.can_cast, lambda x: np.can_cast(x, "f4"), V),
    Call(np.astype, M, complex),
    Call(np.astype, M, int),
]

SELECTION = [
    Call(np.where, MASK, M, 0.0),
    Call(np.where, M, V, N),
    Call(np.clip, M, -1, P),
    Call(np.clip, M, None, 1),
    Call(np.clip, M, min=S),
    Call(np.take, M, [[7, -1], [7, 0]]),
    Call(np.take, M, 1, 0),
    *[Call(np.take, M, [-7, 9], 1, mode=mode) for mode in ("wrap", "clip")],
    Call(np.take_along_axis, M, ROWS, 1),
    Call(np.put_along_axis, M, ROWS, signed(4, 2), 1),
    Call(np.put, M, [3, 11, 3], signed(2)),
    Call(np.putmask, M, MASK, V),
    Call(np.place, M, MASK, V),
    Call(np.copyto, M, V, where=MASK),
    Call(np.choose, [0, 1, 2, 1, 0], [V, W, S]),
    Call(np.select, [MASK, N > 0], [M, V], 2.0),
    Call(np.piecewise, M, [MASK, N > 1], [np.sqrt, np.sin, 3.0]).without("derivatives"),
    Call(np.piecewise, M, [MASK], [np.sqrt, np.exp]),
    Call(np.compress, [True, False, True], M, 1),
    Call(np.extract, MASK, M),
    *with_contents(each("nonzero flatnonzero argwhere where", M * MASK)),
    Call(np.trim_zeros, V * [0, 1, 0, 1, 0]).needing_contents().without("derivatives"),
    through(np.unravel_index, lambda x: np.unravel_index(np.argmax(x), x.shape), T),
    through(np.ravel_multi_index, lambda x: np.ravel_multi_index((x.argmax(0), 1), x.shape), M),
    through(np.ix_, lambda x: x[np.ix_(x.argmax(0), [0, 2])], M),
    Call(np.union1d, V, M).needing_contents(),
    *each("sort argsort", T),
    *each("sort argsort", T, 1),
    *each("sort argsort", M, None),
    through(np.partition, lambda x: np.partition(x, 2)[:, 2], M),
    through(np.argpartition, lambda x: np.argpartition(x, 2)[:, 2], M),
    Call(np.lexsort, (V, np.round(W))),
    Call(np.searchsorted, KNOTS, M, "right"),
    Call(np.searchsorted, V, S, sorter=np.argsort(V)),
    Call(np.digitize, M, KNOTS),
    Call(np.digitize, M, KNOTS[::-1], True),
    Call(np.isin, M, M[1:3]),
    Call(np.unique, M, True, True, True).needing_contents(),
    *with_contents(each("unique_all unique_counts unique_inverse", M)),
    through(np.unique_values, lambda x: np.sort(np.unique_values(x)), M).needing_contents(),
    Call(np.unique, GAPS.round(), return_counts=True).needing_contents().without("derivatives"),
    Call(np.apply_along_axis, lambda v: np.outer(v, v[:2]), 1, T).without("named_sizes"),
    Call(np.apply_along_axis, np.sum, 0, M).without("named_sizes"),
    Call(np.apply_over_axes, np.sum, T, [0, 2]),
]

NUMERICS = [
    *[Call(np.dot, a, b) for a, b in [(S, M), (V, W), (M, V), (U, T), (T, signed(3, 5, 2))]],
    *[Call(np.inner, a, b) for a, b in [(S, M), (V, W), (T, M)]],
    *each("vdot outer kron dot", Z, Y),
    Call(np.kron, M, T),
    Call(np.tensordot, T, M),
    Call(np.tensordot, T, Q, ([1], [0])),
    Call(np.tensordot, V, U, 0),
    *[Call(np.cross, signed(4, m), signed(n)) for m in CROSSED for n in CROSSED],
    Call(np.cross, signed(3, 4), signed(3, 4, seed=1), axis=0),
    *each("round around fix sinc i0 isposinf isneginf real imag angle isreal iscomplex", M),
    *each("round sinc real imag angle isreal iscomplex", Z),
    *[Call(np.round, M * 30, decimals) for decimals in (1, -1)],
    Call(np.real_if_close, Z).needing_contents(),
    Call(np.nan_to_num, np.array([1.0, np.nan, np.inf, -np.inf]), posinf=3, neginf=-2),
    Call(np.nan_to_num, GAPS, False, 2.0),
    *each("isclose allclose array_equal", GAPS, GAPS, equal_nan=True),
    *each("isclose allclose", M, N, 0.5),
    *each("diff ediff1d gradient trapezoid unwrap", M * 3),
    Call(np.diff, M, 2, 0, prepend=S, append=N),
    Call(np.ediff1d, V, S, W),
    Call(np.gradient, M, S, KNOTS, edge_order=2),
    Call(np.gradient, M, 0.5, axis=0, edge_order=2),
    Call(np.gradient, V, KNOTS),
    Call(np.gradient, GAPS),
    Call(np.interp, M, KNOTS, np.array([-np.inf, 1, 3, np.nan, 2])),
    Call(np.trapezoid, M, U, axis=0),
    Call(np.trapezoid, M, N),
    Call(np.trapezoid, M, dx=S),
    Call(np.interp, M, KNOTS, V),
    Call(np.interp, S, KNOTS, Z),
    Call(np.interp, M, KNOTS, V, S, 4.0),
    Call(np.interp, M, KNOTS, V, period=1.75),
    *[
        Call(function, a, b, mode)
        for function in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
        for a, b in [(Z, signed(2)), (U, complex_(7))]
    ],
    Call(np.polyval, U, M),
    Call(np.polyval, [1, 0, 2], V),
    Call(np.vander, V),
    Call(np.vander, V, 3, True),
    Call(np.polyfit, KNOTS, V, 2),
    Call(np.polyfit, KNOTS, M.T.copy(), 1, w=P, cov=True),
    Call(np.polyfit, KNOTS, M.T.copy(), 1, cov="unscaled"),
    Call(np.polydiv, V, signed(3)).without("named_sizes"),
    Call(np.roots, V).needing_contents(),
    *each("polyder polyint", V, 2),
    Call(np.polyint, V, 2, signed(2)),
    *each("polyadd polysub polymul", V, signed(3)),
    *without("named_sizes", each("poly", V) + each("poly", Q)),
]

INTEGER = "gcd lcm left_shift right_shift bitwise_and bitwise_or bitwise_xor invert bitwise_count"
SPECIAL = {
    np.arccosh: (1 + P,),
    np.ldexp: (P, [3, -2, 0, 1, 5]),
    np.matmul: (T, V),
    np.vecdot: (ZM, Z),
}
if hasattr(np, "matvec"):  # from NumPy 2.2 on
    SPECIAL |= {np.matvec: (ZM, Z), np.vecmat: (complex_(4), ZM)}


def ufunc_calls(ufunc):
    if ufunc in SPECIAL:
        return [Call(ufunc, *SPECIAL[ufunc])]
    if ufunc.__name__ in INTEGER.split():
        return [through(ufunc, lambda x: ufunc(*[(x * 9).astype(int), 6][: ufunc.nin]), P)]
    calls = [Call(ufunc, *[P, M][: ufunc.nin])]
    if ufunc.nin == 2:
        calls.append(Call(ufunc, -1.5, P))
    if "D" * ufunc.nin + "->D" in ufunc.types and "m" not in ufunc.__name__[:2]:
        calls.append(Call(ufunc, *[Z, Y][: ufunc.nin]))
    return calls


def _of_numpy_itself(function):
    """linalg, fft, einsum and SciPy have tables of their own."""
    name = function.__name__
    return function is windows or (getattr(np, name, None) is function and name != "einsum")


CALLS = REDUCTIONS + LAYOUT + CREATION + SELECTION + NUMERICS
CALLS += [call for ufunc in UFUNCS if _of_numpy_itself(ufunc) for call in ufunc_calls(ufunc)]


@pytest.mark.parametrize("call", CALLS, ids=lambda c: getattr(c, "covers", c.function).__name__)
def test_agrees_with_numpy(call):
    call.check()


@pytest.mark.filterwarnings("ignore")
def test_on_ndarrays_each_drop_in_is_the_function_of_its_name():
    for call in CALLS:
        if not hasattr(call, "covers") and call.function is not windows:
            drop_in = copy.copy(call)
            drop_in.function = getattr(anp, call.function.__name__)
            got, wanted = drop_in.on_copies(*call.arrays), call.on_copies(*call.arrays)
            np.testing.assert_equal(got, wanted)
            assert list(map(type, got)) == list(map(type, wanted))


def test_every_function_has_a_call():
    covered = {getattr(call, "covers", call.function) for call in CALLS}
    assert not [f for f in FUNCTIONS if _of_numpy_itself(f) and f not in covered]


def test_every_numeric_ufunc_is_implemented():
    ufuncs = {x for x in vars(np).values() if isinstance(x, np.ufunc)}
    assert ufuncs - set(UFUNCS) == {np.isnat}
