"""Every notebook runs from the top, its exercises are open, and the solutions pass their checks."""

import importlib
import re
import shutil
import symtable
from collections import Counter
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import algrad as ag

COURSE = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(path.name for path in COURSE.glob("*.ipynb"))
VERDICT = re.compile(r"^Exercise ([\d.]+), .*: (Correct|Not answered yet|Not right yet)\.$", re.M)


def sources(name, kind):
    cells = nbformat.read(COURSE / name, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == kind]


def exercises(name):
    return re.findall(r"\*\*Exercise ([\d.]+)\.\*\*", "".join(sources(name, "markdown")))


def verdicts_of_a_run(name, folder):
    """What the checks print when the notebook runs in a copy of the course."""
    path = shutil.copytree(COURSE, folder / "notebooks") / name
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "error" not in [output.output_type for output in outputs]  # as from a failed display
    return VERDICT.findall("".join(output.get("text", "") for output in outputs))


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_leaves_its_exercises_open(name, tmp_path):
    assert len(exercises(name)) >= 3
    assert verdicts_of_a_run(name, tmp_path) == [(x, "Not answered yet") for x in exercises(name)]


@pytest.mark.parametrize("name", LESSONS)
def test_a_solution_passes_every_check(name, tmp_path):
    verdicts = verdicts_of_a_run(f"solutions/{name}", tmp_path)
    assert verdicts == [(label, "Correct") for label in exercises(name)]


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_numbered_indexed_and_linked_to_the_next(name):
    number, texts = LESSONS.index(name) + 1, sources(name, "markdown")
    assert f"({name})" in (COURSE / "README.md").read_text(encoding="utf-8")
    assert texts[0].startswith(f"# {number}. ")
    assert "What this teaches" in texts[0] and "What it assumes" in texts[0]
    links = re.findall(r"\]\(([\w./-]+)\)", texts[-1])
    assert links == [*LESSONS[number : number + 1], f"solutions/{name}", "README.md"]


@pytest.mark.parametrize("name", LESSONS)
def test_no_cell_rebinds_a_name_that_another_relies_on(name):
    # Otherwise an earlier cell fails, or says something else, when a student runs it again.
    bindings, shared = Counter(), set()
    for source in sources(name, "code"):
        scopes = [symtable.symtable(source, name, "exec")]
        bound = {x.get_name() for x in scopes[0].get_symbols() if x.is_local()}
        for scope in scopes:
            scopes += scope.get_children()
            shared |= {x.get_name() for x in scope.get_symbols() if x.is_global()} - bound
        bindings.update(bound)
    assert not {variable for variable in shared if bindings[variable] > 1}


@pytest.mark.parametrize("name", LESSONS + [f"solutions/{name}" for name in LESSONS])
def test_a_notebook_is_stored_small_with_outputs_and_no_local_paths(name):
    text = (COURSE / name).read_text(encoding="utf-8")
    cells = [cell for cell in nbformat.reads(text, as_version=4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert len(text) < 500_000
    assert not re.search(r"site-packages|/tmp/|/home/|/root/", text)
    assert str(COURSE.parent) not in text


@pytest.fixture
def verdict(monkeypatch, capsys):
    monkeypatch.syspath_prepend(COURSE)
    check_answer = importlib.import_module("course").check_answer

    def printed(label, *answers):
        check_answer(label, *answers)
        return capsys.readouterr().out

    return printed


def test_an_answer_that_raises_gets_its_line_and_a_hint_and_no_traceback(verdict):
    def descend(f, w):
        return w[7]

    text = verdict("1.3", descend)
    assert text.startswith("Exercise 1.3, gradient descent: Not right yet.")
    assert "IndexError" in text and "return w[7]" in text and "Hint: In a loop" in text


@pytest.mark.parametrize("junk", ["text", 12345.0, [1, [2]], lambda *_: "text", lambda: 1 / 0])
def test_no_check_raises_or_accepts_junk(junk, verdict):
    for label, exercise in importlib.import_module("checking").EXERCISES.items():
        text = verdict(label, *[junk] * exercise.check.__code__.co_argcount)
        assert "Not right yet" in text and text.endswith(f"Hint: {exercise.hint}\n")


def through_a_helper(f, x):
    return ag.jacobian(f)(x)


def unrolled_balances(deposits):
    balances = [deposits[0]]
    for deposit in deposits[1:]:
        balances.append(1.05 * balances[-1] + deposit)
    return np.stack(balances)


@pytest.mark.parametrize(
    ("label", "answer", "reason"),
    [
        ("1.4", lambda f, w: ag.grad(f)(w), "without ag.grad"),
        ("3.2", lambda f, x: through_a_helper(f, x), "without ag.jacobian"),
        ("3.3", lambda f, x, v: ag.hvp(f)(x, v), "without ag.hvp"),
        ("4.2", "n == 3", "n = 6 works"),
        ("4.3", lambda a, b, v: a @ b @ v, "FLOPs"),
        ("6.2", lambda x: 1000 + np.log(np.sum(np.exp(x - 1000))), "The value at [1. 2. 3.]"),
        ("6.4", lambda x: x + 0.3, "The value at -1.2"),
        ("9.1", lambda x: np.stack([v if v > 0 else 0 * v for v in x]), "ag.check says"),
        ("9.4", unrolled_balances, "the task is to use scan"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_answer_that_skips_the_point_is_not_accepted(label, answer, reason, verdict):
    text = verdict(label, answer)
    assert "Not right yet" in text and reason in text
