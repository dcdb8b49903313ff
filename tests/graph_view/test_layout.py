"""No two boxes overlap, no wire crosses a box, and the wires join exactly what the graph joins."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.graph_view import geometry, models
from workbench.views.graph.diagram import Block
from workbench.views.graph.subjects import ModelSubject
from workbench.views.graph.view import GraphView
from workbench.views.scene import Scene

MODEL_FILES = {".onnx", ".tflite", ".xml", ".pdmodel", ".json", ".pb", ".ms"}


def check(view):
    scene = geometry.scene_of(view)
    assert geometry.faults(scene) == []
    shown = {box: str(view.keys[view.shown_as(box)]) for box in view.root.boxes}
    assert set(geometry.boxes(scene)) == set(shown.values())
    pairs = {(shown[source], shown[box]) for box in shown for source in box.sources}
    assert geometry.connections(scene) == {(a, b) for a, b in pairs if a != b}


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["onnx", "tflite", "openvino", "paddle", "tensorflow", "mindspore", "../edge-cases"])
def test_every_corpus_model_draws_cleanly(corpus, folder):
    pattern = "model.onnx" if "edge" in folder else "*"
    paths = [path for path in sorted((corpus / "models" / folder).rglob(pattern)) if path.suffix in MODEL_FILES]
    assert paths
    for path in paths:
        subject = ModelSubject(model := wb.load(path))
        view = GraphView(subject)
        assert set(view.box_of) == {node.name for node in model.source.nodes}, path
        check(view)
        view.unfold_all()
        check(view)
        check(GraphView(subject, grouping="none"))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("grouping", ["names", "structure", "none"])
def test_tangled_graphs_draw_cleanly_however_they_are_folded(seed, grouping):
    rng = np.random.default_rng(seed)
    view = GraphView(ModelSubject(models.tangle(rng, 5 + 6 * seed)), grouping=grouping)
    view.unfolded = {item for item in view.keys if isinstance(item, Block) and rng.random() < 0.7}
    check(view)


def test_the_checks_see_a_box_that_is_out_of_place():
    scene = geometry.scene_of(GraphView(ModelSubject(models.residual(1))))
    *rest, last = scene.marks
    moved = Scene(scene.width, scene.height, [*rest, replace(last, y=last.y - 40)])
    assert {"overlap" in fault for fault in geometry.faults(moved)} == {True, False}
    assert len(geometry.connections(moved)) == len(geometry.connections(scene)) - 1


def test_the_main_path_of_a_residual_network_is_one_straight_line():
    scene = geometry.scene_of(GraphView(ModelSubject(models.residual(20)), grouping="none"))
    assert len({round(left + right) for left, _, right, _ in geometry.boxes(scene).values()}) == 1


def test_the_readers_of_one_result_share_a_trunk():
    nodes = [("Add", f"n{index}", [f"n{index - 1}" if index else "x", "x"]) for index in range(60)]
    view = GraphView(ModelSubject(models.from_nodes(nodes, ["n59"])), grouping="none")
    check(view)
    assert view.picture("type").arrangement.width < 200  # 60 wires side by side would need 840
