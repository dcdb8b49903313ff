import ml_dtypes
import numpy as np
import pytest
from matplotlib.figure import Figure

import workbench as wb
from tests.profile.drawn import marks, words
from workbench.graph.source import SourceTensor
from workbench.tensors.types import Quant, TensorType
from workbench.views.scene import Image
from workbench.views.tensor.planes import axes_for
from workbench.views.tensor.statistics import INFINITY_COLOUR, NAN_COLOUR, Statistics
from workbench.views.theme import rgb


def tiles(widget):
    return [image.pixels for image in marks(widget.scene(), Image) if image.key is not None]


def sent(widget):
    """The flat positions and the stored values that the browser gets."""
    part = widget._slice
    values = np.frombuffer(part["stored"], np.float64 if part["wide"] else np.float32)
    return np.frombuffer(part["positions"], np.uint32), values


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 64, 56, 56), "NCHW"),
        ((1, 3, 480, 640), "NCHW"),
        ((1, 56, 56, 64), "NHWC"),
        ((480, 640, 3), "HWC"),
        ((64, 3, 7, 7), "OIHW"),
        ((32, 3, 3, 16), "OHWI"),
    ],
)
def test_axes_are_guessed_from_the_shape(shape, axes):
    assert axes_for(shape) == axes


def test_either_layout_gives_the_same_feature_maps(rng):
    x = rng.standard_normal((2, 5, 6, 7), np.float32)
    first, last = wb.show(x, axes="NCHW"), wb.show(x.transpose(0, 2, 3, 1), axes="NHWC")
    first.item = last.item = 1
    np.testing.assert_array_equal(tiles(first), tiles(last))
    np.testing.assert_array_equal(sent(last)[1], x[1].ravel())


def test_only_the_visible_slice_is_sent(rng):
    x = rng.standard_normal((1, 512, 100, 100), np.float32)
    widget = wb.show(x)
    widget.page = 1
    positions, values = sent(widget)
    assert len(values) < x.size / 25
    np.testing.assert_array_equal(values, x.ravel()[positions])
    assert f"Channels {positions.min() // 10_000} to {positions.max() // 10_000} of 512" in words(widget)


def test_zooming_in_reaches_every_element():
    x = np.arange(1000 * 2000, dtype=np.int32).reshape(1000, 2000)
    widget = wb.show(x)
    widget.on_zoom([0.5, 0.6], [0.25, 0.5])
    widget.on_zoom([0, 0.03], [0, 0.008])
    np.testing.assert_array_equal(sent(widget)[1], x[500:503, 500:504].ravel())


def test_a_long_vectors_outlier_keeps_its_bar():
    log_probabilities = np.full(5000, -16.0)
    log_probabilities[1234] = 0
    assert 1234 in sent(wb.show(log_probabilities))[0]


def test_statistics_leave_out_what_is_not_finite():
    stats = Statistics.of(np.array([0, 1, np.inf, 2, np.nan, 5, -np.inf], np.float32))
    assert (stats.nans, stats.infinities, stats.first_broken, stats.zeros) == (1, 2, 2, 1)
    assert (stats.low, stats.high, stats.mean, stats.deviation) == pytest.approx((0, 5, 2, 3.5**0.5))
    assert np.flatnonzero(stats.histogram).tolist() == [0, 9, 19, 47]  # of 48 bins


def test_one_nan_survives_thinning():
    x = np.zeros((2, 999, 999), np.float32)
    x[1, 501, 333], x[0, 7, 998] = np.nan, np.inf
    widget = wb.show(x)
    for pixels, colour in zip(tiles(widget), (INFINITY_COLOUR, NAN_COLOUR), strict=True):
        assert len(pixels) < 999 and (pixels == rgb(colour)).all(-1).sum() == 1
    assert "1 NaN and 1 infinite, the first at [0, 7, 998]" in words(widget)


def test_a_quantized_weight_shows_real_or_stored_values():
    data = np.array([[1, 2], [3, 4]], np.int8)
    widget = wb.show(SourceTensor(TensorType.of(np.int8, (2, 2), Quant.of([0.5, 10], [0, 5], axis=0)), data))
    assert np.frombuffer(widget._slice["real"], np.float32).tolist() == [0.5, 1, -20, -10]
    assert "-20" in words(widget)
    widget.real = False
    assert "-20" not in words(widget) and "3" in words(widget)


