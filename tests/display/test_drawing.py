"""What `draw` shows, read back from its SVG."""

import io
import itertools
import re
import sys
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest

import algrad as ag
import algrad.numpy as anp

SVG = "{http://www.w3.org/2000/svg}"
SCALE = np.array([1.0, 10.0])


def groups(drawing, kind):
    root = ElementTree.fromstring(drawing.svg)
    return [g for g in root.iter(f"{SVG}g") if kind in g.get("class").split()]


def lines(group):
    texts = group.iter(f"{SVG}text")
    return ["".join(text.itertext()).replace("\N{MINUS SIGN}", "-") for text in texts]


def boxes(drawing):
    """The further lines of each box, by its first."""
    return {lines(box)[0]: lines(box)[1:] for box in groups(drawing, "box")}


def edges(drawing):
    names = {box.get("data-node"): lines(box)[0].split()[0] for box in groups(drawing, "box")}
    return {(names[e.get("data-from")], names[e.get("data-to")]) for e in groups(drawing, "edge")}


def test_boxes_have_the_users_names_with_values_and_gradients():
    def area(width, height):
        half = width / 2
        total = half * height + width
        return total

    drawing = ag.draw(area, 3.0, 4.0)
    assert boxes(drawing) == {
        "width": ["3", "∇ 3"],
        "height": ["4", "∇ 1.5"],
        "half = width / 2": ["1.5", "∇ 4"],
        "v₁ = half · height": ["6", "∇ 1"],
        "total = v₁ + width": ["9", "∇ 1"],
    }
    assert edges(drawing) == {
        ("width", "half"),
        ("half", "v₁"),
        ("height", "v₁"),
        ("v₁", "total"),
        ("width", "total"),
    }


def test_trees_constants_and_arguments_that_are_not_followed():
    def loss(params, x):
        return np.sum(params["w"] * x * SCALE)

    shown = boxes(ag.draw(loss, {"w": np.ones(2, "float32")}, np.array([2.0, 3.0]), argnums=0))
    assert shown["params['w']"] == ["[1 1]", "float32[2]", "∇ [2 30]"]
    assert shown["x"] == ["[2 3]", "[2]"]
    assert shown["SCALE"] == ["[1 10]", "[2]"]


def test_a_callers_name_beats_its_callees_and_the_call_is_framed():
    def neuron(z):
        out = np.tanh(2 * z)
        return out

    def model(x):
        hidden = neuron(x + 1)
        return hidden * 3

    drawing = ag.draw(model, 0.0)
    names = ["x", "v₁ = x + 1", "v₂ = 2 · v₁", "hidden = tanh(v₂)", "model = hidden · 3"]
    assert list(boxes(drawing)) == names
    assert [lines(frame) for frame in groups(drawing, "frame")] == [["neuron"]]


def test_two_conditions_that_are_both_true_stay_apart():
    def f(x, y):
        first, second = x > 0, y > 0
        return np.where(first, x, 0) + np.where(second, y, 0)

    found = edges(ag.draw(f, 1.0, 2.0))
    assert {("first", "v₁"), ("second", "v₂")} <= found and ("second", "v₁") not in found


def test_a_scratch_array_is_shown_as_it_was_at_each_use():
    def f(x):
        scratch = np.ones(2)
        y = x * scratch
        scratch[:] = 5
        return np.sum(y * scratch)

    shown = boxes(ag.draw(f, np.ones(2)))
    assert (shown["scratch₁"][0], shown["scratch₂"][0]) == ("[1 1]", "[5 5]")


def test_writes_leave_earlier_values_and_gradients_right():
    def f(x):
        y = anp.zeros(2)
        y[0] = x
        y[1] = 2 * x
        return np.sum(y * y)

    shown = boxes(ag.draw(f, 3.0))
    assert shown["x"] == ["3", "∇ 30"]
    assert shown["y₂ = y₁ with [0] set to x"] == ["[3 0]", "[2]", "∇ [6 0]"]


def test_an_array_result_has_gradients_only_with_a_seed():
    assert "∇" not in ag.draw(np.square, np.ones(2)).svg
    assert boxes(ag.draw(lambda x: x**2, np.ones(2), seed=[1, 5]))["x"][-1] == "∇ [2 10]"


def test_a_gradient_function_is_drawn_with_its_backward_pass():
    drawing = ag.draw(ag.grad(lambda x: x**3), 2.0)
    assert boxes(drawing)["x"] == ["2", "∇ 12"]
    assert ["backward pass"] in [lines(frame) for frame in groups(drawing, "frame")]


def test_a_nan_is_flagged():
    with np.errstate(all="ignore"):
        drawing = ag.draw(lambda x: np.sum(np.log(x)), np.arange(-1.0, 9))
    assert '<text class="value alarm"' in drawing.svg and "1 of 10 nan" in drawing.svg


