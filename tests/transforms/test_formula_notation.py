"""Formulas read as a textbook's do, in text and in LaTeX, and still give the right numbers."""

import copy
import pickle
from inspect import signature

import numpy as np
import pytest
import sympy as sp
from formulas import lambdified, substituted, through_from_sympy
from lecture_formulas import LECTURES
from numpy.linalg import cholesky, eigh, eigvalsh, norm, solve, svd
from numpy.testing import assert_allclose

import algrad as ag
from algrad import grad, hessian, nn
from algrad.algebra.trees import leaves_of, tree_map
from algrad.errors import ArgumentError
from algrad.scipy import stats
from algrad.symbolic.printing.latex_names import latex_name

SIZES = {"n": 4, "m": 2, "d": 3, "k": 2}
WAYS = lambdified, through_from_sympy


def checked(f, specs, symmetric=(), ways=WAYS, sizes=SIZES):
    """The formula of `f`, after comparing it with `f` on numbers."""
    specs = specs.split(",") if isinstance(specs, str) else specs
    formula, rng, arrays = ag.formula(f, *specs, symmetric=symmetric), np.random.default_rng(0), {}
    for name, spec in zip(signature(f).parameters, specs):
        if spec == "int[n]":
            arrays[name] = rng.integers(0, sizes["k"], sizes["n"])
            continue
        x = rng.uniform(0.1, 0.5, [sizes[n] for n in spec.split()])
        x = x + x.T if name in symmetric else x
        arrays[name] = (
            x + 2 * np.eye(len(x)) if spec in ("d d", "k k", "n n") else x + (name == "b")
        )
    sizes = {name: n for name, n in sizes.items() if name not in arrays}
    pairs = zip(leaves_of(formula), leaves_of(f(*arrays.values())), strict=True)
    for y, expected in pairs:
        for way in ways:
            got = way(y, sizes, arrays).reshape(np.shape(expected))
            if next(iter(arrays)) in symmetric:  # the gradient of a triangle is shown as symmetric
                got, expected = (got + got.T) / 2, (expected + expected.T) / 2
            assert_allclose(got, expected, rtol=1e-7, atol=1e-9)
    return formula


# As the books have them. The other lectures are checked for their values and their length.
IN_BOOKS = {
    "ridge": "2/n*X.T*(X*beta - y) + 2*lam*beta",
    "generalised_least_squares": "X.T*inv(Omega)*(X*beta - y)",
    "poisson_regression": "X.T*(y - exp(X*beta))",
    "logistic_information": "X.T*diag(p .* (1 - p))*X, where\n  p = sigmoid(X*beta)",
    "gaussian_mean": "inv(Sigma)*(x - mu)",
    "precision_matrix": "S - inv(Theta)",
    "noise_of_a_gaussian_process": "sigma*tr(alpha*alpha.T - inv(C)), where\n"
    "  C = K + sigma**2*eye(n)\n  alpha = inv(C)*y",
    "standard_deviation": "1/(n*sqrt(var(x)))*(x - mean(x))",
    "relative_entropy": "-p ./ q",
    "cross_entropy": "1/n*X.T*(softmax(X*W) - onehot(y))",
    "picked_probabilities": "1/n*X.T*(softmax(X*W) - onehot(y))",
    "softmax_jacobian": "diag(p) - p*p.T, where\n  p = softmax(z)",
    "log_sum_exp": "diag(p) - p*p.T, where\n  p = softmax(z)",
    "binary_cross_entropy": "1/n*X.T*(sigmoid(X*w) - y)",
    "matrix_factorisation": "(E*V + lam*U, E.T*U + lam*V), where\n  E = U*V.T - R",
    "spectral_norm": "U[:, 0]*V[:, 0].T, where\n  U*diag(sigma)*V.T = svd(W)",
    "bellman_step": "2*(R*u + B.T*P*(A*x + B*u))",
    "lyapunov_rate": "2*(P*A + A.T*P)*x",
    "sensor_information": "inv(H*P*H.T + R)*H*P",
    "gravity": "G*M*m/norm(r)**3*r",
    "compliance": "-u*u.T, where\n  u = inv(K)*f",
}


