"""A widget from its first frame on a slow machine to the notebook that is reopened without it."""

import re
from base64 import b64decode
from io import BytesIO

import nbformat
import PIL.Image
import pytest
from playwright.sync_api import expect

from tests.browser.harness import NOTEBOOK
from tests.browser.kinds import KINDS, SETUP

# Until `window.recover()`, each script takes three seconds to start, as it does when the browser stalls.
STALL = """() => {
    const create = URL.createObjectURL, pause = "await new Promise((go) => setTimeout(go, 3000));";
    URL.createObjectURL = (blob) => create(new Blob([pause, blob], { type: blob.type }));
    window.recover = () => void (URL.createObjectURL = create);
}"""

# Once after the next reload, the browser stalls just as the kernel's widgets arrive.
STALL_ON_RESTORE = """if (sessionStorage.stall) {
    delete sessionStorage.stall;
    window.WebSocket = class extends WebSocket {
        constructor(...given) {
            super(...given);
            this.addEventListener("message", ({ data }) => {
                const text = typeof data === "string" ? data : new TextDecoder().decode(data);
                if (text.includes('"update_states"')) for (const end = Date.now() + 2100; Date.now() < end; );
            });
        }
    };
}"""


def saved_picture(lab):
    return PIL.Image.open(BytesIO(b64decode(lab.outputs()[-1]["data"]["image/png"])))


def test_every_kind_of_view_is_a_picture_after_saving_restarting_and_reopening(lab):
    lab.execute(SETUP)
    lab.set_cells(*KINDS.values())
    lab.command("notebook:run-all-cells")
    for at, kind in enumerate(KINDS):
        cell = lab.scroll_to(at)
        expect(cell.locator(".wb").first, kind).to_be_visible()
        expect(cell.locator(".wb-picture"), kind).to_be_hidden()
    lab.command("docmanager:save")
    for cell in nbformat.read(lab.folder / "test.ipynb", 4).cells:
        assert "image/png" in cell.outputs[-1].data, cell.source

    lab.restart()
    expect(lab.scroll_to(0).locator(".wb-ended")).to_be_in_viewport()
    lab.reopen()
    for at, kind in enumerate(KINDS):
        cell = lab.scroll_to(at)
        expect(cell.locator(".wb-picture img"), kind).to_be_visible()
        assert cell.locator(".wb-picture img").evaluate("image => image.naturalWidth") > 300, kind
        assert "widget" not in cell.locator(".jp-OutputArea").inner_text(), kind
        if kind == "evaluation":
            expect(cell.locator(".jp-OutputArea")).to_contain_text(re.compile("Evaluating.*60/60"))
    lab.set_cells("")
    lab.command("docmanager:save")
    lab.reopen()  # or that page would go on looking for the old widgets during later tests
    lab.forgive("model not found")  # JupyterLab logs it for each output that the picture has replaced
    lab.forgive("Comm not found")  # and this for what the old kernel still sends, once a restart has been asked for


def test_the_saved_picture_follows_a_click_and_a_later_cell(lab):
    widget = lab.show("explorer = wb.explore(); explorer")
    empty = saved_picture(lab).size
    widget.get_by_role("button", name="Digit classifier").click()
    widget.get_by_role("button", name="Explore").click()
    expect(widget.locator(".wb-box").first).to_be_visible(timeout=90_000)
    lab.page.wait_for_function(
        f"{NOTEBOOK}.content.widgets[0].model.toJSON().outputs.at(-1).data['image/png'].length > 50000"
    )
    opened = saved_picture(lab)
    assert opened.height > 2 * empty[1]
    lab.execute("explorer.selected = 'block3/conv'")
    assert saved_picture(lab).tobytes() != opened.tobytes()
    expect(widget.locator(".wb-box.wb-selected")).to_be_visible()


def test_a_widget_lives_on_after_the_browser_stalls_as_it_starts(lab):
    lab.page.evaluate(STALL)
    widget = lab.show("graph = wb.show(wb.samples.digit_classifier()); display(graph); graph.selected = 'block1/conv'")
    expect(widget.locator(".wb-panel")).to_contain_text("block1/conv")
    lab.page.evaluate("window.recover()")
    lab.execute("graph.selected = 'block3/conv'")
    expect(widget.locator(".wb-panel")).to_contain_text("block3/conv")


def test_the_explorer_draws_and_answers_on_a_processor_six_times_slower(lab):
    with lab.throttled(6):
        widget = lab.show("wb.explore(wb.samples.digit_classifier())")
        widget.locator('.wb-box[data-tip="block1/conv"]').click()
        expect(widget.locator(".wb-panes")).to_contain_text("float32[1,16,28,28]")
        expect(widget.locator(".wb-below")).to_contain_text("block1/conv")


def test_twenty_runs_of_an_explorers_cell_leave_memory_and_threads_flat(lab):
    lab.execute("import os, threading, psutil; model, photo = wb.samples.denoiser(), wb.samples.photo()[:120, :160]")
    use = "(psutil.Process().memory_info().rss, threading.active_count(), len(get_ipython().kernel.comm_manager.comms))"
    lab.show("wb.explore(model, photo)")
    seen = []
    for _ in range(20):
        lab.command("notebook:run-cell")
        seen.append(lab.value(use))
    memory, threads, comms = zip(*seen, strict=True)
    assert max(memory[-5:]) - max(memory[:5]) < 30e6, memory  # one explorer holds about 50 MB
    assert min(threads[-5:]) <= max(threads[:5]) and comms[-1] <= comms[1]
    expect(lab.page.locator(".wb-box").first).to_be_visible()


def test_a_widget_in_a_variable_outlives_its_cell(lab):
    lab.execute("graph = wb.show(wb.samples.digit_classifier())")
    widget = lab.show("graph")
    lab.command("notebook:run-cell")
    widget.locator('.wb-box[data-tip="block1/conv"]').click()
    lab.wait_until("graph.selected == 'block1/conv'")


@pytest.mark.parametrize("stalls", [False, True])
def test_a_widget_works_again_after_the_page_is_reloaded(lab, stalls):
    if stalls:
        lab.page.add_init_script(STALL_ON_RESTORE)
        lab.page.evaluate("sessionStorage.stall = 'once'")
    lab.show("explorer = wb.explore(wb.samples.digit_classifier()); explorer")
    lab.execute("explorer.selected = 'block3/conv'")
    lab.command("docmanager:save")
    lab.reopen()
    expect(lab.page.locator(".wb-box.wb-selected")).to_have_attribute("data-tip", "block3/conv")
    expect(lab.page.locator(".wb-picture")).to_be_hidden()
    lab.page.locator('.wb-box[data-tip="block2/relu"]').click()
    lab.wait_until("explorer.selected == 'block2/relu'")
    lab.forgive("model not found")  # JupyterLab logs it as it gives up, and the widget then has itself shown again
