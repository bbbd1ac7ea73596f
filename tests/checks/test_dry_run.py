"""`ag.check` as its users call it."""

import ctypes
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import einops
import numpy as np
import pytest
import scipy.linalg

import algrad as ag
from algrad import nn


def loss(w, x, y):
    return np.mean((np.tanh(x @ w) - y) ** 2)


def severities(report):
    return [finding.severity for finding in report.findings]


def lines_at_fault(report, f):
    return [x.lineno - f.__code__.co_firstlineno for x in report.findings if x.severity == "error"]


def test_all_three_styles():
    def explicit(g, w, x, y):
        return g.norm2(g.tanh(g.matmul(x, w)) - y)

    def step(w, x, y):
        w = w if isinstance(w, ag.Tensor) else ag.tensor(w, requires_grad=True)
        loss(w, x, y).backward()
        return w.grad

    assert ag.check(loss, "d", "n d", "n").output.shape == ()
    for algebra in ((), (ag.Check(),)):
        assert ag.check(explicit, *algebra, "d", "n d", "n", grad=True).ok
        assert not ag.check(explicit, *algebra, "d", "d n", "n").ok
    assert repr(ag.check(step, "d", "n d", "n").output) == "float64[d]"
    w = ag.tensor(np.ones(3), requires_grad=True)
    assert ag.check(step, w, "n 3", "n").output.shape == (3,) and w.grad is None


def test_a_function_may_make_its_own_graph():
    def gradient(g, w):
        graph = ag.Graph(g)
        v = graph.variable(w)
        return graph.gradients(graph.norm2(v), v)

    assert repr(ag.check(gradient, "float32[n d]").output) == "float32[n d]"


@pytest.mark.parametrize(
    ("transform", "specs", "output"),
    [
        (ag.grad, ("d", "n d", "n"), "float64[d]"),
        (lambda f: ag.jit(ag.value_and_grad(f)), ("d", "n d", "n"), "(float64[], float64[d])"),
        (ag.hessian, ("d", "n d", "n"), "float64[d d]"),
        (lambda f: ag.jacobian(f, 1), ("d", "n d", "n"), "float64[n d]"),
        (lambda f: ag.vmap(ag.grad(f), (None, 0, 0)), ("d", "b n d", "b n"), "float64[b d]"),
        (lambda f: ag.grad(ag.checkpoint(f)), ("d", "n d", "n"), "float64[d]"),
        (lambda f: lambda w, *a: ag.hvp(f)(w, w, *a), ("d", "n d", "n"), "float64[d]"),
    ],
)
def test_transformed_functions_keep_their_names_and_their_lines(transform, specs, output):
    report = ag.check(transform(loss), *specs)
    assert repr(report.output) == output and not report.findings
    assert lines_at_fault(ag.check(transform(loss), "k", *specs[1:]), loss) == [1]


@pytest.mark.parametrize("transform", [ag.grad, ag.jit, ag.checkpoint])
def test_silent_mistakes_show_through_transforms(transform):
    (finding,) = ag.check(transform(loss), "d 1", "n d", "n").findings
    assert (finding.severity, finding.lineno) == ("warning", loss.__code__.co_firstlineno + 1)


def test_a_scan_is_checked_once_for_any_length():
    def rnn(u, xs):
        return ag.scan(lambda h, x: (np.tanh(h @ u + x), h), xs[0], xs)[1]

    report = ag.check(rnn, "d d", "t b d")
    assert repr(report.output) == "float64[t b d]" and not report.findings
    assert report.flops.evaluate({"t": 100, "b": 2, "d": 3}) == 100 * (2 * 2 * 3 * 3 + 2 * 6)
    assert ag.check(rnn, "d d", "t b d", grad=True).ok
    assert lines_at_fault(ag.check(rnn, "d k", "t b d"), rnn) == [1]


def test_both_sides_of_a_cond_and_the_body_of_a_while_loop_are_checked():
    def either(x, y):
        return ag.cond(x[0] > 0, lambda: x, lambda: x + y)

    def shrink(x):
        return ag.while_loop(lambda x: np.sum(x) > 1, lambda x: x / 2, x)

    assert ag.check(either, "n", "n").ok and not ag.check(either, "n", "m").ok
    assert severities(ag.check(shrink, "n")) == ["note"]


def test_trees_of_specs_arrays_shapes_and_settings():
    Pair = namedtuple("Pair", "w b")

    def f(params, x, heads, activation):
        y = activation(x @ params["layer"].w + params["layer"].b)
        return {"y": y.reshape(x.shape[0], heads, -1), "name": "y"}

    params = {"layer": Pair(np.ones((3, 8), "f4"), (8,))}
    report = ag.check(f, params, "n 3", 4, np.tanh)
    assert repr(report.output["y"]) == "float64[n 4 2]" and report.output["name"] == "y"
    assert report.parameters == 32 and not report.findings


def test_a_model_is_checked_with_its_own_weights():
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(4, 8, rng=rng), np.tanh, nn.Linear(8, 2, rng=rng))
    report = ag.check(model, "batch d", grad=True)
    assert report.parameters == 58 and repr(report.output) == "float64[batch 2]"
    assert report.findings[0].message.startswith("needs d == 4")
    assert not ag.check(model, "batch 5").ok


