"""Derivatives that a lecturer in statistics, machine learning, control or mechanics would want."""

from collections import namedtuple

import numpy as np
from numpy.linalg import cholesky, eigh, eigvalsh, inv, norm, slogdet, solve

import algrad as ag
from algrad import nn
from algrad.scipy import linalg, special, stats

Lecture = namedtuple("Lecture", "f specs symmetric")
LECTURES = {}


def lecture(specs, transform=ag.grad, symmetric=""):
    def add(f):
        LECTURES[f.__name__] = Lecture(transform(f), specs.split(","), symmetric.split())
        return f

    return add


def in_first(n):
    return lambda f: ag.grad(f, tuple(range(n)))


# Statistics.


@lecture("d,n d,n,")
def ridge(beta, X, y, lam):
    return np.mean((y - X @ beta) ** 2) + lam * np.sum(beta**2)


@lecture("d,n d,n,")
def lasso(beta, X, y, lam):
    return norm(y - X @ beta) ** 2 / (2 * len(y)) + lam * np.sum(np.abs(beta))


@lecture("d,n d,n,n n", symmetric="Omega")
def generalised_least_squares(beta, X, y, Omega):
    r = y - X @ beta
    return r @ solve(Omega, r) / 2


@lecture("d,n d,n")
def poisson_regression(beta, X, y):
    eta = X @ beta
    return np.sum(y * eta - np.exp(eta) - special.gammaln(y + 1))


@lecture("d,n d,n", ag.hessian)
def logistic_information(beta, X, y):
    p = 1 / (1 + np.exp(-X @ beta))
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))


@lecture(",,n", in_first(2))
def normal_likelihood(mu, sigma, x):
    return np.sum(stats.norm.logpdf(x, mu, sigma))


@lecture(",,n", in_first(2))
def gamma_likelihood(alpha, beta, x):
    return np.sum(
        alpha * np.log(beta) - special.gammaln(alpha) + (alpha - 1) * np.log(x) - beta * x
    )


@lecture("d,d,d d", symmetric="Sigma")
def gaussian_mean(mu, x, Sigma):
    return stats.multivariate_normal.logpdf(x, mu, Sigma)


@lecture("d d,d d", symmetric="Theta S")
def precision_matrix(Theta, S):
    return np.trace(S @ Theta) - slogdet(Theta)[1]


@lecture("d d,d d,d,d", symmetric="Sigma0 Sigma1")
def gaussian_divergence(Sigma1, Sigma0, mu0, mu1):
    delta = mu1 - mu0
    spread = np.trace(solve(Sigma1, Sigma0)) + slogdet(Sigma1)[1] - slogdet(Sigma0)[1]
    return (spread + delta @ solve(Sigma1, delta) - len(delta)) / 2


@lecture(",n n,n", symmetric="K")
def noise_of_a_gaussian_process(sigma, K, y):
    C = K + sigma**2 * np.eye(len(y))
    L = cholesky(C)
    alpha = linalg.cho_solve((L, True), y)
    return -y @ alpha / 2 - np.sum(np.log(np.diag(L)))


@lecture("d d,n d,d", symmetric="Sigma")
def gaussian_covariance(Sigma, X, mu):
    return np.sum(stats.multivariate_normal.logpdf(X, mu, Sigma))


@lecture("d,n d,n,")
def huber_regression(beta, X, y, c):
    r = X @ beta - y
    return np.sum(np.where(abs(r) <= c, r**2 / 2, c * (abs(r) - c / 2)))


@lecture("d d,d,d", symmetric="Sigma")
def reparameterisation(Sigma, eps, g):
    return g @ cholesky(Sigma) @ eps


@lecture("n")
def standard_deviation(x):
    return np.std(x)


@lecture("d,d,d d", symmetric="Sigma")
def sharpe_ratio(w, mu, Sigma):
    risk = np.sqrt(w @ Sigma @ w)
    return w @ mu / risk


@lecture("d,d d", symmetric="A")
def rayleigh_quotient(x, A):
    return x @ A @ x / (x @ x)


@lecture("n,n d")
def optimal_design(w, X):
    return slogdet(X.T @ np.diag(w) @ X)[1]


@lecture("d,d")
def relative_entropy(q, p):
    return np.sum(p * np.log(p / q))


# Machine learning.


@lecture("d k,n d,int[n]")
def cross_entropy(W, X, y):
    return nn.cross_entropy(X @ W, y)


@lecture("d k,n d,int[n]")
def picked_probabilities(W, X, y):
    scores = np.exp(X @ W)
    probs = scores / np.sum(scores, axis=1, keepdims=True)
    return -np.mean(np.log(probs[np.arange(len(y)), y]))


@lecture("k", ag.jacobian)
def softmax_jacobian(z):
    return special.softmax(z)


@lecture("k", ag.hessian)
def log_sum_exp(z):
    return special.logsumexp(z)


@lecture("k,k,")
def distillation(z, q, T):
    return -q @ nn.log_softmax(z / T)


@lecture("d,n d,n")
def binary_cross_entropy(w, X, y):
    return nn.binary_cross_entropy(X @ w, y)


@lecture("d,n d,n,")
def support_vector_machine(w, X, y, C):
    return w @ w / 2 + C * np.sum(np.maximum(0, 1 - y * (X @ w)))


