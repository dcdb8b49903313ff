"""One pass in a stock Firefox, which Playwright drives through WebDriver BiDi."""

import shutil

from playwright.sync_api import expect

from tests.browser.harness import box_of, jupyterlab
from tests.browser.kinds import KINDS, SETUP
from tests.conftest import missing


def test_every_view_draws_and_the_explorer_works(driver, tmp_path):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        missing("Firefox is not on PATH")
    with (
        driver.firefox.launch(channel="moz-firefox", executable_path=path) as firefox,
        jupyterlab(firefox, tmp_path) as lab,
    ):
        lab.execute(SETUP)
        for kind, code in KINDS.items():
            widget = lab.show(code)
            expect(widget.locator("svg:visible, canvas:visible, button:visible").first, kind).to_be_visible()
            assert box_of(widget)["height"] > 60, kind

        widget = lab.show("explorer = wb.explore(pipeline, digit); explorer")
        widget.locator('.wb-box[data-tip="block1/conv"]').click()
        expect(widget.locator(".wb-panes")).to_contain_text("float32[1,16,28,28]")
        cells = lab.cells()
        lab.page.keyboard.type("xdd/block3/conv")
        lab.page.keyboard.press("Enter")
        lab.wait_until("explorer.selected == 'block3/conv'")
        widget.get_by_label("Tensor", exact=True).focus()
        lab.page.keyboard.press("ArrowDown")
        lab.wait_until("explorer.tensor != explorer.graph.subject.written.nodes['block3/conv'].outputs[0]")
        assert lab.cells() == cells
        expect(widget.locator(".wb-below canvas")).to_be_in_viewport(ratio=0.9)
        expect(lab.page.locator(".wb-picture")).to_be_hidden()
        assert not lab.problems