def test_sizes_and_assume_settle_a_requirement():
    def heads(x):
        return x.reshape(4, x.shape[0] // 4)

    assert severities(ag.check(heads, "d")) == ["requirement"]
    assert not ag.check(heads, "d", assume=["d % 8 == 0"]).findings
    assert not ag.check(heads, "d", sizes={"d": 12}).findings
    (error,) = ag.check(heads, "d", sizes={"d": 10}).findings
    assert "d % 4 == 0" in error.message and error.counterexample == {"d": 10}


def test_a_coincidence_is_an_error_until_it_is_assumed():
    assert not ag.check(np.add, "n", "m", sizes={"n": 4, "m": 4}).ok
    assert not ag.check(np.add, "n", "m", assume="n == m", out="n").findings
    assert not ag.check(np.add, "n", "m", assume="n == m", out="m").findings
    assert not ag.check(np.add, "d", "h*k", assume=["d == h * k"]).findings
    assert ag.check(np.add, "n", "m", sizes={"n": 1, "m": 4}).output.shape == (4,)


def test_requirements_that_exclude_each_other_are_an_error():
    assert not ag.check(lambda x: (x @ np.ones(3), x @ np.ones(4)), "n").ok


def test_several_mistakes_in_one_run_and_no_echoes():
    def f(x, w1, w2, bias, y):
        h = np.tanh(x @ w1.T)
        h = h @ w2
        h = h + bias
        return h, x @ w1.T, y - y[:, 0] + np.sum(x, axis=0)

    report = ag.check(f, "n d", "d ff", "ff k", "j", "d 1")
    assert report.complete and lines_at_fault(report, f) == [1, 3, 4]


def test_recovery_with_integer_sizes():
    def f(x, y):
        a = x @ x
        return a, y + np.ones(7)

    assert lines_at_fault(ag.check(f, "2 3", "5"), f) == [1, 2]


def test_a_failed_index_is_not_remembered_as_a_good_one():
    for _ in range(2):
        assert not ag.check(lambda x: x[2], "2").ok
    with pytest.raises(IndexError):
        ag.grad(lambda x: x[2])(np.ones(2))


def test_a_length_from_data_has_a_name_and_the_check_goes_on():
    report = ag.check(lambda x, keep: x[keep] @ x.T, "n d", "bool[n]", sizes={"n": 5, "d": 2})
    assert report.ok and repr(report.output) == "float64[?1 5]" and report.flops == 100 + 5
    assert ag.check(lambda x: x[x > 0].sum() / len(x[x > 0]), "n").ok
    assert severities(ag.check(lambda x: x[x > 0].max(), "n")) == ["requirement"]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.linalg.hankel(x),
        lambda x: ctypes.c_double(x[0]),
        lambda x: [1.0, 2.0][np.argmax(x)],
        lambda x: x.ctypes.data,
        lambda x: memoryview(x),
        lambda x: scipy.linalg.hankel(np.asarray(x)),
        lambda x: sys.exit(),
    ],
)
def test_what_cannot_be_checked_is_neither_a_pass_nor_a_bug(f):
    report = ag.check(f, "n")
    assert not report.complete and not report.ok and report.output is None
    assert set(severities(report)) == {"note"}
    assert report.findings[0].lineno == f.__code__.co_firstlineno


def test_a_number_that_is_only_printed_or_returned_needs_no_data():
    def objective(x):
        print(f"{x.sum():.3f}")
        return float(x @ x)

    assert ag.check(objective, "n", out="").ok
    assert ag.check(lambda x: x.sum().item(), "n").ok
    assert not ag.check(lambda x: x if objective(x) > 1 else x + x[1:], "n", sizes={"n": 5}).ok


def test_a_dry_run_leaves_a_generator_where_it_was():
    rng = np.random.default_rng(0)
    assert ag.check(lambda x, rng: x * rng.random(x.shape), "n", rng).ok
    assert rng.random() == np.random.default_rng(0).random()


def test_a_comment_silences_a_warning_and_nothing_else():
    def f(x, y, z):
        return (x - y).sum(), y - z  # algrad: ignore

    assert not ag.check(f, "n 1", "n", "n").findings
    assert severities(ag.check(f, "n 1", "n", "m")) == ["error"]