@lecture("m d,m,k m,d,k", in_first(3))
def backpropagation(W1, b1, W2, x, y):
    h = np.tanh(W1 @ x + b1)
    error = W2 @ h - y
    return error @ error / 2


@lecture("d m,m k,n d,n k")
def rectified_layer(W1, W2, X, Y):
    Z = X @ W1
    H = np.maximum(Z, 0)
    return np.sum((H @ W2 - Y) ** 2) / 2


@lecture("n k,m k,n m,", in_first(2))
def matrix_factorisation(U, V, R, lam):
    E = U @ V.T - R
    return (norm(E) ** 2 + lam * (norm(U) ** 2 + norm(V) ** 2)) / 2


@lecture("k m,n k,n m")
def nonnegative_factorisation(H, W, V):
    return np.sum(V * np.log(V / (W @ H)) - V + W @ H)


@lecture("n d,d d,n d")
def self_attention(X, W, G):
    return np.sum(G * (nn.softmax(X @ W @ X.T) @ X))


@lecture("d m,m,m k,n d,int[n]", in_first(3))
def classifier(W1, b1, W2, X, y):
    H = np.tanh(X @ W1 + b1)
    return nn.cross_entropy(H @ W2, y)


@lecture("d")
def swish(x):
    return np.sum(nn.silu(x))


@lecture("d,d,")
def rms_norm(x, g, eps):
    rms = np.sqrt(np.mean(x**2) + eps)
    return g @ (x / rms)


@lecture("d", ag.jacobian)
def unit_vector(x):
    return x / norm(x)


@lecture("d,d", in_first(2))
def variational_penalty(mu, log_var):
    return np.sum(np.exp(log_var) + mu**2 - 1 - log_var) / 2


@lecture("d,d,n d")
def skip_gram(v, u, U):
    return -np.log(nn.sigmoid(u @ v)) - np.sum(np.log(nn.sigmoid(-U @ v)))


@lecture("n d")
def spectral_norm(W):
    return norm(W, 2)


@lecture("d k")
def orthogonality_penalty(W):
    return np.sum((W.T @ W - np.eye(W.shape[1])) ** 2)


# Control.


@lecture("k,d,d d,d k,d d,k k", symmetric="P R")
def bellman_step(u, x, A, B, P, R):
    x_next = A @ x + B @ u
    return u @ R @ u + x_next @ P @ x_next


@lecture("k d,d d,d k,d d,k k", symmetric="P R")
def feedback_gain(K, A, B, P, R):
    closed = A - B @ K
    return np.trace(K.T @ R @ K + closed.T @ P @ closed)


@lecture("d k,d d,k d,k k", symmetric="P R")
def joseph_form(K, P, H, R):
    F = np.eye(len(P)) - K @ H
    return np.trace(F @ P @ F.T + K @ R @ K.T)


@lecture("d,d d,d d", symmetric="P")
def lyapunov_rate(x, A, P):
    return 2 * x @ P @ (A @ x)


@lecture("d d", symmetric="A")
def largest_eigenvalue(A):
    return eigvalsh(A)[-1]


@lecture("d d", symmetric="rho")
def von_neumann_entropy(rho):
    p = eigh(rho)[0]
    return -np.sum(p * np.log(p))


@lecture("d,n d,n")
def logarithmic_barrier(x, A, b):
    return -np.sum(np.log(b - A @ x))


@lecture("d,n d,n", ag.hessian)
def curvature_of_the_barrier(x, A, b):
    slack = b - A @ x
    return -np.sum(np.log(slack))


@lecture("k d,d d,k k", symmetric="P R")
def sensor_information(H, P, R):
    S = H @ P @ H.T + R
    return slogdet(S)[1] / 2


# Mechanics.


@lecture(",,,,", in_first(2))
def pendulum(theta, theta_dot, m, ell, g):
    return m * ell**2 * theta_dot**2 / 2 + m * g * ell * np.cos(theta)


@lecture("d,,,")
def gravity(r, G, M, m):
    return -G * M * m / norm(r)


@lecture("d,d,,")
def spring(x, a, k, L0):
    length = norm(x - a)
    return k * (length - L0) ** 2 / 2


@lecture("d,d d", symmetric="I")
def rigid_body(omega, I):  # noqa: E741  (the tensor of inertia)
    return omega @ I @ omega / 2


@lecture("d d,,")
def neo_hookean(F, mu, lam):
    J = np.linalg.det(F)
    return mu / 2 * (np.trace(F.T @ F) - 3) - mu * np.log(J) + lam / 2 * np.log(J) ** 2


@lecture("d d,,")
def saint_venant(F, mu, lam):
    E = (F.T @ F - np.eye(len(F))) / 2
    return lam / 2 * np.trace(E) ** 2 + mu * np.trace(E @ E)


@lecture(",,")
def lennard_jones(r, epsilon, sigma):
    return 4 * epsilon * ((sigma / r) ** 12 - (sigma / r) ** 6)


@lecture("d d,d", symmetric="K")
def compliance(K, f):
    u = solve(K, f)
    return f @ u


@lecture("d,d d,d d,d", symmetric="M K")
def hamiltonian(p, M, K, q):
    return (p @ inv(M) @ p + q @ K @ q) / 2