def test_filters_with_three_inputs_are_colour_pictures():
    weights = np.zeros((8, 3, 2, 2), np.float32)
    weights[1, 0, 0, 1], weights[1, 2, 1, 0] = 2, -2
    pictures = tiles(wb.show(weights, axes="OIHW"))
    assert len(pictures) == 8
    assert pictures[1].tolist() == [[[128, 128, 128], [255, 128, 128]], [[128, 128, 0], [128, 128, 128]]]


def test_a_channel_covers_the_image_where_it_is_strong():
    x = np.zeros((2, 4, 4), np.float32)
    x[1, 0, 3] = 9
    widget = wb.show(x, axes="CHW", channel=1, image=np.full((40, 40, 3), 77, np.uint8))
    under, over, _ = marks(widget.scene(), Image)
    assert (under.pixels == 77).all() and (under.width, under.height) == (over.width, over.height)
    np.testing.assert_array_equal(over.pixels[..., 3], 255 * (x[1] > 0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5),
        np.zeros((0, 3)),
        np.zeros((1, 0, 4, 4)),
        np.ones((4, 4), bool),
        np.full((3, 2, 2), np.nan),
        np.array([np.inf, 1, np.nan]),
        np.array([[-1e308, 1e308], [0, 1]]),
        np.array([-3e38, 3e38], np.float32),
        np.arange(6, dtype=">i8").reshape(6, 1),
        np.arange(12).astype(ml_dtypes.bfloat16).reshape(1, 12, 1, 1),
        np.ones((2, 2, 3, 4, 5), np.float16),
        np.ones((8400, 4), np.uint8),
        np.ones((1, 3, 1, 9)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_odd_arrays_draw_in_every_mode(array):
    widget = wb.show(array, name="<i>&$x$")
    for widget.mode in ("grid", "picture", "channel"):
        assert "<i>&$x$" in words(widget)
    assert "<i>&$x$" in words(wb.show(array, name="<i>&$x$", layout=True)) or not array.size


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.array(["a"]), {}, "only real numbers"),
        (np.ones(2, complex), {}, "abs"),
        (np.ones((2, 2, 2)), {"axes": "NCHW"}, "'CHW' or 'HWC'"),
        (np.ones((2, 5, 5)), {"channel": 2}, "no channel 2"),
        (np.ones((2, 2), np.int8), {"quant": Quant.of([1, 2, 3], axis=0)}, "does not fit"),
    ],
)
def test_what_cannot_be_shown_says_why(array, options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.show(array, **options)


def test_another_array_starts_afresh_and_draws_on_axes():
    widget = wb.show(np.ones((9, 5, 5)), channel=8)
    widget.set_array(np.full((1, 2, 6, 6), 7.0), name="next")
    assert (widget.mode, widget.channel, len(tiles(widget)), set(sent(widget)[1])) == ("grid", 0, 2, {7})
    assert len(widget.draw(Figure().add_subplot()).artists) == 1


def test_an_array_of_the_same_shape_shows_in_the_same_way():
    widget = wb.show(np.ones((1, 9, 5, 5)), axes="NCHW", channel=8)
    widget.window = (1, 3, 1, 4)
    widget.set_array(np.zeros((1, 9, 5, 5)), axes="NCHW")
    assert (widget.mode, widget.channel, widget.window, set(sent(widget)[1])) == ("channel", 8, [1, 3, 1, 4], {0})


def test_the_picture_goes_when_the_axes_are_read_another_way():
    widget = wb.show(np.ones((4, 4, 4)), axes="CHW", channel=1, image=np.zeros((8, 8, 3), np.uint8))
    assert len(list(marks(widget.scene(), Image))) == 2
    widget.axes, widget.mode = "HWC", "channel"
    assert len(list(marks(widget.scene(), Image))) == 1


@pytest.mark.parametrize("options", [{}, {"channel": 2}, {"layout": True}])
def test_in_a_small_pane_the_planes_fit_and_nothing_is_scaled(options):
    widget = wb.show(np.ones((1, 64, 56, 56), np.float32), **options)
    widget._width, widget._height = 330, 220
    assert widget.scene().width == 330
    assert all(tile.y + tile.height <= 220 - 52 for tile in marks(widget.scene(), Image))
    assert "layout" not in options or widget._picture().height <= 220