def test_a_declared_result():
    def f(x):
        return x.T, x.sum()

    assert not ag.check(f, "n d", out=("d n", "float64[]")).findings
    for wrong in ("d n", ("n d", ""), ("d n", "float32[]"), ("d n", "", ""), ("d n", "1")):
        assert severities(ag.check(f, "n d", out=wrong)) == ["error"]
    assert severities(ag.check(lambda x: x[::2], "n", out="n//2")) == ["requirement"]
    assert severities(ag.check(lambda x: x[x > 0], "n", out="hits")) == ["note"]
    assert not ag.check(np.subtract, "n 1", "n", out="n n").findings


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sizes": {"batches": 3}}, "Did you mean batch"),
        ({"sizes": {"batch": 0}}, "from 1 up"),
        ({"sizes": {"batch": 2.5}}, "from 1 up"),
        ({"sizes": [3]}, "sizes"),
        ({"sizes": {"batch": 3}, "assume": ["batch > 3"]}, "no sizes that meet"),
        ({"assume": ["d > 1"]}, "no spec has a size named d"),
        ({"assume": [True]}, "strings"),
        ({"out": 3}, "out must be"),
        ({"out": "batch +"}, "column 8"),
        ({"grad": 2}, "argument 2"),
    ],
)
def test_misuse_raises(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        ag.check(lambda x: x, "batch", **options)


def test_the_wrong_number_of_specs_raises():
    with pytest.raises(TypeError, match="missing a required argument: 'y'"):
        ag.check(loss, "d", "n d")


def test_threads_do_not_share_a_shape_env():
    def run(n):
        return ag.check(lambda x: np.eye(len(x)) @ x, "n", sizes={"n": n}).output.shape

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 20))) == [(n,) for n in range(1, 20)]


@pytest.mark.parametrize(("shape", "want"), [((), ()), ((np.int64(3), 4), (3, 4))])
def test_any_shape_of_numpy_is_a_spec(shape, want):
    assert ag.check(lambda x: -x, shape, out=shape).output.shape == want


@pytest.mark.parametrize(
    ("f", "dtype"), [(lambda x: x - x, "bool"), (lambda x: (x + 1).__iadd__(0.5), "int64")]
)
def test_a_dtype_that_numpy_refuses_is_an_error(f, dtype):
    with pytest.raises(TypeError):
        f(np.ones(2, dtype))
    assert [x.severity for x in ag.check(f, f"{dtype}[n]").findings] == ["error"]


@pytest.mark.parametrize(
    ("a", "b", "severity"),
    [
        ("n*n+1600", "80*n", "requirement"),  # at n = 40 alone
        ("n*m+n+m", "10402", "requirement"),  # 101 * 103 - 1
        ("2*n*m", "7", "error"),
        ("n*n+1", "n*n", "error"),
    ],
)
def test_a_condition_that_only_rare_sizes_meet_is_no_error(a, b, severity):
    assert [x.severity for x in ag.check(lambda x, y: x @ y, a, b).findings] == [severity]


def by_comparison(x, how):
    return x.mean() if how == "mean" else x


def by_default(x, how="none"):
    return x.mean() if how == "mean" else x


@pytest.mark.parametrize(
    "f",
    [
        by_comparison,
        lambda x, how: {"mean": np.mean, "sum": np.sum}[how](x),
        lambda x, how: getattr(np, how)(x),
        lambda x, how: x.sum() if how.lower() in ("mean", "sum") else x,
        lambda x, how: np.pad(x, 1, mode=how).sum(),
        lambda x, how: x if not isinstance(how, str) else x.sum(),
    ],
)
def test_a_word_that_is_used_as_a_setting_is_one(f):
    report = ag.check(f, "n d", "mean")
    assert (
        report.output.shape == () and '"mean" went to the function' in report.findings[-1].message
    )
    assert repr(report.input_bytes) == "8*d*n"


def test_a_setting_is_known_by_its_default_and_found_in_a_tree():
    report = ag.check(by_default, "n d", "mean")
    assert report.output.shape == () and not report.findings
    report = ag.check(
        lambda x, c: x @ x if c["a"] == "p" and c["b"] == "q" else x, "n d", {"a": "p", "b": "q"}
    )
    assert not report.ok


@pytest.mark.parametrize("f", [lambda x, t: x, lambda x, t: x * len(t), lambda x, t: x * t.ndim])
def test_an_array_that_is_hardly_used_stays_one(f):
    assert not any("as text" in x.message for x in ag.check(f, "n d", "steps").findings)


def test_four_nested_loops_make_few_passes():
    passes = []

    def correlate(images, filters):
        n, _, h, w = images.shape
        result = np.zeros((n, len(filters), h - 2, w - 2))
        for i in range(n):
            for f in range(len(filters)):
                for r in range(h - 2):
                    for c in range(w - 2):
                        passes.append(None)
                        result[i, f, r, c] = np.sum(images[i, :, r : r + 3, c : c + 3] * filters[f])
        return result

    assert ag.check(correlate, "n c h w", "f c 3 3").ok and len(passes) < 300
    assert not ag.check(correlate, "n c h w", "f k 3 3").ok and len(passes) < 600
    assert not ag.check(correlate, "n c h w", "f c 2 3").ok


def test_einops_keeps_the_names_and_the_users_line():
    def heads(x):
        y = einops.rearrange(x, "b t (h k) -> b h t k", h=2)
        return einops.repeat(einops.reduce(y, "b h t k -> b k", "mean"), "b k -> b (k 3)")

    report = ag.check(heads, "b t 2*k", independent="b")
    assert repr(report.output) == "float64[b 3*k]" and not report.findings
    assert {row.filename for row in report.lines} == {__file__}
    assert ag.check(heads, "b t d").findings[0].message.startswith("needs d % 2 == 0")
    assert lines_at_fault(ag.check(heads, "b d"), heads) == [1]
