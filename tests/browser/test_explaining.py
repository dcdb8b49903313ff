"""Heat maps in the explorer: of a class, at a node, over the graph, and of a box."""

import pytest
from playwright.sync_api import expect

from tests.browser.harness import box_of

DIGITS = "explorer = wb.explore(wb.samples.digit_classifier()); explorer"
# Each quarter of the picture is a box, whose score is its share of red.
QUARTERS = """
import numpy as np
from workbench.vision import Detections
b = wb.Builder()
features = b.conv(b.input("x", (1, 3, 32, 32)), np.eye(1, 3, dtype="float32").reshape(1, 3, 1, 1))
model = b.build(b.average_pool(features, 16, strides=16))
corners = [[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]
decode = lambda raw: Detections.of(raw, corners, raw.values[0])
pipeline = wb.Pipeline(model, range=(0, 1), decode=decode, backends=["reference"])
image = np.zeros((200, 200, 3), "uint8")
image[:100, :100, 0], image[100:, 100:, 0] = 250, 200
panel = wb.show(pipeline, image=image); panel
"""


def test_a_class_gets_its_heat_map_at_the_selected_node_and_colours_the_graph(lab):
    widget = lab.show(DIGITS)
    result = widget.locator(".wb-prediction")
    second = result.locator('[data-key^="class:"]').nth(1)
    digit = second.get_attribute("data-key").removeprefix("class:")
    second.click()
    expect(result).to_contain_text(f"The places that speak for {digit}.")
    default = lab.value("explorer.inference.prediction.heat_source.layer")

    name, tensor = lab.value("[(node := explorer.model.source.nodes[0]).name, node.outputs[0]]")
    widget.locator(f'.wb-box[data-tip="{name}"]').click()
    expect(result).to_contain_text(f"Layer: {tensor}")
    result.get_by_role("button", name="Default layer").click()
    expect(result).to_contain_text(f"Layer: {default}")

    result.get_by_label("Colour the graph").check()
    legend = widget.locator(".wb-legend", has_text=f"matters to {digit}")
    expect(legend).to_be_visible()
    result.get_by_label("Heat map", exact=True).uncheck()
    expect(legend).to_have_count(0)
    expect(result).not_to_contain_text("Layer:")


def test_a_click_inside_a_box_maps_the_evidence_for_it(lab):
    widget = lab.show(QUARTERS)
    photo = widget.locator(".wb-stacked image").first
    photo.scroll_into_view_if_needed()
    place = box_of(photo)
    lab.page.mouse.click(place["x"] + 0.75 * place["width"], place["y"] + 0.75 * place["height"])
    expect(widget).to_contain_text("The places that speak for this box.")
    assert lab.value("[panel.prediction.heat[at, at].item() for at in (10, 190)]") == pytest.approx([0, 1], abs=0.01)
    widget.get_by_label("Method").select_option("Occlusion")
    expect(widget).to_contain_text("How far the score of this box falls")
