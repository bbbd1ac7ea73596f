"""The examples on every page run: `python` blocks as code, and `pycon` blocks as doctests."""

import doctest
import sys
from pathlib import Path
from types import ModuleType

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def examples_in(page):
    """The language, the number of lines before it and the text of each block that should run."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    fences = [token for token in tokens if token.type == "fence"]
    return [(t.info, t.map[0] + 1, t.content) for t in fences if t.info in ("python", "pycon")]


def run_page(page, monkeypatch):
    """Run a page's examples in order, in one module."""
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for language, line, text in examples_in(page):
        if language == "python":
            # With the page's own line numbers, errors and pictures can quote the source.
            exec(compile("\n" * line + text, page, "exec"), vars(module))
            continue
        # doctest finds a function's source by this name, so no two blocks may share one.
        name = f"{page.name}:{line}"
        test = doctest.DocTestParser().get_doctest(text, {}, name, str(page), line)
        test.globs, report = vars(module), []
        if runner.run(test, out=report.append, clear_globs=False).failed:
            pytest.fail("".join(report), pytrace=False)


@pytest.mark.parametrize("page", [p for p in PAGES if examples_in(p)], ids=lambda p: p.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_page(page, monkeypatch)


def test_a_wrong_output_on_a_page_is_caught(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(pytest.fail.Exception, match=r"line 6(?s:.*)Got:\s+2"):
        run_page(page, monkeypatch)
