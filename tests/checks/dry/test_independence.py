"""`independent=`, against the truth: whether changing one example changes another's result."""

from functools import partial

import numpy as np
import pytest

import algrad as ag
import algrad.numpy as anp
import algrad.scipy.linalg as linalg
from algrad import nn

RNG = np.random.default_rng(0)
W, SPD = RNG.normal(size=(4, 4)), np.eye(4) + 0.1
B, T = 7, 3


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def attention(x, heads_first):
    b, t, _ = x.shape
    q = x.reshape(b, t, 2, 2).transpose((2, 0, 1, 3) if heads_first else (0, 2, 1, 3))
    q = q.reshape(2 * b, t, 2)
    y = softmax(q @ q.mT, -1) @ q
    return y.reshape(b, 2, t, 2).transpose(0, 2, 1, 3).reshape(b, t, 4)


def recurrence(xs):
    return ag.scan(lambda h, x: (np.tanh(h @ W + x),) * 2, np.zeros_like(xs[0]), xs)[1]


def unrolled(xs):
    h, rows = 0 * xs[0], []
    for x in xs:
        rows.append(h := np.tanh(h @ W + x))
    return np.stack(rows)


def filled(x, back):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = x[i - back] @ W
    return y


def routed(x):
    y, chosen = np.zeros_like(x), x[:, 0, 0] > 0
    y[chosen] = x[chosen] @ W
    y[~chosen] = np.tanh(x[~chosen])
    return y


def centred_where_chosen(x):
    y, chosen = x.copy(), x[:, 0, 0] > -9
    y[chosen] = x[chosen] - x[chosen].mean(0)
    return y


def guided(x):
    b = x.shape[0]
    y = np.tanh(np.concatenate([x, 2 * x]) @ W)
    return y[:b] - y[b:]


def one_hot(x):
    y = np.zeros_like(x[:, 0])
    y[anp.arange(x.shape[0]), x[:, 0].argmax(1)] = x[:, 1, 1]
    return y


@ag.loops
def kept_as_a_loop(x, back):
    y = np.zeros_like(x)
    for i in range(x.shape[0]):
        if x[i, 0, 0] > -20:
            y[i] = x[i - back] @ W
    return y


def halved(x):
    return ag.while_loop(lambda y: np.abs(y).max() > 0.1, lambda y: y / 2, x)


class RunningSum(ag.Operation):
    def evaluate(self, xp, x):
        return xp.cumsum(x, axis=-1)

    def infer(self, x):
        return x


class BatchedRunningSum(RunningSum):
    def batch(self, g, args, batched):
        return g.bind(self, *args)


class ExpandedRunningSum(RunningSum):
    def expand(self, g, x):
        return np.cumsum(x, axis=-1)


