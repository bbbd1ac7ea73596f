"""What a release has pickled opens for ever, and gives the results that it gave then.

tests/support/make_pickles.py wrote the files beside this one. They are never written again.
"""

import json
import os
import pickle
import subprocess
import sys
import tarfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pickle_uses
import pytest

import algrad as ag

HERE = Path(__file__).parent
RELEASES = ["0.1.0", "0.2.0"]


def read(release):
    with tarfile.open(HERE / f"pickles-{release}.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    results = json.loads(files.pop("results.json"))
    return {(release, name): (files[name], results[name]) for name in results}


STORED = {key: entry for release in RELEASES for key, entry in read(release).items()}


def assert_matches(got, expected, tolerance=1e-9, where="result"):
    assert type(got) is type(expected), where
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), where
        tolerance = 1e-5 if expected.get("dtype") == "float32" else tolerance
        for key in expected:
            assert_matches(got[key], expected[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(got) == len(expected), where
        for i, pair in enumerate(zip(got, expected)):
            assert_matches(*pair, tolerance, f"{where}[{i}]")
    elif isinstance(expected, float):
        assert got == pytest.approx(expected, rel=tolerance, abs=tolerance), where
    else:
        assert got == expected, where


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_pickle_gives_the_results_of_its_release(release, name):
    if name.startswith("sharded/"):
        pytest.importorskip("dask.array")
    pickled, expected = STORED[release, name]
    assert_matches(pickle_uses.results(name, pickled), expected)


FRESH = """
import json, sys, pickle_uses
print(json.dumps(pickle_uses.results(sys.argv[1], sys.stdin.buffer.read())))
"""


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["differentiate/scipy ufunc", "differentiate/distribution"])
def test_a_stored_pickle_needs_no_earlier_import(release, name):
    pickled, expected = STORED[release, name]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(
        [sys.executable, "-c", FRESH, name], input=pickled, env=env, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    assert_matches(json.loads(run.stdout), expected)


@pytest.mark.parametrize("release", RELEASES)
def test_public_functions_and_classes_keep_the_names_that_they_were_pickled_by(release):
    def is_kept(namespace, module, entry):
        public, qualified = entry.split("=")[0], entry.split("=")[-1]
        try:
            found = pickle.loads(f"c{module}\n{qualified}\n.".encode())  # one GLOBAL opcode
        except (ImportError, AttributeError):
            return False
        return found is getattr(import_module(namespace), public)

    lines = map(str.split, (HERE / f"names-{release}.txt").read_text().splitlines())
    names = [(namespace, module, x) for namespace, module, *entries in lines for x in entries]
    assert len(names) > 300
    assert [name for name in names if not is_kept(*name)] == []


def test_formulas_of_the_first_release_open_and_evaluate():
    def deep(x, A):
        for _ in range(4):
            x = np.tanh(A @ x)
        return np.sum(x) / (x @ x)

    formulas = pickle.loads((HERE / "formulas-0.1.0.pickle").read_bytes())
    x, A = np.array([0.5, -0.2]), np.array([[1.0, 0.3], [-0.4, 2.0]])
    gradient, scalar = ag.from_sympy(formulas, "x", "A")(x, A)
    assert gradient == pytest.approx(ag.grad(deep)(x, A))
    assert scalar == pytest.approx(0.5 * np.linalg.det(A + A.T))
