"""The steps of `explain`: formulas against the textbook, and numbers against differences."""

import numpy as np
import pytest

import algrad as ag
import algrad.numpy as anp


def rules(f, *args, **options):
    steps = ag.explain(f, *args, **options)._steps[1:-1]
    return [x.text.replace("\N{MINUS SIGN}", "-") for step in steps for x in step.equations]


def outcome(f, *args, **options):
    return list(ag.explain(f, *args, **options)._steps[-1].changes.values())


@pytest.mark.parametrize(
    ("f", "rule"),
    [
        (lambda x: np.sin(x), "∇x += ∇result · cos(x) = 1 · cos(4) = -0.6536"),
        (lambda x: np.cos(x), "∇x += ∇result · (-sin(x)) = 1 · (-sin(4)) = 0.7568"),
        (lambda x: np.exp(x), "∇x += ∇result · result = 1 · 54.6 = 54.6"),
        (lambda x: np.log(x), "∇x += ∇result / x = 1 / 4 = 0.25"),
        (lambda x: np.sqrt(x), "∇x += ∇result / (2 · result) = 1 / (2 · 2) = 0.25"),
        (lambda x: x**3, "∇x += ∇result · (x² · 3) = 1 · (4² · 3) = 48"),
        (lambda x: 1 - x, "∇x += -∇result = -1"),
    ],
)
def test_a_rule_reads_as_in_a_textbook(f, rule):
    assert rules(f, 4.0) == [rule]


def test_contributions_add_up():
    assert rules(lambda x: x * x, 3.0) == [
        "∇x += ∇result · x = 1 · 3 = 3",
        "∇x += ∇result · x = 1 · 3 = 3, so ∇x = 3 + 3 = 6",
    ]


def test_the_product_rule_in_forward_mode():
    found = rules(lambda x, y: x * y, 2.0, -3.0, mode="forward", seed=(1.0, 10.0))
    assert found == ["δresult = δx · y + δy · x = 1 · (-3) + 10 · 2 = 17"]


def test_a_matrix_rule_and_the_sum_that_undoes_broadcasting():
    a, b, seed = np.ones((2, 3)), np.ones((3, 2)), np.ones((2, 2))
    found = [
        rule.split(" = ")[0] for rule in rules(lambda a, b, c: a @ b + c, a, b, 1.0, seed=seed)
    ]
    assert found == ["∇v₁ += ∇result", "∇c += sum(∇result)", "∇a += ∇v₁ @ bᵀ", "∇b += aᵀ @ ∇v₁"]


@pytest.mark.parametrize(
    ("f", "rule"),
    [
        (lambda x: x[1], "∇x[1] += ∇result = 1, so ∇x = [0 1 0]"),
        (lambda x: np.sum(x[1:]), "∇x[1:] += ∇v₁ = [1 1], so ∇x = [0 1 1]"),
        (lambda x: np.sum(x[np.array([2, 2])]), "∇x[v₁] += ∇v₂ = [1 1], so ∇x = [0 0 2]"),
        (
            lambda x: np.sum(np.maximum(x, 2)),
            "∇x += {0 if x < 2; ∇v₁ / 2 if x = 2; ∇v₁ otherwise} = "
            "{0 if [1 2 3] < 2; [1 1 1] / 2 if [1 2 3] = 2; [1 1 1] otherwise} = [0 0.5 1]",
        ),
    ],
)
def test_indexing_and_maximum_are_written_as_mathematics(f, rule):
    assert rules(f, np.array([1.0, 2.0, 3.0]))[-1] == rule


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_the_opening_speaks_of_an_argument_that_is_followed(mode):
    explanation = ag.explain(lambda x, w: x * w, 2.0, 3.0, argnums=1, mode=mode)
    words = explanation._steps[0].heading.replace("∇", " ").replace("δ", " ").split()
    assert "w" in words and "x" not in words


def test_a_long_loop_keeps_its_first_and_last_pass_and_the_exact_derivative():
    def grow(x, r):
        for _ in range(200):
            x = x * r
        return x

    by_x, by_r = 1.01**200, 3 * 200 * 1.01**199
    assert outcome(grow, 3.0, 1.01) == pytest.approx([by_x, by_r])
    assert outcome(grow, 3.0, 1.01, mode="forward", seed=(1.0, 2.0)) == [
        pytest.approx(by_x + 2 * by_r)
    ]
    last, middle, first = ag.explain(grow, 3.0, 1.01)._steps[1:-1]
    assert (last.nodes[0].name, first.nodes[0].name) == ("x₂₀₀", "x₁")
    assert "198 operations" in middle.heading
    assert {x.name: d for x, d in middle.changes.items()} == pytest.approx(
        {"x₁": 1.01**199, "r": by_r * 199 / 200}
    )


def test_a_step_with_hundreds_of_operands_shows_a_few():
    text = repr(ag.explain(lambda x: np.sum(np.stack([x * i for i in range(300)])), 1.0))
    assert "288 more" in text and text.endswith("∇x = 44850")


