"""Batches and the training loop."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad import nn

X = np.random.default_rng(0).normal(size=(22, 3))
Y = X @ [1.0, -2.0, 0.5]
LABELS = (Y > 0).astype(int)


def squares(w, x, y):
    return nn.squared_error(x @ w, y)


def classify(model, x, y, training=None):
    return nn.cross_entropy(model(x, training), y)


def network(seed=0):
    rng = np.random.default_rng(seed)
    middle = nn.BatchNorm(4), np.tanh, nn.Dropout(0.2)
    return nn.Sequential(nn.Linear(3, 4, rng=rng), *middle, nn.Linear(4, 2, rng=rng))


def fit(model, loss, data, optimiser=None, **options):
    options = {"rng": np.random.default_rng(1), "batch_size": 8, "progress": False, **options}
    return nn.fit(model, loss, data, optimiser or nn.SGD(0.1), **options)


def test_shuffled_batches_cover_each_row_once_and_keep_pairs():
    rng, rows = np.random.default_rng(0), np.arange(10)
    first, second = (list(nn.batches(rows, -rows, size=4, rng=rng)) for _ in range(2))
    assert [len(x) for x, _ in first] == [4, 4, 2]
    x, y = np.hstack(first)
    assert sorted(x) == list(rows) != list(x) != list(np.hstack(second)[0])
    assert_array_equal(y, -x)
    assert len(list(nn.batches(rows, size=4, drop_last=True))) == 2


def test_batches_refuse_at_once_rows_that_do_not_pair():
    with pytest.raises(ag.ShapeError, match=r"\(22, 3\), \(21,\)"):
        nn.batches(X, Y[1:], size=4)


@pytest.mark.parametrize("compile", [False, True])
def test_fit_is_the_loop_that_one_would_write(compile):
    rng, w, losses, validation = np.random.default_rng(1), np.zeros(3), [], []
    for _ in range(2):
        errors = []
        for rows in np.split(rng.permutation(22), [8, 16]):
            errors.append(X[rows] @ w - Y[rows])
            w = w - 0.1 * 2 * X[rows].T @ errors[-1] / len(rows)
        losses.append(np.mean(np.hstack(errors) ** 2))
        validation.append(np.mean((X[:9] @ w + Y[:9]) ** 2))
    options = {"epochs": 2, "validation": (X[:9], -Y[:9]), "compile": compile}
    model, state, history = fit(np.zeros(3), squares, (X, Y), **options)
    assert_allclose(model, w)
    assert_allclose([history["loss"], history["validation"]], [losses, validation])
    assert state["step"] == 6


@pytest.mark.filterwarnings("error")
def test_a_run_resumed_from_a_file_equals_an_unbroken_one(tmp_path):
    adam, rng = nn.AdamW(nn.cosine_decay(0.05, 12)), np.random.default_rng(1)
    problem, options = (classify, (X, LABELS), adam), {"drop_last": True}
    unbroken = fit(network(), *problem, epochs=4, **options).model
    model, state, _ = fit(network(), *problem, epochs=2, rng=rng, **options)
    nn.save(tmp_path / "run", (model, state, rng))
    like = network(7), adam.init(network(7)), np.random.default_rng()
    model, state, rng = nn.load(tmp_path / "run", like)
    resumed = fit(model, *problem, epochs=2, state=state, rng=rng, **options).model
    assert_array_equal(resumed(X), unbroken(X))
    assert resumed[1].running_mean.value.all()


def test_fit_trains_the_tensors_that_require_a_gradient():
    model = [ag.tensor(np.zeros(3), requires_grad=True), ag.tensor(1.0)]
    (w, gain), state, _ = fit(model, lambda m, x, y: squares(m[0] * m[1], x, y), (X, Y), nn.Adam())
    assert w.requires_grad and not gain.requires_grad and gain.item() == 1
    assert_allclose(w.data, fit(np.zeros(3), squares, (X, Y), nn.Adam()).model)
    (w * gain).sum().backward()
    assert nn.Adam().step([w, gain], None, state)[1]["step"] == 4


def test_the_dry_run_stops_a_mistake_before_any_step():
    rng = np.random.default_rng(1)
    with pytest.raises(ag.ShapeError, match=r"(?s)dry run.*batch 3.*"):
        fit(np.zeros(4), squares, (X, Y), rng=rng)
    assert rng.random() == np.random.default_rng(1).random()


def test_the_dry_run_warns_of_an_accidental_broadcast():
    with pytest.warns(UserWarning, match="batch"):
        fit(np.zeros((3, 1)), lambda w, x, y: np.mean((x @ w - y) ** 2), (X, Y), compile=False)


def test_a_loss_that_forgets_training_is_warned_of():
    with pytest.warns(UserWarning, match="not told that this is training"):
        fit(network(), lambda model, x, y: classify(model, x, y), (X, LABELS), compile=False)


def test_a_last_batch_too_small_for_batch_norm_is_found_first():
    with pytest.raises(ag.ShapeError, match="drop_last"):
        fit(network(), classify, (X, LABELS), batch_size=7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("loss", "data", "options", "message"),
    [
        (
            squares,
            (X, Y),
            {"epochs": 99},
            r"(?s)is inf at epoch \d+/99, batch \d.*learning rate",
        ),
        (squares, (X, np.where(Y > 1, np.nan, Y)), {}, "array 1 of the batch is not finite"),
        (lambda w, x: np.sqrt(w).sum(), (X,), {"batch_size": 99}, "left 'value' not finite"),
    ],
)
def test_a_non_finite_run_stops_and_says_why(loss, data, options, message):
    with pytest.raises(FloatingPointError, match=message):
        fit(np.zeros(3), loss, data, nn.SGD(1e3), **options)


def test_a_bad_label_is_named_though_the_step_is_compiled():
    with pytest.raises(ValueError, match="a label is 2"):
        fit(np.zeros((3, 2)), lambda w, x, y: nn.cross_entropy(x @ w, y), (X, LABELS + 1))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {}, "tuple of arrays"),
        ((X[:0], Y[:0]), {}, "no examples"),
        ((X, Y), {"batch_size": 99, "drop_last": True}, "no batch"),
        ((X, Y), {"rng": 0}, "default_rng"),
        ((X, Y), {"validation": (X[:, :2], Y)}, "dry run"),
    ],
)
def test_bad_arguments_are_refused(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(np.zeros(3), squares, data, **options)


def test_a_bare_loss_or_an_optimisers_class_is_explained():
    with pytest.raises(TypeError, match=r"nn\.squared_error\(model\(x\), y\)"):
        fit(np.zeros(3), nn.squared_error, (X, Y))
    with pytest.raises(TypeError, match="such as"):
        fit(np.zeros(3), squares, (X, Y), nn.Adam)


def test_progress_goes_to_standard_error(capsys):
    history = fit(np.zeros(3), squares, (X, Y), epochs=2, progress=True, compile=False).history
    out, err = capsys.readouterr()
    assert not out and f"epoch 2/2  loss {history['loss'][-1]:.4g}" in err


SLOPE_DATA = np.linspace(-1, 1, 12), 3 * np.linspace(-1, 1, 12)


def slope_loss(slope, x, y):
    return nn.squared_error(slope * x, y)


def fit_slope(data=SLOPE_DATA, loss=slope_loss, lr=0.5, **options):
    rng = np.random.default_rng(0)
    return nn.fit(0.0, loss, data, nn.SGD(lr), rng=rng, progress=False, **options)


def test_a_callback_sees_each_epoch_and_can_end_the_run():
    seen = []
    fitted = fit_slope(epochs=9, callback=lambda now: seen.append(now.model) or len(seen) == 3)
    assert len(fitted.history["loss"]) == 3 and fitted.model == seen[-1]
    assert_allclose(seen, [fit_slope(epochs=n).model for n in (1, 2, 3)])


@pytest.mark.parametrize("validation", [None, (np.arange(5.0), np.ones(5))])
def test_metrics_are_means_over_all_the_examples(validation):
    def miss(slope, x, y):
        return np.mean(abs(slope * x - y))

    fitted = fit_slope(epochs=2, batch_size=4, validation=validation, metrics={"miss": miss})
    assert len(fitted.history["miss"]) == 2
    assert fitted.history["miss"][-1] == pytest.approx(
        miss(fitted.model, *validation or SLOPE_DATA)
    )


@pytest.mark.parametrize(
    "wrap", [list, lambda items: dict(enumerate(items)).values(), lambda items: items.__iter__]
)
def test_batches_may_come_from_any_iterable(wrap):
    items, slope = list(nn.batches(*SLOPE_DATA, size=5)), 0.0
    for batch in 2 * items:
        slope -= 0.5 * ag.grad(slope_loss)(slope, *batch)
    fitted = fit_slope(wrap(items), epochs=2, validation=wrap(items))
    assert fitted.model == pytest.approx(slope)
    assert fitted.history["validation"][-1] == pytest.approx(slope_loss(slope, *SLOPE_DATA))


def test_an_iterator_serves_one_epoch_and_no_more():
    whole = fit_slope(list(nn.batches(*SLOPE_DATA, size=4))).model
    assert fit_slope(nn.batches(*SLOPE_DATA, size=4)).model == whole
    with pytest.raises(TypeError, match="empty after one pass"):
        fit_slope(nn.batches(*SLOPE_DATA, size=4), epochs=2)


def test_a_list_of_columns_is_still_arrays():
    assert fit_slope([tuple(x) for x in SLOPE_DATA]).model == fit_slope().model


def test_ctrl_c_returns_what_was_trained():
    def interrupted():
        yield SLOPE_DATA
        yield SLOPE_DATA
        raise KeyboardInterrupt

    with pytest.warns(RuntimeWarning, match="after 2 steps"):
        fitted = fit_slope(interrupted, epochs=5)
    assert fitted.model == pytest.approx(fit_slope(epochs=2).model) and fitted.state["step"] == 2


class Penalty:
    weight = 1.0


def test_a_second_run_compiles_again_only_if_something_has_changed():
    scale, settings, traces = np.ones(1), {"shift": 0.0}, itertools.count()

    def loss(slope, x, y):
        next(traces)
        return Penalty.weight * slope_loss(scale * slope + settings["shift"], x, y)

    def check(lr=0.5, compiles=True):
        before = next(traces)
        found = fit_slope(loss=loss, lr=lr).model
        assert (next(traces) > before + 1) == compiles
        assert found == pytest.approx(fit_slope(loss=loss, lr=lr, compile=False).model)

    check()
    check(compiles=False)
    scale[0] = 2
    check()
    settings["shift"] = 0.5
    check()
    Penalty.weight = 0.25
    check()
    check(lr=0.1)
    check(lr=0.1, compiles=False)
