"""Real keys reach the control that has the focus and leave the cells alone, but the keys that run cells still do."""

from collections import Counter

from playwright.sync_api import expect

from tests.browser.kinds import KINDS, SETUP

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


def choose_tensors_ahead_of_python(lab, *keys):
    """From a convolution's result, Down goes to its input, which has one channel and so no box "Scale each".

    The box gets the focus before Python's answers come. Gives the explorer.
    """
    shown = lab.show("e = wb.explore(wb.samples.digit_classifier()); e.selected = 'block1/conv'; e", "'second'")
    expect(shown.get_by_label("Scale each")).to_be_visible()
    with lab.answers_held():
        shown.get_by_label("Tensor", exact=True).focus()
        for key in keys:
            lab.page.keyboard.press(key)
        shown.get_by_label("Scale each").focus()
    return shown


def assert_keys_leave_the_cells_alone(lab, shown):
    cells = lab.cells()
    assert shown.evaluate("root => root.contains(document.activeElement)")
    for key in TYPED:
        lab.page.keyboard.press(key)
    assert lab.cells() == cells


def test_a_control_that_one_late_answer_takes_away_and_the_next_brings_back_keeps_the_focus(lab):
    shown = choose_tensors_ahead_of_python(lab, "ArrowDown", "ArrowUp")
    expect(shown.get_by_label("Scale each")).to_be_focused()
    lab.page.keyboard.press("Space")
    lab.wait_until("e.tensors.scale_each")


def test_keys_stay_in_the_widget_when_a_late_answer_removes_or_hides_their_control(lab):
    shown = choose_tensors_ahead_of_python(lab, "ArrowDown")
    expect(shown.get_by_label("Scale each")).to_have_count(0)
    assert_keys_leave_the_cells_alone(lab, shown)

    shown.get_by_label("Axes").focus()
    lab.execute("e.tab = 'details'")
    expect(shown.get_by_label("Axes")).to_be_hidden()
    assert_keys_leave_the_cells_alone(lab, shown)

    lab.scroll_to(1).locator(".cm-content").click()  # the user has gone elsewhere, and is not brought back
    lab.execute("e.tab = 'values'")
    expect(shown.get_by_label("Axes")).to_be_visible()
    expect(lab.scroll_to(1).locator(".cm-content")).to_be_focused()


def test_a_control_has_the_focus_again_in_the_widget_that_replaces_its_own(lab):
    shown = lab.show("wb.lessons.play(lambda size: np.ones((1, size, 8, 8)), size=[4, 5])")
    expect(shown.get_by_label("Scale each")).to_be_visible()
    with lab.answers_held():
        shown.get_by_label("size").press("ArrowRight")
        shown.get_by_label("Scale each").focus()
    expect(shown).to_contain_text("float64[1,5,8,8]")
    expect(shown.get_by_label("Scale each")).to_be_focused()


# Go through the visible controls of a widget that match a selector. Gives the next that has not been tried, or null.
NEXT_CONTROL = """(root) => {
    root.tried ??= new Set();
    const controls = [...root.querySelectorAll("input, select, [tabindex='0'], button")].filter(
        (each) => each.checkVisibility() && !each.disabled && !each.readOnly);
    const name = (each) => each.matches("button") ? "button" :
        [each.tagName, each.type, each.ariaLabel ?? each.title].join(" ");
    const next = controls.find((each) => !root.tried.has(name(each)));
    if (!next) return null;
    root.tried.add(name(next));
    next.focus();
    // What each key did: whether it reached the control, and whether anything then cancelled it.
    window.keys = [];
    window.noteKey ??= (event) => event.target === event.currentTarget && window.keys.push(event);
    next.addEventListener("keydown", window.noteKey);
    return name(next);
}"""
TYPED = ["x", "d", "d", "1", "ArrowDown", "ArrowUp", "ArrowRight", "ArrowLeft"]
OPEN_MORE = {  # buttons that bring more controls into sight
    "explorer": ["View", "Values", "Layout"],
    "loader": ["Photo denoiser"],
}


def try_every_control(lab, widget):
    """Give the names of the controls that were tried."""
    cells, names = lab.cells(), []
    while name := widget.evaluate(NEXT_CONTROL):
        names.append(name)
        for key in TYPED:
            lab.page.keyboard.press(key)
        heard = lab.page.evaluate("window.keys.map((event) => [event.key, event.defaultPrevented])")
        assert [key for key, _ in heard] == TYPED, name
        if name.startswith(("INPUT", "SELECT")):  # whose keys the browser itself acts on; a search box uses Up and Down
            cancelled = {key for key, is_cancelled in heard if is_cancelled}
            assert cancelled <= ({"ArrowUp", "ArrowDown"} if "search" in name else set()), name
        lab.wait_for_parts(widget)  # the answers to these keys decide which controls there are to try next
        assert widget.evaluate("root => root.contains(document.activeElement)"), name
        assert lab.cells() == cells, name
    return names


def test_every_control_of_every_widget_takes_keys_and_leaves_the_cells_alone(any_lab):
    lab = any_lab
    lab.execute(SETUP)
    names = []
    for kind, code in KINDS.items():
        widget = lab.show(code, "'a second cell, for the arrows to move to'")
        names += try_every_control(lab, widget)
        for label in OPEN_MORE.get(kind, ()):
            widget.get_by_role("button", name=label).last.click()
            lab.wait_for_parts(widget)
            names += try_every_control(lab, widget)
    kinds = Counter(" ".join(name.split()[:2]) for name in names)
    assert min(kinds[each] for each in ("INPUT text", "INPUT number", "INPUT search", "SELECT select-one")) >= 4, kinds
    assert kinds["INPUT range"] >= 2