MODELS = [
    *(lambda x, i=i: softmax(x, i) for i in range(3)),
    *(lambda x, i=i: np.cumsum(x, i) for i in range(3)),
    *(lambda x, i=i: np.sort(x, i) for i in range(3)),
    *(lambda x, i=i: np.fft.fft(x, axis=i).real for i in range(3)),
    *(lambda x, i=i: np.roll(x, 1, i) for i in range(3)),
    *(lambda x, i=i: np.flip(x, i) for i in range(3)),
    *(lambda x, i=i: (x - x.mean(i, keepdims=True)) / x.std(i, keepdims=True) for i in range(3)),
    *(lambda x, i=i: np.take_along_axis(x, np.argsort(x, i), i) for i in (1, 2)),
    *(lambda x, i=i: np.diff(x, axis=i, prepend=0) for i in range(3)),
    *(lambda x, i=i: x - np.median(x, i, keepdims=True) for i in range(3)),
    *(lambda x, flag=flag: attention(x, flag) for flag in (False, True)),
    *(lambda x, back=back: filled(x, back) for back in (0, 1)),
    *(lambda x, f=f: f(x.swapaxes(0, 1)).swapaxes(0, 1) for f in (recurrence, unrolled)),
    *(lambda x, back=back: kept_as_a_loop(x, back) for back in (0, 1)),
    recurrence,
    unrolled,
    lambda x: recurrence(x)[:, -1],
    lambda x: ag.scan(lambda c, row: (c, row @ W), 0.0, x)[1],
    lambda x: ag.scan(lambda c, i: (c, x[i] @ W), 0.0, anp.arange(x.shape[0]))[1],
    lambda x: np.stack([row @ W for row in x]),
    lambda x: (x.reshape(-1, 4) @ W).reshape(x.shape),
    lambda x: (x.swapaxes(0, 1).reshape(-1, 4) @ W).reshape(x.shape),
    lambda x: x.T.reshape(x.shape[0], -1),
    lambda x: np.tanh(x.ravel()).reshape(x.shape),
    lambda x: x.reshape(4, x.shape[1], -1).T,
    lambda x: x.reshape(4, -1).T.T.reshape(x.shape),
    lambda x: x[::-1][::-1],
    lambda x: x - x[0],
    lambda x: x - x[:, :1],
    lambda x: x / np.linalg.norm(x),
    lambda x: x - x.max(),
    lambda x: x[:, 0] @ x[:, 0].T @ x[:, 1],
    lambda x: np.diag(x[:, 0] @ x[:, 1].T),
    lambda x: np.diag(x[:, 0, 0]) @ x[:, 1],
    lambda x: ((x[:, 0] @ x[:, 1].T) * anp.eye(x.shape[0])).sum(1),
    lambda x: np.einsum("btd,bsd->bts", x, x),
    lambda x: np.einsum("btd,csd->bts", x, x),
    lambda x: np.linalg.solve(SPD, x[:, 0].T).T,
    lambda x: linalg.solve_triangular(SPD, x[:, 0].T).T,
    lambda x: np.linalg.inv(x.mT @ x + np.eye(4)),
    lambda x: np.linalg.eigvalsh(x.mT @ x),
    lambda x: np.linalg.solve(x.mT @ x + np.eye(4), x.mT),
    lambda x: np.linalg.qr(x[:, 0])[0],
    lambda x: np.linalg.slogdet(x.mT @ x + np.eye(4))[1],
    lambda x: np.interp(x[:, 0, 0], np.arange(-3.0, 4), np.arange(7.0) ** 2),
    lambda x: np.convolve(x[:, 0, 0], np.ones(3), "same"),
    lambda x: ag.vmap(lambda row: np.convolve(row, np.ones(3), "same"))(x[:, 0]),
    lambda x: np.pad(x, [(0, 0), (1, 1), (2, 0)]).sum(1),
    lambda x: np.pad(x, [(1, 1), (0, 0), (0, 0)])[1:-1],
    lambda x: np.pad(x, [(1, 1), (0, 0), (0, 0)])[2:],
    lambda x: np.repeat(x, 2, 0).reshape(x.shape[0], -1),
    lambda x: np.tile(x, (2, 1, 1)).reshape(x.shape[0], -1),
    lambda x: x[np.arange(len(x)), x[:, :, 0].argmax(1)],
    lambda x: x[x[:, :, 0].argmax(1)],
    lambda x: anp.take(W, x.argmax(2), axis=0),
    lambda x: ag.cond(x.sum() > 0, lambda: x, lambda: -x),
    lambda x: ag.vmap(lambda row: ag.cond(row.sum() > 0, lambda: row, lambda: -row))(x),
    lambda x: ag.vmap(halved)(x),
    lambda x: ag.grad(lambda y: np.tanh(y @ W).sum())(x),
    lambda x: ag.grad(lambda y: (softmax(y, 0) ** 2).sum())(x),
    ag.jit(lambda x: softmax(x, 0)),
    ag.checkpoint(lambda x: softmax(x, 0)),
    ag.checkpoint(lambda x: softmax(x, 1)),
    routed,
    centred_where_chosen,
    guided,
    one_hot,
    BatchedRunningSum(),
    ExpandedRunningSum(),
    lambda x: ExpandedRunningSum()(x.T).T,
]


def really_leaks(f):
    x = np.random.default_rng(1).normal(size=(B, T, 4))
    y = f(x)
    for i, change in ((i, change) for i in range(B) for change in (-40.0, 30.0)):
        other = x.copy()
        other[i] = other[i] * 1.5 + change
        if not np.allclose(np.delete(f(other), i, 0), np.delete(y, i, 0)):
            return True
    return False


def said(report, severity):
    return [f for f in report.findings if f.severity == severity]


def check(f, *specs, **options):
    return ag.check(f, *specs or ["batch t 4"], independent="batch", **options)


@pytest.mark.parametrize("f", MODELS)
def test_a_leak_is_reported_exactly_where_there_is_one(f):
    report = check(f)
    assert report.complete and not any("could not" in x.message for x in report.findings), report
    errors = said(report, "error")
    assert len(errors) == really_leaks(f), report
    assert all("one example can affect another" in x.message for x in errors)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.mean(),
        lambda x: np.sqrt(x.mean(0)) @ W,
        lambda x: (x.var(), x.std(0), np.median(x), x.max(0), np.cov(x[:, 0].T)),
        lambda x: (x @ W, (x**2).sum() / (x > 0).sum()),
        lambda x: x[:, 0].T @ x[:, 1],
        lambda x: x[x > 0].mean(),
        lambda x: sum((row @ W).sum() for row in x),
        lambda x: ag.scan(lambda total, row: (total + row, None), 0 * x[0], x)[0],
        lambda x: ag.grad(lambda w: np.mean(np.tanh(x @ w)))(W),
        lambda x: np.average(x[:, 0, 0], weights=x[:, 0, 1]),
    ],
)
def test_a_final_reduction_is_fine(f):
    report = check(f)
    assert report.ok and not any("example" in x.message for x in report.findings), report


def test_the_first_operation_is_blamed_even_under_a_loss():
    def loss(x):
        h = np.tanh(x @ W)
        top = h.max(axis=0)
        e = np.exp(h - top)
        return np.log(e / e.sum(axis=0)).mean()

    (error,) = check(loss).findings
    assert error.lineno == loss.__code__.co_firstlineno + 2 and "max combines" in error.message


