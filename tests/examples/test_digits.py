"""What `make demo` runs."""

import runpy
from pathlib import Path


def test_the_demo_finds_its_mistake_and_learns(capsys):
    accuracy = runpy.run_path(str(Path(__file__).parents[2] / "examples/digits.py"))["main"]()
    printed = capsys.readouterr().out
    assert accuracy > 0.95
    assert "(batch, 64) -> (batch, 48)" in printed and "48 is not 10" in printed