@pytest.mark.parametrize("name", LECTURES)
def test_a_lecturers_formula_is_right_and_in_matrix_notation(name):
    formula = checked(*LECTURES[name])
    text, latex = str(formula), sp.latex(formula)
    assert text == IN_BOOKS.get(name, text)
    assert max(map(len, text.splitlines())) < 90
    assert not any(word in text for word in (" for ", " if ", "Lambda", "Matrix", "nan", "#"))
    assert latex.count("{") == latex.count("}") and latex.count(r"\left") == latex.count(r"\right")
    assert pickle.loads(pickle.dumps(formula)) == formula == copy.deepcopy(formula)


def _with_a_root(K, x):
    w, V = eigh(K)
    return x @ (V * np.sqrt(w)) @ V.T @ x


def _polar(X, Z):
    U, _, Vt = svd(X, full_matrices=False)
    return np.sum(Z * (U @ Vt))


def _kernel(X, y):
    K = np.exp(-np.sum((X[:, None] - X) ** 2, -1)) + np.eye(len(y))
    return np.sum(np.log(np.diag(cholesky(K))))


FACTORISED = {
    "a triangle is read": (grad(lambda K, x: x @ cholesky(K) @ x), "d d,d", ""),
    "the upper one": (grad(lambda K: eigvalsh(K, "U")[0]), "d d", ""),
    "symmetric only by chance": (
        lambda X: grad(lambda A, B: np.sum(cholesky(A.T @ B + np.eye(X.shape[1]))))(X, X),
        "n d",
        "",
    ),
    "another is symmetric": (grad(lambda K, P: np.sum(P * cholesky(K))), "d d,d d", "P"),
    "a kernel": (grad(_kernel), "n d,n", ""),
    "a tangent": (
        lambda x, K, P: solve(cholesky(K), ag.jvp(cholesky, (K,), (P,))[1]),
        "d,d d,d d",
        "K P",
    ),
    "eigenvectors": (grad(_with_a_root), "d d,d", "K"),
    "singular vectors": (grad(_polar), "n d,n d", ""),
    "of a wide matrix": (grad(_polar), "d n,d n", ""),
    "a condition number": (grad(lambda A: np.linalg.cond(A)), "d d", ""),
    "twice": (hessian(lambda t, K, P: eigvalsh(K + t * P)[0]), ",d d,d d", "K P"),
}


@pytest.mark.filterwarnings("ignore:divide by zero")  # on the diagonal, which is then dropped
@pytest.mark.parametrize("name", FACTORISED)
def test_formulas_through_factorisations_are_right(name):
    f, specs, symmetric = FACTORISED[name]
    checked(f, specs, symmetric.split())


@pytest.mark.parametrize(
    ("f", "specs", "words"),
    [
        (lambda X: nn.softmax(X), "n d", "softmax(X)"),
        (lambda X: nn.softmax(X, 0), "n d", "softmax(X.T).T"),
        (lambda x: np.exp(x) / np.exp(x).sum(), "d", "softmax(x)"),
        (lambda x: norm(x, 1) + x.mean(), "d", "mean(x) + norm(x, 1)"),
        (lambda X: np.mean((X - X.mean()) ** 2), "n d", "var(X)"),
        (lambda X: norm(X), "n d", "norm(X)"),
        (lambda A: np.tril(A, 0) - np.triu(A, 1), "d d", "tril(A) - triu(A, 1)"),
        (lambda A: np.diag(A), "d d", "diag(A)"),
        (lambda W, y: W[y], "k d,int[n]", "onehot(y)*W"),
        (lambda K: cholesky(K), "d d", "chol("),
        (lambda K: eigh(K), "d d", "eigh("),
        (lambda X: tuple(svd(X, full_matrices=False)), "n d", "svd(X)"),
        (lambda x: np.sin(x) + np.sum(np.cos(x) * x), "d", "sin(x) + x.T*cos(x)"),
    ],
)
def test_each_function_of_arrays_substitutes_and_lambdifies(f, specs, words):
    formula = checked(f, specs, ways=(substituted, *WAYS))
    assert words in "".join(map(str, leaves_of(formula)))
    assert sp.pretty(formula)


