"""`wb.explore`, with no browser."""

import gc
import weakref

import numpy as np
import PIL.Image
import pytest

import workbench as wb
from tests.graph_view import models


@pytest.fixture
def x(rng):
    return rng.standard_normal((1, 4, 8, 8), np.float32)


def shown(explorer):
    return explorer.tensors._planes.array


def test_one_selection_reaches_every_part_from_any_part(x):
    explorer, heard = wb.explore(models.residual(2), {"x": x}), []
    explorer.observe(lambda change: heard.append(change.new), "selected")
    names = ["/blocks.0/conv1", "/blocks.1/add", "/blocks.0/norm", None]
    for part, name in zip([explorer, explorer.graph, explorer.timeline, explorer], names, strict=True):
        part.selected = name
        assert {each.selected for each in (explorer, explorer.graph, explorer.timeline, explorer.tensors)} == {name}
        assert explorer.tensors.name == (name or "x")
    assert heard == names
    with pytest.raises(wb.InputError, match="no node 'conv'"):
        explorer.selected = "conv"


def test_a_node_that_was_fused_away_shows_its_own_result(x):
    weights = np.arange(8, dtype=np.float32).reshape(2, 4, 1, 1)
    model = models.from_nodes([("Conv", "conv", ["x", "w"]), ("Relu", "relu", ["conv"])], ["relu"], w=weights)
    explorer, expected = wb.explore(model, {"x": x}), np.einsum("oc,nchw->nohw", weights[..., 0, 0], x)
    explorer.selected = "conv"
    np.testing.assert_allclose(shown(explorer), expected, atol=1e-4)
    assert shown(explorer).min() < 0
    explorer.tensor = "w"
    np.testing.assert_array_equal(shown(explorer), weights)


def test_the_layout_is_that_of_the_kernel_and_not_of_the_traced_copy(x):
    explorer = wb.explore(models.residual(2), {"x": x})
    explorer.selected, explorer.tab = "/blocks.0/relu2", "layout"
    assert shown(explorer).flags.c_contiguous and "NHWC" in explorer.memory.placement.title


def test_a_model_that_cannot_run_shows_its_graph_its_weights_and_why(tmp_path):
    explorer = wb.explore(models.unrunnable())
    assert "Sparkle" in explorer.problem and explorer.timeline is None
    explorer.selected = "conv"
    assert shown(explorer).ravel().tolist() == [0, 1, 2, 3, 4, 5]
    explorer.selected = "relu"
    explorer.save(tmp_path / "x.svg")
    assert "Sparkle" in (tmp_path / "x.svg").read_text()


def test_a_model_that_takes_no_picture_says_what_to_pass():
    explorer = wb.explore(models.from_nodes([("Relu", "relu", ["x"])], ["relu"], (1, 7)))
    assert "wb.explore(model, {'x': array})" in explorer.problem


def test_a_bad_file_or_picture_is_an_error_and_not_an_empty_view(tmp_path):
    for arguments in [(tmp_path / "no.onnx",), (models.residual(1), tmp_path / "no.jpg"), (None, "cat.jpg")]:
        with pytest.raises(wb.WorkbenchError):
            wb.explore(*arguments)


def test_a_sample_saves_as_one_picture(tmp_path):
    explorer = wb.explore(wb.samples.digit_classifier(), wb.samples.digits().images[7])
    explorer.selected = explorer.model.source.nodes[0].name
    explorer.save(tmp_path / "x.png")
    with PIL.Image.open(tmp_path / "x.png") as picture:
        assert picture.width > 2000 and len(picture.getcolors(1 << 24)) > 500


def test_a_model_that_gives_nan_opens_with_its_tensors_and_names_the_node():
    nodes = [("Sub", "less", ["x", "big"]), ("Sqrt", "root", ["less"]), ("GlobalAveragePool", "mean", ["root"])]
    model = models.from_nodes(nodes, ["mean"], (1, 3, 8, 8), big=np.float32(1000))
    explorer = wb.explore(wb.Pipeline(model, backends=["reference"]))
    assert "'root'" in explorer.inference._form["doubt"] and explorer.tab == "prediction"
    explorer.selected = "root"
    assert np.isnan(shown(explorer)).all()


def test_an_explorer_that_nothing_refers_to_is_freed_with_its_session(x):
    explorer = wb.explore(models.residual(1), {"x": x})
    assert explorer.model_id  # as when it is displayed
    references = [weakref.ref(each) for each in (explorer, explorer.graph, explorer._run.session)]
    del explorer
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
