"""Pictures and errors in a live JupyterLab, started as by `make notebooks`, in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbconvert
import nbformat
import pytest

COURSE = Path(__file__).parents[2] / "notebooks"
CELLS = [
    "import numpy as np\nimport algrad as ag\n\ndef f(x, y):\n    q = x / y\n    return q * x",
    "ag.explain(f, 6.0, 2.0)",
    "ag.draw(f, 6.0, 2.0)",
    "'the cell after'",
]
RULE = "∇x += ∇q / y = 6 / 2 = 3"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = shutil.copytree(COURSE, tmp_path_factory.mktemp("lab") / "notebooks")
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "trial.ipynb")
    return folder


@pytest.fixture(scope="module")
def page(course):
    """A browser's tab on a server of its own, with none of the user's settings."""
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    homes = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    environment = os.environ | {name: str(course.parent / name) for name in homes}
    environment["JUPYTER_TOKEN"] = token = secrets.token_hex()
    options = [
        f"--config={course / '.lab' / 'config.py'}",
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        # These three would otherwise go to the internet.
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], env=environment)
    try:
        runtime = course.parent / "JUPYTER_RUNTIME_DIR"
        about = wait_for(lambda: "".join(x.read_text() for x in runtime.glob("jpserver-*.json")))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            url, size = json.loads(about)["url"], {"width": 1300, "height": 1600}
            context = browser.new_context(base_url=url, viewport=size)
            context.set_default_timeout(120_000)
            tab = context.new_page()
            tab.goto(f"/?token={token}")
            yield tab
    finally:
        server.terminate()
        server.wait()


def choose(page, menu, *labels):
    """Go through the menus. They close whenever the notebook takes the focus, so try again."""
    from playwright.sync_api import TimeoutError

    def went_through():
        page.keyboard.press("Escape")
        try:
            page.locator(".lm-MenuBar-itemLabel").get_by_text(menu, exact=True).click()
            for label in labels:
                item = page.locator(".lm-Menu-itemLabel").get_by_text(label, exact=True)
                item.click(timeout=10_000)
        except TimeoutError:
            return False
        return True

    wait_for(went_through)


def open_notebook(page, name):
    page.locator(".jp-DirListing-itemText").get_by_text(name).dblclick()
    return page.get_by_role("tabpanel", name=name)


def is_saved_with_outputs(path):
    return "algrad-stepper" in (text := path.read_text(encoding="utf-8")) and "image/png" in text


@pytest.fixture(scope="module")
def first_screen(page):
    page.locator(".jp-MarkdownViewer h1").wait_for()
    page.locator(".jp-DirListing-itemText").first.wait_for()
    return page.locator("#main").inner_text()


@pytest.fixture(scope="module")
def trial(page, first_screen):
    """The trial notebook, open and run."""
    notebook = open_notebook(page, "trial.ipynb")
    page.get_by_text("| Idle").wait_for()
    choose(page, "Run", "Run All Cells")
    notebook.locator(".jp-OutputArea-output").get_by_text("the cell after").wait_for()
    return notebook


@pytest.fixture
def saved(page, trial, course):
    """The trial's file, after a click on the stepper and Ctrl+S."""
    trial.locator("algrad-stepper .next").click()
    # An earlier test may have saved the file, and this save empties it for a moment.
    with page.expect_response(lambda x: x.request.method == "PUT" and "trial.ipynb" in x.url):
        page.keyboard.press("ControlOrMeta+s")
    wait_for(lambda: is_saved_with_outputs(course / "trial.ipynb"), 30)
    return course / "trial.ipynb"


def test_it_opens_on_the_rendered_index_and_lists_the_lessons_first(page, first_screen):
    assert "A course in automatic differentiation" in first_screen and "](" not in first_screen
    assert page.locator(".jp-DirListing-itemText").first.inner_text().startswith("01-")


def test_the_stepper_takes_the_place_of_the_table(trial):
    assert trial.locator("algrad-stepper .next").is_visible()
    assert not any(rule.is_visible() for rule in trial.get_by_text(RULE).all())


def test_the_stepper_takes_its_own_keys_and_leaves_the_rest(page, trial, saved):
    step, active = trial.locator("algrad-stepper output"), trial.locator(".jp-Cell.jp-mod-active")
    for key, number in [("End", 3), ("ArrowLeft", 2), ("Home", 0), ("ArrowRight", 1), ("Enter", 2)]:
        page.keyboard.press(key)
        assert step.inner_text() == f"{number} / 3"
        assert CELLS[1] in active.inner_text()
    page.keyboard.press("Shift+Enter")
    active.get_by_text(CELLS[2]).wait_for()


def test_export_to_html_shows_the_table_and_no_code(page, saved):
    with page.expect_download() as download:
        choose(page, "File", "Save and Export Notebook As", "HTML")
        page.locator(".jp-Dialog .jp-mod-accept").click()
    download.value.save_as(path := saved.with_name("exported.html"))
    exported = page.context.browser.new_page(offline=True)
    exported.goto(path.as_uri())
    assert exported.locator("td").get_by_text(RULE).is_visible()
    text = exported.locator("body").inner_text()
    assert "<" not in text and "{" not in text
    assert exported.locator(".jp-RenderedSVG img").count() == 1


def test_an_export_that_keeps_scripts_has_a_working_stepper(page, saved):
    path = saved.with_name("whole.html")
    path.write_text(nbconvert.HTMLExporter().from_filename(str(saved))[0], encoding="utf-8")
    exported = page.context.browser.new_page(offline=True)
    exported.goto(path.as_uri())
    exported.locator("algrad-stepper .last").click()
    assert exported.locator("algrad-stepper output").inner_text() == "3 / 3"


def test_a_notebook_that_is_not_trusted_shows_its_graph_and_its_steps(page, saved):
    # A change of any kind breaks the signature by which the server knows a notebook as its own.
    text = saved.read_text(encoding="utf-8").replace("the cell after", "from elsewhere")
    saved.with_name("untrusted.ipynb").write_text(text, encoding="utf-8")
    page.locator('jp-button[data-command="filebrowser:refresh"]').click()
    notebook = open_notebook(page, "untrusted.ipynb")
    notebook.locator(".jp-OutputArea-output").get_by_text("from elsewhere").wait_for()
    assert notebook.locator(".jp-RenderedImage img").evaluate("x => x.naturalWidth") > 300
    notebook.get_by_text(RULE).wait_for()
    assert not notebook.locator("algrad-stepper").count()
    shown = " ".join(notebook.locator(".jp-OutputArea-output").all_inner_texts())
    assert "<Drawing" not in shown and "JavaScript" not in shown
