import builtins
import importlib
import sys
import textwrap

import pytest


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Writes a package `lib`, from the source of its `__init__` and submodules, and imports it."""

    def make(source="", **submodules):
        (tmp_path / "lib").mkdir()
        for name, text in {"__init__": source, **submodules}.items():
            (tmp_path / "lib" / f"{name}.py").write_text(textwrap.dedent(text))
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("lib")

    hooks = builtins.__import__, sys.meta_path, list(sys.meta_path)
    yield make
    for name in [name for name in sys.modules if name.partition(".")[0] == "lib"]:
        del sys.modules[name]
    assert hooks == (builtins.__import__, sys.meta_path, list(sys.meta_path))
    assert hooks[1] is sys.meta_path
