"""Every notebook runs from the top, its exercises are open, and the solutions pass their checks."""

import re
import runpy
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

COURSE = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(path.name for path in COURSE.glob("*.ipynb"))
VERDICT = re.compile(r"^(Correct\.|Not answered yet\.|Not right yet)", re.MULTILINE)

check_answer = runpy.run_path(COURSE / "course.py")["check_answer"]


def verdicts_of_a_run(name, folder):
    """What the checks print when the notebook runs in a copy of the course."""
    path = shutil.copytree(COURSE, folder / "notebooks") / name
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return VERDICT.findall("".join(output.get("text", "") for output in outputs))


def count_of_checks(name):
    cells = nbformat.read(COURSE / name, as_version=4).cells
    return sum(cell.source.count("check_answer(") for cell in cells if cell.cell_type == "code")


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_leaves_its_exercises_open(name, tmp_path):
    assert set(verdicts_of_a_run(name, tmp_path)) == {"Not answered yet."}


@pytest.mark.parametrize("name", LESSONS)
def test_a_solution_passes_every_check(name, tmp_path):
    verdicts = verdicts_of_a_run(f"solutions/{name}", tmp_path)
    assert set(verdicts) == {"Correct."}
    assert len(verdicts) >= count_of_checks(name)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_indexed_and_says_what_it_teaches_and_assumes(name):
    assert f"({name})" in (COURSE / "README.md").read_text(encoding="utf-8")
    opening = nbformat.read(COURSE / name, as_version=4).cells[0].source.lower()
    assert opening.startswith("# ") and "teaches" in opening and "assumes" in opening


@pytest.mark.parametrize("name", LESSONS + [f"solutions/{name}" for name in LESSONS])
def test_a_notebook_is_stored_small_with_outputs_and_no_local_paths(name):
    text = (COURSE / name).read_text(encoding="utf-8")
    cells = [cell for cell in nbformat.reads(text, as_version=4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert len(text) < 500_000
    assert not re.search(r"site-packages|/tmp/|/home/|/root/", text)
    assert str(COURSE.parent) not in text


@pytest.mark.parametrize(
    ("answer", "expected", "verdict"),
    [
        (None, 1.0, "Not answered yet."),
        ((..., 2.0), (1.0, 2.0), "Not answered yet."),
        (0.1 + 0.2, 0.3, "Correct."),
        (0.0, 1e-20, "Not right yet"),
        ([1.0, 1e-17], np.array([1.0, 0.0]), "Correct."),
        (1.0, np.ones(3), "Not right yet"),
        ({"w": [1, 2]}, {"w": (1, 2)}, "Correct."),
        ("forward", "reverse", "Not right yet"),
        ("text", 1.0, "Not right yet"),
        (np.cos, lambda f: f(0.0) == 1, "Correct."),
        (np.cos, lambda f: f(), "Not right yet"),
    ],
)
def test_check_answer(answer, expected, verdict, capsys):
    check_answer(answer, expected)
    assert capsys.readouterr().out.startswith(verdict)
