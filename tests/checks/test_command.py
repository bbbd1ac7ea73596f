"""`algrad check`, and `pytest --algrad`."""

import json
import subprocess
import sys

import pytest

from algrad.checks.command import main

SOURCE = """\
from typing import Annotated
import numpy as np
print("importing")

def loss(w, x, y):
    return np.mean((x @ w - y) ** 2)

def good(x: Annotated[np.ndarray, "n d"]) -> Annotated[np.ndarray, "d"]:
    return x.sum(axis=0)

def bad(x: Annotated[np.ndarray, "a b"]):
    return x @ x

def branches(x: Annotated[np.ndarray, "n"]):
    return [x, -x][x.argmax()]

class Net:
    def __init__(self, width, hidden=4):
        self.w = np.ones((width, hidden))
    def __call__(self, x, axis=1):
        return np.cumsum(x @ self.w, axis)

class Filter:
    def __init__(self):
        self.state = np.zeros(3)
    def update(self, how, z, shape=(-1,)):
        self.state += z if how == "add" else z @ np.ones((2, 3))
        return self.state.reshape(shape)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "some_model.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("import numpy\nraise SystemExit(0)\n")
    (tmp_path / "plain.py").write_text("def f(x): return x\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        try:
            status = main(["check", *arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_one_function_with_specs(run):
    assert run("some_model.py:loss", "d", "n d", "n", "--size", "n=1000")[:2] == (0, "loss: ok\n")
    status, out, _ = run("some_model.py:loss", "--grad", "d", "d n", "n")
    assert status == 1 and out.startswith("some_model.py:6: error: matmul needs")
    assert "FLOPs" in run("some_model.py:good", "-v")[1]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["Net(8, hidden=2)", "n 8", "--out", "n 2"], 0, "Net: ok"),
        (["Net(8)", "n 7"], 1, "7 is not 8"),
        (["Net(8)", "n 8", "--independent", "n"], 0, "Net: ok"),
        (["Net(8)", "n 8", "--independent", "n", "--set", "axis=0"], 1, "can affect another"),
        (["Filter.update", "3", "--set", "how=add"], 0, "update: ok"),
        (["Filter().update", "3", "--set", "how=project"], 1, "3 is not 2"),
        (
            ["Filter.update", "3", "--set", "how=add", "--set", "shape=(3, 1)", "--out", "3 1"],
            0,
            "ok",
        ),
        (["Net", "n 8"], 2, "missing 1 required positional argument: 'width'"),
        (["Net(8", "n 8"], 2, "not an expression"),
        (["Net('a:b')", "n 8"], 2, "raised TypeError"),
        (["Filter", "3"], 2, "Its methods are: update"),
        (["Filter.step", "3"], 2, "Filter has no step"),
        (["Net(8)", "n 8", "--set", "axes=0"], 2, "no parameter axes"),
        (["Net(8)", "n 8", "--set", "axis"], 2, "NAME=VALUE"),
    ],
)
def test_a_class_with_its_arguments_and_settings(run, arguments, status, words):
    found, out, err = run(f"some_model.py:{arguments[0]}", *arguments[1:])
    assert found == status and words in out + err


def test_every_annotated_function(run):
    status, out, err = run("some_model.py", "--json", "--size", "d=3", "--assume", "a > 1")
    found = [(r["function"], r["ok"], r["complete"]) for r in json.loads(out)]
    assert found == [("good", True, True), ("bad", False, True), ("branches", False, False)]
    assert status == 1 and err == "importing\n"


def test_what_could_not_finish_exits_with_3(run):
    assert run("some_model.py:branches")[0] == 3
    status, _, err = run("broken.py")
    assert status == 3 and "line 2" in err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing.py"], "no file"),
        (["plain.py"], "no function"),
        (["some_model.py", "n"], "for one function"),
        (["some_model.py", "--size", "q=3"], "named q"),
        (["some_model.py:los"], "It defines: loss"),
        (["some_model.py:np"], "takes a function"),
        (["some_model.py:loss"], "no spec for"),
        (["some_model.py:loss", "d"], "do not fit"),
        (["some_model.py:loss", "d", "n *", "n"], "column 4"),
        (["some_model.py:good", "--size", "n"], "NAME=INTEGER"),
    ],
)
def test_misuse_exits_with_2(run, arguments, complaint):
    status, out, err = run(*arguments)
    assert status == 2 and complaint in err and not out


def in_fresh_python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


PYTEST = """
import os, sys, pytest
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
pytest.main(["-q", "-p", "algrad.checks.pytest_plugin", *{}])
print("numpy" in sys.modules)
"""


def test_the_plugin_is_inert_until_asked(tmp_path):
    (tmp_path / "some_model.py").write_text(SOURCE)
    out = in_fresh_python(PYTEST.format([]), tmp_path).stdout
    assert "no tests ran" in out and out.endswith("False\n")
    out = in_fresh_python(PYTEST.format(["--algrad"]), tmp_path).stdout
    assert "1 failed, 1 passed, 1 skipped" in out and "some_model.py:12: error" in out


def test_one_function_without_specs_does_not_hide_the_others(tmp_path, capsys):
    path = tmp_path / "partly_annotated.py"
    path.write_text(
        "from typing import Annotated\n"
        "def partly(x: Annotated[object, 'n'], k): return x * k\n"
        "def wrong(x: Annotated[object, 'n']) -> Annotated[float, '']: return x + 1\n"
    )
    assert main(["check", str(path)]) == 1
    out, err = capsys.readouterr()
    assert ":3: error:" in out and "partly: there is no spec for the parameter k" in err
