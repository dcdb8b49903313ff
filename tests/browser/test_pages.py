"""Saved pages, opened from disk with the network off, as whoever is sent one does."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.harness import Tab, box_of
from tests.browser.kinds import KINDS, SETUP
from tests.pages.made import HOSTILE, hostile_proto
from workbench.vision import Depth, Detections
from workbench.widgets.base import Widget


@pytest.fixture(scope="module")
def names():
    """What the cells of `KINDS` use."""
    found = {"np": np, "wb": wb}
    exec(SETUP, found)
    yield found
    found["digits"].cleanup()


@pytest.fixture(scope="module")
def shared_tab(browser):
    tab = Tab(browser)
    tab.page.context.set_offline(True)
    tab.page.on("request", lambda sent: sent.is_navigation_request() or tab.problems.append(f"asked for {sent.url}"))
    yield tab
    tab.page.close()


@pytest.fixture
def opened(shared_tab, tmp_path):
    """Saves a widget, or has a function write the file, and gives the page. An error or a request fails the test."""

    def open_page(thing):
        path = tmp_path / "sent.html"
        write = thing if callable(thing) else (thing if isinstance(thing, Widget) else wb.show(thing)).save
        write(path)
        page = shared_tab.page
        page.goto(path.as_uri())
        expect(page.locator("main > .wb")).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        return page

    yield open_page
    problems, shared_tab.problems[:] = list(shared_tab.problems), []
    assert not problems


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_report_pans_folds_searches_and_links_its_selection(opened, names):
    page = opened(lambda path: wb.report(names["pipeline"], names["digit"], path))
    title, subtitle = page.locator(".wb-details .wb-title span"), page.locator(".wb-details .wb-panel > .wb-muted")
    sheet, boxes = page.locator(".wb-canvas > svg"), page.locator(".wb-canvas .wb-box")
    expect(page.locator(".wb-verdict")).to_contain_text("7")
    expect(page.locator(".wb-prediction")).to_contain_text("Likeliest classes")
    expect(button(page, "Open…")).to_have_count(0)
    assert "undefined" not in page.locator("main").text_content()

    canvas = box_of(page.locator(".wb-canvas"))
    before = box_of(sheet)
    page.mouse.move(canvas["x"] + 70, canvas["y"] + 300)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 100, canvas["y"] + 200, steps=3)
    page.mouse.up()
    assert box_of(sheet)["y"] == pytest.approx(before["y"] - 100, abs=1)
    page.keyboard.press("+")
    assert box_of(sheet)["width"] == pytest.approx(1.3 * before["width"], rel=0.01)

    page.get_by_title("What folds").select_option("Modules")
    button(page, "Unfold all (])").click()
    expect(boxes).to_have_count(25)
    button(page, "Fold all ([)").click()
    expect(boxes).to_have_count(2)

    # From the search box to the graph, the details, the timeline and a table
    page.get_by_label("Search", exact=True).click()
    page.keyboard.type("block3/conv\n")
    expect(page.locator(".wb-box.wb-selected")).to_contain_text("Conv")
    expect(subtitle).to_have_text("block3/conv")
    expect(page.locator(".wb-details")).to_contain_text("Median time")
    expect(page.locator(".wb-detail")).to_contain_text("block3/conv")
    button(page, "By node").click()
    expect(page.locator("[role=row][aria-selected=true]")).to_contain_text("block3/conv")

    # From a table, and from the timeline, to the graph
    page.get_by_role("row").filter(has_text="block1/conv").click()
    expect(subtitle).to_have_text("block1/conv")
    button(page, "Timeline").click()
    page.locator(".wb-timeline").focus()
    page.keyboard.press("ArrowRight")
    expect(subtitle).not_to_have_text("block1/conv")  # where the next step starts depends on the processor
    page.get_by_label("Search", exact=True).fill("block3/conv")
    page.keyboard.press("Enter")
    expect(subtitle).to_have_text("block3/conv")

    # The selection outlives a change of form and of colour, and a link in the details moves it
    button(page, "As executed").click()
    page.get_by_title("Colour", exact=True).select_option("By time")
    expect(page.locator(".wb-legend")).to_contain_text("Time")
    expect(page.locator(".wb-box.wb-selected")).to_contain_text("cpu · float32")
    page.locator(".wb-details section", has_text="Fused with").get_by_role("button").first.click()
    expect(title).to_have_text("BatchNormalization")
    page.locator(".wb-canvas").press("Escape")
    expect(title).to_have_text("digit_classifier")
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("Input")

    button(page, "Summary").click()
    expect(page.locator(".wb-summary")).to_contain_text("The slowest node is")
    button(page, "Roofline").click()
    uppermost = page.locator(".wb-below circle[data-key]").last  # the times decide which dots cover others
    uppermost.click()
    expect(subtitle).to_have_text(uppermost.get_attribute("data-key"))

    page.emulate_media(color_scheme="dark")
    expect(page.locator("main > .wb")).to_have_css("background-color", "rgb(23, 25, 29)")
    page.emulate_media(color_scheme="light")


def test_names_stay_text(opened):
    page = opened(lambda path: wb.report(hostile_proto().SerializeToString(), None, path))
    expect(page).to_have_title(re.compile("window.hacked"))
    expect(page.locator(".wb-prediction")).to_contain_text(HOSTILE[1])
    button(page, "By node").click()
    page.locator(".wb-canvas").press("ArrowDown")
    for name in HOSTILE:
        page.keyboard.press("ArrowDown")
        expect(page.locator(".wb-details .wb-copy")).to_have_attribute("title", name)
    button(page, "Roofline").click()
    assert page.evaluate("window.hacked") is None
    expect(page.locator("main script, main [onerror], main [onload]")).to_have_count(0)


def test_the_policy_stops_any_other_script_and_any_request(opened, shared_tab, names):
    page = opened(names["model"])
    attempt = """() => new Promise((resolve) => {
        const stopped = [];
        document.addEventListener("securitypolicyviolation", (event) => {
            if (stopped.push(event.effectiveDirective) === 2) resolve(stopped.sort());
        });
        document.body.append(Object.assign(document.createElement("script"), { text: "window.hacked = 1" }));
        fetch("sent.html").catch(() => {});
    })"""
    assert page.evaluate(attempt) == ["connect-src", "script-src-elem"]
    shared_tab.forgive("Content Security Policy")


# These lessons' pages are plain pictures, as that of "passes" is.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("race", "play", "convolution", "field")])
def test_every_widget_saves_a_page(opened, names, kind):
    page = opened(eval(KINDS[kind], names))
    expect(page.locator("main svg text, main [role=cell]").first).to_be_attached()
    expect(page.locator("input[type=file], .wb-saving:visible, .wb-error:visible")).to_have_count(0)


def test_a_profile_changes_its_run_and_keeps_what_was_chosen(opened, names):
    widget = wb.show(names["profile"], tab="nodes", run=0)
    widget.selected = "head/dense"
    page = opened(widget)
    expect(page.locator("[role=row][aria-selected=true]")).to_contain_text("head/dense")
    page.locator("[data-key='run:2']").click()
    expect(page.locator("main")).to_contain_text("showing run 2")
    page.get_by_title("Colour by").select_option("backend")
    expect(page.locator(".wb-entries")).to_contain_text("cpu")


def test_a_comparison_follows_the_selection(opened, names):
    page = opened(eval(KINDS["comparison"], names))
    expect(button(page, "Advise")).to_have_count(0)
    expect(page.locator(".wb-keep")).to_have_count(0)
    page.locator(".wb-target[data-key=stem]").last.click()
    expect(page.locator(".wb-named")).to_contain_text("stem")
    expect(page.locator(".wb-chosen")).to_have_attribute("data-key", "stem")
    page.locator(".wb-canvas").press("ArrowUp")
    expect(page.locator(".wb-beside")).to_contain_text("Select a layer")


def test_an_evaluation_narrows_to_a_class(opened, names):
    page = opened(eval(KINDS["evaluation"], names))
    page.get_by_label("Class", exact=True).select_option("2")
    expect(page.locator(".wb-paging")).to_contain_text("with 2")
    assert "click one" not in page.locator("main").text_content()


def test_a_detector_keeps_the_slider_of_its_scores(opened, names):
    plain = names["pipeline"](names["digit"])
    boxes = Detections.of(plain, corners=[[0, 0, 0.4, 0.4], [0.5, 0.5, 1, 1]], scores=[0.9, 0.42], classes=[0, 1])
    page = opened(boxes.with_thresholds(0.5))
    expect(page.locator("main")).to_contain_text("1 found")
    expect(page.get_by_label("Most overlap")).to_be_disabled()
    page.get_by_label("Least score").focus()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("main")).to_contain_text("2 found")


def test_an_overlay_fades_to_show_the_photo(opened, names):
    plain = names["pipeline"](names["digit"])
    page = opened(Depth.of(plain, np.arange(28.0 * 28).reshape(28, 28)))
    expect(page.locator(".wb-overlay")).to_have_css("filter", "opacity(1)")
    page.get_by_label("Opacity").press("Home")
    expect(page.locator(".wb-overlay")).to_have_css("filter", "opacity(0)")
