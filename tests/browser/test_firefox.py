"""One pass in Firefox."""

import shutil

from tests.browser.firefox import ARROW_DOWN, ENTER, firefox_lab
from tests.browser.harness import SLOW_START
from tests.browser.kinds import KINDS, SETUP
from tests.conftest import missing


def find(selector):
    return f"document.querySelector('{selector}')"


def test_every_view_draws_and_the_explorer_takes_clicks_and_keys(tmp_path):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        missing("Firefox is not on PATH")
    with firefox_lab(firefox, tmp_path) as lab:
        page = lab.page
        lab.execute(SETUP)
        for kind, code in KINDS.items():
            lab.run(code)
            page.wait_for_function(f"{find('.wb')}?.offsetHeight > 60 && {find('.wb')}.innerText.length > 20")
            assert not page.evaluate(f"{find('.wb-picture')}.checkVisibility()"), kind

        lab.run("explorer = wb.explore(pipeline, digit); explorer")
        page.click('.wb-box[data-tip="block1/conv"]')
        page.wait_for_function(f"{find('.wb-panes')}.textContent.includes('float32[1,16,28,28]')")
        cells = lab.cells()
        page.type(f"xdd/block3/conv{ENTER}")
        lab.wait_until("explorer.selected == 'block3/conv'")
        result = lab.value("explorer.tensor")
        page.wait_for_function(f"{find('.wb-operands')}.value === {result!r}")
        page.evaluate(f"{find('.wb-operands')}.focus()")
        page.type(ARROW_DOWN)
        lab.wait_until(f"explorer.tensor != {result!r}")
        assert lab.cells() == cells
        assert page.evaluate(f"{find('.wb-below canvas')}.getBoundingClientRect().bottom < innerHeight")

        lab.execute("explorer.save('sent.html')")
        page.goto((tmp_path / "sent.html").as_uri())
        page.click('.wb-box[data-tip="block3/relu"]')
        page.wait_for_function(f"{find('.wb-details .wb-title')}?.textContent.startsWith('Relu')")
        lab.forgive(SLOW_START)
        assert not lab.problems
