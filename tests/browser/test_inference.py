"""Predictions, the panel of a pipeline and the loader, in JupyterLab."""

import hashlib

import numpy as np
import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.harness import box_of
from tests.inference_view.browserless import png
from tests.vision.made import onnx_model

RAW = """
from workbench import vision
known, image = vision.Preprocessing(size=64), wb.samples.photo()[::2, ::2]
y = np.arange(6, dtype=np.float32)
raw = vision.Prediction(
    image=image, tensor=known(image), preprocessing=known, outputs={"y": y}, values=(y,), labels=("<i>a</i>", "b")
)
"""
DIGITS = "panel = wb.show(wb.Pipeline(wb.samples.digit_classifier(), backends=['reference'])); panel"


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def drag(lab, element, *fractions):
    element.scroll_into_view_if_needed()
    box = box_of(element)
    for at, (x, y) in enumerate(fractions):
        lab.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if at == 0:
            lab.page.mouse.down()
    lab.page.mouse.up()


def test_each_kind_of_prediction_renders_and_its_controls_reach_python(lab):
    widget = lab.show(f"{RAW}shown = wb.show(raw); shown")
    widget.locator('[data-key="output:0"]').click()
    expect(widget.locator(".wb-tensor svg").first).to_be_visible()
    widget.get_by_label("Show").first.select_option("Result")
    for code, text in {
        "Classification.of(raw, [0.75, 0.25])": "<i>a</i>75.0%",
        "Segmentation.of(raw, np.eye(8))": "share of the pixels",
        "Keypoints.of(raw, [[0.5, 0.5], [0.25, 0.1]])": "(128.0, 150.0)",
        "Text.of(raw, [('o', 1, 0.2), ('k', 1, 0.6)])": "2 characters",
        "Detections.of(raw, [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]], [0.9, 0.3])": "1 found",
    }.items():
        lab.execute(f"shown.set_prediction(vision.{code})")
        expect(widget.locator(".wb-stacked")).to_contain_text(text)
    expect(widget.locator(".wb-stacked image").first).to_be_visible()
    widget.get_by_label("Least score").focus()
    for _ in range(3):
        lab.page.keyboard.press("PageDown")
    expect(widget).to_contain_text("2 found")
    assert lab.value("len(shown.prediction.boxes)") == 2

    lab.execute("shown.set_prediction(vision.Picture.of(raw, np.zeros((64, 64, 3))))")
    lab.wait_for_parts(widget)
    drag(lab, widget.locator(".wb-wipe"), (0.5, 0.5), (0.2, 0.7))
    lab.wait_until("shown.focus[0] != 0.5")
    assert lab.value("shown.focus") == pytest.approx([0.2, 0.7], abs=0.01)
    assert any("image/png" in output["data"] for output in lab.outputs())


def test_an_upload_a_drawing_and_a_sample_each_change_the_prediction(lab):
    widget = lab.show(DIGITS)
    best, picker = widget.locator('[data-key^="class:"]').first, widget.locator(".wb-chooser input[type=file]")
    expect(best).to_have_attribute("data-key", "class:3")
    picker.set_input_files(file("five.png", png(wb.samples.digits().images[15])))
    expect(best).to_have_attribute("data-key", "class:5")
    picker.set_input_files(file("<b>.png", b"not a picture"))
    expect(widget.locator(".wb-chooser .wb-error")).to_contain_text("image '<b>.png' is empty, damaged")
    widget.get_by_role("button", name="Draw").click()
    drag(lab, widget.get_by_label("Drawing pad"), (0.27, 0.25), (0.73, 0.25), (0.43, 0.82))
    expect(best).to_have_attribute("data-key", "class:7")
    widget.get_by_title("Digit 4").click()
    expect(best).to_have_attribute("data-key", "class:4")
    best.click()
    expect(widget).to_contain_text("The places that speak for 4")


def test_the_preprocessing_can_be_edited_and_a_bad_value_is_put_back(any_lab):
    lab, keyboard = any_lab, any_lab.page.keyboard
    widget = lab.show(DIGITS)
    cells = lab.cells()
    mean = widget.get_by_label("mean", exact=True)
    expect(widget.locator("label", has_text="head").locator(".wb-guess")).to_be_visible()
    mean.select_text()
    keyboard.type("0.25\n")
    expect(widget.locator(".wb-received")).to_contain_text("from -0.25 to 0.75")
    mean.select_text()
    keyboard.type("1, 2\n")
    expect(widget.locator(".wb-pipeline > * > .wb-error")).to_contain_text("mean must be one number")
    expect(widget.locator(".wb-pipeline > * > .wb-error")).to_be_in_viewport()
    expect(mean).to_have_value("0.25")
    before = lab.value("panel.pipeline.preprocessing.interpolation")
    widget.get_by_label("interpolation").focus()
    keyboard.press("ArrowDown")
    lab.wait_until(f"panel.pipeline.preprocessing.interpolation != {before!r}")
    expect(widget.locator(".wb-pipeline > * > .wb-error")).to_be_hidden()
    assert lab.cells() == cells
    widget.get_by_role("button", name="Undo edits").click()
    expect(mean).to_have_value("0")


def test_a_model_above_the_websockets_limit_arrives_whole(lab, rng, tmp_path):
    weights = rng.random((3000, 1100), np.float32)
    onnx_model([("MatMul", "x w", "y", {})], {"x": (None, 3000)}, ["y"], {"w": weights}).save(tmp_path / "big.onnx")
    assert (tmp_path / "big.onnx").stat().st_size > 12 * 2**20
    widget = lab.show("explorer = wb.explore(); explorer")
    loader = widget.locator(".wb-loader")
    expect(loader).to_contain_text(f"up to {lab.value('explorer.loader._limit')}")
    loader.locator("input[type=file]").set_input_files(file("page.onnx", b"<!DOCTYPE html><html></html>"))
    expect(loader.locator(".wb-error")).to_contain_text("cannot load 'page.onnx'")
    loader.locator("input[type=file]").set_input_files(tmp_path / "big.onnx")
    loader.get_by_label("axis 0").fill("2")
    loader.get_by_label("backend").select_option("reference")
    loader.get_by_role("button", name="Explore").click()
    expect(widget.locator(".wb-headline")).to_contain_text("big")
    digest = "__import__('hashlib').sha256(explorer.model.source.tensors['w'].data.tobytes()).hexdigest()"
    assert lab.value(digest) == hashlib.sha256(weights.tobytes()).hexdigest()
    assert lab.value("explorer._run.feeds['x'].shape") == (2, 3000)


def test_a_wrong_path_says_so_and_a_sample_opens(lab):
    widget = lab.show("wb.explore()")
    widget.get_by_placeholder("Path, or").fill('"no such.onnx"')
    lab.page.keyboard.press("Enter")
    expect(widget.locator(".wb-loader .wb-error")).to_contain_text("'no such.onnx' does not exist")
    widget.get_by_role("button", name="Digit classifier").click()
    widget.get_by_label("backend").select_option("reference")  # which has nothing to compile
    widget.get_by_role("button", name="Explore").click()
    expect(widget.locator('[data-key="class:3"]')).to_be_visible()
    expect(widget.locator(".wb-loader")).to_be_hidden()
