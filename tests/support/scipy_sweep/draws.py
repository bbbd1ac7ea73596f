"""Random arguments. A draw is a function of a generator."""

import numpy as np


def magnitude(rng, low, high):
    """A number between 10**low and 10**high. Most are of ordinary size, and some extreme."""
    u = rng.uniform(-1, 1)
    span = high if u > 0 else -low
    return float(
        10 ** (np.sign(u) * min(span, (1 + span) ** abs(1.1 * u) - 1) * rng.uniform(0.9, 1))
    )


def positive(low=-300, high=300):
    return lambda rng: magnitude(rng, low, high)


def signed(low=-300, high=300):
    return lambda rng: magnitude(rng, low, high) * float(rng.choice([-1, 1]))


def probability(low=-300):
    def draw(rng):
        odds = magnitude(rng, low, 15)
        return odds / (1 + odds)

    return draw


def count(high):
    return lambda rng: float(np.floor(3 * magnitude(rng, -1, high)))


def each(*draws):
    return lambda rng: [draw(rng) for draw in draws]


def either(*draws):
    return lambda rng: draws[rng.integers(len(draws))](rng)


def gamma_point(rng, decades=300):
    """A shape, and a point that is anywhere or some standard deviations from the mean."""
    a = magnitude(rng, -12, 12)
    near = a + a**0.5 * (1 + magnitude(rng, -1, 3)) * rng.choice([-1, 1])
    return [
        a,
        float(near) if near > 0 and rng.random() < 0.5 else magnitude(rng, -decades, decades),
    ]


def beta_point(rng):
    a, b = magnitude(rng, -12, 9), magnitude(rng, -12, 9)
    deviation = (a * b / (a + b + 1)) ** 0.5 / (a + b)
    near = a / (a + b) + deviation * (1 + magnitude(rng, -1, 3)) * rng.choice([-1, 1])
    return [a, b, float(near) if 0 < near < 1 and rng.random() < 0.5 else probability()(rng)]


def truncnorm_point(rng):
    a, width = signed(-6, 3)(rng), magnitude(rng, -9, 3)
    return [a + min(width, 3 / max(1, abs(a))) * rng.uniform(0.1, 0.9), a, a + width]


def binomial_point(rng, high=6):
    n, p = 1 + count(high)(rng), probability()(rng)
    k = rng.binomial(int(n), p) if rng.random() < 0.5 else rng.integers(n + 1)
    return [float(k), n, p]


def betabinom_point(rng):
    size = magnitude(rng, -6, 15)
    return [*binomial_point(rng, 1)[:2], size, size * magnitude(rng, -6, 6)]


def nbinom_point(rng):
    k, n, mean = count(4)(rng), magnitude(rng, -12, 15), magnitude(rng, -1, 3)
    return [k, n, min(n / (n + mean), 1 - 1e-15) if rng.random() < 0.5 else probability()(rng)]


def point_first(draw):
    return lambda rng: np.roll(draw(rng), 1).tolist()


def point_last(draw):
    return lambda rng: np.roll(draw(rng), -1).tolist()