def test_a_long_loop_keeps_its_first_and_last_pass():
    def grow(x):
        for _ in range(3000):
            x = x * 1.001 + 1
        return x

    shown = boxes(ag.draw(grow, 1.0))
    assert len(shown) == 6
    assert "repeated 2998\N{MULTIPLICATION SIGN}: 5,996 operations" in shown
    assert shown["x"][1] == f"∇ {1.001**3000:.4g}"


def nested_loops(xs):
    def inner(x):
        for _ in range(5):
            x = np.sin(x) * xs[0]
        return x

    return sum(inner(x) + inner(-x) for x in xs)


def recursive(xs):
    return xs[0] * recursive(xs[1:]) if xs else 1.0


@pytest.mark.parametrize("max_boxes", [8, 15, 40, 100])
@pytest.mark.parametrize("f", [nested_loops, recursive, ag.grad(recursive)])
def test_any_run_fits_its_budget_without_overlap(f, max_boxes):
    drawing = ag.draw(f, [1.0] * 70, max_boxes=max_boxes)
    places = []
    for box in groups(drawing, "box"):
        x, y = map(float, re.findall(r"[-\d.]+", box.get("transform")))
        rect = box.find(f"{SVG}rect")
        places.append((x, y, x + float(rect.get("width")), y + float(rect.get("height"))))
    assert 2 < len(places) <= max_boxes
    for a, b in itertools.combinations(places, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_a_tangled_graph_keeps_every_edge_but_routes_only_the_short_ones():
    def dense(x):
        xs = [x]
        for _ in range(40):
            xs.append(np.sum(np.concatenate(xs), keepdims=True))
        return xs[-1]

    drawing = ag.draw(dense, np.ones(1), max_boxes=120)
    assert len(groups(drawing, "edge")) == 40 + 40 * 41 // 2
    assert 0 < len(groups(drawing, "far")) < 40 * 41 // 2


def test_layers_fold_by_their_class():
    rng = np.random.default_rng(0)
    model = ag.nn.Sequential(*(ag.nn.Linear(2, 2, rng=rng) for _ in range(3)))
    shown = boxes(ag.draw(lambda m: m(np.ones(2)).sum(), model, max_boxes=8))
    assert any(name.startswith(("Linear:", "Sequential:")) for name in shown)


@pytest.mark.parametrize("key", ["<script>&", "a_b\"'", "]]>\x00\n", "\\N{}"])
def test_names_stay_text(key):
    def f(p):
        return p[key] * 2

    f.__name__ = key
    assert f"p[{key!r}]" in boxes(drawing := ag.draw(f, {key: 1.0}))
    assert "<script" not in drawing.svg


def test_the_png_has_the_pictures_colours_and_text():
    data, metadata = ag.draw(lambda x: x * x, 3.0)._repr_mimebundle_()
    pixels = matplotlib.image.imread(io.BytesIO(data["image/png"]))[..., :3] * 255
    assert pixels.shape[1] == pytest.approx(1.5 * metadata["image/png"]["width"], abs=1)
    for colour in "#ffffff", "#1f2430", "#c2570c":  # the paper, a name and a gradient
        assert np.abs(pixels - list(bytes.fromhex(colour[1:]))).max(axis=-1).min() < 16


def test_a_wide_picture_scrolls_and_a_narrow_one_fits():
    def fan(x):
        for _ in range(6):
            x = np.sin(x)
        return np.stack([x * i for i in range(15)])

    for f, scrolls in (fan, True), (np.sin, False):
        _, metadata = ag.draw(f, 1.0)._repr_mimebundle_()
        assert [about["unconfined"] for about in metadata.values()] == [scrolls] * 2


def test_saving(tmp_path):
    drawing = ag.draw(np.sin, 1.0)
    drawing.save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8") == drawing._repr_svg_()
    with pytest.raises(ValueError, match=r"End the name with \.svg"):
        drawing.save(tmp_path / "graph.png")
    assert [path.name for path in tmp_path.iterdir()] == ["graph.svg"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.draw(np.sin(1.0)), "must be a function"),
        (lambda: ag.draw(np.sin, "n d"), "no number or array"),
        (lambda: ag.draw(np.sin, 1.0, argnums=1), "argnums names argument 1"),
        (lambda: ag.draw(np.sin, 1.0, max_boxes=5000), "from 8 to 120"),
        (lambda: ag.draw(np.sin, np.ones(2), seed=1.0), "shape of the result"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_without_pygraphviz_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match="pip install 'pygraphviz"):
        ag.draw(np.sin, 1.0)
