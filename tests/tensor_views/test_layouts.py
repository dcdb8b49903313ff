from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import workbench as wb
from tests.profile.drawn import marks, words
from workbench.backends.cpu.packing import fill_panels
from workbench.tensors.layout import address_of, aligned_empty
from workbench.views.layout.placement import Placement
from workbench.views.scene import Rect

FLOAT = np.dtype(np.float32)


def numbered(*shape):
    """Distinct values, from 1."""
    array = aligned_empty(shape, FLOAT)
    array.flat = np.arange(1, array.size + 1)
    return array


def assert_describes(placement, logical, memory):
    """`memory` is the flat float32 block in which somebody else laid `logical` out."""
    for index, value in np.ndenumerate(logical):
        assert memory[placement.address(index) // 4] == value
    for slot, value in enumerate(memory):
        index = placement.index_at(4 * slot)
        assert (logical[index] == value) if index is not None and placement.holds(index) else value not in logical


def test_nhwc_and_blocked_layouts_match_numpys_rearrangement():
    x = numbered(2, 6, 3, 5)
    assert_describes(Placement.named("NHWC", x.shape, FLOAT, "NCHW"), x, x.transpose(0, 2, 3, 1).ravel())
    blocked = np.pad(x, [(0, 0), (0, 2), (0, 0), (0, 0)]).reshape(2, 2, 4, 3, 5).transpose(0, 1, 3, 4, 2).ravel()
    placement = Placement.named("NCHW4c", x.shape, FLOAT, "NCHW")
    assert_describes(placement, x, blocked)
    assert len(placement.span) == blocked.nbytes


def test_packed_weights_match_what_the_backend_packs():
    weights, bias = numbered(11, 3, 2, 2), -np.arange(1, 12, dtype=FLOAT)
    panels = np.empty((-(-len(weights) // 8), 1 + weights[0].size, 8), np.float32)
    fill_panels(panels[:, 0], panels[:, 1:], weights, bias, 1)
    memory, placement = panels.ravel(), Placement.packed(weights.shape, FLOAT, "OIHW", 8)
    assert_describes(placement, weights, memory)
    assert [placement.bias_at(4 * int(slot)) for slot in np.flatnonzero(memory < 0)] == list(range(11))
    assert len(placement.span) == memory.nbytes


def test_a_steps_packed_weights_show_as_filters():
    b, weights = wb.Builder("one"), numbered(5, 2, 3, 3)
    model = b.build(b.conv(b.input("x", [1, 2, 8, 8]), weights))
    reads = [view for step in model.compile(backends=["cpu"]).plan.steps for view in step.reads]
    (packed,) = (view for view in reads if view.buffer.name == "packed weights")
    assert_describes(wb.show(packed, filters=weights.shape).placement, weights, packed.buffer.array.ravel())
    with pytest.raises(wb.InputError, match="not the packed form"):
        wb.show(packed, filters=(5, 2, 1, 1))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-2, 1::3],
        lambda x: x[3:, 5],
        lambda x: np.broadcast_to(x[2], (3, 10)),
        lambda x: sliding_window_view(x.ravel(), 5)[::3, ::2],
    ],
)
def test_numpy_views_are_where_numpy_has_them(view):
    base = numbered(8, 10)
    array = view(base)
    placement = wb.show(array, layout=True).placement
    first_line = address_of(array) - address_of(base) - placement.origin
    assert first_line % 64 == 0 and 0 <= placement.span.start < 64
    assert_describes(placement, array, base.ravel()[first_line // 4 :])


def test_each_element_shows_in_both_halves_with_the_padding():
    widget = wb.show(numbered(1, 3, 2, 2), axes="NCHW", layout="NCHW4c")
    keys = Counter(cell.key for cell in marks(widget.scene(), Rect) if cell.key)
    assert keys == {str(16 * pixel + 4 * channel): 2 for pixel in range(4) for channel in range(3)}
    assert words(widget).count("pad") == 4
    assert "float32[1,3,2,2] as NCHW4c: 64 B, of which 25% padding" in words(widget)


def test_the_picture_follows_the_focus_through_a_large_tensor():
    widget = wb.show(np.zeros((1, 64, 56, 56), FLOAT), layout="NHWC")
    address = 4 * ((40 * 56 + 55) * 64 + 33)
    widget.on_focus(address)
    assert widget.index == [0, 33, 40, 55]
    assert [cell.key for cell in marks(widget.scene(), Rect) if cell.stroke == "ink"] == [str(address)] * 2
    assert widget.scene().height < 560


def test_bad_layouts_and_indices_are_refused():
    with pytest.raises(wb.InputError, match="'NCHW8c'"):
        wb.show(np.zeros((1, 8, 5, 5)), layout="packed16")
    with pytest.raises(wb.InputError, match="a different letter"):
        wb.show(np.zeros((2, 2)), layout=True, axes="HH")
    with pytest.raises(wb.InputError, match="no element"):
        wb.show(np.zeros((2, 2)), layout=True).index = [2, 0]


def test_a_tensor_of_the_same_shape_keeps_the_index_and_the_layout():
    widget = wb.show(np.zeros((1, 8, 5, 5), FLOAT), axes="NCHW", layout=True)
    widget.index, widget.layout_name = [0, 3, 2, 1], "NCHW4c"
    widget.set_tensor(np.ones((1, 8, 5, 5), FLOAT), axes="NCHW")
    assert (widget.index, widget.layout_name) == ([0, 3, 2, 1], "NCHW4c")
    widget.set_tensor(np.ones((2, 2), FLOAT))
    assert (widget.index, widget.layout_name) == ([0, 0], None)
