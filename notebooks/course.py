"""The check of every exercise in the course. Reading on will give some answers away.

A check calls the student's function on inputs of its own, so that an answer cannot be a copied
number, and so that no variable of the notebook can upset it.
"""

import math

import numpy as np
from checking import allow_only, check_answer, exercise, expect, given, require, require_use_of

import algrad as ag
from algrad import nn

__all__ = ["check_answer"]


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def wavy(x):
    return np.sum(np.sin(x) * x[::-1]) + x[0] ** 3


def expect_with_slope(f, x, value, slope, rtol=1e-6):
    expect(f(x), value, f"The value at {x}", rtol)
    expect(ag.grad(f)(x), slope, f"The derivative at {x}", rtol)


@exercise("1.1", "a derivative by hand", "Find the three errors, and add up 2 * error * x.")
def _(slope):
    x, y = np.array([1, 2, 3]), np.array([2, 4, 7])
    expect(slope, np.sum(2 * (2 * x - y) * x), "The derivative")


@exercise("1.2", "a spec", "In a @ b, the columns of a must match the rows of b.")
def _(spec):
    require(isinstance(spec, str), 'A spec is a string, such as "n d".')
    report = ag.check(lambda hidden, second: hidden @ second, "n h", spec, out="n k")
    require(not report.findings, report.findings and f"ag.check says: {report.findings[0].message}")


@exercise("1.3", "gradient descent", "In a loop, replace w with w - 0.1 * ag.grad(f)(w).")
def _(descend):
    # The bowl is so shallow that 100 steps do not reach its bottom, so the steps themselves count.
    depths, bottom = np.array([0.05, 0.1]), np.array([3.0, -1.0])
    reached = descend(lambda w: np.sum(depths * (w - bottom) ** 2), np.zeros(2))
    expect(reached, bottom * (1 - (1 - 0.2 * depths) ** 100), "The point after 100 steps")


@exercise("1.4", "your own grad", "Make a Graph, call f on its variable, and ask for gradients.")
def _(my_grad):
    [w] = normal(3)
    expect(my_grad(wavy, w), ag.grad(wavy)(w), "The gradient of a test function")
    allow_only(my_grad, "Graph")


@exercise("2.1", "backpropagation on paper", "Both a and x are used twice, so each gets two parts.")
def _(grad_a, grad_x, grad_y):
    by_x, by_y = ag.grad(lambda x, y: x * y * (x * y + x), argnums=(0, 1))(3.0, 2.0)
    expect(grad_a, ag.grad(lambda a: a * (a + 3))(6.0), "The gradient of a")
    expect(grad_x, by_x, "The gradient of x")
    expect(grad_y, by_y, "The gradient of y")


@exercise("2.2", "division", "Differentiate a / b with respect to a, and then with respect to b.")
def _(divide, Number):
    for top, bottom in (3.0, 4.0), (-5.0, 2.0):
        a, b = Number(top), Number(bottom)
        result = given(divide(a, b))
        require(isinstance(result, Number), "divide should return a Number.")
        result.backward()
        expect(result.value, top / bottom, f"The value of {top} / {bottom}")
        expect(a.grad, 1 / bottom, f"For {top} / {bottom}, the gradient of a")
        expect(b.grad, -top / bottom**2, f"For {top} / {bottom}, the gradient of b")


@exercise("2.3", "the gradient of a matrix", "X[i, j] is used only in u[i], multiplied by w[j].")
def _(gradient_of_matrix):
    X, w, grad_u = normal((3, 2), 2, 3)
    expect(gradient_of_matrix(w, grad_u), ag.grad(lambda X: grad_u @ X @ w)(X), "The gradient")
    allow_only(gradient_of_matrix)


@exercise("2.4", "a step for float32", "Bending causes an error near h, and rounding 1e-7 / h.")
def _(step):
    one, h = np.float32(1), np.float32(step)
    require(0 < h < 1, "The step should be a small positive number.")
    error = abs((np.exp(one + h) - np.exp(one)) / h / math.e - 1)
    require(error < 1e-3, f"With that step, the error is {error:.2%}.")


