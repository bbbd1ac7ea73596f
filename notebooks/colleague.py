"""Code for lesson 12, written as if by someone who never heard of algrad.

Four of these have a mistake in them on purpose. The lesson and its exercises find them.
"""

import math

import numpy as np
from scipy.optimize import brentq


def friction_factor(reynolds, roughness):
    if reynolds < 2300:  # A slow flow is smooth, and has a simple law.
        return 64 / reynolds

    def colebrook(f):
        return 1 / math.sqrt(f) + 2 * math.log10(roughness / 3.7 + 2.51 / (reynolds * math.sqrt(f)))

    return brentq(colebrook, 0.001, 1.0)


def pressure_drop(diameter, flow):
    """The pressure, in pascals, that water loses in 100 metres of steel pipe."""
    speed = flow / (math.pi * diameter**2 / 4)
    friction = friction_factor(speed * diameter / 1e-6, 4.5e-5 / diameter)
    return friction * (100 / diameter) * 1000 * speed**2 / 2


def overflow(drainage, rain):
    water, spilled = 0.0, 0.0
    for day in range(len(rain)):
        water = water * math.exp(-drainage) + rain[day]
        if water > 25:
            spilled += water - 25
            water = 25.0
    return spilled


class Smoother:
    def __init__(self):
        self.position = np.zeros((3, 1))

    def update(self, measurement):
        self.position = 0.9 * self.position + 0.1 * measurement
        return self.position


def probabilities(examples, weights):
    scores = np.exp(examples @ weights)
    return scores / scores.sum(axis=0, keepdims=True)


def unit_rows(x):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred)


def reach(launch):
    """How far a ball flies, given its speed, its angle and the height that it starts from."""
    speed, angle, height = launch
    across, up = speed * math.cos(angle), speed * math.sin(angle)
    return across * (up + math.sqrt(up**2 + 2 * 9.8 * height)) / 9.8


def reach_gradient(launch):
    speed, angle, height = launch
    across, up = speed * math.cos(angle), speed * math.sin(angle)
    landing = math.sqrt(up**2 + 2 * 9.8 * height)
    by_across, by_up = (up + landing) / 9.8, across * (1 + up / landing) / 9.8
    return np.array(
        [
            by_across * math.cos(angle) + by_up * math.sin(angle),
            by_across * up + by_up * across,
            across / landing,
        ]
    )
