"""The graph view in JupyterLab."""

import re
from itertools import product

import numpy as np
import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.harness import box_of
from tests.graph_view import models
from workbench.views.graph.diagram import Block
from workbench.views.graph.document import document
from workbench.views.graph.subjects import ModelSubject
from workbench.views.graph.view import GraphView
from workbench.widgets.sources import script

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
    lab.wait_until("graph.selected == '/blocks.0/conv1'")
    widget.locator(".wb-handle", has_text="blocks.0").click()
    expect(widget.locator(".wb-block")).to_have_count(12)
    lab.wait_until("[block.title for block in graph._view.unfolded] == ['blocks']")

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
    widget.get_by_title("Colour", exact=True).select_option(label="By time")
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


def test_enter_acts_on_the_search_as_typed_and_the_matches_are_counted(any_lab):
    lab = any_lab
    widget = lab.show(SETUP + "graph = wb.show(models.residual(40)); graph")
    search, count = widget.get_by_label("Search"), widget.locator(".wb-count")
    assert box_of(search)["width"] > 170
    for text, words in [("BLOCKS.3/ conv", "2 matches"), ("batchnorm", "40 matches"), ("nothing", "No matches")]:
        search.click(click_count=3)
        lab.page.keyboard.type(text)
        expect(count).to_have_text(words)
    search.click(click_count=3)
    lab.page.keyboard.type("blocks.21/add\n")
    lab.wait_until("graph.selected == '/blocks.21/add'")
    search.click(click_count=3)
    lab.page.keyboard.type("conv\n")
    lab.page.keyboard.press("ArrowUp")
    expect(count).to_have_text("80 of 80")
    lab.wait_until("graph.selected == '/blocks.39/conv2'")


def test_folding_search_selection_and_colours_need_no_python(lab):
    errors = {"/blocks.0/conv1": 1, "/blocks.0/conv2": 3, "/blocks.5/add": 8}
    widget = lab.show(SETUP + f"graph = wb.show(models.residual(12), colour={errors}); graph")
    lab.execute("graph.comm.on_msg(None)")  # it hears nothing more
    widget.locator(".wb-block").first.click()
    expect(widget.locator(".wb-scale")).to_have_text("value08")
    fills = [box(widget, name).locator(".wb-edge") for name in ("/blocks.0/conv1", "/blocks.0/conv2")]
    swatches = widget.locator(".wb-scale i")
    for fill, level in zip(fills, (1, 3), strict=True):  # of eight levels, from 0 to 8
        expect(fill).to_have_css("stroke", swatches.nth(level).evaluate("i => getComputedStyle(i).backgroundColor"))
    lab.page.keyboard.type("/blocks.9/norm\n")
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.press("ArrowDown")
    expect(widget.locator(".wb-box.wb-selected")).to_have_attribute("data-tip", "/blocks.9/relu1")
    expect(widget.locator(".wb-box.wb-selected")).to_be_in_viewport()
    lab.page.keyboard.press("Backspace")
    expect(widget.locator(".wb-block.wb-selected")).to_contain_text("blocks.9")
    assert lab.value("graph.selected") is None


def test_a_click_on_an_output_names_its_tensor(lab):
    widget = lab.show(SETUP + "graph = wb.show(models.residual(1), selected='/blocks.0/add'); graph")
    widget.locator(".wb-box[data-tip$=output]").click()
    lab.wait_until("(graph.selected, graph.tensor) == (None, '/blocks.0/relu2')")
    expect(widget.locator(".wb-panel .wb-title > span")).to_have_text("Output")


ARRANGE = """async ([source, text, unfolded]) => {
    const { arrange, Diagram } = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
    const { width, height, places, routes } = arrange(new Diagram(new TextEncoder().encode(text)), new Set(unfolded));
    const boxes = [...places].flatMap(([item, at]) => [item.key, at.x, at.y, at.width, at.height]);
    return [width, height, ...boxes, ...routes.flatMap((way) => [way.wire.key, +way.arrow, ...way.points.flat()])];
}"""


def test_the_browser_lays_a_graph_out_as_python_does(browser, corpus):
    source = script("nesting.js") + script("diagram.js")
    rng = np.random.default_rng(0)
    tangles = [models.tangle(rng, 5 + 7 * size) for size in range(12)]
    real = [wb.load(path) for path in sorted((corpus / "models" / "onnx").rglob("*.onnx"))[:4]]
    with browser.new_page() as page:
        for model, grouping in product([*tangles, *real], ["names", "structure", "none"]):
            view = GraphView(ModelSubject(model), grouping=grouping)
            view.unfolded = {item for item in view.items if isinstance(item, Block) and rng.random() < 0.7}
            whole = view.picture("type").arrangement
            expected = [whole.width, whole.height]
            for item, at in whole.places.items():
                expected += [view.keys[item], at.x, at.y, at.width, at.height]
            for route in whole.routes:
                expected += [view.keys[route.wire], int(route.arrow), *np.ravel(route.points)]
            unfolded = [view.keys[block] for block in view.unfolded]
            found = page.evaluate(ARRANGE, [source, document(view, "type").decode(), unfolded])
            assert found == pytest.approx(expected, abs=1e-6), (model.name, grouping)


def test_a_module_is_searched_selected_and_timed(lab):
    widget = lab.show(
        "from tests.modules import recorded\nexplorer = wb.explore(recorded.network(3), {'x': recorded.X}); explorer"
    )
    expect(widget.locator(".wb-block")).to_contain_text("3 \xd7 Block")
    widget.get_by_label("Search").click()
    lab.page.keyboard.type("blocks.1\n")
    expect(widget.locator(".wb-block.wb-selected")).to_contain_text("blocks.1")
    expect(widget.locator(".wb-below .wb-detail")).to_contain_text(re.compile(r"blocks\.1.*median.*Block"))
    lab.wait_until("(explorer.selected, explorer.tensor) == ('blocks.1', 'relu_1')")
    widget.get_by_role("button", name="By module").click()
    widget.locator(".wb-below").get_by_label("Find").click()
    lab.page.keyboard.type("blocks.2.conv\n")
    expect(widget.locator(".wb-box.wb-selected")).to_contain_text("blocks.2.conv")