@exercise("3.1", "choosing a mode", "Forward mode takes a pass per input, and reverse per output.")
def _(for_simulation, for_classifier):
    cases = ("simulation", for_simulation, 3, 500), ("classifier", for_classifier, 784, 10)
    for name, mode, inputs, outputs in cases:
        passes = {"forward": inputs, "reverse": outputs}
        require(mode in passes, 'Each answer should be "forward" or "reverse".')
        reason = f"For the {name}, {mode} mode takes {passes[mode]} passes."
        require(passes[mode] == min(inputs, outputs), reason)


@exercise("3.2", "a Jacobian from jvp", "Use each row of np.eye(len(x)) as a tangent in turn.")
def _(my_jacobian):
    for A, x in normal((2, 3), 3), normal((4, 4), 4):
        expected = np.cos(A @ x)[:, None] * A
        expect(my_jacobian(lambda x, A=A: np.sin(A @ x), x), expected, "The Jacobian of a test")
    allow_only(my_jacobian, "jvp")


@exercise("3.3", "a Hessian-vector product", "Define a function of x that gives ag.grad(f)(x) @ v.")
def _(my_hvp):
    x, v = normal(3, 3)
    expect(my_hvp(wavy, x, v), ag.hessian(wavy)(x) @ v, "The product for a test function")
    allow_only(my_hvp, "grad")


@exercise("3.4", "steering the arm", "Compute the gap and the Jacobian afresh in every round.")
def _(reach, hand):
    for target in [0.5, 1.5], [1.5, 1.0]:
        angles = given(reach(np.array(target), np.array([0.3, 0.7, 0.9])))
        miss = np.linalg.norm(hand(angles) - target)
        require(miss < 1e-4, f"The hand misses the target {target} by {miss:.2g}.")


@exercise("4.1", "rows that add up to 1", "The sums must be a column. See the option keepdims.")
def _(normalise):
    for a in map(np.abs, normal((2, 2), (2, 3))):
        expect(normalise(a), (a.T / a.sum(axis=1)).T, "The result for a test matrix")


@exercise("4.2", "a condition on a size", 'Read the requirement in ag.check(compare, "n").')
def _(condition):
    require(isinstance(condition, str), 'The condition should be a string, such as "n > 5".')
    ag.check(np.sum, "n", assume=[condition])  # This raises if it is not a condition on sizes.
    for n in [*range(1, 40), 3000, 3001]:
        works = len(np.repeat(np.ones(n)[::3], 3)) == n
        reason = f"n = {n} works, but you rule it out." if works else f"You allow n = {n}."
        require(bool(eval(condition, {"n": n})) == works, reason)


@exercise("4.3", "a cheaper product", "Put in parentheses, so that no two matrices are multiplied.")
def _(product):
    a, b, v = normal((3, 3), (3, 3), 3)
    expect(product(a, b, v), a @ b @ v, "The product of some test arrays")
    flops = ag.check(product, "n n", "n n", "n").flops
    require(flops.evaluate({"n": 100}) <= 4 * 100**2, f"Yours takes {flops} FLOPs.")


@exercise("5.1", "a penalty on weights", "w is used twice, so two contributions add up.")
def _(gradient):
    w, X, y = normal(3, (5, 3), 5)
    expected = ag.grad(lambda w: np.sum((X @ w - y) ** 2) + 0.7 * w @ w)(w)
    expect(gradient(w, X, y, 0.7), expected, "The gradient for some test arrays")
    allow_only(gradient)


@exercise("5.2", "a product of matrices", "Follow least squares. The result has the shape of V.")
def _(gradient):
    U, V, M = normal((5, 2), (2, 4), (5, 4))
    expected = ag.grad(lambda V: np.sum((U @ V - M) ** 2))(V)
    expect(gradient(U, V, M), expected, "The gradient for some test arrays")
    allow_only(gradient)


