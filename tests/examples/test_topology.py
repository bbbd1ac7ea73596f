"""The example that optimises a cantilever."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import algrad as ag

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/topology.py")))


def test_a_solid_beam_bends_as_beam_theory_says():
    bending, shear = 4 * 10**3, 1.2 * 2 * (1 + example.POISSON) * 10
    found = example.Cantilever(80, 8).compliance(np.ones(640))
    np.testing.assert_allclose(found, bending + shear, 0.015)


def test_the_gradient_agrees_with_differences():
    beam, rng = example.Cantilever(6, 4), np.random.default_rng(0)
    design, step = rng.uniform(0.3, 0.9, 24), 1e-6 * rng.normal(size=24)
    change = (beam.compliance(design + step) - beam.compliance(design - step)) / 2
    np.testing.assert_allclose(ag.grad(beam.compliance)(design) @ step, change, 1e-5)


def test_the_design_keeps_its_volume_and_becomes_far_stiffer(tmp_path):
    density, history = example.optimise(example.Cantilever(30, 12), steps=30)
    assert abs(density.mean() - 0.4) < 1e-3 and history[-1] < history[0] / 3
    example.main(tmp_path / "beam.png", 12, 6)
    assert (tmp_path / "beam.png").stat().st_size
