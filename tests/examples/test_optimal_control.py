"""The example that swings a pendulum up."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.integrate import solve_ivp

PATH = Path(__file__).parents[2] / "examples/optimal_control.py"
example = SimpleNamespace(**runpy.run_path(str(PATH)))


def test_the_torque_swings_a_simulated_pendulum_up():
    best = example.solve(400)
    times, torque = np.linspace(0, example.DURATION, 400), best.x.reshape(3, -1)[2]

    def rates(t, y):
        return example.rates(*y, np.interp(t, times, torque))

    end = solve_ivp(rates, (0, example.DURATION), [0, 0], rtol=1e-8).y[:, -1]
    assert best.success
    np.testing.assert_allclose(end, [np.pi, 0], atol=0.02)


def test_it_draws_the_path_and_counts_the_entries(tmp_path, capsys):
    example.main(tmp_path / "swing.png", 50)
    assert f"with {10 * 49 + 4} entries" in capsys.readouterr().out
    assert (tmp_path / "swing.png").stat().st_size
