"""The course's `check_answer`, for the notebooks in this folder."""

import runpy
from pathlib import Path

check_answer = runpy.run_path(str(Path(__file__).parents[1] / "course.py"))["check_answer"]