@exercise("5.3", "a quotient", "Use the quotient rule. The two parts have gradients 2Ax and 2x.")
def _(gradient):
    x, B = normal(3, (3, 3))
    A = B + B.T
    expect(gradient(x, A), ag.grad(lambda x: x @ A @ x / (x @ x))(x), "The gradient for a test")
    allow_only(gradient)


@exercise("5.4", "the softmax", "Differentiate p[i] by x[j], for i equal to j and for i not j.")
def _(hessian):
    [x] = normal(4)
    expected = ag.hessian(lambda x: np.log(np.sum(np.exp(x))))(x)
    expect(hessian(np.exp(x) / np.sum(np.exp(x))), expected, "The Hessian for a test vector")
    allow_only(hessian)


@exercise("6.1", "a tie and a kink", "Share the gradient at the tie, and then go back through abs.")
def _(prediction):
    expected = ag.grad(lambda x: np.max(np.abs(x)))(np.array([-2.0, 1.0, 2.0, 0.0]))
    expect(prediction, expected, "The gradient")


@exercise("6.2", "avoiding overflow", "Subtract the largest element first, and add it back last.")
def _(log_sum_exp):
    for x in np.array([[1000.0, 1000.0, 0.0], [1.0, 2.0, 3.0], [-2000.0, -2001.0, -3000.0]]):
        value = np.logaddexp.reduce(x)
        expect_with_slope(log_sum_exp, x, value, np.exp(x - value))


@exercise("6.3", "a special case", "Near 0, return the first terms of the series.")
def _(growth):
    for x in 1.0, -3.0:
        expect_with_slope(growth, x, math.expm1(x) / x, (math.exp(x) * (x - 1) + 1) / x**2)
    expect_with_slope(growth, 0.0, 1.0, 0.5)


@exercise("6.4", "rounding with a slope", "Add to x a correction that counts as a constant.")
def _(rounded):
    for x in 2.7, -1.2, 40.4:
        expect_with_slope(rounded, x, round(x), 1.0)


@exercise("7.1", "the delta method", "The variance is g @ C @ g, and the error is its square root.")
def _(standard_error):
    p, B = normal(3, (3, 3))
    expected = np.linalg.norm(ag.grad(wavy)(p) @ B)
    expect(standard_error(wavy, p, B @ B.T), expected, "The standard error for a test function")


@exercise("7.2", "blood pressure", "Invert the Hessian at the best fit, and read its diagonal.")
def _(effect, bmi, pressure, score):
    from scipy.optimize import minimize

    def surprise(p, bmi, pressure, score):
        mean = 100 * p[0] * (bmi / 25) ** p[1] * (pressure / 95) ** p[3]
        return np.sum(np.log(mean) + p[2] + (score / mean - 1) ** 2 / (2 * np.exp(2 * p[2])))

    for count in len(score), 300:
        data = bmi[:count], pressure[:count], score[:count]
        pair = given(effect(*data))
        require(np.shape(pair) == (2,), "Return two numbers: c and its standard error.")
        p = minimize(surprise, [1.4, 1.7, -1.0, 0.0], data, jac=ag.grad(surprise)).x
        error = np.sqrt(np.linalg.inv(ag.hessian(surprise)(p, *data))[3, 3])
        expect(pair[0], p[3], f"For the first {count} patients, c", 1e-3)
        expect(pair[1], error, f"For the first {count} patients, its standard error", 1e-3)


@exercise("7.3", "a gradient for each patient", "All share p, so use in_axes=(None, 0, 0).")
def _(gradients, surprise):
    p, bmi, score = np.array([130.0, 1.5, -1.0]), np.array([20.0, 31.0]), np.array([90.0, 250.0])
    expected = [ag.grad(surprise)(p, *patient) for patient in zip(bmi, score)]
    expect(gradients(p, bmi, score), expected, "The matrix for two test patients")
    require_use_of(gradients, "vmap")


