"""What the boxes and blocks stand for."""

import numpy as np
import pytest

import workbench as wb
from tests.graph_view import models
from workbench.views.graph.blocks import gather
from workbench.views.graph.diagram import Block
from workbench.views.graph.executed import executed
from workbench.views.graph.written import Written


def wiring(boxes):
    return {box.name: [source.name for source in box.sources] for box in boxes if box.kind in ("node", "step")}


def test_weights_fold_into_their_node_and_shapes_label_its_result():
    boxes = Written(models.residual(1, scoped=False)).boxes
    assert [box.family for box in boxes[1:7]] == [
        *("layer", "normalisation", "activation", "layer", "arithmetic", "activation")
    ]
    assert (boxes[1].lines, boxes[1].shape) == (["W 4\xd74\xd73\xd73"], "1\xd74\xd78\xd78")
    assert wiring(boxes)["add_0"] == ["conv2_0", "x"]


def test_constants_and_quantization_pairs_fold_into_their_node():
    nodes = [
        ("Constant", "scale", [], {"value_float": 0.5}),
        ("DequantizeLinear", "w", ["w8", "scale", "zero"]),
        ("Conv", "conv", ["x", "w"]),
        ("QuantizeLinear", "q", ["conv", "scale", "zero"]),
        ("DequantizeLinear", "dq", ["q", "scale", "zero"]),
        ("Relu", "relu", ["dq"]),
    ]
    weights = {"w8": np.ones((2, 4, 1, 1), np.int8), "zero": np.int8(0)}
    boxes = Written(models.from_nodes(nodes, ["relu"], **weights)).boxes
    assert wiring(boxes) == {"conv": ["x"], "relu": ["conv"]}
    assert sorted(boxes[1].nodes) == ["conv", "dq", "q", "scale", "w"]
    assert boxes[1].tags == [("int8", "quantization")]

    shared = Written(models.from_nodes([*nodes, ("Add", "add", ["relu", "conv"])], ["add"], **weights)).boxes
    assert wiring(shared) == {"conv": ["x"], "q": ["conv"], "relu": ["q"], "add": ["relu", "conv"]}


def test_only_the_node_that_cannot_run_is_marked():
    assert [box.name for box in Written(models.unrunnable()).boxes if box.problem] == ["odd"]


@pytest.mark.parametrize("scoped", [True, False])
def test_blocks_are_found_by_name_or_else_by_structure(scoped):
    root = gather(Written(models.residual(8, scoped)).boxes)
    (repeated,) = (item for item in root.children if isinstance(item, Block))
    blocks = repeated.children
    assert repeated.count == 8
    assert [block.title for block in blocks] == [f"blocks.{n}" if scoped else "Residual block" for n in range(8)]
    for block in blocks:
        assert [box.title for box in block.boxes] == ["Conv", "BatchNormalization", "Relu", "Conv", "Add", "Relu"]


def test_a_scope_that_the_file_interleaves_with_another_is_one_block():
    nodes = [("Relu", f"{side}/{n}", [f"{side}/{n - 1}" if n else "x"]) for n in range(3) for side in "ab"]
    root = gather(Written(models.from_nodes(nodes, ["a/2", "b/2"])).boxes, "names")
    assert [(item.title, len(item.boxes)) for item in root.children[1:-2]] == [("a", 3), ("b", 3)]


def test_a_long_graph_with_no_names_and_no_structure_still_folds():
    nodes = [("Relu", f"n{n}", [f"n{n - 1}" if n else "x"]) for n in range(700)]
    root = gather(Written(models.from_nodes(nodes, ["n699"])).boxes)
    assert max(len(block.children) for block, _ in root.walk()) <= 30
    assert [box.name for box in root.boxes[1:-1]] == [name for _, name, _ in nodes]


def test_the_executed_graph_shows_what_was_fused_into_what():
    model = models.residual(1, scoped=False)
    boxes = executed(Written(model), model.compile(backends=["reference"]).plan)
    assert (boxes[1].nodes, boxes[1].tags) == (["conv1_0", "norm_0"], [("BatchNormalization", "normalisation")])
    assert wiring(boxes) == {
        "conv1_0": ["x"],
        "relu1_0": ["conv1_0"],
        "conv2_0": ["relu1_0"],
        "add_0": ["conv2_0", "x"],
        "relu2_0": ["add_0"],
    }


def test_a_block_is_labelled_with_what_leaves_it():
    nodes = [
        ("Relu", "a/0", ["x"]),
        ("Relu", "a/1", ["a/0"]),
        ("Add", "b/0", ["a/0", "a/1"]),
        ("Flatten", "b/1", ["b/0"]),
    ]
    root = gather(Written(models.from_nodes(nodes, ["b/1"])).boxes, "names")
    assert [block.shape for block in root.children[1:3]] == ["2 tensors", "1\xd7256"]


def test_steps_are_wired_through_values_whose_size_depends_on_the_data():
    nodes = [("Relu", "relu", ["x"]), ("NonZero", "found", ["relu"]), ("Cast", "cast", ["found"], {"to": 1})]
    model = models.from_nodes(nodes, ["cast"])
    boxes = executed(Written(model), model.compile(backends=["reference"]).plan)
    assert wiring(boxes) == {"relu": ["x"], "found": ["relu"], "cast": ["found"]}
    assert boxes[-1].sources == [boxes[-2]]


@pytest.mark.slow
def test_every_step_of_a_trained_model_lies_between_an_input_and_an_output(corpus):
    model = wb.load(corpus / "models/onnx/fastestdet.onnx")
    boxes = executed(Written(model), model.compile().plan)
    read = {source for box in boxes for source in box.sources}
    assert [box.name for box in boxes if not box.sources and box.kind != "input"] == []
    assert [box.name for box in boxes if box not in read and box.kind != "output"] == []
