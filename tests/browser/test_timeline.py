import pytest
from playwright.sync_api import expect

from tests.browser.harness import box_of
from tests.profile.example import ODD_NAME, example


@pytest.fixture
def shown(lab):
    example().save(lab.folder / "example.json")
    return lab.show("w = wb.show(wb.Profile.load('example.json'), run=0); w")


def place(canvas, time_ns, y):
    """Where the whole first run of the example, 10,000 ns long, has a moment."""
    return {"x": 84 + (box_of(canvas)["width"] - 98) * time_ns / 10_000, "y": y}


def test_a_bar_and_its_node_select_each_other(lab, shown):
    canvas = shown.locator("canvas")
    canvas.hover(position=place(canvas, 4600, 100))
    expect(shown.locator(".wb-tip")).to_contain_text("thread 1 waited for 1.00 µs")
    canvas.click(position=place(canvas, 8000, 45))
    lab.wait_until(f"w.selected == {ODD_NAME!r}")
    expect(shown.locator(".wb-detail > b")).to_have_text(ODD_NAME)
    lab.execute("w.window = (8000, 10000); w.selected = 'relu'")  # out of view, so the view must come to it
    lab.wait_until("w.window[0] < 3100 < w.window[1]")


def test_zooming_to_one_kernel_and_choosing_a_run(lab, shown):
    canvas = shown.locator("canvas")
    canvas.dblclick(position=place(canvas, 6000, 45))
    lab.wait_until("w.window and [round(time) for time in w.window] == [4433, 7767]")
    lab.page.keyboard.press("0")
    lab.wait_until("w.window is None")
    shown.locator('[data-key="run:1"]').click()
    expect(shown).to_contain_text("showing run 1")


def test_tables_sort_and_the_roofline_selects(lab, shown):
    expect(shown.locator(".wb-summary")).to_contain_text("fell back to reference")
    shown.get_by_role("button", name="By node").click()
    names = shown.locator(".wb-rows .wb-name")
    expect(names.first).to_have_text("conv")
    for _ in range(2):
        shown.get_by_role("columnheader", name="Mean").click()
    expect(names).to_have_text(["sync of out", "(between steps)", "copy of image", "conv", ODD_NAME, "conv"])
    expect(shown.locator(".wb-total")).to_contain_text("15.0 µs")
    shown.get_by_role("button", name="Roofline").click()
    shown.locator("circle[data-key]").click()
    lab.wait_until("w.selected == 'conv'")


def test_the_arena_and_the_steps_select_each_other(lab):
    lab.execute("s = wb.samples.digit_classifier().compile(backends=['reference']); s.run(np.zeros((1, 1, 28, 28)))")
    shown = lab.show("w = wb.show(s.plan); w")
    box = shown.locator("rect[data-key]").nth(2)
    name = box.get_attribute("data-key")
    box.click()
    expect(shown.locator('[aria-selected="true"] .wb-name').first).to_have_text(name)
    shown.locator(".wb-rows > div").first.click()
    lab.wait_until("w.selected == w.plan.steps[0].name")
    expect(shown.locator("rect[data-key]").first).to_have_attribute("fill", "var(--wb-green)")


def test_the_canvas_follows_a_change_of_theme(lab, shown):
    canvas = shown.locator("canvas").element_handle()
    middle = "c => c.getContext('2d').getImageData(c.width * 0.4, 64 * devicePixelRatio, 1, 1).data.join()"
    light = canvas.evaluate(middle)
    try:
        lab.set_theme("Dark")
        lab.page.wait_for_function(f"c => ![{light!r}, '0,0,0,0'].includes(({middle})(c))", arg=canvas, timeout=15_000)
    finally:
        lab.set_theme("Light")
