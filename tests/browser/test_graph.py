"""The graph view in JupyterLab."""

import re

from playwright.sync_api import expect

from tests.browser.harness import box_of

SETUP = "from tests.graph_view import models\n"


def box(widget, name):
    return widget.locator(f'.wb-box[data-tip="{name}"]')


def place(widget):
    return box_of(widget.locator(".wb-canvas > svg"))


def test_blocks_fold_and_the_selection_goes_both_ways(lab):
    widget = lab.show(SETUP + "graph = wb.show(models.residual(12)); graph")
    expect(widget.locator(".wb-block")).to_have_count(12)
    widget.locator(".wb-block").first.click()
    box(widget, "/blocks.0/conv1").click()
    expect(widget.locator(".wb-panel")).to_contain_text("[1, 1, 1, 1]")
    assert lab.value("graph.selected") == "/blocks.0/conv1"
    widget.locator(".wb-handle").click()
    expect(widget.locator(".wb-block")).to_have_count(12)

    lab.execute("graph.selected = '/blocks.11/add'")
    expect(box(widget, "/blocks.11/add")).to_have_class(re.compile("wb-selected"))
    expect(box(widget, "/blocks.11/add")).to_be_in_viewport(ratio=1)
    assert "image/png" in lab.outputs()[1]["data"]


def test_a_large_graph_has_on_the_page_only_what_is_near_the_window(lab):
    widget = lab.show(SETUP + "graph = wb.show(models.residual(120), blocks='none'); graph")
    expect(box(widget, "/blocks.0/conv1")).to_be_in_viewport()
    assert 0 < widget.locator(".wb-wire").count() < 100
    lab.execute("graph.selected = '/blocks.100/add'")
    expect(widget.locator(".wb-box.wb-selected")).to_be_in_viewport()
    expect(widget.locator(".wb-wire.wb-selected")).to_be_attached()
    expect(box(widget, "/blocks.0/conv1")).to_have_count(0)
    widget.locator(".wb-canvas").press("f")
    expect(widget.locator(".wb-box")).to_have_count(6 * 120 + 2)


def test_pan_zoom_minimap_search_and_keys(lab):
    widget = lab.show(SETUP + "graph = wb.show(models.residual(12), blocks='none'); graph")
    expect(box(widget, "/blocks.0/conv1")).to_be_in_viewport()
    before = place(widget)
    canvas = widget.locator(".wb-canvas")
    canvas.drag_to(canvas, source_position={"x": 80, "y": 400}, target_position={"x": 80, "y": 100})
    assert round(before["y"] - place(widget)["y"]) == 300 and lab.value("graph.selected") is None
    canvas.press("+")
    assert place(widget)["width"] > before["width"]
    minimap = widget.locator(".wb-minimap")
    minimap.click(position={"x": 20, "y": box_of(minimap)["height"] - 12})
    expect(box(widget, "/blocks.11/relu2")).to_be_in_viewport()
    canvas.press("f")
    for name in ("/blocks.0/conv1", "/blocks.11/relu2"):
        expect(box(widget, name)).to_be_in_viewport()

    canvas.press("/")
    lab.page.keyboard.type("blocks.7 norm")
    expect(widget.locator(".wb-match")).to_have_count(1)
    lab.page.keyboard.press("Enter")
    lab.wait_until("graph.selected == '/blocks.7/norm'")
    canvas.press("ArrowDown")
    lab.wait_until("graph.selected == '/blocks.7/relu1'")
    canvas.press("Escape")
    lab.wait_until("graph.selected is None")


def test_forms_colours_and_errors(lab):
    widget = lab.show(SETUP + "wb.show(models.residual(1))")
    widget.get_by_role("button", name="As executed").click()
    expect(widget.locator(".wb-canvas")).to_contain_text("cpu · float32")
    widget.get_by_title("Colour").select_option(label="By time")
    expect(widget.locator(".wb-legend")).to_contain_text("Time")

    widget = lab.show("wb.show(models.residual(1, shape=(1, 4, 'h', 'w')))")
    widget.get_by_role("button", name="As executed").click()
    expect(widget.get_by_role("alert")).to_contain_text("pass shapes=")
    expect(widget.get_by_role("button", name="As written")).to_have_attribute("aria-pressed", "true")


def test_names_stay_text_and_the_theme_follows_the_lab(lab):
    name = "<b class=intruder>a&b"
    widget = lab.show(SETUP + f"wb.show(models.from_nodes([('Relu', {name!r}, ['x'])], [{name!r}]), selected={name!r})")
    widget.locator("input").fill("a&b")
    for part in (".wb-canvas", ".wb-panel", ".wb-matches"):
        expect(widget.locator(part)).to_contain_text(name)
    expect(lab.page.locator(".intruder")).to_have_count(0)
    lab.set_theme("Dark")
    expect(widget).to_have_css("background-color", "rgb(23, 25, 29)")
    lab.set_theme("Light")
    expect(widget).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_diff_links_each_difference_to_its_node(lab):
    widget = lab.show(SETUP + "wb.diff(models.residual(1), models.residual(1, last='Sigmoid'))")
    expect(widget.locator(".wb-box", has_text="changed")).to_have_count(2)
    widget.locator("button.wb-row").click()
    expect(widget.locator(".wb-box.wb-selected")).to_contain_text("Sigmoid")
