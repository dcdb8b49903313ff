"""Predictions as pictures. Places are worked out by hand, or read back from the pixels of the saved picture."""

import io
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import PIL.Image
import pytest
from fontTools.afmLib import AFM
from fontTools.agl import toUnicode
from matplotlib.figure import Figure

import workbench as wb
from tests.vision.made import raw_prediction
from workbench.views import scene
from workbench.views.painter import to_png
from workbench.views.svg import to_svg
from workbench.vision import Classification, Custom, Detections, Keypoints, Picture, Segmentation, Text

NASTY = "<b onclick='x'>$\\frac$ & a long name " * 6


def flattened(marks, x=0, y=0):
    """Each mark that is not a group, with its offset in the scene."""
    for mark in marks:
        if isinstance(mark, scene.Group):
            yield from flattened(mark.marks, x + mark.x, y + mark.y)
        else:
            yield mark, x, y


@cache
def adobe_widths(font):
    """Adobe's widths of a font's letters, in thousandths of its size, as matplotlib ships them."""
    metrics = AFM(Path(matplotlib.get_data_path(), "fonts", "pdfcorefonts", f"{font}.afm"))
    return {toUnicode(name): metrics[name][1] for name in metrics.chars()}


def printed_width(mark):
    """Not by the layout's own estimate. A letter that the font lacks is taken to be square."""
    widths = adobe_widths("Courier" if mark.mono else "Helvetica-Bold" if mark.bold else "Helvetica")
    return sum(widths.get(letter, 1000) for letter in mark.text) * mark.size / 1000


def words(widget):
    return [mark.text for mark, _, _ in flattened(widget.scene().marks) if isinstance(mark, scene.Text)]


def colour_at(widget, x, y):
    """The saved picture's colour at fractions of the photo's width and height."""
    photo = widget.scene().marks[0]
    with PIL.Image.open(io.BytesIO(to_png(widget.scene(), scale=1))) as picture:
        return picture.getpixel((int(photo.x + x * photo.width), int(photo.y + y * photo.height)))


def in_photo(widget, x, y):
    photo = widget.scene().marks[0]
    return (x - photo.x) / photo.width, (y - photo.y) / photo.height


def every_kind(image):
    raw = raw_prediction(
        [1, np.nan, np.inf], np.zeros((0, 4), np.float32), np.array(["a"]), image=image, labels=[NASTY] * 3
    )
    return [
        raw.noting(NASTY),
        Classification.of(raw, [0.7, 0.3, np.nan]),
        Detections.of(raw, [[0, 0, 0.5, 0.5], [0.9, 0.9, 1, 1]], [0.9, 0.8], [0, 1]),
        Detections.of(raw, np.zeros((0, 4)), []),
        Segmentation.of(raw, np.arange(100).reshape(10, 10)),
        Keypoints.of(raw, [[0.1, 0.2], [0.5, 0.5], [2, np.nan]], [0.9, 0.9, 0.1], [(0, 1), (1, 2)]),
        Picture.of(raw, np.zeros((100, 100, 3))),
        Text.of(raw, [("<", 0.9, 0.2), ("&", 0.4, 0.6)]),
        Text.of(raw, []),
        Custom.of(raw, f"{NASTY}\n" * 40),
    ]


@pytest.mark.parametrize(
    ("image", "width"), [((200, 400), 900), ((300, 200), 440), ((1, 1), 900), ((3, 900), 640), ((900, 3), 440)]
)
def test_every_kind_is_well_formed_with_no_text_off_the_page(image, width):
    for prediction in every_kind(image):
        widget = wb.show(prediction)
        widget._width = width
        drawn = widget.scene()
        for svg in (to_svg(drawn), widget._svg, widget._photo):
            assert "nan" not in " ".join(
                v
                for tag in ElementTree.fromstring(svg).iter()
                for k, v in tag.items()
                if k in ("x", "y", "cx", "width", "d")
            )
            assert "<b " not in svg
        for mark, x, y in flattened(drawn.marks):
            if isinstance(mark, scene.Text):
                room = printed_width(mark)
                left = x + mark.x - room * {"start": 0, "middle": 0.5, "end": 1}[mark.anchor]
                assert 0 <= left <= width - room and 0 < y + mark.y < drawn.height, (prediction, mark)


def test_bars_are_as_long_as_the_scores_and_guesses_are_named():
    raw = raw_prediction(labels="abcd", guessed=frozenset({"channels"}))
    widget = wb.show(Classification.of(raw, [0.1, 0.6, 0.05, 0.25]), top=3)
    assert words(widget)[2:] == ["b", "60.0%", "d", "25.0%", "a", "10.0%", "Guessed preprocessing: channels RGB"]
    bars = [mark.width for mark, _, _ in flattened(widget.scene().marks) if getattr(mark, "height", 0) == 6]
    assert np.divide(bars[1::2], bars[::2]) == pytest.approx([0.6, 0.25, 0.1])


def test_a_heat_map_is_brightest_where_the_heat_is_and_its_class_is_listed():
    heat = np.zeros((200, 400), np.float32)
    heat[:100, 300:] = 0.4
    prediction = Classification.of(raw_prediction(labels="abc"), [0.6, 0.3, 0.1])
    widget = wb.show(replace(prediction, heat=heat, heat_class=2), top=1)
    assert sum(colour_at(widget, 0.9, 0.2)) > 500 > 200 > sum(colour_at(widget, 0.2, 0.2))
    assert {"a", "c", "0 to 40 points"} <= set(words(widget)) and "b" not in words(widget)


