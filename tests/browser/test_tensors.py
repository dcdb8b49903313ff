from playwright.sync_api import expect

from tests.browser.harness import box_of


def test_values_under_the_pointer_from_the_grid_to_one_element(lab):
    shown = lab.show(
        "from workbench.tensors.types import Quant\n"
        "w = wb.show(np.arange(100, dtype=np.int8).reshape(1, 4, 5, 5), quant=Quant.of(0.5, 2)); w"
    )
    tip, tiles = shown.locator(".wb-tip > div"), shown.locator(".wb-tile")
    tiles.nth(2).hover()
    expect(tip).to_have_text(["30", "stored as 62", "at [0, 2, 2, 2]"])
    tiles.nth(3).click()
    expect(shown).to_contain_text("Channel 3 of 4")
    for channel in "13":
        shown.get_by_label("Channel", exact=True).select_text()
        lab.page.keyboard.type(f"{channel}\n")
        expect(shown).to_contain_text(f"Channel {channel} of 4")
    box, mouse = box_of(tiles), lab.page.mouse
    mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 0.1 * box["height"])
    mouse.down()
    mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 0.3 * box["height"], steps=3)
    mouse.up()
    expect(shown).to_contain_text("rows 0 to 1, columns 2 to 4")
    tiles.hover(position={"x": 3, "y": 3})
    expect(tip.last).to_have_text("at [0, 3, 0, 2]")
    lab.execute("w.set_array(np.full((6, 7, 3), np.nan, np.float32))")
    expect(shown).to_contain_text("126 NaN")
    tiles.hover(position={"x": 3, "y": 3})
    expect(tip).to_have_text(["NaN, NaN, NaN", "at [0, 0, :]"])


def test_pointing_at_an_element_shows_it_in_the_other_half(lab):
    shown = lab.show("w = wb.show(np.zeros((1, 3, 2, 4), np.float32), axes='NCHW', layout='NHWC'); w")
    for here, there in (("logical", "memory"), ("memory", "logical")):
        shown.locator(f'.wb-{here} [data-key="68"]').hover()
        expect(shown.locator(f".wb-{there} .wb-pointed")).to_have_attribute("data-key", "68")
        expect(shown.locator(".wb-readout")).to_contain_text("C=2 H=1 W=1")
    shown.locator('.wb-memory [data-key="68"]').click()
    lab.wait_until("w.index == [0, 2, 1, 1]")
    lab.page.mouse.move(0, 0)
    shown.get_by_label("Layout").select_option("NCHW4c")
    expect(shown.locator(".wb-readout")).to_contain_text("byte 88")


def test_an_index_is_typed_box_by_box_and_its_address_shows_in_the_window(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    shown = lab.show("w = wb.show(np.zeros((1, 224, 224, 3), np.float32), axes='NHWC', layout='NHWC'); w")
    cells, readout = lab.cells(), shown.locator(".wb-readout")
    shown.get_by_label("H", exact=True).select_text()
    with lab.answers_held():  # so that the answer to one box comes while the next is half typed
        for key in ("1", "0", "Tab", "2"):
            keyboard.press(key)
    for key in ("0", "Tab", "2", "Tab"):
        keyboard.press(key)
    expect(readout).to_contain_text("H=10 W=20 C=2 holds 0.0 and is at byte 27,128")
    expect(readout).to_be_in_viewport(ratio=1)
    shown.get_by_label("Layout").focus()
    keyboard.press("ArrowUp")
    lab.wait_until("w.layout_name == 'NCHW' and w.index == [0, 10, 20, 2]")
    assert lab.cells() == cells


def test_every_control_of_the_values_takes_keys(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    shown = lab.show("w = wb.show(np.ones((2, 3000, 8, 8)), axes='NCHW', image=wb.samples.photo()); w")
    cells = lab.cells()
    shown.get_by_label("Page", exact=True).select_text()
    keyboard.type("17\n")
    lab.wait_until("w.page == 16")
    shown.get_by_role("button", name="One channel").press("Enter")
    for label, key in (("Item", "ArrowUp"), ("Channel", "ArrowUp"), ("Overlay", "ArrowRight")):
        shown.get_by_label(label, exact=True).focus()
        for _ in range(3):
            keyboard.press(key)
    lab.wait_until("(w.item, w.channel, w.opacity) == (1, 3, 0.65)")
    shown.get_by_label("Axes").focus()
    keyboard.press("ArrowDown")
    lab.wait_until("w.axes == 'NHWC'")
    assert lab.cells() == cells
