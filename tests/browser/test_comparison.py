"""The comparison view in JupyterLab."""

from playwright.sync_api import expect

SETUP = """
from tests.quantization.networks import spoilt_comparison
if "spoilt" not in dir(): spoilt = spoilt_comparison()
"""


def test_the_parts_are_linked_and_a_double_click_keeps_a_layer_in_float(lab):
    lab.execute(SETUP)
    widget = lab.show("view = wb.show(spoilt); view")
    expect(widget.locator(".wb-verdict")).to_contain_text("Most of the error comes from 'project'")
    widget.get_by_role("button", name="Keep in float, with its reader").dblclick()
    expect(widget.locator(".wb-advice")).to_contain_text("With 'project', 'sum' in float")
    assert lab.value("view.advice.error < view.comparison.error / 3")
    widget.get_by_role("button", name="Reset").click()
    expect(widget.locator(".wb-advice")).to_be_hidden()
    lab.wait_for_parts(widget)

    widget.locator('.wb-target[data-key="head"]').first.click()
    expect(widget.locator('.wb-box.wb-selected[data-tip="head"]')).to_be_visible()
    widget.locator('.wb-target[data-key="sum"]').first.click()
    expect(widget.locator(".wb-named")).to_contain_text("Addsum")


def test_advice_is_asked_for_and_saved_with_keys_and_shows_in_the_window(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    lab.execute(SETUP)
    widget = lab.show("view = wb.show(spoilt); view")
    cells, advice, error = lab.cells(), widget.locator(".wb-advice"), widget.locator(".wb-error").first
    widget.get_by_label("Error budget").click(click_count=3, position={"x": 8, "y": 12})
    keyboard.type("0\n")
    expect(error).to_contain_text("in percent")
    lab.wait_for_answers()  # Enter does nothing while Python is at work
    keyboard.press("ArrowUp")
    keyboard.press("Enter")
    expect(advice).to_contain_text("The culprit is 'project'")
    expect(advice).to_be_in_viewport(ratio=0.95)
    expect(error).to_be_hidden()
    assert lab.value("view.advice.error <= 0.01")

    name = f"mixed{lab.page.viewport_size['width']}.onnx"
    widget.get_by_label("File name").click(click_count=3)
    keyboard.type(f"{name}\n")
    expect(advice).to_contain_text(f"Saved as {name}")
    assert lab.value(f"wb.diff(wb.load({name!r}), view.advice.model).equal")
    assert lab.cells() == cells
