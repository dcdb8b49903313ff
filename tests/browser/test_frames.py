"""The player of a stream, and a written video in the browser's own player."""

from base64 import b64encode

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.harness import Tab, box_of
from tests.frames.made import greys, level, write_video
from workbench.vision.frames.recording import recording

PLAYER = "from tests.frames.made import meter; player = wb.show(meter().stream('clip.mp4')); player"
# The grey in the lower part of a picture or a video, as the browser shows it.
GREY = """(element) => {
    const pen = new OffscreenCanvas(8, 8).getContext("2d");
    pen.drawImage(element, 0, 0, 8, 8);
    return pen.getImageData(4, 6, 1, 1).data[1];
}"""


def expect_frame(lab, widget, number):
    expect(widget.locator(".wb-side > b")).to_have_text(f"clip.mp4, frame {number} at {number / 25:.3f} s")
    expect(widget.locator("output")).to_have_text(f"{number + 1} of 30")
    is_shown = f"(image) => image.complete && Math.abs(({GREY})(image) - {level(number)}) <= 3"
    lab.page.wait_for_function(is_shown, arg=widget.locator("img").element_handle())


def test_keys_the_slider_and_python_move_it_and_it_plays_to_the_end(lab):
    write_video(lab.folder / "clip.mp4", greys(30))
    widget = lab.show(PLAYER, "'second'")
    cells = lab.cells()
    expect_frame(lab, widget, 0)
    widget.locator("img").click()
    for key, number in ("ArrowRight", 1), ("PageUp", 11), ("ArrowLeft", 10), ("End", 29), ("Home", 0):
        lab.page.keyboard.press(key)
        expect_frame(lab, widget, number)
    widget.get_by_role("button", name="Next frame").click()
    expect_frame(lab, widget, 1)
    widget.get_by_role("slider").press("ArrowRight")
    expect_frame(lab, widget, 2)

    lab.execute("seen = []; player.observe(lambda change: seen.append(change.new), 'position')")
    slider = box_of(widget.get_by_role("slider"))
    with lab.answers_held():  # a drag that outruns Python asks for its first place and its last
        lab.page.mouse.move(slider["x"] + slider["width"] / 2, slider["y"] + slider["height"] / 2)
        lab.page.mouse.down()
        lab.page.mouse.move(slider["x"] + slider["width"], slider["y"] + slider["height"] / 2, steps=8)
        lab.page.mouse.up()
    expect_frame(lab, widget, 29)
    assert lab.value("len(seen)") == 2

    lab.execute("player.position = 24; seen.clear()")
    expect_frame(lab, widget, 24)
    lab.page.keyboard.press("Space")
    expect_frame(lab, widget, 29)
    expect(widget.get_by_role("button", name="Play")).to_be_visible()
    assert lab.value("(seen, player.prediction.frame.number)") == ([25, 26, 27, 28, 29], 29)

    with lab.answers_held():  # from the end it starts again, and a pause holds
        lab.page.keyboard.press("Space")
        widget.get_by_role("button", name="Pause").click()
    expect_frame(lab, widget, 0)
    assert lab.cells() == cells
    lab.execute("player.close()")


def test_a_written_video_plays_in_the_browser(browser, tmp_path):
    with recording(tmp_path / "a.mp4") as add:
        for grey, seconds in (40, 0.1), (200, 0.75), (90, 0.4):
            add(np.full((75, 101, 3), grey, np.uint8), seconds)
    with Tab(browser).page as page:
        source = b64encode((tmp_path / "a.mp4").read_bytes()).decode()
        page.set_content(f'<video src="data:video/mp4;base64,{source}"></video>')
        video = page.locator("video").element_handle()
        page.wait_for_function("(video) => video.readyState > 1", arg=video)
        assert video.evaluate("(video) => [video.videoWidth, video.videoHeight, video.duration]") == [102, 76, 1.25]
        video.evaluate("(video) => void (video.currentTime = 0.8)")
        page.wait_for_function(f"(video) => !video.seeking && ({GREY})(video) > 100", arg=video)
        assert video.evaluate(GREY) == pytest.approx(200, abs=12)
