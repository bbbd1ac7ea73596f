"""The example that fits a model and gives its standard errors."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.optimize import curve_fit

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/fit.py")))


def test_the_fit_and_its_covariance_are_those_of_curve_fit():
    t, y = example.measurements()
    wanted = curve_fit(lambda t, *p: example.model(p, t), t, y, example.TRUTH)
    for got, expected in zip(example.fit(t, y), wanted):
        np.testing.assert_allclose(got, expected, rtol=1e-2, atol=1e-8)


def test_the_error_of_a_derived_quantity_is_its_scatter_over_experiments():
    fits = [example.fit(*example.measurements(seed), start=example.TRUTH) for seed in range(100)]
    values, errors = zip(*(example.with_error(example.quality_factor, *fit) for fit in fits))
    assert 0.8 < np.std(values) / np.mean(errors) < 1.2


def test_it_prints_a_line_for_each_quantity(capsys):
    example.main()
    assert capsys.readouterr().out.count("+-") == 5