def test_a_users_operation_shows_its_own_rule():
    class Softplus(ag.Elementwise):
        def evaluate(self, xp, x):
            return xp.logaddexp(0.0, x)

        def slope(self, g, x, y):
            return 1 - np.exp(-y)

    [rule] = rules(lambda x: Softplus()(x), 0.0)
    assert rule == "∇x += ∇result · (1 - exp(-result)) = 1 · (1 - exp(-0.6931)) = 0.5"


def test_a_rule_that_needs_numbers_is_named_and_still_run():
    class Cube(ag.Elementwise):
        def evaluate(self, xp, x):
            return x**3

        def slope(self, g, x, y):
            return 3 * float(x) ** 2

    assert rules(lambda x: Cube()(x), 2.0) == ["∇x += vjp of cube(∇result) = 12"]


def writes(x):
    y = anp.zeros(3)
    y[0] = x[1]
    y[1:] += x[:2] ** 2
    y[0] *= y[2]
    return y @ y


def scanned(x):
    last, history = ag.scan(lambda c, v: (c * v + x[0], c), 1.0, x)
    return last * history.sum()


CASES = [
    writes,
    scanned,
    lambda x: np.sum(np.where(x > 1, x, x[[2, 2, 0]] ** 2)) * x.max(),
    lambda x: np.mean(np.concatenate([x, np.tanh(x)]).reshape(2, 3).T @ x[:2]),
    lambda x: np.sum(np.linalg.eigh(np.outer(x, x) + np.diag(x))[0] ** 3),
    lambda x: ag.checkpoint(lambda v: np.sum(v**3))(x) + ag.jit(np.prod)(x),
    lambda x: np.sum(ag.grad(lambda v: np.sum(v**4))(x) * ag.vmap(np.sin)(x)),
    lambda x: abs(np.sum(np.exp(1j * x) * x)),
    lambda x: 2.0,
]


@pytest.mark.parametrize("max_boxes", [8, 120])
@pytest.mark.parametrize("f", CASES)
def test_both_modes_end_at_the_finite_difference(f, max_boxes):
    x, direction = np.array([0.5, 1.5, 0.8]), np.array([1.0, -2.0, 3.0])
    expected = np.array([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)])
    np.testing.assert_allclose(
        outcome(f, x, max_boxes=max_boxes)[0], expected, rtol=1e-6, atol=1e-8
    )
    [slope] = outcome(f, x, mode="forward", seed=direction, max_boxes=max_boxes)
    np.testing.assert_allclose(slope, expected @ direction, rtol=1e-6, atol=1e-8)
    assert "<algrad-stepper" in ag.explain(f, x, max_boxes=max_boxes)._repr_html_()


def test_the_results_of_one_operation_go_back_together():
    # At a tie, neither the eigenvalues' nor the vectors' share of the gradient exists alone.
    def corner_of_the_square(a):
        w, v = np.linalg.eigh(a)
        return ((v * w**2) @ v.T)[1, 0]

    [gradient] = outcome(corner_of_the_square, 3 * np.eye(2))
    np.testing.assert_allclose(gradient, [[0, 0], [6, 0]], atol=1e-12)
    seed = np.array([[0.0, 0], [1, 0]])
    [slope] = outcome(corner_of_the_square, 3 * np.eye(2), mode="forward", seed=seed)
    assert np.isnan(slope)  # as from jvp: a forward pass cannot know how the vectors will be used


def test_a_captured_tensor_is_a_constant():
    weights = ag.tensor([1.0, 2.0], requires_grad=True)
    assert outcome(lambda x: x @ weights, np.ones(2))[0].tolist() == [1, 2]
    assert "∇ [1 2]" in ag.draw(lambda x: x @ weights, np.ones(2)).svg


def test_a_complex_gradient_is_the_direction_of_steepest_ascent():
    assert outcome(lambda z: abs(z * (2 + 1j)) ** 2, 3 + 4j) == [pytest.approx(30 + 40j)]


def test_integers_are_followed_only_where_there_is_nothing_else():
    assert outcome(lambda x, n: sum(x for _ in range(n)), 2.0, 3) == [3]
    assert outcome(lambda x, y: x * y, 2, 3) == [3, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.explain(np.sin, 1.0, mode="backward"), '"reverse" or "forward"'),
        (
            lambda: ag.formula(lambda x: ag.explain(np.sin, x), ""),
            "a picture needs the contents",
        ),
        (lambda: ag.explain(np.sin, np.ones(2)), "gradient is of a scalar"),
        (lambda: ag.explain(lambda x: (x, x), 1.0), "returns 2"),
        (lambda: ag.explain(np.add, 1.0, 2.0, mode="forward", seed=1.0), "a tangent for each"),
        (lambda: ag.explain(lambda x: sum(x for _ in range(10**9)), 1.0), "at most 10,000"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
