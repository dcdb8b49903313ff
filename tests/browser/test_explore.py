"""`wb.explore` in JupyterLab: its parts render inside it, and the links between them work both ways."""

import re

import PIL.Image
import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.harness import HEIGHT, LAPTOP, box_of

DIGITS = "explorer = wb.explore(wb.samples.digit_classifier()); explorer"


def pane(widget):
    return widget.locator(".wb-panes > :visible")


def test_a_click_on_a_node_shows_its_values_its_layout_and_its_bar(lab):
    widget = lab.show(DIGITS)
    expect(pane(widget)).to_contain_text("Likeliest classes")
    name = lab.value("explorer.model.source.nodes[0].name")
    widget.locator(f'.wb-box[data-tip="{name}"]').click()
    expect(pane(widget)).to_contain_text("float32[1,16,28,28]")
    expect(pane(widget).locator("svg [data-key]")).to_have_count(16)  # a picture for each channel
    expect(widget.locator(".wb-below .wb-detail")).to_contain_text(name)
    widget.get_by_role("button", name="Layout", exact=True).click()
    expect(pane(widget)).to_contain_text("stride")
    widget.get_by_role("button", name="Details").click()
    pane(widget).get_by_role("button", name="float32[16,1,3,3]").click()
    expect(pane(widget).locator("svg").first).to_contain_text("float32[16,1,3,3]")
    assert lab.value("explorer.selected") == name


def test_a_click_on_a_bar_brings_its_node_into_view(lab):
    widget = lab.show(DIGITS)
    lab.execute("heard = []; explorer.observe(lambda change: heard.append(change.new), 'selected')")
    lab.execute(  # zoom the timeline to one step, whose node is below the edge of the graph's window
        "timeline = explorer.timeline; events = timeline.profiles[0].events\n"
        "bar = next(e for e in events if e.kind == 'kernel' and e.step.name == 'block5/conv')\n"
        "timeline.run = 0; timeline.window = bar.start_ns, bar.start_ns + bar.duration_ns - bar.off_core_ns"
    )
    name = "block5/conv"
    node = widget.locator(f'.wb-box[data-tip="{name}"]')
    expect(node).not_to_be_in_viewport()
    canvas, top = widget.locator(".wb-below canvas"), lab.value("timeline._timeline.lanes[0].top")
    canvas.click(position={"x": box_of(canvas)["width"] / 2, "y": top + 8})
    expect(node).to_have_class(re.compile("wb-selected"))
    expect(node).to_be_in_viewport(ratio=1)
    assert lab.value("heard") == [name]


def test_an_upload_changes_the_prediction_and_the_activations(lab, tmp_path):
    widget = lab.show(DIGITS)
    expect(widget.locator(".wb-verdict")).to_have_text(re.compile("^3"))
    lab.execute("explorer.selected = explorer.model.source.nodes[0].name; before = explorer.tensors._planes.array")
    widget.locator(".wb-verdict").click()
    PIL.Image.fromarray(wb.samples.digits().images[17]).save(tmp_path / "seven.png")
    widget.locator(".wb-chooser input[type=file]").set_input_files(tmp_path / "seven.png")
    expect(widget.locator(".wb-verdict")).to_have_text(re.compile("^7"))
    lab.wait_until("not np.array_equal(before, explorer.tensors._planes.array)")


def test_with_no_arguments_it_opens_one_model_after_another(lab):
    widget = lab.show("wb.explore()")
    for title, name in [("Digit classifier", "digit_classifier"), ("Photo denoiser", "denoiser")]:
        widget.get_by_role("button", name=title).click()
        expect(widget.locator(".wb-run")).to_contain_text(name)
        widget.get_by_role("button", name="Explore").click()
        expect(widget.locator(".wb-headline > b")).to_have_text(name, timeout=90_000)
        expect(widget.locator(".wb-box").first).to_be_visible()
        expect(widget.locator(".wb-loader")).to_be_hidden()
        widget.get_by_role("button", name="Open…").click()


