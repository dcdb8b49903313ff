"""Real keys reach the control that has the focus and leave the cells alone, but the keys that run cells still do."""

from playwright.sync_api import expect

PLAY = "wb.lessons.play(lambda size, name: f'{name} {size}', size=[3, 4, 5], name=['one', 'two', 'x'])"


def test_sliders_and_menus_take_keys(any_lab):
    lab = any_lab
    shown = lab.show(PLAY)
    cells = lab.cells()
    shown.get_by_label("size").focus()
    lab.page.keyboard.press("ArrowRight")
    expect(shown.locator(".wb-words")).to_have_text("one 4")
    lab.page.keyboard.type("xdd", delay=30)
    lab.page.keyboard.press("Tab")
    lab.page.keyboard.press("ArrowDown")
    expect(shown.locator(".wb-words")).to_have_text("two 4")
    lab.page.keyboard.press("x")
    expect(shown.locator(".wb-words")).to_have_text("x 4")
    assert lab.cells() == cells


def test_shift_and_enter_runs_the_cell_after_a_click_in_its_widget(lab):
    lab.execute("runs = 0")
    shown = lab.show("runs += 1; wb.show(wb.samples.digit_classifier())")
    shown.locator(".wb-box", has_text="Conv").first.click()
    lab.page.keyboard.press("Shift+Enter")
    lab.wait_until("runs == 2")


def test_escape_gives_the_keys_back_to_the_notebook(lab):
    lab.show(PLAY).locator(".wb-words").click()
    lab.page.keyboard.type("b", delay=100)
    assert len(lab.cells()[0]) == 1
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.type("b", delay=100)
    expect(lab.page.locator(".jp-Cell")).to_have_count(2)
