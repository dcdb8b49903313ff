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
        shown.get_by_label("Channel", exact=True).fill(channel)
        lab.page.keyboard.press("Enter")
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
