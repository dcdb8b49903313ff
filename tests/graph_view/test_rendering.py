"""Scenes as SVG, as PNG and on matplotlib axes."""

from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure

import workbench as wb
from workbench.views.painter import to_png
from workbench.views.scene import Group, Image, Rect, Scene, Text
from workbench.views.svg import to_svg
from workbench.views.text import format_bytes, format_ns, shorten, text_width
from workbench.views.theme import palette, rgb

AWKWARD = '<script>&"$\\frac{$ 猫'
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def pixels(png):
    return np.array(PIL.Image.open(BytesIO(png)).convert("RGB"))


def test_groups_move_scale_and_clip_and_images_stand_upright():
    image = Image(0, 0, 10, 20, np.array([[RED], [BLUE]], np.uint8))
    drawn = pixels(to_png(Scene(60, 60, [Group([image], 10, 10, 2, clip=(20, 30))]), scale=1))
    assert [tuple(drawn[y, 20]) for y in (5, 15, 35, 45)] == [WHITE, RED, BLUE, WHITE]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_named_colours_follow_the_theme(theme):
    scene, colours = Scene(20, 20, [Rect(0, 0, 10, 20, fill="blue")]), palette(theme)
    drawn = pixels(to_png(scene, theme, 1))
    assert (tuple(drawn[10, 5]), tuple(drawn[10, 15])) == (rgb(colours["blue"]), rgb(colours["paper"]))
    assert colours["blue"] in to_svg(scene, theme)


def test_text_stays_text():
    scene = Scene(200, 20, [Text(0, 10, AWKWARD + "\0", key=AWKWARD, tip=AWKWARD)])
    (text,) = ElementTree.fromstring(to_svg(scene, None))
    assert (text.text, text.get("data-key"), text.get("data-tip")) == (AWKWARD + "�", AWKWARD, AWKWARD)
    assert pixels(to_png(scene)).min() < 100  # matplotlib would refuse it as mathematics


@pytest.mark.parametrize("bold", [False, True])
def test_drawn_text_is_as_wide_as_it_was_measured(bold):
    words = "BatchNormalization 1x64x112"
    drawn = pixels(to_png(Scene(400, 30, [Text(200, 15, words, size=20, bold=bold, anchor="middle")]), scale=1))
    inked = np.flatnonzero(drawn.min(axis=(0, 2)) < 200)
    assert inked[-1] - inked[0] == pytest.approx(text_width(words, 20, bold=bold), rel=0.05)
    assert (inked[-1] + inked[0]) / 2 == pytest.approx(200, abs=3)


def test_a_scene_draws_on_axes_in_their_coordinates():
    figure = Figure((2, 1), dpi=100)
    ax = figure.add_axes((0, 0, 1, 1))
    assert wb.show(Scene(20, 10, [Rect(0, 0, 10, 5, fill="#ff0000")]), ax=ax) is ax
    figure.savefig(file := BytesIO(), format="png")
    assert [tuple(pixels(file.getvalue())[y, x]) for x, y in [(50, 25), (150, 25), (50, 75)]] == [RED, WHITE, WHITE]


def test_saving_and_showing_say_what_is_wrong(tmp_path):
    widget = wb.show(Scene(10, 10, []))
    for path, theme, message in [
        ("x.jpg", "light", r"\.svg or \.png"),
        ("no/x.svg", "light", "cannot write"),
        ("x.png", "pink", "theme must"),
    ]:
        with pytest.raises(wb.InputError, match=message):
            widget.save(tmp_path / path, theme=theme)
    with pytest.raises(wb.InputError, match=r"wb\.show\(wb\.load"):
        wb.show("model.onnx")


def test_an_error_in_an_observer_shows_in_the_widget():
    widget = wb.show(Scene(10, 10, []))
    widget.observe(lambda change: 1 / 0, "selected")
    widget.set_state({"selected": "conv"})
    assert widget._error.startswith("ZeroDivisionError: division by zero")


def test_wording():
    assert [format_ns(n) for n in (12, 999.6, 1_234_000, 2e12)] == ["12 ns", "1.00 µs", "1.23 ms", "2000 s"]
    assert format_bytes(102_400_000) == "102 MB"
    assert [shorten("0123456789", 40, 10, keep_end=end) for end in (False, True)] == ["01234…", "…56789"]
