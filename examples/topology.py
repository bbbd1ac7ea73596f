"""Finds the stiffest cantilever for a given amount of material, by the SIMP method.

The model is an ordinary finite element code. Its gradient costs one more solve with the same
factorisation, and nobody has to derive it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

import algrad as ag
from algrad.scipy import sparse

POISSON, PENALTY, RADIUS = 0.3, 3, 1.8


def element_stiffness():
    """That of a unit square in plane stress, by Gauss's rule. Its corners go anticlockwise."""
    law = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    u, v = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1])
    total = np.zeros((8, 8))
    for s, t in zip(u / 3**0.5, v / 3**0.5):
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = u * (1 + v * t) / 2
        strain[1, 1::2] = strain[2, ::2] = v * (1 + u * s) / 2
        total += strain.T @ law @ strain / 4
    return total


class Cantilever:
    """A beam that is clamped on the left, and pulled down at the middle of its right end."""

    def __init__(self, length, height):
        self.shape, self.element = (length, height), element_stiffness()
        node = np.arange((length + 1) * (height + 1)).reshape(length + 1, height + 1)
        corners = np.stack([node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]], -1)
        freedoms = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
        self.where = np.repeat(freedoms, 8, 1).ravel(), np.tile(freedoms, 8).ravel()
        self.free = slice(2 * (height + 1), None)
        self.load = -1.0 * (np.arange(2 * node.size) == 2 * node[-1, height // 2] + 1)[self.free]
        # Averaging over a few elements keeps the design from becoming a chequerboard.
        centres = KDTree(np.indices(self.shape).reshape(2, -1).T)
        near = centres.sparse_distance_matrix(centres, RADIUS, output_type="ndarray")
        weights = sparse.csr_array((RADIUS - near["v"], (near["i"], near["j"])))
        self.blur = sparse.diags_array(1 / weights.sum(1)) @ weights

    def compliance(self, design):
        modulus = 1e-9 + (self.blur @ design) ** PENALTY
        entries = np.outer(modulus, self.element).ravel()
        stiffness = sparse.csc_array((entries, self.where))[self.free, self.free]
        return self.load @ sparse.linalg.spsolve(stiffness, self.load)


def optimise(beam, fraction=0.4, steps=60):
    """The densities, and the compliance at each step of the optimality criteria method."""
    evaluate = ag.jit(ag.value_and_grad(beam.compliance))
    design, history = np.full(np.prod(beam.shape), fraction), []
    for _ in range(steps):
        compliance, slope = evaluate(design)
        history.append(compliance)
        wanted = design * np.sqrt(np.maximum(-slope, 0) / beam.blur.sum(0))
        bounds = np.maximum(design - 0.2, 0), np.minimum(design + 0.2, 1)
        low, high = 1e-6, 1e6  # bisect for the scale that uses up the material
        while high > 1.0001 * low:
            design = np.clip(wanted * (scale := np.sqrt(low * high)), *bounds)
            low, high = (low, scale) if np.mean(beam.blur @ design) > fraction else (scale, high)
    return (beam.blur @ design).reshape(beam.shape), history


def main(picture="topology.png", length=90, height=36):
    density, history = optimise(Cantilever(length, height))
    print(f"compliance: {history[0]:.1f} at first, {history[-1]:.1f} at last")
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(9, 2.8), width_ratios=[5, 2], layout="tight"
    )
    left.imshow(density.T, "gray_r", origin="lower")
    left.set(title="Density", xticks=[], yticks=[])
    right.semilogy(history)
    right.set(title="Compliance", xlabel="step")
    figure.savefig(picture)
    plt.close(figure)


if __name__ == "__main__":
    main(*sys.argv[1:2])
