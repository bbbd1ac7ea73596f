"""The stepper in headless Chromium, and the table that is left where scripts cannot run."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import algrad as ag

AWKWARD = "</script><img src=x onerror=\"document.title='ran'\">&amp;_"

# Uses the page as a reader would, and leaves what it saw after each action in the page's title.
READER = """<script>
const steppers = [...document.querySelectorAll("algrad-stepper")];
const [first, second, third, fourth, fifth] = steppers.map(s => s.shadowRoot);
const texts = (root, selector) => [...root.querySelectorAll(selector)].map(x => x.textContent);
const look = (root) => ({
  step: root.querySelector("output").textContent,
  current: texts(root, ".box.current .name"),
  edges: root.querySelectorAll(".edge.current").length,
  rules: texts(root, ".panel > .equation"),
  soFar: texts(root, "footer code"),
  images: root.querySelectorAll("img").length + document.images.length,
});
const click = (root, selector) => {
  root.querySelector(selector).dispatchEvent(new MouseEvent("click", { bubbles: true }));
  return look(root);
};
const press = (root, key) => {
  root.querySelector(".next").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return look(root);
};
const seen = {
  start: look(first), before: click(first, ".back"), next: click(first, ".next"),
  right: press(first, "ArrowRight"), end: press(first, "End"), after: click(first, ".next"),
  left: press(first, "ArrowLeft"), home: press(first, "Home"), box: click(first, ".box.result"),
  other: look(second), forward: click(second, ".last"), awkward: click(third, ".next"),
  folded: click(fourth, ".box.fold"),
  font: fifth.querySelector(".name").getScreenCTM().a * 12,
  name: third.querySelector("strong").textContent,
  colours: [first, second].map(root => getComputedStyle(root.querySelector(".name")).fill),
  fraction: (click(first, ".next"), first.querySelector("mfrac") instanceof MathMLElement),
};
document.title = JSON.stringify(seen);
</script>"""


def f(x, y):
    q = x / y
    return q * x


def orbit(x, steps):
    for _ in range(steps):
        x = np.sin(x) + 0.1
    return x


def awkward():
    def g(p):
        return p[AWKWARD] * 2  # </code><img src=x>

    g.__name__ = AWKWARD
    return ag.explain(g, {AWKWARD: 1.0})


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    ag.explain(f, 6.0, 2.0).save(page := folder / "page.html")
    dark = (
        f'<div style="color: white">{ag.explain(f, 6.0, 2.0, mode="forward")._repr_html_()}</div>'
    )
    others = awkward(), ag.explain(orbit, 0.5, 200), ag.explain(orbit, 0.5, 30)
    with page.open("a", encoding="utf-8") as file:
        file.write(dark + "".join(x._repr_html_() for x in others) + READER)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # or it refuses to start
    command = [
        browser,
        *flags,
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom.stdout)[1]))


def test_buttons_and_keys_move_and_stop_at_the_ends(seen):
    actions = ["start", "before", "next", "right", "end", "after", "left", "home", "box"]
    assert [seen[action]["step"] for action in actions] == [f"{n} / 3" for n in "001233201"]


def test_a_step_highlights_its_node_and_shows_its_rule(seen):
    assert (seen["next"]["current"], seen["next"]["edges"]) == (["f"], 2)
    assert seen["next"]["rules"] == ["∇q+=∇f·x=1·6=6", "∇x+=∇f·q=1·3=3"]
    assert seen["right"]["current"] == ["q"] and seen["fraction"]


def test_the_gradient_so_far_grows_and_is_undone(seen):
    assert seen["next"]["soFar"] == ["∇x = 3", "∇y = …"]
    assert seen["end"]["soFar"] == ["∇x = 6", "∇y = \N{MINUS SIGN}9"]
    assert seen["home"] == seen["start"]


def test_a_second_stepper_is_independent_and_runs_forward(seen):
    assert seen["other"]["step"] == "0 / 3"
    assert seen["forward"]["soFar"] == ["δf = 6"]


def test_it_takes_its_colours_from_the_page(seen):
    assert seen["colours"][0] != seen["colours"][1] == "rgb(255, 255, 255)"


def test_a_click_on_a_fold_goes_to_its_one_step(seen):
    assert seen["folded"]["step"] == "3 / 6"
    assert seen["folded"]["current"] == ["repeated 198\N{MULTIPLICATION SIGN}"]
    assert seen["folded"]["edges"] == 1


def test_the_text_of_a_wide_graph_stays_readable(seen):
    assert seen["font"] >= 11


def test_names_stay_text(seen):
    assert seen["name"] == f"Reverse mode through {AWKWARD}"
    assert f"p[{AWKWARD!r}]" in seen["awkward"]["rules"][0]
    assert seen["awkward"]["images"] == 0


def test_without_scripts_a_table_of_the_steps_is_all_that_is_left():
    markup = re.sub("(?s)<script>.*?</script>", "", ag.explain(f, 6.0, 2.0)._repr_html_())
    tags = set(re.findall(r"<([\w-]+)", markup))
    assert tags == {"algrad-stepper", "table", "tr", "td", "b", "div"}
    assert "∇x += ∇q / y = 6 / 2 = 3, so ∇x = 3 + 3 = 6" in re.sub("<[^>]*>", "", markup)


def test_nothing_is_fetched():
    markup = ag.explain(np.sin, 1.0)._repr_html_() + ag.draw(np.sin, 1.0).svg
    assert set(re.findall(r"https?://[\w./]+|src=|href=|url\(|@import", markup)) == {
        "http://www.w3.org/2000/svg"
    }