def test_a_box_in_a_letterboxed_input_is_drawn_in_the_pictures_own_coordinates():
    # The 200 x 400 picture fills rows 25 to 75 of the 100 x 100 input.
    widget = wb.show(Detections.of(raw_prediction(fit="letterbox"), [[0.1, 0.5, 0.6, 0.7]], [0.9]))
    [box] = [mark for mark, _, _ in flattened(widget.scene().marks) if getattr(mark, "stroke_width", 0) == 2]
    corners = *in_photo(widget, box.x, box.y), *in_photo(widget, box.x + box.width, box.y + box.height)
    assert corners == pytest.approx((0.1, 0.5, 0.6, 0.9))


def test_the_sliders_change_the_boxes_but_send_no_photo():
    corners = [[0, 0, 0.5, 1], [0.1, 0, 0.6, 1], [0.8, 0, 1, 1]]  # the first two overlap by 2/3
    widget, sent = wb.show(Detections.of(raw_prediction(), corners, [0.9, 0.8, 0.3])), []
    widget.observe(sent.append, "_photo")
    assert "1 found" in words(widget)
    widget.min_score = 0.2
    assert "2 found" in words(widget)
    widget.max_overlap = 0.7
    assert "3 found" in words(widget) and len(widget.prediction.boxes) == 3
    widget.min_score = 0.95
    assert "The best has 90.0%." in " ".join(words(widget))
    assert not sent and "<image" not in widget._svg


def test_a_mask_has_its_legends_colour_and_what_was_cropped_away_is_faded():
    scores = np.zeros((2, 10, 10), np.float32)
    scores[1, :, 5:], scores[0, :, :5] = 1, 1
    widget = wb.show(Segmentation.of(raw_prediction(labels=["background", "cat"], fit="crop"), scores), opacity=1)
    [cat] = [mark.fill for mark, _, _ in flattened(widget.scene().marks) if "#" in str(getattr(mark, "fill", ""))]
    assert colour_at(widget, 0.6, 0.5) == tuple(bytes.fromhex(cat[1:]))
    assert colour_at(widget, 0.4, 0.5) == (128, 128, 128)
    assert colour_at(widget, 0.9, 0.5) == pytest.approx([0.4 * 128 + 0.6 * 255] * 3, abs=2)


def test_a_skeleton_leaves_out_doubtful_joints():
    points = [[0.25, 0.5], [0.75, 0.1], [0.5, 0.9]]
    widget = wb.show(Keypoints.of(raw_prediction(), points, [0.9, 0.8, 0.1], [(0, 1), (1, 2)]))
    marks = [mark for mark, _, _ in flattened(widget.scene().marks)]
    np.testing.assert_allclose([in_photo(widget, m.x, m.y) for m in marks if isinstance(m, scene.Circle)], points)
    [bone] = {tuple(mark.points) for mark in marks if isinstance(mark, scene.Line)}
    np.testing.assert_allclose([in_photo(widget, *end) for end in bone], points[:2])


def test_before_is_left_of_the_divider_and_after_is_right_of_it():
    widget = wb.show(Picture.of(raw_prediction(), np.full((100, 100, 3), 30)), focus=(0.3, 0.5))
    assert [colour_at(widget, x, 0.8)[0] for x in (0.25, 0.35)] == [128, 30]
    widget.focus = (1, 0)
    assert colour_at(widget, 0.9, 0.8)[0] == 128


def test_characters_stand_where_they_were_read():
    widget = wb.show(Text.of(raw_prediction(), [("o", 0.9, 0.25), ("k", 0.7, 0.5)]))
    places = {getattr(mark, "text", ""): in_photo(widget, x, y)[0] for mark, x, y in flattened(widget.scene().marks)}
    assert (places["o"], places["k"]) == pytest.approx((0.25, 0.5))
    assert words(widget)[-2:] == ["ok", "2 characters, with a mean score of 80.0%"]


def test_a_click_on_a_raw_output_shows_its_values():
    widget = wb.show(raw_prediction([1, 2], [[-3, 4, 5]]))
    assert "float32[1,3] · -3 to 5" in words(widget)
    widget.on_pick("output:1")
    assert widget.values.name == "y1" and widget.scene() is widget.values.scene()
    widget.tensor = 0
    assert widget.values.name == "input"


def test_a_prediction_leaves_a_picture_in_a_notebook_a_file_and_a_figure(tmp_path):
    prediction = Classification.of(raw_prediction(labels=["$x^$", "b"]), [0.9, 0.1])
    assert prediction._repr_mimebundle_()[0]["image/png"].startswith("iVBOR")
    wb.show(prediction).save(tmp_path / "x.svg", theme="dark")
    assert ">$x^$<" in (tmp_path / "x.svg").read_text()
    figure = Figure()
    assert wb.show(prediction, ax=figure.subplots()).get_xlim() == (0, 900)
    figure.savefig(tmp_path / "x.png")


@pytest.mark.parametrize(
    "option",
    [{"top": 0}, {"top": "all"}, {"opacity": 2}, {"opacity": None}, {"focus": 0.5}, {"focus": (2, 0)}, {"tops": 3}],
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(wb.InputError, match=next(iter(option))):
        wb.show(raw_prediction([1]), **option)