def test_the_layer_is_named():
    net = nn.Sequential(nn.Linear(4, 4, rng=RNG), nn.LSTM(4, 3, rng=RNG))
    assert check(net).ok
    (error,) = check(net, "t batch 4").findings
    assert error.message.endswith("in Sequential.layers[1] (LSTM)")


def test_a_reshape_is_blamed_for_what_meets_later():
    def f(x):
        y = x.swapaxes(0, 1)
        y = y.reshape(x.shape)
        return x + y

    (error,) = said(check(f), "error")
    assert error.lineno == f.__code__.co_firstlineno + 2 and "reshape moves" in error.message


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: (e := np.exp(x - x.max())) / e.sum(2, keepdims=True), "only if it cancels"),
        (lambda x: (x[:, 0, 0] * (x[:, 0, 1] / x[:, 0, 1].sum())).sum(), "share of the result"),
        (lambda x: x[(p := np.argsort(x[:, 0, 0]))][np.argsort(p)], "the data choose the rows"),
        (lambda x: ((x - x.mean(0)) ** 2).mean(0), "share of the result"),
        (halved, "for how long"),
        (RunningSum(), "could not follow"),
        (lambda x: nn.BatchNorm(4)(x[:, 0], nn.Training(RNG)), "batch normalisation"),
    ],
)
def test_what_is_probably_meant_gets_a_note(f, words):
    report = check(f)
    assert report.ok and any(words in x.message for x in said(report, "note")), report


def test_batch_normalisation_hides_no_later_leak_and_is_silent_in_evaluation():
    def batch_norm(x):
        return (x - x.mean(0)) / x.std(0)

    assert check(batch_norm).ok and not check(lambda x: softmax(batch_norm(x), 0)).ok
    assert not check(nn.BatchNorm(4), "batch 4").findings


def test_a_comment_allows_one_line():
    def f(x, axis):
        x = x - x.mean(0)  # algrad: ignore
        return softmax(x, axis)

    assert not check(f, "batch 4", 1).findings and not check(f, "batch 4", 0).ok


@pytest.mark.parametrize("sizes", [{}, {"batch": 4}])
def test_a_requirement_that_fixes_the_size_is_an_error(sizes):
    (error,) = check(lambda x: x + W[:, :1], "batch 4", sizes=sizes).findings
    assert error.severity == "error" and "batch == 4" in error.message
    assert check(lambda x: x.reshape(-1, 2, 4), "batch 4", sizes=sizes).ok


@pytest.mark.parametrize("n", [1, 10**9])
def test_a_bound_size_changes_nothing(n):
    assert not check(lambda x: softmax(x, 0), sizes={"batch": n}).ok
    assert check(lambda x: softmax(x, 1), sizes={"batch": n}).output.shape[0] == n


def test_the_examples_may_lie_along_any_axis_of_any_input():
    assert check(lambda x, y: x.T + y, "d batch", "batch d").ok
    assert not check(lambda x, y: x.T + y[::-1], "d batch", "batch d").ok


@pytest.mark.parametrize(("name", "words"), [("bach", "Did you mean batch"), (0, "name of a size")])
def test_misuse_raises(name, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.check(np.tanh, "batch d", independent=name)


def random_step(rng, rank):
    """A function from arrays of this rank to others, which has an inverse if it only moves."""
    axis, order = int(rng.integers(rank)), tuple(map(int, rng.permutation(rank)))
    back = tuple(map(order.index, range(rank)))
    steps = [
        lambda x, f: f(x.transpose(order)).transpose(back),
        lambda x, f: f(np.flip(x, axis)),
        lambda x, f: np.flip(f(np.flip(x, axis)), axis),
        lambda x, f: np.roll(f(np.roll(x, 1, axis)), -1, axis),
        lambda x, f: f(x.reshape(-1, *x.shape[2:])[None]).reshape(x.shape),
        lambda x, f: f(x.reshape(x.shape[0], 1, -1)).reshape(x.shape),
        lambda x, f: f(x.reshape([x.shape[i] for i in order])).reshape(x.shape),
        lambda x, f: sum(np.split(f(np.concatenate([x, np.sin(x)], axis)), 2, axis)),
        lambda x, f: f(np.tanh(x / 50)) + x,
        lambda x, f: f(np.cumsum(x, axis)),
        lambda x, f: f(x - np.sin(x).mean(axis, keepdims=True)),
        lambda x, f: f(x @ np.cos(x.mT) @ x / 100),
    ]
    return steps[rng.integers(len(steps))]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    rng, f = np.random.default_rng(seed), np.sin
    for _ in range(rng.integers(1, 5)):
        f = partial(random_step(rng, 3), f=f)
    report = check(f, f"batch {T} 4", assume=f"batch >= {B}")
    leaks = [x for x in report.findings if "one example can affect" in x.message]
    assert report.complete and len(leaks) == really_leaks(f), report
