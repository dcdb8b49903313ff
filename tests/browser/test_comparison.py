"""The comparison view in JupyterLab."""

from playwright.sync_api import expect

SHOW = "from tests.quantization.networks import spoilt_comparison\nview = wb.show(spoilt_comparison()); view"


def test_the_parts_are_linked_and_one_click_keeps_a_layer_in_float(lab):
    widget = lab.show(SHOW)
    expect(widget.locator(".wb-verdict")).to_contain_text("Most of it comes from 'project'")
    widget.get_by_role("button", name="Keep in float, with its reader").click()
    expect(widget.locator(".wb-advice")).to_contain_text("With 'project', 'sum' in float")
    assert lab.value("view.advice.error < view.comparison.error / 3")
    widget.get_by_role("button", name="Reset").click()
    expect(widget.locator(".wb-advice")).to_be_hidden()

    widget.locator('.wb-target[data-key="head"]').first.click()
    expect(widget.locator('.wb-box.wb-selected[data-tip="head"]')).to_be_visible()
    widget.locator('.wb-box[data-tip="sum"]').click()
    expect(widget.locator(".wb-side > .wb-scene").first).to_contain_text("Addsum")

    widget.get_by_label("Error budget").fill("1")
    widget.get_by_role("button", name="Advise").click()
    expect(widget.locator(".wb-advice")).to_contain_text("The culprit is 'project'")
    assert lab.value("view.advice.error <= 0.01")