@exercise("8.1", "counting weights", "Batch normalisation learns two numbers for each channel.")
def _(count):
    pair = nn.Sequential(nn.Conv2d(3, 8, 5, rng=np.random.default_rng(0)), nn.BatchNorm(8))
    expect(count, sum(x.size for x in nn.parameters(pair).values()), "The count")


@exercise("8.2", "the gradient of the loss", "The first term gives the softmax of z.")
def _(gradient):
    for z, y in zip(normal(3, 5), (2, 0)):
        expect(gradient(z.copy(), y), ag.grad(nn.cross_entropy)(z, y), "The gradient for a test")
    allow_only(gradient)


@exercise("8.3", "your own layer", "Store np.full(size, 0.25), and choose with np.where.")
def _(Leaky):
    x = np.array([[-4.0, 2.0, -1.0], [-2.0, 3.0, 5.0]])
    expect(Leaky(3)(x), np.maximum(x, x / 4), "The output for a test input")
    trained = [*nn.parameters(ag.grad(lambda layer: layer(x).sum())(Leaky(3))).values()]
    require(len(trained) == 1, f"The layer should train one array, and it trains {len(trained)}.")
    expect(trained[0], np.minimum(x, 0).sum(axis=0), "The gradient of the slopes")


@exercise("8.4", "a small reader", "Start from the convolutional network, and use fewer filters.")
def _(train):
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    held_out = np.arange(len(labels)) % 5 == 0
    # The digits are renumbered, so a network that has learned from any other data scores badly.
    images, labels = pixels / 16, (labels + 1) % 10
    model = given(train(images[~held_out], labels[~held_out]))
    accuracy = np.mean(model(images[held_out]).argmax(axis=1) == labels[held_out])
    count = sum(x.size for x in nn.parameters(model).values())
    require(count <= 1000, f"Your network trains {count:,} numbers.")
    require(accuracy > 0.05, "Train only on the images and labels that your function is given.")
    require(accuracy >= 0.96, f"Your network gets {accuracy:.1%} of the held-out images right.")


@exercise("9.1", "a branch for each element", "np.where chooses between two arrays.")
def _(ramp):
    [x] = normal(6)
    expect(ramp(x.copy()), np.maximum(x, 0), "The result for a test array")
    report = ag.check(ramp, "n")
    require(not report.findings, report.findings and f"ag.check says: {report.findings[0].message}")


@exercise("9.2", "counting loops", "A mean must be finished before anything can use it.")
def _(count):
    def standardise(x):
        centred = x - np.mean(x)
        return centred / np.sqrt(np.mean(centred**2))

    loops = ag.stages(standardise, np.ones(5000))["fused"].count("loop over")
    expect(count, loops, "The number of loops")


@exercise("9.3", "a global variable", "When did the Python code of the function last run?")
def _(returned):
    factor = 2.0
    scaled = ag.jit(lambda x: factor * x)
    scaled(1.0)
    factor = 3.0
    expect(returned, scaled(10.0), "The result")


@exercise("9.4", "a loop with scan", "The new balance is both the carry and the output.")
def _(balances):
    expect(balances(np.array([100.0, 0.0, 50.0])), [100, 105, 160.25], "For 100, 0, 50, the result")
    require_use_of(balances, "scan")
    short, long = (ag.stages(balances, np.ones(n))["traced"].count("\n") for n in (5, 50))
    require(short == long, "The result is right, but a Python loop is still being unrolled.")


@exercise("10.1", "the square of an interval", "It matters whether the interval contains 0.")
def _(square, Interval):
    for low, high in (-1, 2), (-3, 1), (-3, -2), (2, 3):
        y, squares = given(square(Interval(low, high))), np.arange(low, high + 1) ** 2
        expect([y.low, y.high], [min(squares), max(squares)], f"The square of [{low}, {high}]")


