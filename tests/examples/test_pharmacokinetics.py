"""The example that fits a drug's absorption and clearance."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PATH = Path(__file__).parents[2] / "examples/pharmacokinetics.py"
example = SimpleNamespace(**runpy.run_path(str(PATH)))


def test_the_errors_cover_the_truth_and_agree_with_differences(tmp_path, capsys):
    example.main(tmp_path / "drug.png")
    found, errors = np.array(re.findall(r"([\d.]+) \+- ([\d.]+)", capsys.readouterr().out), float).T
    assert np.all(abs(found - example.TRUTH) < 3 * errors)
    assert (tmp_path / "drug.png").stat().st_size

    def logs(parameters):
        return np.log(example.concentration(parameters, example.TIMES))

    slopes = np.array(
        [(logs(found + h) - logs(found - h)) / (2 * h.sum()) for h in np.diag(found / 100)]
    )
    variance = np.sum((logs(found) - np.log(example.measurements())) ** 2) / 10
    wanted = np.sqrt(np.diag(variance * np.linalg.inv(slopes @ slopes.T)))
    np.testing.assert_allclose(errors, wanted, 0.1)
