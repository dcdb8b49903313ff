"""The explorer's tabs for a transformer, with no browser."""

import numpy as np
import pytest

import workbench as wb
from tests.tokens.networks import DETR_BOXES, detr_pipeline, numbered, pipeline, swin, vit
from workbench.errors import InputError
from workbench.views.attention import heat_colours
from workbench.views.scene import Group, Image
from workbench.views.svg import to_svg
from workbench.widgets import attention


def heat_of(widget):
    """The level of each cell of the large picture."""
    group = next(mark for mark in widget.scene().marks if isinstance(mark, Group))
    distances = np.abs(group.marks[0].pixels[:, :, None].astype(int) - heat_colours()).sum(-1)
    return distances.argmin(-1)


def traced(explorer, name):
    inference = explorer.inference
    return inference.pipeline.session.trace(inference.prepared.feeds, [name])[name][0]


def assert_shows(widget, weights):
    np.testing.assert_allclose(heat_of(widget), 255 * np.sqrt(weights.reshape(3, 5) / weights.max()), atol=1)


def test_a_model_with_no_attention_has_no_such_tab():
    assert wb.explore(pipeline(wb.samples.digit_classifier())).attention is None


def test_the_class_token_a_patch_a_head_and_a_layer_are_chosen():
    explorer = wb.explore(pipeline(vit()))
    first, second = traced(explorer, "first"), traced(explorer, "second")
    widget = explorer.attention
    assert_shows(widget, second.mean(0)[0, 1:])
    widget.point = (0.7, 0.9)  # row 2, column 3
    widget.head = 1
    assert_shows(widget, second[1, 1 + 2 * 5 + 3, 1:])
    assert "Patch at row 2, column 3" in to_svg(widget.scene())
    explorer.selected = "first"
    assert_shows(widget, first[1, 14, 1:])
    widget.token = 0
    assert_shows(widget, first[1, 0, 1:])


def test_another_picture_keeps_the_query_and_changes_the_attention():
    explorer = wb.explore(pipeline(vit()))
    explorer.attention.point = (0, 0)
    explorer.inference.set_image(wb.samples.photo()[::-1, ::-1] // 2)
    assert_shows(explorer.attention, traced(explorer, "second").mean(0)[1, 1:])


@pytest.mark.parametrize(("name", "value"), [("layer", 2), ("head", -1), ("point", (2, 0)), ("point", "middle")])
def test_a_wrong_trait_is_named(name, value):
    with pytest.raises(InputError, match=name):
        setattr(wb.explore(pipeline(vit())).attention, name, value)


def test_a_detr_starts_at_its_best_box_and_has_a_plain_matrix_among_its_queries():
    explorer = wb.explore(detr_pipeline())
    widget = explorer.attention
    assert_shows(widget, traced(explorer, "last").mean(0)[2])
    widget.token = 0
    assert_shows(widget, traced(explorer, "last").mean(0)[0])
    picture, *_ = widget.scene().marks
    outline = next(mark for mark in widget.scene().marks if mark.key == "token:0").marks[0]
    centre = (outline.x + outline.width / 2 - picture.x) / picture.width
    assert (centre, outline.height / picture.height) == pytest.approx(DETR_BOXES[0][::3], abs=0.01)
    widget.layer = 2
    assert "float32[1,2,3,3]" in to_svg(widget.scene()) and widget.matrix._image is None


def test_of_a_large_layer_only_the_chosen_query_is_sent(monkeypatch):
    monkeypatch.setattr(attention, "MOST_SENT", 100)
    widget = wb.explore(pipeline(vit())).attention
    widget.point = (0.7, 0.9)
    assert (widget._gaze["first"], len(widget._gaze["levels"])) == (14, 2 * 16)


def test_arrays_for_input_give_a_grid_with_no_photo():
    widget = wb.explore(pipeline(swin()), {"x": numbered(4, 6)}).attention
    widget.point = (0, 0)
    ground = widget.scene().marks[0]
    assert isinstance(ground, Image) and np.ptp(ground.pixels) == 0
    assert not heat_of(widget)[1:3].any() and heat_of(widget).max() == 255


def test_tokens_show_as_feature_maps_and_keep_their_own_indices():
    explorer = wb.explore(pipeline(vit(others=2)), {"x": numbered(3, 5)})
    explorer.tensor = "tokens"
    widget = explorer.tensors
    rows, columns, _ = (tile.positions[..., 0] for tile in widget._picture.tiles)
    np.testing.assert_allclose(widget._planes.stored[[rows, columns]], np.indices((3, 5)), atol=1e-5)
    assert np.unravel_index(columns[1, 2], (1, 17, 3)) == (0, 2 + 5 + 2, 1)
    assert "tokens, without 2 that have no place" in to_svg(widget.scene())
    widget.axes = widget._offers["axes"][1][0]
    assert widget._picture.tiles[0].positions.shape[:2] == (17, 3)
