"""The explorer's Attention tab in JupyterLab."""

import numpy as np
from playwright.sync_api import expect

from tests.browser.harness import box_of
from workbench.views.attention import heat_colours

SETUP = "from tests.tokens import networks as n; "
# The opacity that the canvas has in the middle of each cell of the large picture. It grows with the weight.
OPACITIES = """(board, [rows, columns]) => {
    const canvas = board.querySelector("canvas"), whole = canvas.getBoundingClientRect();
    const box = board.querySelector("image").getBoundingClientRect(), scale = canvas.width / whole.width;
    const at = (row, column) => canvas.getContext("2d").getImageData(
        (box.left - whole.left + (column + 0.5) / columns * box.width) * scale,
        (box.top - whole.top + (row + 0.5) / rows * box.height) * scale, 1, 1).data[3];
    return [...Array(rows).keys()].map((row) => [...Array(columns).keys()].map((column) => at(row, column)));
}"""


def opened(lab, arguments):
    widget = lab.show(f"{SETUP}e = wb.explore({arguments}); e")
    widget.get_by_role("button", name="Attention", exact=True).click()
    expect(widget.locator(".wb-gazing canvas")).to_be_visible()
    lab.wait_for_parts(widget)
    return widget


def point_at(lab, widget, x, y):
    box = box_of(widget.locator(".wb-gazing image").first)
    lab.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])


def weights_of(lab, name):
    return np.array(lab.value(f"e._run.activation({name!r}).tolist()"))


def assert_drawn(widget, plane):
    expected = heat_colours()[np.rint(255 * np.sqrt(plane / plane.max())).astype(int), 3]
    np.testing.assert_allclose(widget.locator(".wb-gazing").evaluate(OPACITIES, list(plane.shape)), expected, atol=3)


def test_pointing_at_a_patch_needs_no_python_and_a_click_keeps_it(lab):
    widget = opened(lab, "n.pipeline(n.vit())")
    [first], [second] = weights_of(lab, "first"), weights_of(lab, "second")
    title, cells = widget.locator(".wb-who"), lab.cells()
    expect(title).to_contain_text("Class token")
    with lab.answers_held():
        point_at(lab, widget, 0.7, 0.9)
        expect(title).to_have_text("Patch at row 2, column 3")
        assert_drawn(widget, second.mean(0)[14, 1:].reshape(3, 5))
        lab.page.mouse.down()
        lab.page.mouse.up()
        lab.page.keyboard.press("ArrowUp")
        widget.locator('[data-key="head:1"]').click()
        expect(title).to_have_text("Patch at row 1, column 3")
        assert_drawn(widget, second[1, 9, 1:].reshape(3, 5))
    widget.get_by_label("Layer").press("ArrowUp")
    lab.wait_until("(e.attention.layer, e.attention.head) == (0, 1)")
    assert_drawn(widget, first[1, 9, 1:].reshape(3, 5))
    assert widget.locator(".wb-figures").text_content() in lab.value(
        "[getattr(m, 'text', '') for m in e.attention.scene().marks]"
    )
    assert lab.cells() == cells


def test_a_shifted_window_is_drawn_where_its_patches_are(lab):
    widget = opened(lab, "n.pipeline(n.swin()), {'x': np.ones((1, 3, 16, 24), 'f4')}")
    point_at(lab, widget, 0.3, 0.05)
    expect(widget.locator(".wb-who")).to_have_text("Patch at row 0, column 1")
    plane = np.zeros((4, 6))
    plane[::3, 1:3] = 1
    assert_drawn(widget, plane)


def test_a_click_on_a_box_shows_its_query_and_a_layer_with_no_grid_is_a_matrix(lab):
    widget = opened(lab, "n.detr_pipeline()")
    expect(widget.locator(".wb-who")).to_contain_text("dog")
    point_at(lab, widget, 0.25, 0.5)
    lab.page.mouse.down()
    lab.page.mouse.up()
    lab.page.mouse.move(0, 0)
    expect(widget.locator(".wb-who")).to_contain_text("cat")
    assert_drawn(widget, weights_of(lab, "last")[0].mean(0)[0].reshape(3, 5))
    widget.get_by_label("Layer").press("ArrowUp")
    expect(widget.locator(".wb-attention .wb-tensor")).to_contain_text("float32[1,2,3,3]")
    expect(widget.locator(".wb-gazing")).to_be_hidden()
