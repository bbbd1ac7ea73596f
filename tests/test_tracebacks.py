"""In IPython, an error of algrad's shows the user's frames, and the rest on request."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "setup": """import sys, traceback
import numpy as np
hooks = lambda: (sys.excepthook, get_ipython().showtraceback, get_ipython().custom_exceptions)
before = hooks()
import algrad as ag

def layer(w):
    return np.ones((2, 3)) @ w

def loss(w):
    return np.sum(layer(w))

def wrapped():
    try:
        ag.grad(loss)(np.ones(4))
    except ag.ShapeError as error:
        raise ag.UnsupportedError("the second") from error
""",
    "short": "ag.jit(ag.grad(loss))(np.ones(4))",
    "kept": "print(*(frame.name for frame in traceback.extract_tb(sys.last_value.__traceback__)))",
    "whole": "%xmode Verbose\n%tb\n%xmode Context",
    "chained": "wrapped()",
    "hooks": "hooks() == before",
}


@pytest.fixture(scope="module")
def shown():
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS.values())])
    NotebookClient(notebook, allow_errors=True).execute()

    def text(output):
        lines = output.get("traceback") or [output.get("text") or output.data["text/plain"]]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))

    return {name: "".join(map(text, cell.outputs)) for name, cell in zip(CELLS, notebook.cells)}


def test_only_the_users_frames_are_shown(shown):
    places = re.findall(r"^(?:Cell|File) [^,]*, line \d+|^File .*", shown["short"], re.MULTILINE)
    assert places == ["Cell In[2], line 1", "Cell In[1], line 11", "Cell In[1], line 8"]


def test_the_message_names_the_cell_and_not_its_made_up_file(shown):
    assert "Cell In[1], line 8   return np.ones((2, 3)) @ w" in shown["short"]


def test_the_way_to_the_whole_traceback_is_given_and_works(shown):
    assert "%xmode Verbose, then %tb" in shown["short"]
    assert "dispatch.py" in shown["whole"] and "bind" in shown["kept"].split()


def test_a_cause_is_shortened_too(shown):
    assert "ShapeError" in shown["chained"] and "the second" in shown["chained"]
    assert "File " not in shown["chained"]


def test_no_hook_is_installed(shown):
    assert shown["hooks"] == "True"
