"""The manual builds without a warning, and its reference is complete."""

import subprocess
import sys
from pathlib import Path

import algrad as ag

DOCS = Path(__file__).parents[1] / "docs"


def test_the_manual_builds_and_describes_every_public_name(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "-q", DOCS, tmp_path]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    reference = (tmp_path / "api.html").read_text(encoding="utf-8")
    names = [f"algrad.{name}" for name in ag.__all__ if name != "nn"]
    names += [f"algrad.nn.{name}" for name in ag.nn.__all__]
    assert [name for name in names if f'id="{name}"' not in reference] == []
