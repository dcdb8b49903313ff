"""An evaluation's report in JupyterLab."""

import re

from playwright.sync_api import expect

from tests.evaluation.made import digit_folder


def test_a_click_on_a_mistake_opens_it_in_the_explorer(lab):
    digit_folder(lab.folder / "digits", 60)
    widget = lab.show("result = wb.evaluate(wb.samples.digit_classifier(), 'digits'); report = wb.show(result); report")
    mistakes = lab.value("[(each.image, each.found) for each in result.mistakes(2)]")
    for at, (image, found) in enumerate(mistakes):
        widget.locator('[data-key^="image:"]').nth(at).click()
        expect(widget.locator(".wb-opened > .wb-toolbar > b")).to_have_text(image)
        expect(widget.locator(".wb-verdict")).to_have_text(re.compile(f"^{found[-1]}"))
        lab.wait_until(f"np.array_equal(report.explorer.inference.prepared.image, wb.read_image('digits/{image}'))")
    assert len(mistakes) == 2
    expect(widget.locator(".wb-opened .wb-box").first).to_be_visible()
    widget.locator('[data-key="class:3"]').first.click()
    lab.wait_until("report.focus == 3")