@exercise("10.2", "dividing intervals", "Try all four pairs of ends, as multiply does.")
def _(divide, Interval):
    for a, b in ([1, 2], [4, 8]), ([-1, 2], [-4, -2]), ([-6, -3], [1, 3]), ([1, 2], [-4, -2]):
        y, quotients = given(divide(Interval(*a), Interval(*b))), np.divide.outer(a, b)
        expect([y.low, y.high], [quotients.min(), quotients.max()], f"{a} / {b}")


@exercise("10.3", "an algebra that counts", "Return what ag.Eval().apply(op, *operands) returns.")
def _(Counting):
    expect(Counting().add(2.0, 3.0), 5.0, "In your algebra, 2 + 3")
    graph = ag.Graph(counter := Counting())
    x = graph.variable(np.float64(1))
    y = np.sin(np.sin(np.sin(x)))
    expect(counter.count, 3, "The count after three sines")
    slope = graph.gradients(y, x)
    expect(slope, ag.grad(lambda x: np.sin(np.sin(np.sin(x))))(1.0), "Their derivative")
    require(counter.count > 3, "The operations of the backward pass were not counted.")


@exercise("10.4", "Lambert's function", "Differentiate w * exp(w) with respect to w.")
def _(LambertW):
    given(LambertW().slope(ag.Eval(), math.e, 1.0))
    for w in 1.0, 0.5:
        x = w * math.exp(w)
        expect_with_slope(LambertW(), x, w, w / (x * (1 + w)))
    expect(ag.hessian(LambertW())(0.0), -2.0, "The second derivative at 0")


@exercise("11.1", "implicit differentiation", "Divide dF/da by dF/dx, and change the sign.")
def _(slope):
    by_x, by_a = ag.grad(lambda x, a: x**3 + a * x - 10, argnums=(0, 1))(2.0, 1.0)
    expect(slope, -by_a / by_x, "The derivative", 5e-3)


@exercise("11.2", "your own solver", "Follow implicit_sqrt. Its residual uses a itself.")
def _(root):
    for a, x in (1.0, 2.0), (9.0, 1.0):
        expect_with_slope(root, a, x, -x / (3 * x**2 + a))
    require_use_of(root, "bisect", "implicit")


@exercise("11.3", "a skydiver", "The starting values are [0.0]. Return solution.y[0, -1].")
def _(speed):
    def exact(k):
        return np.sqrt(9.8 / k) * np.tanh(5 * np.sqrt(9.8 * k))

    for k in 0.004, 0.02:
        expect_with_slope(speed, k, exact(k), ag.grad(exact)(k), 1e-4)
    require_use_of(speed, "solve_ivp")


@exercise("11.4", "a solver in a solver", "quad returns a pair, and the integral is its item 0.")
def _(upper_limit):
    for b in 0.5, 1.2:
        expect_with_slope(upper_limit, math.erf(b) * math.sqrt(math.pi) / 2, b, math.exp(b**2))
    require_use_of(upper_limit, "brentq", "quad")


@exercise("12.1", "adapting a module", "Call ag.grad inside `with ag.adapt(statistics):`.")
def _(slope):
    for mean, spread, x in (0.0, 1.0, 1.0), (170.0, 8.0, 165.0):
        z = (x - mean) / spread
        expected = -z / spread * math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        expect(slope(mean, spread, x), expected, f"The derivative for {(mean, spread, x)}")
    require_use_of(slope, "NormalDist", "adapt")


@exercise("12.2", "a gradient by hand", "Adapt colleague, and compare at np.array([10, 0.6, 2]).")
def _(position):
    import colleague

    launch = np.array([10.0, 0.6, 2.0])
    with ag.adapt(colleague):
        right = np.isclose(ag.grad(colleague.reach)(launch), colleague.reach_gradient(launch))
    expect(position, np.argmin(right), "The position of the wrong derivative")


@exercise("12.3", "mending a leak", "Without an axis, np.linalg.norm measures the whole matrix.")
def _(unit_rows):
    [x] = normal((3, 4))
    expected = [(row - row.mean()) / np.linalg.norm(row - row.mean()) for row in x]
    expect(unit_rows(x.copy()), expected, "The result for a test matrix")