def test_a_model_that_cannot_run_shows_its_graph_and_says_why(lab):
    widget = lab.show("from tests.graph_view import models; wb.explore(models.unrunnable())")
    expect(widget.locator(".wb-problem")).to_contain_text("Sparkle")
    expect(widget.locator(".wb-box", has_text="cannot run")).to_be_visible()


def drag_by(lab, element, across, down):
    box = box_of(element)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    lab.page.mouse.move(x, y)
    lab.page.mouse.down()
    lab.page.mouse.move(x + across, y + down, steps=3)
    lab.page.mouse.up()


def test_the_graph_the_pane_and_the_timeline_are_all_in_the_window(any_lab):
    widget = any_lab.show("wb.explore(wb.Pipeline(wb.samples.digit_classifier(), threads=2))")
    widget.locator('.wb-box[data-tip="block1/conv"]').click()
    expect(pane(widget)).to_contain_text("float32[1,16,28,28]")
    for part in (".wb-canvas", ".wb-panes", ".wb-below canvas"):
        expect(widget.locator(part)).to_be_in_viewport(ratio=0.95)
    assert box_of(widget.locator(".wb-panes"))["width"] > 320
    assert box_of(widget.locator(".wb-graph").get_by_label("Search"))["width"] > 150


def test_the_dividers_move_by_pointer_and_keys_and_the_explorer_fills_the_screen(lab):
    widget = lab.show(DIGITS)
    canvas = widget.locator(".wb-canvas")
    before = box_of(canvas)
    drag_by(lab, widget.get_by_label("Width of the graph"), 100, 0)
    drag_by(lab, widget.get_by_label("Height of the timeline"), 0, -60)
    after = box_of(canvas)
    assert after["width"] - before["width"] == pytest.approx(100, abs=3)
    assert after["height"] - before["height"] == pytest.approx(-60, abs=3)
    lab.page.keyboard.press("ArrowDown")
    assert box_of(canvas)["height"] > after["height"] + 10

    widget.get_by_title("Fill the screen").click()
    expect(widget).to_have_css("height", f"{HEIGHT}px")
    assert box_of(widget)["width"] == LAPTOP
    widget.get_by_title("Leave the full screen").click()
    expect(widget.get_by_title("Fill the screen")).to_be_in_viewport()


def test_another_tab_or_picture_keeps_the_channel_the_index_and_the_layout(lab):
    widget = lab.show(DIGITS)
    lab.execute(
        "explorer.selected, explorer.tab = 'block1/conv', 'layout'\n"
        "explorer.tensors.mode, explorer.tensors.channel = 'channel', 5\n"
        "explorer.memory.layout_name, explorer.memory.index = 'NCHW', [0, 3, 2, 1]"
    )
    widget.get_by_role("button", name="Prediction", exact=True).click()
    widget.get_by_title("Digit 8").click()
    expect(widget.locator(".wb-verdict")).to_have_text(re.compile("^8"))
    widget.get_by_role("button", name="Values", exact=True).click()
    expect(pane(widget).get_by_label("Channel", exact=True)).to_have_value("5")
    widget.get_by_role("button", name="Layout", exact=True).click()
    lab.wait_until("explorer.tab == 'layout'")
    assert lab.value("(explorer.memory.layout_name, list(explorer.memory.index))") == ("NCHW", [0, 3, 2, 1])


def test_an_error_shows_in_the_visible_part_of_a_tall_widget(lab):
    widget = lab.show("graph = wb.show(wb.samples.digit_classifier(), height=1500); graph")
    widget.evaluate("root => root.scrollIntoView({block: 'end'})")
    lab.execute("with graph.reporting(): graph.selected = 'nowhere'")
    expect(widget.get_by_role("alert")).to_contain_text("nowhere")
    expect(widget.get_by_role("alert")).to_be_in_viewport(ratio=0.95)