def test_elementwise_work_needs_no_size():
    formula = ag.formula(grad(lambda X: np.sum(np.tanh(X) + np.log1p(X))), "n d")
    X = np.full((2, 3), 0.5)
    assert_allclose(sp.lambdify(["X"], formula)(X), 1 - np.tanh(X) ** 2 + 1 / (1 + X))


def test_a_complex_sum_of_squares_is_no_norm():
    formula = ag.formula(lambda z: np.sum(z * z), "complex[d]")
    assert ag.from_sympy(formula, "z")(np.array([1j, 2])) == 3


def test_the_hessian_of_a_softmax_has_no_maximum_but_a_real_one_stays():
    def loss(W, X, Y):
        return -np.sum(Y * np.log(nn.softmax(X @ W)))

    assert "max(" not in str(checked(hessian(loss), "d k,n d,n k")).replace("softmax", "")
    unshifted = grad(lambda x: np.log(np.sum(np.exp(x - x.max()))))
    assert " max(" in str(checked(unshifted, "d")).replace("(max(", " max(")


def test_an_identity_of_small_matrices_is_not_taken_for_a_general_one():
    def faddeev_leverrier(A):  # by Cayley and Hamilton, this is zero for up to 7 rows
        M = identity = np.eye(len(A))
        for k in range(1, 8):
            M = A @ M - np.trace(A @ M) / k * identity
        return M

    checked(faddeev_leverrier, "d d", sizes={"d": 9})
    checked(lambda x: np.sum(x - np.sum(x) / 6), "d")


def test_only_the_librarys_own_guards_are_left_out():
    assert "nan" not in str(ag.formula(grad(lambda s, x: stats.norm.logpdf(x, 0, s)), "", ""))
    assert "nan" in str(ag.formula(lambda x: np.where(x > 0, x, np.nan), ""))
    padded = grad(lambda X, y: nn.cross_entropy(X, y, ignore_index=-1))
    X, y = np.arange(6.0).reshape(3, 2) ** 2 / 9, np.array([1, -1, 0])
    assert_allclose(
        ag.from_sympy(ag.formula(padded, "n k", "int[n]"), "X", "y")(X, y), padded(X, y)
    )


def test_len_and_numpys_constructors_take_a_named_size_and_leave_no_trace():
    before = dict(globals())
    formula = checked(lambda A: (A + np.eye(len(A))) / len(A), "d d")
    assert str(formula) == "1/d*(A + eye(d))"
    assert globals() == before and np is before["np"]


def test_a_variable_may_have_the_name_of_a_function_that_the_formula_calls():
    def loss(x, A):
        exp = np.exp(A @ x + x)
        return np.sum(np.sin(exp))

    assert "exp = exp(" in str(checked(grad(loss), "d,d d"))


def test_a_variable_is_not_divided_by_a_scale_that_may_be_zero():
    def loss(x, A, s):
        y = s * (A @ A @ x)
        return y + np.sin(A @ A @ x) + np.cos(A @ A @ x)

    f = ag.from_sympy(ag.formula(loss, "d", "d d", ""), "x", "A", "s")
    assert_allclose(f(np.ones(2), np.eye(2), 0.0), loss(np.ones(2), np.eye(2), 0.0))


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("lam", r"\lambda"),
        ("lambda_", r"\lambda"),
        ("Sigma0", r"\Sigma_{0}"),
        ("\N{GREEK SMALL LETTER THETA}", r"\theta"),
        ("xhat", r"\hat{x}"),
        ("theta_ddot", r"\ddot{\theta}"),
        ("W_q", "W_{q}"),
        ("rate2", r"\mathrm{rate}_{2}"),
        ("design_matrix", r"\mathrm{design\_matrix}"),
    ],
)
def test_names_in_latex(name, latex):
    assert latex_name(name) == latex


