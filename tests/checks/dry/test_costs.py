"""FLOPs against counts by hand, and memory against `tracemalloc`."""

import tracemalloc

import numpy as np
import pytest
import sympy

import algrad as ag

SPECS = ["d h", "h k"], "n d"
SIZES = {"n": 2000, "d": 40, "h": 100, "k": 10}


def network(weights, x):
    return np.sum(np.tanh(x @ weights[0]) @ weights[1])


def stencil(weights, x):
    y = np.swapaxes(np.exp(x @ weights[0]).reshape(-1, 2, 50), 0, 1).reshape(x.shape[0], -1)
    return np.mean((y[1:] - y[:-1]) ** 2 + y[1:])


def shifted(weights, x):
    y = x @ weights[0]
    return np.sum(np.exp(y - np.max(y)))


def recomputed(weights, x):
    h = x @ weights[0]
    for _ in range(4):
        h = ag.checkpoint(lambda h: np.sin(np.exp(np.cos(h))))(h)
    return np.sum(h)


def test_flops_are_formulas_until_sizes_bind_them():
    n, d, h, k = sympy.symbols("n d h k", positive=True, integer=True)
    forward = 2 * n * d * h + n * h + 2 * n * h * k + n * k
    assert ag.check(network, *SPECS).flops.to_sympy() == forward
    flops = ag.check(network, *SPECS, sizes=SIZES).flops
    assert type(flops) is int and flops == forward.subs({n: 2000, d: 40, h: 100, k: 10})
    assert ag.check(network, *SPECS, sizes={"n": 1, "d": 1}).flops.names == {"h", "k"}


def test_the_backward_pass_costs_one_product_for_each_gradient():
    def flops(grad):
        return repr(ag.check(np.matmul, "n d", "d k", grad=grad).flops)

    assert [flops(False), flops(True), flops((0, 1))] == ["2*d*k*n", "4*d*k*n", "6*d*k*n"]


def featured(weights, x):
    return np.sum(np.cos(x) @ weights[0][:, 0])


@pytest.mark.parametrize("f", [network, stencil, shifted, recomputed, featured])
@pytest.mark.parametrize("grad", [False, True])
def test_the_peak_is_what_tracemalloc_measures(f, grad):
    draw = np.random.default_rng(0).random
    # Small weights, since a saturated tanh needs scratch space that shapes cannot foretell.
    args = [draw((40, 100)) / 40, draw((100, 10)) / 100], draw((2000, 40))
    run = ag.grad(f) if grad else f
    run(*args)
    tracemalloc.start()
    run(*args)
    measured = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    predicted = ag.check(f, *SPECS, sizes=SIZES, grad=grad).peak_bytes
    assert predicted == pytest.approx(measured, rel=0.2)
    assert ag.check(f, *SPECS, grad=grad).peak_bytes.evaluate(SIZES) == predicted


def test_a_gradient_keeps_every_layer_and_a_plain_run_does_not():
    def peak(depth, grad):
        def deep(x):
            for _ in range(depth):
                x = np.exp(x)
            return x

        return ag.check(deep, "1000", grad=grad).peak_bytes

    assert peak(10, False) == peak(20, False) == 2 * 8000
    assert peak(20, True) - peak(10, True) == 10 * 8000


def test_the_largest_size_that_fits():
    def needs(n):
        report = ag.check(network, *SPECS, sizes=SIZES | {"n": n}, grad=True)
        return report.peak_bytes + report.input_bytes

    report = ag.check(network, *SPECS, sizes=SIZES, grad=True)
    n = report.largest("n", "1.5 GiB")
    assert needs(n) <= 1.5 * 2**30 < needs(n + 1)
    assert report.largest("n", 10) == 0


def test_the_largest_size_meets_the_requirements():
    assert ag.check(lambda x: x.reshape(-1, 8), "n").largest("n", "1 kB") == 120
    assert (
        ag.check(lambda x, t: x + t[: x.shape[0]], "n", "64", sizes={"n": 2}).largest("n", 1e9)
        == 64
    )


@pytest.mark.parametrize(
    ("f", "name", "budget", "complaint"),
    [
        (np.exp, "n", 1e6, "depends on d"),
        (np.exp, "m", 1e6, "not on m"),
        (np.exp, "n", "lots", "16 GiB"),
        (np.exp, "n", float("nan"), "16 GiB"),
        (lambda x: sum(x), "n", 1e6, "real integer"),
        (lambda x: x @ x, "n", 1e6, "not ok"),
    ],
)
def test_a_question_with_no_answer_is_refused(f, name, budget, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        ag.check(f, "n d").largest(name, budget)


@pytest.mark.parametrize(
    ("f", "flops"),
    [
        (np.fft.fft, 3 * 5 * 1024 * 10),
        (np.fft.rfft, 3 * 2.5 * 1024 * 10),
        (np.sort, 3 * 1024 * 10),
        (lambda x: np.convolve(x[0], x[:, 0], "same"), 2 * 3 * 1024),
    ],
)
def test_transforms_sorts_and_convolutions_have_the_textbook_counts(f, flops):
    sizes = {"rows": 3, "n": 1024}
    formula = ag.check(f, "rows n").flops
    assert ag.check(f, "rows n", sizes=sizes).flops == formula.evaluate(sizes) == flops
    symbolic = formula.to_sympy()
    assert symbolic.subs({x: sizes[x.name] for x in symbolic.free_symbols}) == int(flops)


@pytest.mark.parametrize("loop", ["checkpoint", "scan"])
def test_the_peak_of_a_deep_loop_is_what_tracemalloc_measures(loop):
    def layer(h, w):
        return np.sin(np.sin(h * w))

    def f(w, x):
        if loop == "scan":
            return ag.scan(lambda h, _: (layer(h, w),) * 2, x, length=6)[1].sum()
        for _ in range(6):
            x = ag.checkpoint(layer)(x, w)
        return np.sum(x * x)

    args, grad = (np.ones(32), np.ones((1000, 32))), loop == "checkpoint"
    run = ag.grad(f) if grad else f
    run(*args)
    tracemalloc.start()
    run(*args)
    measured = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ag.check(f, *args, grad=grad).peak_bytes == pytest.approx(measured, rel=0.2)
