from playwright.sync_api import expect

from tests.browser.harness import box_of


def press(lab, pad, down, across):
    box = box_of(pad)
    lab.page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])


def test_the_window_follows_the_hand_and_a_weight_can_be_typed(lab):
    shown = lab.show("w = wb.lessons.convolution(np.arange(100, dtype=np.uint8).reshape(10, 10), 'copy'); w")
    press(lab, shown.locator('[data-key="picture"]'), 0.25, 0.75)
    expect(shown).to_contain_text("row 1, column 6")
    lab.page.keyboard.press("ArrowDown")
    expect(shown).to_contain_text("row 2, column 6")
    shown.locator('[data-key="weight:0:0"]').click()
    lab.page.keyboard.type("10\n")
    expect(shown.locator("text", has_text="297")).to_be_visible()  # 10 * 26 + 37
    shown.get_by_title("Stride").select_option("2")
    lab.wait_until("w.result.shape == (4, 4)")
    shown.locator('[data-key="weight:0:0"]').click()
    lab.page.keyboard.type("1/9\n")
    lab.wait_until("w.weights[0, 0] == 1 / 9")
    lab.wait_for_parts(shown)
    shown.locator('[data-key="weight:0:0"]').click()
    lab.page.keyboard.type("ten\n")
    expect(shown.locator(".wb-error")).to_contain_text("a weight is a number such as")


def test_a_field_is_followed_from_the_chosen_layer(lab):
    shown = lab.show("w = wb.lessons.receptive_field(wb.samples.digit_classifier(), wb.samples.digits().images[3]); w")
    shown.get_by_label("Depth").fill("0")
    expect(shown).to_contain_text("depends on 9 pixels")
    press(lab, shown.locator('[data-key="result"]'), 0.01, 0.01)
    expect(shown).to_contain_text("Row 0, column 0 depends on 4 pixels")


def test_a_slider_and_a_menu_call_the_function_again(lab):
    lab.execute("def make(size, name): return f'{name} {12 // size}', np.ones((size, 2), np.int8)")
    shown = lab.show("wb.lessons.play(make, size=[3, 4, 0], name=['<i>one', 'two'])")
    expect(shown.locator(".wb-words")).to_have_text("<i>one 4")
    shown.get_by_label("size").fill("1")
    expect(shown).to_contain_text("int8[4,2]")
    shown.get_by_label("name").select_option("two")
    expect(shown.locator(".wb-words")).to_have_text("two 3")
    shown.get_by_label("size").fill("2")
    expect(shown.locator(".wb-error").first).to_contain_text("ZeroDivisionError")


def test_the_stages_can_be_stepped_through(lab):
    shown = lab.show("w = wb.lessons.passes(wb.samples.digit_classifier()); w")
    shown.get_by_role("button", name="simplify").click()
    shown.locator(".wb-box", has_text="removed").first.click()
    lab.wait_until("w.selected == 'block1/norm'")
    shown.get_by_role("button", name="plan").click()
    expect(shown.locator(".wb-words")).to_contain_text("steps.")
