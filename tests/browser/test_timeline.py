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
    expect(shown.locator(".wb-detail b")).to_have_text(ODD_NAME)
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
    names = shown.locator(".wb-rows .wb-name bdi")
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
    expect(shown.locator('[aria-selected="true"] .wb-name bdi').first).to_have_text(name)
    shown.locator(".wb-rows > div").first.click()
    lab.wait_until("w.selected == w.plan.steps[0].name")
    expect(shown.locator("rect[data-key]").first).to_have_class("wb-buffer wb-written")


def test_the_canvas_follows_a_change_of_theme(lab, shown):
    canvas = shown.locator("canvas").element_handle()
    middle = "c => c.getContext('2d').getImageData(c.width * 0.4, 64 * devicePixelRatio, 1, 1).data.join()"
    light = canvas.evaluate(middle)
    try:
        lab.set_theme("Dark")
        lab.page.wait_for_function(f"c => ![{light!r}, '0,0,0,0'].includes(({middle})(c))", arg=canvas, timeout=15_000)
    finally:
        lab.set_theme("Light")


def test_the_search_takes_keys_counts_its_matches_and_needs_no_python(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    lab.execute("from tests.profile.example import example")
    shown = lab.show("w = wb.show(example(), run=0); w")
    cells, count = lab.cells(), shown.locator(".wb-matches")
    shown.get_by_label("Find").click()
    with lab.answers_held():
        keyboard.type("xdd")
        expect(count).to_have_text("No matches")
        keyboard.press("Escape")
        keyboard.type("relu")
        expect(count).to_have_text("2 matches")
        keyboard.press("Control+A")
        keyboard.type("erf\n")
        expect(count).to_have_text("1 of 1")
        expect(shown.locator(".wb-detail b")).to_have_text(ODD_NAME)
    shown.get_by_title("Colour by").focus()
    keyboard.press("ArrowDown")
    lab.wait_until(f"w.colour == 'type' and w.selected == {ODD_NAME!r}")
    assert lab.cells() == cells


def test_a_table_takes_keys_and_copies_the_whole_of_a_short_name(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    lab.execute(
        "b = wb.Builder(); y = b.input('x', [4])\n"
        "for at in range(30): y = b.softmax(y, name=f'block{at}/relu;block{at}/conv')\n"
        "p = b.build(b.softmax(y, name='y')).compile(backends=['reference']).profile(np.ones(4, 'float32'), 1)"
    )
    shown = lab.show("w = wb.show(p.by_node(), order='name'); w")
    cells, chosen = lab.cells(), shown.locator('[aria-selected="true"] .wb-name bdi')
    shown.get_by_label("Find").click()
    with lab.answers_held():
        keyboard.type("block2\n")
        expect(shown.locator(".wb-toolbar").get_by_role("status")).to_have_text("1 of 11")
        keyboard.press("Tab")
        keyboard.press("End")
        keyboard.press("ArrowUp")
        expect(chosen).to_have_text("block28/relu")
    keyboard.press("Control+c")
    shown.get_by_label("Find").click(click_count=3)
    keyboard.press("Control+v")
    expect(shown.get_by_label("Find")).to_have_value("block28/relu;block28/conv")
    assert lab.cells() == cells
    assert lab.value("setattr(w, 'selected', 'block3/relu') or w.selected") == "block3/relu;block3/conv"


def test_each_of_two_profiles_has_its_own_figures(lab):
    lab.execute("from tests.profile.example import example")
    shown = lab.show("w = wb.show(example(), against=example(scale=4), run=0); w")
    canvas = shown.locator("canvas")
    canvas.hover(position=place(canvas, 3000 / 4, 45))
    expect(shown.locator(".wb-tip")).to_contain_text("4.00 µs (40.0% of this run)")
    canvas.click(position=place(canvas, 3000, 140))
    lines = shown.locator(".wb-detail > div")
    expect(lines).to_contain_text(["median 6.00 µs (40.0%)", "median 24.0 µs (40.0%)"])
    expect(lines.locator(".wb-which")).to_have_text(["A", "B"])