@pytest.mark.parametrize(
    ("f", "specs", "latex"),
    [
        (lambda x, A: x @ A @ x, "d,d d", r"x^{\top} A x"),
        (lambda x, a: (x @ a) ** 2, "d,d", r"\left(x^{\top} a\right)^{2}"),
        (lambda A: np.linalg.inv(A).T, "d d", r"A^{-\top}"),
        (lambda a, b: a / b, "d,d", r"a \oslash b"),
        (lambda X: norm(X) + 1e-5, "n d", r"\left\|X\right\|_{F} + 10^{-5}"),
        (lambda A, s: A + s, "d d,", r"A + s \mathbf{1} \mathbf{1}^{\top}"),
        (lambda rate, time: rate * time, ",", r"\mathrm{rate} \, \mathrm{time}"),
        (lambda lam: lam, "", r"\lambda"),
        (lambda x, z: np.sin(x * z), "d,", r"\sin\left(z x\right)"),
        (lambda I: I + np.eye(len(I)), "d d", r"I + \mathrm{Id}"),  # noqa: E741
        (lambda e: np.exp(e), "", r"\exp\left(e\right)"),
        (lambda pi: pi + np.pi, "", r"\mathrm{pi} + \pi"),
        (lambda lam, lambda_: lam - lambda_, ",", r"\lambda - \mathrm{lambda\_}"),
        (lambda sigma: nn.sigmoid(sigma), "d", r"\operatorname{sigmoid}\left(\sigma\right)"),
        (grad(lambda theta: np.maximum(theta, 0)), "", r"\operatorname{step}\left(\theta\right)"),
    ],
)
def test_latex_reads_as_on_the_board(f, specs, latex):
    assert sp.latex(ag.formula(f, *specs.split(","))) == latex


def test_a_formula_of_scalars_is_a_plain_expression_to_sympy():
    lam, t = sp.symbols("lam t")
    formula = ag.formula(grad(lambda t, lam: np.exp(-lam * t) + t), "", "")
    typed = 1 - lam * sp.exp(-lam * t)
    assert formula == typed and typed == formula and hash(formula) == hash(typed)
    assert sp.sympify(str(formula)) == typed and formula - typed == 0
    assert formula.diff(t) == typed.diff(t) and formula.subs(typed, 5) == 5
    assert sp.solve(formula, t) == [sp.log(lam) / lam]
    assert sp.latex(typed) == "- lam e^{- lam t} + 1"  # SymPy's own printing is as it was
    assert sp.latex(formula, symbol_names={lam: "r"}) == "1 - r e^{-r t}"
    assert ag.formula(lambda lam: lam, "").subs(lam, 2) == 2


def test_inside_a_larger_expression_a_formula_gets_parentheses():
    inner = ag.formula(lambda x, a: x @ a, "d", "d")
    assert sp.latex(inner**2) == r"\left(x^{\top} a\right)^{2}"


def test_a_scalar_with_names_has_a_value_and_a_derivative():
    def loss(s):
        for _ in range(6):
            s = s * np.sin(s) + 0.5
        return s

    s, formula = sp.Symbol("s"), ag.formula(loss, "")
    assert formula.definitions
    assert float(formula.subs(s, 0.3)) == pytest.approx(loss(0.3))
    assert sp.lambdify(s, formula, "math")(0.3) == pytest.approx(loss(0.3))
    assert float(formula.diff(s).subs(s, 0.3)) == pytest.approx(grad(loss)(0.3))


def test_a_container_of_formulas_is_one_display_and_still_a_container():
    def loss(p, x):
        r = p["W"] @ x + p["50% b"]
        return r @ r / 2

    formulas = ag.formula(grad(loss), {"W": "k d", "50% b": "k"}, "d")
    latex = formulas._repr_latex_()
    assert isinstance(formulas, dict) and latex.count("r = W x") == 1
    assert r"\mathrm{50\%\ b}" in latex
    assert type(tree_map(str, formulas)) is dict
    values = ag.from_sympy(formulas, "W", "x", "x_50__b")(np.eye(2), np.ones(2), np.ones(2))
    assert type(values) is dict and values["50% b"].tolist() == [2, 2]


def test_symmetric_must_name_a_square_matrix():
    with pytest.raises(ArgumentError, match=r"(?s)'Q', which is not a parameter.*are P\."):
        ag.formula(lambda x, P: x @ P @ x, "d", "d d", symmetric=["Q"])
    with pytest.raises(ArgumentError, match="'X', which is not a square matrix"):
        ag.formula(lambda X: X.T, "n d", symmetric="X")
