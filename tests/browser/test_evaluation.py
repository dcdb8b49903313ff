"""An evaluation's report in JupyterLab."""

import re

from playwright.sync_api import expect

from tests.evaluation.made import digit_folder


def test_the_gallery_turns_its_pages_and_a_mistake_opens_in_the_window(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    if not (lab.folder / "paged").exists():
        digit_folder(lab.folder / "paged", 100)
        lab.execute("paged = wb.evaluate(wb.samples.digit_classifier(), 'paged', progress=False)")
    widget = lab.show("report = wb.show(paged); report")
    mistakes = lab.value("[(each.image, each.found) for each in paged.mistakes(100)]")
    cells, heading = lab.cells(), widget.locator(".wb-paging")
    widget.get_by_label("Page", exact=True).click(click_count=3, position={"x": 8, "y": 12})
    keyboard.type("99\n")
    expect(heading).to_contain_text(f"to {len(mistakes)} of {len(mistakes)}")

    widget.locator('[data-key^="mistake:"]').last.click()
    for image, found in mistakes[:-3:-1]:
        expect(widget.locator(".wb-opened > .wb-toolbar > b")).to_have_text(image)
        expect(widget.locator(".wb-verdict")).to_have_text(re.compile(f"^{found[-1]}"))
        expect(widget.locator(".wb-verdict")).to_be_in_viewport()
        lab.wait_until(f"np.array_equal(report.explorer.inference.prepared.image, wb.read_image('paged/{image}'))")
        widget.get_by_label("Previous picture").click()
    lab.wait_for_parts(widget)
    widget.get_by_role("button", name="Report").click()
    expect(heading).to_be_in_viewport()

    widget.get_by_label("Class", exact=True).focus()
    keyboard.press("ArrowDown")
    keyboard.press("ArrowDown")
    expect(widget).to_contain_text("Only 1")
    lab.wait_for_parts(widget)
    widget.locator('[data-key="class:3"]').first.click()
    lab.wait_until("report.focus == 3")
    assert lab.cells() == cells
